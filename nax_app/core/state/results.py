"""What earlier steps produced, as later steps read it."""

from contextlib import suppress

from nax_app.core.flows import refs
from nax_app.core.flows.flow import HumanStep, Step, WorkflowStep
from nax_app.core.flows.references import mistakes, outputs_in, substitute
from nax_app.core.forms import as_text as as_text
from nax_app.core.state import patches
from nax_app.core.state.run import Run
from nax_app.core.state.values import Shown
from nax_app.core.state.visits import Artifact, Ask, Job, Wait

_TITLE_CHARACTERS = 200


class Unresolved(Exception):
    """A reference has no value in this run."""


def agent_results(run: Run, step_id: str) -> dict[str, Shown]:
    """Return, by agent, the results from the latest round of the step that produced any."""
    jobs = [job for job in run.jobs if job.step_id == step_id and job.results]
    return {
        agent: Shown(title=f"{visit_title(run, job)} ({agent})", path=result_path(job, agent), text=text)
        for job in jobs
        if job.round == jobs[-1].round
        for agent, text in job.results.items()
    }


def changes_of(run: Run, step_id: str) -> dict[str, Shown]:
    """Return the step's patches by agent, with titles that name the step."""
    job = latest_job(run, step_id)
    return {
        agent: shown.model_copy(update={"title": f"Changes of {visit_title(run, job)}: {shown.title}"})
        for agent, shown in patches.of_step(run, step_id).items()
        if job
    }


def result_path(job: Job, agent: str) -> str:
    return f"{job.folder}/{agent}.md"


def latest_job(run: Run, step_id: str) -> Job | None:
    """Return the step's latest attempt. What an earlier one reported may no longer be true."""
    visits = (visit for visit in reversed(run.visits) if visit.step_id == step_id and not isinstance(visit, Ask))
    latest = next(visits, None)
    return latest if isinstance(latest, Job) and not run.was_skipped(step_id) else None


def output_of(run: Run, step_id: str, key: str) -> str | None:
    job = latest_job(run, step_id)
    return job.outputs.get(key) if job else None


def attached_by(job: Job) -> list[Shown]:
    return [
        Shown(title=name, path=f"{job.folder}/attachments/{name}", text=text) for name, text in job.attachments.items()
    ]


def attachments_of(run: Run, step_id: str) -> list[Shown]:
    if (job := latest_job(run, step_id)) is None:
        return []
    return [
        shown.model_copy(update={"title": f"{visit_title(run, job)} ({shown.title})"}) for shown in attached_by(job)
    ]


def ref_of(run: Run, step: WorkflowStep) -> str:
    try:
        return refs.filled(step.ref, lambda name: _value_of(name, run)) if step.ref else run.source.default_branch
    except refs.InvalidRef as error:
        raise Unresolved(str(error)) from None


def refs_from_outputs(run: Run) -> dict[str, str]:
    """Return, by step, each `ref` that outputs have settled. A card shows these, as no person has chosen them."""

    def value_of(name: str) -> str:
        with suppress(Unresolved):
            if refs.is_plain(value := _value_of(name, run)):
                return value
        return "…"

    return {
        step.id: substitute(step.ref, value_of)
        for step in run.flow.steps
        if isinstance(step, WorkflowStep) and step.ref and (read := outputs_in(step.ref))
        if all(output_of(run, *output) is not None for output in read)
    }


def _was_shown_its_ref(run: Run, gate: Ask, job: Job) -> bool:
    step = run.step_of(job)
    read = outputs_in(step.ref or "") if isinstance(step, WorkflowStep) else []
    at_gate, at_job = (run.model_copy(update={"visits": run.visits[: visit.number - 1]}) for visit in (gate, job))
    return all(output_of(at_gate, *output) == output_of(at_job, *output) for output in read)


def why_it_failed(run: Run, job: Job) -> list[Shown]:
    title = visit_title(run, job)
    titles = {
        "failure.txt": f"Agents that failed at {title}" if job.excused else f"Why {title} failed",
        "log.txt": f"The end of the log of {title}",
        **{f"stdout/{agent}.txt": f"What {agent} printed before it failed at {title}" for agent in job.printed},
    }
    return [
        Shown(title=titles[path.removeprefix(f"{job.folder}/")], path=path, text=text)
        for path, text in job.failure_texts.items()
    ]


def failure_of(run: Run, step_id: str) -> list[Shown]:
    """Return the cause and the log, if the step or one of its agents failed the last time that it ended."""
    job = _last_ended(run, step_id)
    return why_it_failed(run, job) if job and not run.was_skipped(step_id) else []


def _last_ended(run: Run, step_id: str) -> Job | None:
    ended = (job for job in reversed(run.jobs) if job.cause or job.outcome == "succeeded")
    return next((job for job in ended if job.step_id == step_id), None)


def _has_an_unapproved_failure(run: Run) -> bool:
    approvals = (ask.number for ask in run.asks if not ask.question and ask.artifact and ask.artifact.approved_by)
    since = max(approvals, default=0)
    latest = (_last_ended(run, step_id) for step_id in {job.step_id for job in run.jobs if job.routed_to})
    return any(job and job.cause and job.number > since for job in latest)


def latest_decision(run: Run, step_id: str) -> Ask | None:
    """Return the last visit to a human step that ended, ignoring asks that were only replaced."""
    for ask in reversed(run.asks):
        if ask.step_id == step_id and not ask.question and ask.artifact and ask.artifact.status != "cancelled":
            return ask
    return None


def decisions_shown_by(run: Run, ask: Ask) -> list[Ask]:
    step = run.step_of(ask)
    so_far = run.model_copy(update={"visits": run.visits[: ask.number - 1]})
    wanted = step.input if isinstance(step, HumanStep) else []
    return list(filter(None, (latest_decision(so_far, source.step) for source in wanted)))


def passed_on_note(ask: Ask) -> str | None:
    """Mode `approve` records the note of an approval, but hands it to no step."""
    assert ask.artifact
    withheld = ask.approval.mode == "approve" and ask.artifact.status in ("approved", "timed-out")
    return None if withheld else ask.artifact.comment


def answer_for_a_job(run: Run) -> Artifact | None:
    """Return how the last gate ended, without any note that must not be passed on."""
    # A gated job passes on all of the run's answers together, so it gets the last one that was given.
    ask = _last_gate(run, len(run.visits) + 1, past_skips=run.origin.gate is not None)
    if ask is None or ask.artifact is None or passed_on_note(ask):
        return ask.artifact if ask else None
    silent = [response.model_copy(update={"comment": None}) for response in ask.responses]
    return ask.artifact.model_copy(update={"comment": None, "responses": silent})


def is_approved(run: Run, job: Job) -> bool:
    """Return whether the last gate before the job approved the commit that the job gets."""
    gate = _last_gate(run, job.number)
    if gate and not _was_shown_its_ref(run, gate, job):
        return False
    return bool(gate and gate.artifact and gate.artifact.status == "approved" and gate.subject.sha == job.sha)


def _last_gate(run: Run, before: int, *, past_skips: bool = False) -> Ask | None:
    """Return None if that gate was skipped, so that an earlier one's approval cannot stand in for it."""
    ask = next((ask for ask in reversed(run.asks) if ask.number < before and not ask.question), None)
    is_hidden = ask and not past_skips and any(ask.number <= skip.after < before for skip in run.skipped_gates)
    return None if is_hidden else ask


def passes_its_gate(run: Run) -> bool:
    """Return whether someone approved, and no human step's latest visit was rejected or timed out."""
    if _has_an_unapproved_failure(run):  # `onFailure` must not lead past a check that failed
        return False
    latest = (latest_decision(run, step.id) for step in run.flow.steps if isinstance(step, HumanStep))
    statuses = {ask.step_id: ask.artifact.status for ask in latest if ask and ask.artifact}
    # Skipping a step in a later round voids its approval, but does not lift its rejection.
    approved = any(status == "approved" and not run.was_skipped(step_id) for step_id, status in statuses.items())
    return approved and not {"rejected", "timed-out"} & set(statuses.values())


def last_approved_sha(run: Run, before: Ask) -> str | None:
    for ask in reversed(run.asks):
        if ask.number < before.number and not ask.question and ask.artifact and ask.artifact.approved_by:
            return ask.subject.sha
    return None


def shown_by(run: Run, step: HumanStep) -> list[Shown]:
    attached = [
        Shown(title=name, path=f"attachments/{name}", text=text) for name, text in run.origin.attachments.items()
    ]
    attached += [shown for wanted in step.input for shown in attachments_of(run, wanted.step)]
    attached += [shown for wanted in step.input for shown in failure_of(run, wanted.step)]
    attached += [shown for wanted in step.input for shown in agent_results(run, wanted.step).values()]
    return [*attached, *(shown for wanted in step.input for shown in changes_of(run, wanted.step).values())]


def fill(template: str, run: Run, ticket: str = "") -> str:
    return substitute(template, lambda name: ticket if name == "ticket" else _value_of(name, run))


def flow_title(run: Run) -> str:
    return _title(run.flow.name, run)


def step_title(run: Run, step: Step) -> str:
    """Return the title of a step that is still to come."""
    return _title(step.name, run)


def visit_title(run: Run, visit: Ask | Job | Wait) -> str:
    """Return the step's title as it was when the visit opened, whatever has been answered or pushed since."""
    template = run.step_of(visit).name
    if "${" not in template:
        return template
    sha = visit.subject.sha if isinstance(visit, Ask) else visit.sha
    return _title(template, run.model_copy(update={"visits": run.visits[: visit.number - 1], "sha": sha}))


def _title(template: str, run: Run) -> str:
    """Fill in a title and keep it to one line. It is never a reason to fail, so what is not known yet is a `…`."""

    def value_of(name: str) -> str:
        try:
            return _value_of(name, run)
        except Unresolved:
            return "…"

    # The names of a gate and of its job come from a workflow, and are only text.
    if run.origin.gate and template in (run.origin.gate.name, run.flow.steps[-1].name):
        return template
    # A title may have a `${` that is no reference.
    if "${" not in template or any(mistakes(template, run.flow, has_ticket=False)):
        return template
    title = " ".join(substitute(template, value_of).split()) or "…"
    return title if len(title) <= _TITLE_CHARACTERS else f"{title[: _TITLE_CHARACTERS - 1]}…"


def inputs_to_show(run: Run) -> dict[str, str]:
    """Leave out the declared inputs that nobody gave."""
    return {key: value for key, value in run.origin.inputs.items() if value or not run.flow.inputs}


def _value_of(name: str, run: Run) -> str:
    match name.split("."):
        case ["run", "id"]:
            return run.id
        case ["run", "issue"]:
            return str(run.origin.issue or "")
        case ["run", "sha"]:
            return run.sha
        case ["run", "sourceRunId"] if run.origin.source_run_id:
            return str(run.origin.source_run_id)
        case ["run", "inputs", key] if key in run.origin.inputs:
            return run.origin.inputs[key]
        case ["steps", step_id, "outputs", _] if run.was_skipped(step_id):
            raise Unresolved(f"`${{{name}}}` has no value, because `{step_id}` was skipped.")
        case ["steps", step_id, *_] if run.was_skipped(step_id):
            return ""
        case ["steps", step_id, "outputs", key]:
            if (output := output_of(run, step_id, key)) is None:
                why = f"did not set the output `{key}`" if latest_job(run, step_id) else "has not run"
                raise Unresolved(f"`${{{name}}}` has no value, because `{step_id}` {why}.")
            return output
        case ["steps", step_id, *path]:
            return _from_decision(name, latest_decision(run, step_id), path)
    raise Unresolved(f"`${{{name}}}` has no value: it is set only by a job that starts the run with it.")


def _from_decision(name: str, ask: Ask | None, path: list[str]) -> str:
    if ask is None or ask.artifact is None:
        raise Unresolved(f"`${{{name}}}` refers to a step that has not run.")
    match path:
        case ["selectedOption"]:
            return as_text(ask.artifact.selected_option)
        case ["approvedBy"]:
            return as_text(ask.artifact.approved_by)
        case ["comment"]:
            return as_text(passed_on_note(ask))
    return as_text(ask.artifact.values_as_typed.get(path[-1]))
