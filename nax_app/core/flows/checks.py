"""Checks that span several keys or steps. A setting that would be ignored is an error, as it could weaken a gate."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from nax_app.core import forms
from nax_app.core.flows import conditions, inputs, references
from nax_app.core.flows.approval import CONTINUE, END, PAUSE, QUORUM_MODES, STOP, Approval, FormField
from nax_app.core.flows.documents import Location
from nax_app.core.flows.flow import AgentStep, Flow, HumanStep, JobStep, Step, WaitStep, WorkflowStep
from nax_app.core.flows.names import span
from nax_app.core.flows.notify import Notify
from nax_app.core.labels import FAILED, WAITING
from nax_app.core.spelling import fold, plain, suggest

Mistakes = Iterator[tuple[Location, str]]

_MOST_AGENTS = 20
_NEEDED_BY_MODE = {"choose": "options", "checklist": "required", "input": "fields"}
_MODES_OF_KEY = {
    "options": ("choose",),
    "optionsFrom": ("choose",),
    "multiple": ("choose",),
    "required": ("checklist",),
    "fields": ("input",),
    "onApprove": (*QUORUM_MODES, "choose"),
    "acceptReviews": QUORUM_MODES,
    "onSubmit": ("input", "review"),
}


def check_flow(flow: Flow) -> Mistakes:
    """Expects the defaults to have been filled in."""
    yield from _repeats(("steps",), (step.id for step in flow.steps), "step id")
    yield from _repeats(("inputs",), (one.key for one in flow.inputs or ()), "input")
    for index, one in enumerate(flow.inputs or ()):
        yield from _within(("inputs", index), iter([*_check_field(one)] or [*inputs.mistakes(one)]))
    for index, step in enumerate(flow.steps):
        yield from _within(("steps", index), _check_step(flow, step, index))


def check_who(written: Approval) -> Mistakes:
    if {"approvers", "permission"} <= written.model_fields_set:
        yield ("permission",), "`permission` has no effect beside `approvers`. Keep one of them."
    yield from _repeats(("approvers",), written.approvers or (), "approver")


def check_approval(approval: Approval) -> Mistakes:
    """Check all that does not depend on the flow around it."""
    yield from _check_mode(approval)
    yield from check_count(approval)
    yield from _check_timers(approval)


def check_notify(notify: Notify) -> Mistakes:
    for moment, channels in {"onWait": notify.on_wait, "onFailure": notify.on_failure}.items():
        for label in channels.github.labels if channels.github else ():
            if label.lower().startswith("nax:") and (moment, label) not in (("onWait", WAITING), ("onFailure", FAILED)):
                yield (moment, "github", "labels"), f"`{label}` is one of the App's own labels. Choose another."
    if (github := notify.on_resolve.github) and (github.assign or github.labels):
        message = "Labels and assignees last while a run waits or has failed, so `onResolve` takes none. Remove them."
        yield ("onResolve", "github", "assign" if github.assign else "labels"), message


def _within(location: Location, mistakes: Mistakes) -> Mistakes:
    for inner, message in mistakes:
        yield (*location, *inner), message


def _repeats(location: Location, names: Iterable[str], what: str) -> Mistakes:
    seen = set()
    for index, name in enumerate(names):
        if fold(name) in seen:
            yield (*location, index), f"The {what} `{name}` appears twice. Rename or remove one."
        seen.add(fold(name))


def check_titles(flow: Flow) -> Mistakes:
    """These are only warnings, because a title decides nothing and can always be shown."""
    titles: dict[Location, str | None] = {("title",): flow.title}
    titles |= {("steps", index, "title"): step.title for index, step in enumerate(flow.steps)}
    for at, title in titles.items():
        if message := next(references.mistakes(title or "", flow, has_ticket=False), None):
            yield at, f"{message} Until then, the title is shown as it is written."
    for name in references.names_in(flow.title or ""):
        if name == "run.issue" or name.startswith("steps."):
            yield ("title",), f"`${{{name}}}` has no value yet when this title names a new issue. Use it in a step."


def _check_step(flow: Flow, step: Step, index: int) -> Mistakes:
    if step.id in (STOP, END):
        yield ("id",), f"`{step.id}` has a meaning as a route. Give the step another id."
    earlier = [other.id for other in flow.steps[:index]]
    for position, name in enumerate(step.after):
        if name not in earlier:
            yield ("after", position), f"`{name}` is not an earlier step. {suggest(name, earlier)}"
    for message in conditions.mistakes(flow, step):
        yield ("if",), message
    yield from _check_route(flow, ("next",), step.next)
    if isinstance(step, JobStep):
        yield from _check_on_failure(flow, step)
    if isinstance(step, WaitStep):
        return
    if isinstance(step, WorkflowStep):
        for key, template in step.inputs.items():
            for message in references.mistakes(template, flow, has_ticket=True):
                yield ("inputs", key), message
        for message in references.mistakes(step.ref or "", flow, has_ticket=False):
            yield ("ref",), message
        return
    yield from _check_inputs(flow, step)
    if isinstance(step, AgentStep):
        yield from _check_patch(flow, step) if step.patch else _check_agents(step)
        return
    for message in references.mistakes(step.instructions or "", flow, has_ticket=False):
        yield ("instructions",), message
    yield from _within(("approval",), check_approval(step.approval))
    yield from _within(("approval",), _check_routes(flow, step.approval))
    yield from _within(("approval", "optionsFrom"), _check_options_from(flow, step.approval))


def _check_options_from(flow: Flow, approval: Approval) -> Mistakes:
    if approval.options_from is None:
        return
    if approval.options:
        yield (), "`options` and `optionsFrom` both say what can be chosen. Keep one of them."
    elif not references.step_of_output(approval.options_from):
        yield (), "`optionsFrom` takes one output and nothing else, such as `${steps.review.outputs.findings}`."
    else:
        yield from (((), message) for message in references.mistakes(approval.options_from, flow, has_ticket=False))


def _check_route(flow: Flow, location: Location, target: str | None, *also: str) -> Mistakes:
    if target is not None and target not in flow.positions and target not in (STOP, END, *also):
        targets = [*(step.id for step in flow.steps), STOP, END, *also]
        yield location, f"There is no step `{target}` to go to. {suggest(target, targets)}"


def _check_on_failure(flow: Flow, step: JobStep) -> Mistakes:
    for target in dict.fromkeys(step.on_failure or ()):
        if target == END:
            yield ("onFailure",), "`end` would count a failure as a success. Name a step, or `stop`."
        else:
            yield from _check_route(flow, ("onFailure",), target)


def _check_inputs(flow: Flow, step: AgentStep | HumanStep) -> Mistakes:
    sources = {other.id: other for other in flow.steps}
    for position, wanted in enumerate(step.input):
        if wanted.step not in sources:
            hint = suggest(wanted.step, sources)
            yield ("input", position), f"`{wanted.step}` is not a step of this flow. {hint}"
        elif isinstance(sources[wanted.step], WaitStep):
            yield ("input", position), f"`{wanted.step}` only waits, and has no results. Remove it from `input`."
        elif wanted.results == "human" and not isinstance(sources[wanted.step], HumanStep):
            yield ("input", position), f"`{wanted.step}` is not a human step. Use `results: all`."


def _check_patch(flow: Flow, step: AgentStep) -> Mistakes:
    sources = {other.id: other for other in flow.steps if isinstance(other, AgentStep) and not other.patch}
    if (source := sources.get(step.patch or "")) is None:
        yield ("patch",), f"`{step.patch}` is not a step that runs an agent. {suggest(step.patch or '', sources)}"
    elif source.publish:
        yield ("patch",), f"`{source.id}` publishes its own changes, and keeps no patch. Remove its `publish`."
    elif len(source.roster) > 1:
        yield ("patch",), f"`{source.id}` has several agents, each with a patch. Name a step that has one agent."
    if not step.publish:
        yield ("patch",), "A step with `patch` needs `publish: pull-request`. Add it."
    for key in step.model_dump(exclude_defaults=True):
        if key in ("prompt", "agents", "models", "efforts", "input", "action", "submit", "minResults", "approval"):
            yield (key,), f"A step with `patch` runs no agent, so `{key}` does nothing. Remove it."


def _check_agents(step: AgentStep) -> Mistakes:
    if not step.prompt:
        yield (), "This step has no `prompt`. Add one, or set `type: human` or `type: workflow`."
    roster = step.roster
    if not roster:
        yield (), "This step has no agent. Set `agents` on it, or under `defaults`."
    elif len(roster) > _MOST_AGENTS:
        yield ("agents",), f"A step runs at most {_MOST_AGENTS} agents, and this has {len(roster)}."
    elif step.publish and len(roster) > 1:
        yield ("publish",), "A step that publishes takes one agent, as several would edit the same files."
    yield from _repeats(("agents",), (agent.key for agent in roster), "agent")
    if roster and step.min_results and step.min_results > len(roster):
        message = f"`minResults: {step.min_results}` cannot be reached by {len(roster)}. Add agents, or lower it."
        yield ("minResults",), message
    if step.approval:
        for check in (check_who, _check_timers):
            yield from _within(("approval",), check(step.approval.in_full()))


def _check_mode(approval: Approval) -> Mistakes:
    written = approval.model_dump(exclude_defaults=True)
    for key, modes in _MODES_OF_KEY.items():
        if key in written and approval.mode not in modes:
            yield (key,), f"`{key}` does nothing in mode `{approval.mode}`. Remove it, or use `{modes[0]}`."
    if (needed := _NEEDED_BY_MODE.get(approval.mode)) and needed not in written and not approval.options_from:
        yield ("mode",), f"Mode `{approval.mode}` needs `{needed}`. Add them."
    yield from _repeats(("options",), (option.value for option in approval.options or ()), "option")
    if approval.multiple and any("," in plain(option.value) for option in approval.options or ()):
        yield ("options",), "With `multiple`, commas separate the choices. Move the comma to a `label`."
    yield from _repeats(("required",), approval.required or (), "item")
    yield from _repeats(("fields",), (field.key for field in approval.fields or ()), "field")
    for index, field in enumerate(approval.fields or ()):
        yield from _within(("fields", index), _check_field(field))


def _check_field(field: FormField) -> Mistakes:
    if field.type in ("select", "multiselect") and not field.options:
        yield ("type",), f"A `{field.type}` field needs `options`. Add them."
    elif field.options and field.type not in ("select", "multiselect"):
        yield ("options",), "`options` need `type: select` or `type: multiselect`."
    elif field.type == "multiselect" and any("," in plain(option) for option in field.options or ()):
        yield ("options",), "Commas separate the choices of a `multiselect`, so an option cannot hold one."
    elif field.default is not None:
        try:
            forms.convert(field, field.default)
        except ValueError as error:
            yield ("default",), f"The default does not fit: {error}"
    yield from _repeats(("options",), field.options or (), "option")


def check_count(approval: Approval) -> Mistakes:
    if approval.count == 1:
        return
    if approval.mode not in QUORUM_MODES:
        yield ("count",), f"One person answers mode `{approval.mode}`. Set `count: 1`, or use `approve`."
    elif approval.count == "all" and not approval.approvers:
        yield ("count",), "`count: all` needs `approvers`. List them, or give a number."
    elif approval.approvers and not approval.named_teams and approval.votes_needed > len(approval.approvers):
        have = len(approval.approvers)
        yield (("count",), f"`count: {approval.count}` cannot be reached by {have}. Add approvers, or lower it.")


def _check_timers(approval: Approval) -> Mistakes:
    if approval.on_timeout != PAUSE and not approval.timeout:
        yield ("onTimeout",), "`onTimeout` needs a `timeout`. Add one, such as `timeout: 24h`."
    if approval.on_timeout == CONTINUE and approval.mode in ("choose", "input"):
        yield (("onTimeout",), f"Mode `{approval.mode}` cannot continue with no answer. Name a step, or `stop`.")
    if approval.remind_every and span(approval.remind_every) < timedelta(minutes=1):
        yield ("remindEvery",), "Reminders must be at least a minute apart."


def _check_routes(flow: Flow, approval: Approval) -> Mistakes:
    yield from _check_route(flow, ("onApprove",), approval.on_approve)
    yield from _check_route(flow, ("onSubmit",), approval.on_submit)
    yield from _check_route(flow, ("onReject",), approval.on_reject)
    yield from _check_route(flow, ("onRequestChanges",), approval.on_request_changes)
    yield from _check_route(flow, ("onTimeout",), approval.on_timeout, PAUSE, CONTINUE)
    if approval.on_timeout == CONTINUE and any(step.id == CONTINUE for step in flow.steps):
        yield ("onTimeout",), "`continue` could also mean the step of that name. Rename the step."
    for index, option in enumerate(approval.options or ()):
        at = ("options", index, "next")
        yield from _check_route(flow, at, option.next)
        if option.next and fold(option.value) == STOP and option.next != STOP:
            yield at, "The option `stop` always stops the run. Remove `next`, or rename the option."
        elif option.next and approval.multiple:
            yield at, "With `multiple`, options could lead to different steps. Use `onApprove`."
