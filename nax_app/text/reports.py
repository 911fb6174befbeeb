"""What `validate`, `doctor` and `graph` print."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath

from nax_app.core.flows.approval import END, STOP, Approval
from nax_app.core.flows.environment_checks import Definitions
from nax_app.core.flows.flow import AgentStep, Flow, Step, WaitStep, WorkflowStep
from nax_app.core.flows.inputs import FlowInput
from nax_app.core.flows.repo_check import RepoCheck
from nax_app.core.flows.routes import routes_from
from nax_app.core.health import Finding
from nax_app.text.markdown import listed, printable


def check_lines(found: RepoCheck, root: PurePath) -> list[str]:
    """Paths start at `root`, so that a terminal or an editor can open them."""
    warnings = (replace(warning, message=f"warning: {warning.message}") for warning in found.warnings)
    problems = sorted([*found.errors, *warnings])
    return [_one_line(str(replace(problem, file=(root / problem.file).as_posix()))) for problem in problems]


def check_summary(found: RepoCheck) -> str:
    if found.settings is None:
        return "The flows are checked once the settings can be read."
    kinds = {"flow": found.names, "gate": found.gates, "environment": found.environment_names}
    if not any(kinds.values()):
        return "Nothing was checked. Run this in the repository's top folder."
    errors, warnings = _counted(len(found.errors), "error"), _counted(len(found.warnings), "warning")
    checked = (_counted(len(names), kind) for kind, names in kinds.items() if names)
    return f"Checked {listed(list(checked), 'and')}: {errors}, {warnings}."


def rules_of(name: str, file: Definitions) -> str:
    """Say on one line what an environment demands, and where that is written."""
    rules = file.environments[name]
    parts = [_approvals_needed(rules.approval)]
    if rules.refs:
        parts.append(f"Only {listed(rules.refs, 'or')} may be deployed")
    if window := rules.window:
        parts.append(f"Open {', '.join(window.days)} from {window.from_} to {window.to} ({window.time_zone})")
    for freeze in rules.freezes:
        zone = freeze.time_zone or (window.time_zone if window else "UTC")
        period = f"from {freeze.from_} to {freeze.to}".replace("T", " ")
        parts.append(f"Frozen {period} ({zone})" + (f": {freeze.reason.rstrip('.')}" if freeze.reason else ""))
    if rules.override:
        parts.append(f"A wait can be skipped by {listed(rules.override, 'or')}")
    return _one_line(f"`{name}`, from {file.place_of(name)}: {'. '.join(parts)}.")


def _approvals_needed(approval: Approval) -> str:
    if approval.count == "all":
        needed = f"an approval from each of {listed(approval.approvers or [], 'and')}"
    else:
        who = listed(approval.approvers, "or") if approval.approvers else f"anyone with {approval.permission} access"
        needed = f"{_counted(approval.count, 'approval')} from {who}"
    terms = (
        approval.prevent_self_approval and "no self-approval",
        not approval.delegation and "no delegation",
        approval.valid_for and f"valid for {approval.valid_for}",
    )
    return ", ".join([f"It takes {needed}", *(term for term in terms if term)])


def finding_lines(finding: Finding) -> str:
    level = finding.level.upper() if finding.level == "problem" else finding.level
    line = f"{level:<9}{finding.area:<14}{_one_line(finding.what)}"
    return f"{line}\n{'':<23}Fix: {_one_line(finding.fix)}" if finding.fix else line


def findings_summary(findings: Iterable[Finding]) -> str:
    levels = [finding.level for finding in findings]
    return f"Found {_counted(levels.count('problem'), 'problem')} and {_counted(levels.count('warning'), 'warning')}."


def _counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).splitlines())


_COULD_BE_SYNTAX = re.compile(r"[^\w ,.?!/'-]|(?<![^\W_])_|_(?![^\W_])")


def mermaid(flow: Flow) -> str:
    # Nodes are numbered, as Mermaid gives a meaning to ids such as `end`, `class` and `a--b`.
    nodes = {step.id: f"s{number}" for number, step in enumerate(flow.steps, start=1)} | {STOP: "stopped", END: "done"}
    routes = [(step, route) for step in flow.steps for route in routes_from(flow, step)]
    targets = {route.target for _, route in routes}
    start = _label("start", *map(_input_line, flow.inputs or ()))
    lines = [f"started([{start}])", *(nodes[step.id] + _shape(step) for step in flow.steps)]
    lines += [f'{nodes[ending]}(["{ending}"])' for ending in (END, STOP) if ending in targets]
    lines.append("started --> s1")
    for step, route in routes:
        label = f"|{_label(route.when)}|" if route.when else ""
        lines.append(
            f"{nodes[step.id]} {'-.->' if route.is_detour or route.is_skip else '-->'}{label} {nodes[route.target]}"
        )
    return "\n    ".join(["flowchart TD", *lines])


def _input_line(declared: FlowInput) -> str:
    return f"{declared.key}, {'required' if declared.must_be_given else 'optional'} {declared.type}"


def _shape(step: Step) -> str:
    name = [step.name, *(f"if {written}" for written in step.if_ or ())]
    if isinstance(step, AgentStep):
        who = f"patch of {step.patch}" if step.patch else ", ".join(agent.key for agent in step.roster)
        return f"[{_label(*name, who)}]"
    if isinstance(step, WorkflowStep):
        return f"[[{_label(*name, step.workflow)}]]"
    if isinstance(step, WaitStep):
        return f"({_label(*name, f'wait {step.length}')})"
    return "{{" + _label(*name) + "}}"


def _label(*lines: str) -> str:
    escaped = (_COULD_BE_SYNTAX.sub(lambda match: f"#{ord(match[0])};", printable(line)) for line in lines)
    return f'"{"<br>".join(escaped)}"'
