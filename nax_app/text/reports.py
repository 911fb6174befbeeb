"""What `validate`, `doctor` and `graph` print."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath

from nax_app.core.flows.approval import END, STOP
from nax_app.core.flows.flow import AgentStep, Flow, Step, WaitStep, WorkflowStep
from nax_app.core.flows.inputs import FlowInput
from nax_app.core.flows.repo_check import RepoCheck
from nax_app.core.flows.routes import routes_from
from nax_app.core.health import Finding
from nax_app.text.markdown import printable


def check_lines(found: RepoCheck, root: PurePath) -> list[str]:
    """Paths start at `root`, so that a terminal or an editor can open them."""
    warnings = (replace(warning, message=f"warning: {warning.message}") for warning in found.warnings)
    problems = sorted([*found.errors, *warnings])
    return [_one_line(str(replace(problem, file=(root / problem.file).as_posix()))) for problem in problems]


def check_summary(found: RepoCheck) -> str:
    if found.settings is None:
        return "The flows are checked once the settings can be read."
    if not (found.names or found.gates):
        return "Nothing was checked. Run this in the repository's top folder."
    errors, warnings = _counted(len(found.errors), "error"), _counted(len(found.warnings), "warning")
    checked = (_counted(len(names), kind) for kind, names in (("flow", found.names), ("gate", found.gates)) if names)
    return f"Checked {' and '.join(checked)}: {errors}, {warnings}."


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
