"""The `${…}` references that a flow may write."""

import re
from collections.abc import Callable, Iterator

from nax_app.core.flows.flow import AgentStep, Flow, HumanStep, Step, WorkflowStep
from nax_app.core.flows.names import ID_PATTERN
from nax_app.core.spelling import suggest

_REFERENCE = re.compile(r"\$\{([^}]*)(\}?)")
_OUTPUT = re.compile(rf"steps\.({ID_PATTERN})\.outputs\.({ID_PATTERN})")
_OF_THE_RUN = ("run.id", "run.issue", "run.sha", "run.sourceRunId")


def substitute(template: str, value_of: Callable[[str], str]) -> str:
    """Replace references in one pass, so that a value that looks like a reference stays text."""
    return _REFERENCE.sub(lambda match: value_of(match[1]), template)


def names_in(template: str) -> list[str]:
    return [name for name, _ in _REFERENCE.findall(template)]


def outputs_in(template: str) -> list[tuple[str, str]]:
    """Return the step's id and the key of each output that the template reads."""
    return [(found[1], found[2]) for name in names_in(template) if (found := _OUTPUT.fullmatch(name))]


def needed_by(flow: Flow) -> list[str]:
    """Return the name of each reference that fails a run if it has no value. One in a title never does."""
    templates: list[str | None] = []
    for step in flow.steps:
        templates += step.if_ or ()
        if isinstance(step, HumanStep):
            templates += [step.instructions, step.approval.options_from]
        elif isinstance(step, WorkflowStep):
            templates += [step.ref, *step.inputs.values()]
    return list(dict.fromkeys(name for template in templates for name in names_in(template or "")))


def step_of_output(template: str) -> str | None:
    """Return the step's id, if the template is a reference to an output and nothing else."""
    found = re.fullmatch(rf"\$\{{steps\.({ID_PATTERN})\.outputs\.{ID_PATTERN}\}}", template)
    return found[1] if found else None


def run_inputs(flow: Flow) -> list[str]:
    """Return the keys of the `${run.inputs.…}` that the flow reads."""
    titles = [flow.title, *(step.title for step in flow.steps)]
    names = dict.fromkeys([*needed_by(flow), *(name for title in titles for name in names_in(title or ""))])
    return [name.removeprefix("run.inputs.") for name in names if re.fullmatch(rf"run\.inputs\.{ID_PATTERN}", name)]


def mistakes(template: str, flow: Flow, *, has_ticket: bool) -> Iterator[str]:
    general = [*_OF_THE_RUN, *(["ticket"] if has_ticket else [])]
    for name, closing in dict.fromkeys(_REFERENCE.findall(template)):
        if not closing:
            yield "A `${` is never closed. Add the `}`."
        elif name.startswith("{"):
            yield "`${{ … }}` works only in Actions. Use a reference, such as `${run.sha}`."
        elif (output := _OUTPUT.fullmatch(name)) and output[1] in flow.positions:
            if why := _why_no_outputs(flow.step(output[1])):
                yield f"`${{{name}}}` can never have a value. {why}"
        elif name not in general and not _is_of_an_input_or_step(name, flow):
            known = [*general, *(f"run.inputs.{one.key}" for one in flow.inputs or ()), *_of_the_steps(flow.steps)]
            yield f"`${{{name}}}` refers to nothing. {suggest(name, known)}"
            return


def _why_no_outputs(step: Step) -> str | None:
    if isinstance(step, WorkflowStep):
        return None if step.uses("ticket") else f"Pass `${{ticket}}` to `{step.id}`, whose workflow needs it to report."
    return None if isinstance(step, AgentStep) else "Only agent steps and workflow steps have outputs."


def _is_of_an_input_or_step(name: str, flow: Flow) -> bool:
    match name.split("."):
        case ["steps", step_id, *_] if step_id in flow.positions:
            return isinstance(step := flow.step(step_id), HumanStep) and name in _of_the_steps([step])
        case ["run", "inputs", key] if flow.inputs:
            return any(one.key == key for one in flow.inputs)
    return bool(re.fullmatch(rf"run\.inputs\.{ID_PATTERN}", name))


def _of_the_steps(steps: list[Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, HumanStep):
            yield f"steps.{step.id}.approvedBy"
            yield f"steps.{step.id}.comment"
            if step.approval.mode == "choose":
                yield f"steps.{step.id}.selectedOption"
            for field in step.approval.fields or ():
                yield f"steps.{step.id}.values.{field.key}"
        elif not _why_no_outputs(step):
            yield f"steps.{step.id}.outputs.<key>"
