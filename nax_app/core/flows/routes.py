"""Every way that a run can go from a step, as far as the flow file shows."""

from collections.abc import Iterator
from dataclasses import dataclass

from nax_app.core.flows.approval import CONTINUE, END, PAUSE, STOP, Approval
from nax_app.core.flows.flow import Flow, HumanStep, Step
from nax_app.core.spelling import fold


@dataclass(frozen=True)
class Route:
    when: str
    target: str  # a step's id, `stop` or `end`
    is_detour: bool = False  # taken when the step was not passed


def routes_from(flow: Flow, step: Step) -> list[Route]:
    onward = step.next or flow.after(step.id) or END
    return list(_of_a_gate(step.approval, onward)) if isinstance(step, HumanStep) else [Route("", onward)]


def after_a_gate(flow: Flow) -> set[str]:
    """The ids of the steps that a run can come to once a person has been asked."""
    reached: set[str] = set()
    pending: list[Step] = [step for step in flow.steps if isinstance(step, HumanStep)]
    while pending:
        new = {route.target for route in routes_from(flow, pending.pop())} - reached - {STOP, END}
        reached |= new
        pending += map(flow.step, new)
    return reached


def _of_a_gate(approval: Approval, onward: str) -> Iterator[Route]:
    onward = approval.on_approve or approval.on_submit or onward
    for option in approval.options or ():
        yield Route(option.label or option.value, STOP if fold(option.value) == STOP else option.next or onward)
    if not approval.options:
        yield Route("submit" if approval.mode in ("input", "review") else "approve", onward)
    if approval.on_request_changes:
        yield Route("changes", approval.on_request_changes, is_detour=True)
    yield Route("reject", approval.on_reject, is_detour=True)
    if approval.on_timeout != PAUSE:
        target = onward if approval.on_timeout == CONTINUE else approval.on_timeout
        yield Route(f"timeout {approval.timeout}", target, is_detour=True)
