"""Which steps a run can still come to."""

from typing import NamedTuple

from nax_app.core.flows.flow import Step
from nax_app.core.flows.routes import RouteMap
from nax_app.core.state.run import Run


class Upcoming(NamedTuple):
    step: Step
    is_certain: bool  # the run cannot succeed without it


def upcoming(run: Run) -> list[Upcoming]:
    """List them in the flow's order. A step that has run is left out if only a route back leads to it."""
    failure, visit = run.failure, run.current_visit
    ends_after_this_step = run.superseded_by or (run.pull and run.pull.closed)
    if run.ending or ends_after_this_step or (failure and failure.is_the_flows_fault):
        return []
    unopened = failure.step_id if failure and failure.entering else None
    here = run.flow.step(unopened or (visit.step_id if visit else run.flow.steps[0].id))
    routes, steps = RouteMap(run.flow), run.flow.steps
    ahead = routes.following(here) - {here.id}
    if unopened or visit is None:
        ahead.add(here.id)
    behind = {step.id for step in steps[: steps.index(here)]} & {earlier.step_id for earlier in run.visits}
    found = [
        Upcoming(step, not routes.can_do_without(step, here))
        for step in steps
        if step.id in ahead - behind and step is not run.gated_step
    ]
    # A gate's job follows its flow wherever that ends.
    gated = run.gated_step
    return [*found, Upcoming(gated, True)] if gated and (gated is not here or unopened) else found
