"""What a workflow step can pass to its workflow, and whether GitHub will take all of it.

`validate` and the start of a run both ask, so that nobody approves a dispatch that GitHub then refuses.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from nax_app.core import limits
from nax_app.core.flows.approval import END, PAUSE, STOP, FormField, Option
from nax_app.core.flows.checks import Mistakes
from nax_app.core.flows.flow import Flow, HumanStep, WorkflowStep
from nax_app.core.flows.references import names_in, substitute
from nax_app.core.flows.routes import Outcome, next_step, routes_from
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


def passed_by(flow: Flow, step: WorkflowStep, run_inputs: Mapping[str, str]) -> dict[str, list[Passed]]:
    return {key: list(_of_template(template, flow, step, run_inputs)) for key, template in step.inputs.items()}


def left_out_when_empty(workflow: Workflow, step: WorkflowStep) -> list[str]:
    """Return the keys to drop from the dispatch if their references are empty. A written `""` is always sent."""
    return [
        key
        for key, declared in (workflow.inputs or {}).items()
        if declared.is_left_out_when_empty and "${" in step.inputs.get(key, "")
    ]


def misfits(workflow: Workflow, passed: Mapping[str, list[Passed]]) -> Mistakes:
    """List the reasons why GitHub would refuse the dispatch, each with its location in the workflow step."""
    name, inputs = workflow.name, workflow.inputs
    if inputs is None:
        yield ("workflow",), f"The App cannot start `{name}`. Add `workflow_dispatch` under its `on`."
        return
    if len(inputs) > limits.WORKFLOW_INPUTS:
        limit = f"GitHub allows {limits.WORKFLOW_INPUTS}"
        yield ("workflow",), f"`{name}` declares {len(inputs)} inputs, and {limit}. Remove some."
    for key, cases in passed.items():
        if key not in inputs:
            meant = closest(key, inputs.keys() - passed.keys())
            advice = f"Did you mean `{meant}`?" if meant else "Declare it under `on.workflow_dispatch.inputs`."
            yield ("inputs", key), f"`{name}` has no input `{key}`. {advice}"
        elif why := next((why for case in cases for why in _why_refused(key, inputs[key], case)), None):
            yield ("inputs", key), f"`{name}` {why}"
    for key, declared in inputs.items():
        if declared.is_needed and key not in passed:
            advice = "Pass it, or give it a `default` there."
            yield ("inputs",), f"`{name}` requires the input `{key}`, which it is not given. {advice}"
    known = (max((len(value) for case in cases for value in case.values), default=0) for cases in passed.values())
    if sum(known) > limits.WORKFLOW_INPUT_CHARACTERS:
        limit = f"{limits.WORKFLOW_INPUT_CHARACTERS:,} characters"
        yield ("inputs",), f"`{name}` would get more than the {limit} of inputs that GitHub allows. Pass less."


def _why_refused(key: str, declared: Input, case: Passed) -> Iterator[str]:
    for value in case.values:
        shown = f"`{value[:100]}`" if value else "an empty text"
        if declared.options is not None and value not in declared.options:
            yield f"does not offer {shown} for `{key}`. {suggest(value, declared.options)}"
        elif declared.type == "number" and not _NUMBER.fullmatch(value):
            yield f"takes a number for `{key}`, and would get {shown}."
        elif declared.is_needed and not value:
            yield f"requires the input `{key}`, and would get {shown}. Pass a value."
    if case.any_of and not declared.is_text and case.any_of != declared.type:
        fitting = "select" if declared.type == "choice" else declared.type
        yield (
            f"takes a {declared.type} for `{key}`, and could get any {case.any_of}. "
            f"Pass a form's field of `type: {fitting}`, or make the input a `string`."
        )
    if case.may_be_empty and declared.is_needed:
        yield f"requires the input `{key}`, which {case.may_be_empty}, or give the input a `default` there."


def _of_template(template: str, flow: Flow, step: WorkflowStep, run_inputs: Mapping[str, str]) -> Iterator[Passed]:
    names = names_in(template)
    known = {f"run.inputs.{key}": value for key, value in run_inputs.items()}
    if known.keys() >= set(names):
        value = substitute(template, known.__getitem__)
        yield Passed([value]) if value or not names else Passed(may_be_empty="is empty. Start the run with a value")
    elif template == f"${{{names[0]}}}":
        match names[0].split("."):
            case ["ticket"] | ["run", "id" | "sha"]:
                yield Passed(any_of="text")
            case ["run", "issue" | "sourceRunId"]:
                yield Passed(any_of="number")
            case ["steps", step_id, *path] if isinstance(gate := flow.step(step_id), HumanStep):
                yield from _of_gate(flow, gate, step, path)


def _of_gate(flow: Flow, gate: HumanStep, step: WorkflowStep, path: list[str]) -> Iterator[Passed]:
    """Only the answers that lead to the step count: an option that ends the run is never passed on."""
    approval = gate.approval

    def leads_here(outcome: Outcome, option: Option | None = None) -> bool:
        return step.id in _reached_from(flow, next_step(flow, gate, outcome, option), gate)

    options = [option.value for option in approval.options or () if leads_here("passed", option)]
    is_passed = bool(options) if approval.options else leads_here("passed")
    is_turned_down = leads_here("rejected") or bool(approval.on_request_changes and leads_here("changes-requested"))
    if is_passed:
        yield _of_answer(gate, options, path)
    if is_turned_down and path == ["comment"]:  # nobody can turn it down without a reason
        yield Passed(any_of="text")
    elif is_turned_down:
        yield Passed(may_be_empty=f"is empty if `{gate.id}` is turned down. Send that answer to another step")
    if approval.on_timeout != PAUSE and leads_here("timed-out"):
        yield Passed(may_be_empty=f"is empty if `{gate.id}` times out. Send the timeout to another step")


def _of_answer(gate: HumanStep, options: list[str], path: list[str]) -> Passed:
    approval = gate.approval
    match path:
        case ["selectedOption"]:
            return Passed(_with_a_pair(options) if approval.multiple else options)
        case ["comment"] if approval.mode == "approve":
            return Passed(may_be_empty="is empty, as mode `approve` passes on no note. Pass something else")
        case ["comment"] if approval.mode == "review":
            return Passed(any_of="text")
        case ["comment"]:
            return Passed(any_of="text", may_be_empty="is empty without a note. Ask for it in a required field")
        case ["values", key]:
            return _of_field(next(asked for asked in approval.fields or () if asked.key == key))
    return Passed()


def _of_field(asked: FormField) -> Passed:
    is_optional = not (asked.required or asked.default)
    empty = f"is empty if the field `{asked.key}` is. Make the field `required`" if is_optional else None
    match asked.type:
        case "text" | "number" as kind:
            return Passed(any_of=kind, may_be_empty=empty)
        case "boolean":
            return Passed(["true", "false"], may_be_empty=empty)
    options = asked.options or []
    return Passed(_with_a_pair(options) if asked.type == "multiselect" else options, may_be_empty=empty)


def _with_a_pair(options: list[str]) -> list[str]:
    """Several choices are passed as one text, and one pair is enough to show that."""
    return [*options, ",".join(options[:2])]


def _reached_from(flow: Flow, first: str, gate: HumanStep) -> set[str]:
    """Return the steps that a run can reach from `first` before the gate is answered anew."""
    reached: set[str] = set()
    pending = {first}
    while pending := pending - reached - {STOP, END, gate.id}:
        reached |= pending
        pending = {route.target for step_id in pending for route in routes_from(flow, flow.step(step_id))}
    return reached
