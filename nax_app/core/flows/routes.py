"""Where a run goes from a step. The rules, `graph` and `validate` all ask here."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from nax_app.core.flows.approval import CONTINUE, END, PAUSE, STOP, Option
from nax_app.core.flows.flow import AgentStep, Flow, HumanStep, JobStep, Step
from nax_app.core.spelling import fold

Outcome = Literal["passed", "rejected", "changes-requested", "timed-out", "skipped"]
_ANSWERS = {"input": "submit", "review": "submit", "choose": "choose"}


@dataclass(frozen=True)
class Route:
    when: str
    target: str  # a step's id, `stop` or `end`
    is_detour: bool = False  # taken when the step was not passed
    is_skip: bool = False  # taken when the step's `if` does not hold


def next_step(flow: Flow, step: Step, outcome: Outcome = "passed", option: Option | None = None) -> str:
    """Return where a run goes from `step`: another step's id, `stop` or `end`."""
    onward = step.next or flow.after(step.id) or END
    if outcome == "skipped":  # nobody has answered, so it never takes the route of an approval
        return onward
    if not isinstance(step, HumanStep):
        return onward
    approval = step.approval
    onward = approval.on_approve or approval.on_submit or onward
    match outcome:
        case "passed" if option:
            return STOP if fold(option.value) == STOP else option.next or onward
        case "passed":
            return onward
        case "rejected":
            return approval.on_reject
        case "changes-requested":
            assert approval.on_request_changes  # without it, nobody can ask for changes
            return approval.on_request_changes
        case "timed-out":
            return onward if approval.on_timeout == CONTINUE else approval.on_timeout


def after_failure(step: JobStep, earlier_in_a_row: int) -> str | None:
    """Return where a run goes from a step that has used up its attempts, or None if it waits for a person."""
    return step.on_failure[earlier_in_a_row % len(step.on_failure)] if step.on_failure else None


def _failure_routes(step: Step) -> list[Route]:
    targets = step.on_failure or [] if isinstance(step, JobStep) else []
    numbers = {target: [str(n) for n, one in enumerate(targets, start=1) if one == target] for target in targets}
    return [
        Route("failure" if len(numbers) == 1 else f"failure {', '.join(which)}", target, is_detour=True)
        for target, which in numbers.items()
    ]


def routes_from(flow: Flow, step: Step) -> list[Route]:
    skipping = [Route("skipped", next_step(flow, step, "skipped"), is_skip=True)] if step.if_ else []
    return _routes_after_a_visit(flow, step) + skipping


def _routes_after_a_visit(flow: Flow, step: Step) -> list[Route]:
    if not isinstance(step, HumanStep):
        routes = [Route("", next_step(flow, step)), *_failure_routes(step)]
        if isinstance(step, AgentStep) and step.approval and step.approval.on_timeout == STOP:
            routes.append(Route(f"no answer in {step.approval.timeout}", STOP, is_detour=True))
        return routes
    approval = step.approval
    passing = [
        Route(option.label or option.value, next_step(flow, step, "passed", option))
        for option in approval.options or ()
    ] or [Route(_ANSWERS.get(approval.mode, "approve"), next_step(flow, step))]
    detours: list[tuple[str, Outcome, bool]] = [
        ("changes", "changes-requested", approval.on_request_changes is not None),
        ("reject", "rejected", True),
        (f"timeout {approval.timeout}", "timed-out", approval.on_timeout != PAUSE),
    ]
    return passing + [
        Route(when, next_step(flow, step, outcome), is_detour=True) for when, outcome, possible in detours if possible
    ]


class RouteMap:
    """All of a flow's routes, worked out once, for checks that ask about each pair of steps."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self._onward: dict[str, set[str]] = defaultdict(set)  # by step, where passing it leads
        self._sources: dict[str, set[str]] = defaultdict(set)  # by step, those with any route to it
        self._targets: dict[str, set[str]] = defaultdict(set)  # by step, where any route leads
        self._after_a_visit: dict[str, set[str]] = defaultdict(set)  # the same, unless the step is skipped
        for step in flow.steps:
            for route in routes_from(flow, step):
                self._sources[route.target].add(step.id)
                self._targets[step.id].add(route.target)
                if not route.is_skip:
                    self._after_a_visit[step.id].add(route.target)
                if not route.is_detour:
                    self._onward[step.id].add(route.target)

    def can_do_without(self, step: Step, start: Step | None = None) -> bool:
        """Return whether a run can succeed and never reach the step, as with a rollback or one of two targets."""
        if step.if_:
            return True
        first = (start or self.flow.steps[0]).id
        return step.id not in _reached(self._onward, first, None) or END in _reached(self._onward, first, step.id)

    def is_for_trouble(self, step: Step) -> bool:
        """Return whether a failure leads to the step, or no run comes to it by passing each step."""
        failure_targets = (route.target for other in self.flow.steps for route in _failure_routes(other))
        return step.id in failure_targets or step.id not in _reached(self._onward, self.flow.steps[0].id, None)

    def reachable(self) -> set[str]:
        return _reached(self._targets, self.flow.steps[0].id, None)

    def following(self, step: Step) -> set[str]:
        """Return all that a run can come to from the step. The step itself is among them only in a loop."""
        return set[str]().union(*(_reached(self._targets, target, None) for target in self._targets[step.id]))

    def can_have_run_before(self, step: Step) -> set[str]:
        leading_here = _reached(self._sources, step.id, None)
        return {name for name in leading_here & self.reachable() if self._after_a_visit[name] & leading_here}

    def leading_to(self, step: Step, gate: Step) -> set[str]:
        """Return the step, and those from which a run can reach it before the gate is answered anew."""
        return _reached(self._sources, step.id, gate.id)


def _reached(links: Mapping[str, set[str]], first: str, avoided: str | None) -> set[str]:
    found: set[str] = set()
    pending = [first]
    while pending:
        if (name := pending.pop()) not in found and name != avoided:
            found.add(name)
            pending += links[name]
    return found


def reaches_a_workflow_unasked(flow: Flow, start: Step) -> bool:
    """Return whether a run can go from this step to a workflow step without a person being asked on the way."""
    unasked: dict[str, set[str]] = defaultdict(set)
    for step in flow.steps:
        routes = routes_from(flow, step)
        unasked[step.id] = {route.target for route in routes if route.is_skip or not isinstance(step, HumanStep)}
    reached = _reached(unasked, start.id, None)
    return any(step.type == "workflow" and step.id in reached for step in flow.steps)


def after_a_gate(flow: Flow) -> set[str]:
    """Return the ids of the steps that a run can reach after a person has been asked."""
    reached: set[str] = set()
    pending: list[Step] = [step for step in flow.steps if isinstance(step, HumanStep)]
    while pending:
        new = {route.target for route in routes_from(flow, pending.pop())} - reached - {STOP, END}
        reached |= new
        pending += map(flow.step, new)
    return reached
