"""Follows a flow's routes to find what could never work. All of this expects a flow that loads."""

from collections.abc import Iterator

from nax_app.core.flows import references
from nax_app.core.flows.approval import END, STOP
from nax_app.core.flows.checks import Mistakes
from nax_app.core.flows.documents import Location
from nax_app.core.flows.flow import AgentStep, Flow, HumanStep, Step, WorkflowStep
from nax_app.core.flows.routes import RouteMap


def mistakes(flow: Flow) -> Mistakes:
    routes = RouteMap(flow)
    reachable = routes.reachable()
    reported: set[str] = set()
    for index, step in enumerate(flow.steps):
        if step.id not in reachable:
            continue
        earlier = routes.can_have_run_before(step)
        for at, template in _templates(step):
            for name, source in _steps_read_by(template):
                if source not in earlier:
                    advice = f"Move `{source}` above `{step.id}`, or add a route from it."
                    yield ("steps", index, *at), f"`${{{name}}}` refers to a step that cannot have run yet. {advice}"
        if isinstance(step, AgentStep) and step.patch and step.patch not in earlier:
            advice = f"Move `{step.patch}` above `{step.id}`, or add a route from it."
            yield ("steps", index, "patch"), f"`{step.patch}` cannot have run yet, so it has no patch. {advice}"
        onward = routes.following(step)
        if step.id in onward - reported and not onward & {END, STOP}:
            reported |= onward
            loop = ", ".join(f"`{other.id}`" for other in flow.steps if other.id in onward)
            message = f"No route leads out of the loop through {loop}. Add one to a later step, `end` or `stop`."
            yield ("steps", index), message


def warnings(flow: Flow) -> Mistakes:
    routes = RouteMap(flow)
    for index, step in enumerate(flow.steps):
        if not isinstance(step, HumanStep | AgentStep):
            continue
        earlier = routes.can_have_run_before(step) if step.input else set()
        for position, wanted in enumerate(step.input):
            if wanted.step not in earlier:
                message = f"`{wanted.step}` cannot have run before `{step.id}`, which gets nothing from it."
                yield ("steps", index, "input", position), message
        for name, source in _steps_read_by(" ".join(step.if_ or ())):
            if isinstance(step, HumanStep) and isinstance(flow.step(source), AgentStep):
                message = (
                    f"An agent writes `${{{name}}}`, so it decides whether anyone is asked at `{step.id}`, "
                    "and text that it reads can sway it. Use a workflow's output, or always ask."
                )
                yield ("steps", index, "if"), message


def _templates(step: Step) -> Iterator[tuple[Location, str]]:
    """Yield each text in which a reference with no value fails the run."""
    for written in step.if_ or ():
        yield ("if",), written
    if isinstance(step, HumanStep):
        yield ("instructions",), step.instructions or ""
        yield ("approval", "optionsFrom"), step.approval.options_from or ""
    elif isinstance(step, WorkflowStep):
        yield ("ref",), step.ref or ""
        for key, template in step.inputs.items():
            yield ("inputs", key), template


def _steps_read_by(template: str) -> list[tuple[str, str]]:
    """Return each reference to a step, with that step's id."""
    return [(name, name.split(".")[1]) for name in references.names_in(template) if name.startswith("steps.")]
