"""What a workflow step can pass to its workflow, and whether GitHub will take all of it.

`validate` and the start of a run both ask, so that nobody approves a dispatch that GitHub then refuses.
"""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Literal

from nax_app.core import limits
from nax_app.core.flows.approval import PAUSE, FormField, Option
from nax_app.core.flows.checks import Mistakes
from nax_app.core.flows.flow import HumanStep, WorkflowStep
from nax_app.core.flows.references import names_in, substitute
from nax_app.core.flows.routes import Outcome, RouteMap, next_step
from nax_app.core.flows.workflows import Input, Workflow
from nax_app.core.spelling import closest, suggest

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Passed:
    """The values that one input can get. With none set, nothing is known of it."""

    values: list[str] = field(default_factory=list)
    any_of: Literal["text", "number"] | None = None
    # Why it may be empty, and what to do about it.
    may_be_empty: str | None = None
    # The dispatch may still fit, as with the right answer, so a misfit is a warning and does not refuse a start.
    can_be_avoided: bool = False


_FREE_TEXT = Passed(any_of="text", can_be_avoided=True)


def passed_by(routes: RouteMap, step: WorkflowStep, run_inputs: Mapping[str, str]) -> dict[str, list[Passed]]:
    return {key: list(_of_template(template, routes, step, run_inputs)) for key, template in step.inputs.items()}


def left_out_when_empty(workflow: Workflow, step: WorkflowStep) -> list[str]:
    """Return the keys to drop from the dispatch if their references are empty. A written `""` is always sent."""
    return [
        key
        for key, declared in (workflow.inputs or {}).items()
        if declared.is_left_out_when_empty and "${" in step.inputs.get(key, "")
    ]


def misfits(workflow: Workflow, passed: Mapping[str, list[Passed]]) -> Mistakes:
    """List the reasons why GitHub would refuse the dispatch, each with its location in the workflow step."""
    yield from wrong_keys(workflow, passed.keys())
    yield from wrong_values(workflow, passed)


def risks(workflow: Workflow, passed: Mapping[str, list[Passed]]) -> Mistakes:
    """List the reasons why GitHub would refuse the dispatch only after some answers."""
    return _refused_cases(workflow, passed, can_be_avoided=True)


def wrong_keys(workflow: Workflow, keys: Set[str]) -> Mistakes:
    name, inputs = workflow.name, workflow.inputs
    if inputs is None:
        yield ("workflow",), f"The App cannot start `{name}`. Add `workflow_dispatch` under its `on`."
        return
    for key in keys:
        if key not in inputs:
            meant = closest(key, inputs.keys() - keys)
            advice = f"Did you mean `{meant}`?" if meant else "Declare it under `on.workflow_dispatch.inputs`."
            yield ("inputs", key), f"`{name}` has no input `{key}`. {advice}"
    for key, declared in inputs.items():
        if declared.is_needed and key not in keys:
            advice = "Pass it, or give it a `default` there."
            yield ("inputs",), f"`{name}` requires the input `{key}`, which it is not given. {advice}"


def wrong_values(workflow: Workflow, passed: Mapping[str, list[Passed]]) -> Mistakes:
    name, inputs = workflow.name, workflow.inputs or {}
    if len(inputs) > limits.WORKFLOW_INPUTS:
        limit = f"GitHub allows {limits.WORKFLOW_INPUTS}"
        yield ("workflow",), f"`{name}` declares {len(inputs)} inputs, and {limit}. Remove some."
    yield from _refused_cases(workflow, passed, can_be_avoided=False)
    known = (max((len(value) for case in cases for value in case.values), default=0) for cases in passed.values())
    if sum(known) > limits.WORKFLOW_INPUT_CHARACTERS:
        limit = f"{limits.WORKFLOW_INPUT_CHARACTERS:,} characters"
        yield ("inputs",), f"`{name}` would get more than the {limit} of inputs that GitHub allows. Pass less."


def _refused_cases(workflow: Workflow, passed: Mapping[str, list[Passed]], *, can_be_avoided: bool) -> Mistakes:
    for key, declared in (workflow.inputs or {}).items():
        cases = (case for case in passed.get(key, ()) if case.can_be_avoided == can_be_avoided)
        if why := next((why for case in cases for why in _why_refused(key, declared, case)), None):
            yield ("inputs", key), f"`{workflow.name}` {why}"


def _why_refused(key: str, declared: Input, case: Passed) -> Iterator[str]:
    for value in case.values:
        shown = f"`{value[:100]}`" if value else "an empty text"
        if declared.options is not None and value not in declared.options:
            yield f"does not offer {shown} for `{key}`. {suggest(value, declared.options)}"
        elif declared.type == "number" and not _NUMBER.fullmatch(value):
            yield f"takes a number for `{key}`, and would get {shown}."
    if case.any_of and not declared.is_text and case.any_of != declared.type:
        fitting = "select" if declared.type == "choice" else declared.type
        yield (
            f"takes a {declared.type} for `{key}`, and could get any {case.any_of}. "
            f"Pass a form's field of `type: {fitting}`, or make the input a `string`."
        )
    if case.may_be_empty and declared.is_needed:
        yield f"requires the input `{key}`, which {case.may_be_empty}, or give the input a `default` there."


def _of_template(
    template: str, routes: RouteMap, step: WorkflowStep, run_inputs: Mapping[str, str]
) -> Iterator[Passed]:
    names = names_in(template)
    known = {f"run.inputs.{key}": value for key, value in run_inputs.items()}
    if known.keys() >= set(names):
        value = substitute(template, known.__getitem__)
        if value:
            yield Passed([value])
        elif names:
            yield Passed(may_be_empty="is empty. Start the run with a value")
        else:  # GitHub may take a written `""` as an input that was not given
            yield Passed(may_be_empty="would get an empty text. Pass a value")
            yield Passed([""], can_be_avoided=True)
    elif template == f"${{{names[0]}}}":
        match names[0].split("."):
            case ["ticket"] | ["run", "id" | "sha"]:
                yield Passed(any_of="text")
            case ["run", "issue" | "sourceRunId"]:
                yield Passed(any_of="number")
            case ["steps", step_id, *path] if isinstance(gate := routes.flow.step(step_id), HumanStep):
                yield from _of_gate(routes, gate, step, path)


def _of_gate(routes: RouteMap, gate: HumanStep, step: WorkflowStep, path: list[str]) -> Iterator[Passed]:
    """Only the answers that lead to the step count: an option that ends the run is never passed on."""
    approval, leading_here = gate.approval, routes.leading_to(step, gate)

    def leads_here(outcome: Outcome, option: Option | None = None) -> bool:
        return next_step(routes.flow, gate, outcome, option) in leading_here

    options = [option.value for option in approval.options or () if leads_here("passed", option)]
    is_passed = bool(options) if approval.options else leads_here("passed")
    is_turned_down = leads_here("rejected") or bool(approval.on_request_changes and leads_here("changes-requested"))
    if is_passed:
        yield from _of_answer(gate, options, path)
    if is_turned_down and path == ["comment"]:  # nobody can turn it down without a reason
        yield _FREE_TEXT
    elif is_turned_down:
        why = f"is empty if `{gate.id}` is turned down. Send that answer to another step"
        yield Passed(may_be_empty=why, can_be_avoided=True)
    if gate.if_ and not step.if_ and leads_here("skipped"):
        why = f"is empty if `{gate.id}` is skipped. Give this step an `if` too"
        yield Passed(may_be_empty=why, can_be_avoided=True)
    if approval.on_timeout != PAUSE and leads_here("timed-out"):
        why = f"is empty if `{gate.id}` times out. Send the timeout to another step"
        yield Passed(may_be_empty=why, can_be_avoided=True)


def _of_answer(gate: HumanStep, options: list[str], path: list[str]) -> Iterator[Passed]:
    approval = gate.approval
    match path:
        case ["selectedOption"] if approval.options_from:
            yield _FREE_TEXT
        case ["selectedOption"]:
            yield from _of_options(options, several=bool(approval.multiple))
        case ["comment"] if approval.mode == "approve":
            yield Passed(may_be_empty="is empty, as mode `approve` passes on no note. Pass something else")
        case ["comment"]:
            yield _FREE_TEXT
            if approval.mode != "review":
                yield Passed(may_be_empty="is empty without a note. Ask for it in a required field")
        case ["values", key]:
            yield from _of_field(next(asked for asked in approval.fields or () if asked.key == key))


def _of_field(asked: FormField) -> Iterator[Passed]:
    match asked.type:
        case "text" | "number" as kind:
            yield Passed(any_of=kind, can_be_avoided=True)
        case "boolean":
            yield Passed(["true", "false"])
        case _:
            yield from _of_options(asked.options or [], several=asked.type == "multiselect")
    if not (asked.required or asked.default):
        why = f"is empty if the field `{asked.key}` is. Make the field `required`"
        yield Passed(may_be_empty=why, can_be_avoided=True)


def _of_options(options: list[str], *, several: bool) -> Iterator[Passed]:
    yield Passed(options)
    if several:  # they are passed as one text, and one pair is enough to show that
        yield Passed([",".join(options[:2])], can_be_avoided=True)
