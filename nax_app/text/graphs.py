"""A flow as a Mermaid flowchart."""

import re

from nax_app.core.flows.approval import END, STOP
from nax_app.core.flows.flow import AgentStep, Flow, Step, WorkflowStep
from nax_app.core.flows.routes import routes_from
from nax_app.text.markdown import printable

_COULD_BE_SYNTAX = re.compile(r"[^\w ,.?!/'-]|(?<![^\W_])_|_(?![^\W_])")


def mermaid(flow: Flow) -> str:
    # Nodes are numbered, as Mermaid gives a meaning to ids such as `end`, `class` and `a--b`.
    nodes = {step.id: f"s{number}" for number, step in enumerate(flow.steps, start=1)} | {STOP: "stopped", END: "done"}
    routes = [(step, route) for step in flow.steps for route in routes_from(flow, step)]
    targets = {route.target for _, route in routes}
    lines = ['started(["start"])', *(nodes[step.id] + _shape(step) for step in flow.steps)]
    lines += [f'{nodes[ending]}(["{ending}"])' for ending in (END, STOP) if ending in targets]
    lines.append("started --> s1")
    for step, route in routes:
        label = f"|{_label(route.when)}|" if route.when else ""
        lines.append(f"{nodes[step.id]} {'-.->' if route.is_detour else '-->'}{label} {nodes[route.target]}")
    return "\n    ".join(["flowchart TD", *lines])


def _shape(step: Step) -> str:
    if isinstance(step, AgentStep):
        return f"[{_label(step.name, ', '.join(agent.key for agent in step.roster))}]"
    if isinstance(step, WorkflowStep):
        return f"[[{_label(step.name, step.workflow)}]]"
    return "{{" + _label(step.name) + "}}"


def _label(*lines: str) -> str:
    escaped = (_COULD_BE_SYNTAX.sub(lambda match: f"#{ord(match[0])};", printable(line)) for line in lines)
    return f'"{"<br>".join(escaped)}"'
