"""Moves a run from step to step. These functions change the draft that `machine.decide` gave them."""

import json
from datetime import datetime
from typing import Any

from nax_app.core import limits
from nax_app.core.flows.approval import END, STOP, Approval, Option
from nax_app.core.flows.environment_gates import environment_of
from nax_app.core.flows.flow import AgentStep, HumanStep, WaitStep, WorkflowStep
from nax_app.core.flows.routes import Outcome, next_step
from nax_app.core.rules import guards, skipping, validity
from nax_app.core.rules.events import Sender
from nax_app.core.state import offers, patches, results
from nax_app.core.state.run import Ending, Failure, Run
from nax_app.core.state.values import digest_of
from nax_app.core.state.visits import Artifact, Ask, AskStatus, Job, Question, Rerun, Skip, Subject, Visit, Wait

ISSUE_GONE = "The issue was deleted or transferred."
PUSHED = "The pull request has a new commit."
OUTDATED_PLAN = f"{PUSHED} Run the workflow that started this again."
DEPLOYMENT_EXPIRED = "A deployment can wait until its Actions run is 30 days old. Start the workflow again."
GATE_EXPIRED = "GitHub re-runs a job for only 30 days, and that time is over. Start the workflow again."


def leave(
    run: Run,
    visit: Visit,
    now: datetime,
    outcome: Outcome = "passed",
    sender: Sender | None = None,
    option: Option | None = None,
) -> None:
    if job := validity.job_to_resume(run, visit):
        open_visit(run, job.step_id, job.round, now)
    else:
        go(run, visit.step_id, next_step(run.flow, run.step_of(visit), outcome, option), now, sender)


def go(run: Run, from_id: str, target: str, now: datetime, sender: Sender | None = None) -> None:
    gated = run.gated_step
    if gated and from_id != gated.id and target in (END, gated.id):
        target = gated.id if results.passes_its_gate(run) else STOP
    if target == END:
        finish(run, "completed", now)
    elif target == STOP:
        finish(run, "stopped", now, sender)
    else:
        enter(run, target, now)


def enter(run: Run, step_id: str, now: datetime) -> None:
    if guarded := guards.step_behind(run, step_id):  # its `if` decides whether the gate opens
        step_id = guarded.id
    rounds = max((visit.round for visit in run.visits if visit.step_id == step_id), default=0)
    if rounds + sum(skip.step_id == step_id for skip in run.skips) >= limits.VISITS_PER_STEP:
        cause = f"The flow came to `{step_id}` {limits.VISITS_PER_STEP} times, which is the limit."
        fail(run, cause, now, step_id, entering=True)
        return
    step = run.flow.step(step_id)
    try:
        unmet = skipping.unmet_condition(run, step)
    except results.Unresolved as error:
        fail(run, str(error), now, step_id, entering=True)
        return
    if unmet is None:
        open_visit(run, step_id, rounds + 1, now)
    elif skipping.goes_in_circles(run, step):
        fail(
            run, f"The flow came back to `{step_id}` with every step of the loop skipped.", now, step_id, entering=True
        )
    else:
        run.skips += (Skip(step_id=step_id, after=len(run.visits), at=now, condition=unmet),)
        run.note("skipped", now, detail=step_id)
        go(run, step_id, next_step(run.flow, step, "skipped"), now)


def open_visit(run: Run, step_id: str, round_: int, now: datetime) -> None:
    """Opens a step, or opens it again within the same round."""
    step = run.flow.step(step_id)
    if _ends_here(run, now):
        return
    if isinstance(step, HumanStep) and run.has_outdated_plan:
        cancel(run, OUTDATED_PLAN, now)
        return
    place: dict[str, Any] = {"number": len(run.visits) + 1, "step_id": step_id, "round": round_, "opened_at": now}
    try:
        if gate_id := guards.gate_to_pass(run, step, round_):
            rounds = max((ask.round for ask in run.asks if ask.step_id == gate_id), default=0)
            open_visit(run, gate_id, rounds + 1, now)
        elif isinstance(step, HumanStep):
            _open_gate(run, step, place)
        elif isinstance(step, WaitStep):
            run.visits.append(wait := Wait(**place, sha=run.sha, length=step.length))
            run.note("waiting", now, wait, detail=step.length)
        elif step is run.gated_step:
            _queue_rerun(run, place)
        elif isinstance(step, WorkflowStep):
            _queue_workflow(run, step, place)
        else:
            _queue_agents(run, step, place)
    except results.Unresolved as error:
        fail(run, str(error), now, step_id, entering=True)


def open_question(run: Run, asked_in: Visit, question: Question, now: datetime) -> None:
    if _ends_here(run, now):
        return
    step = run.step_of(asked_in)
    assert isinstance(step, AgentStep)
    # A question does not move the run's commit: whoever answers it has not been asked to approve one.
    ask = Ask(
        number=len(run.visits) + 1,
        step_id=asked_in.step_id,
        round=asked_in.round,
        opened_at=now,
        approval=step.approval.in_full() if step.approval else Approval(),
        question=question,
        subject=_subject(run, question.text, question.options),
    )
    _add_ask(run, ask)


def resume_agents(run: Run, ask: Ask, now: datetime) -> None:
    """Ask the job's next question. If none is left, run the unfinished agents again."""
    job = run.jobs[-1]
    settled = {
        later.question.agent for later in run.asks if later.number > job.number and later.question and later.is_settled
    }
    if waiting := [question for question in job.questions if question.agent not in settled]:
        open_question(run, job, waiting[0], now)
    else:
        open_visit(run, ask.step_id, ask.round, now)


def reopen_ask(run: Run, ask: Ask, now: datetime) -> None:
    if ask.question:
        open_question(run, ask, ask.question, now)
    else:
        open_visit(run, ask.step_id, ask.round, now)


def ask_again(run: Run, job: Job, lapsed: Ask, now: datetime) -> None:
    """Withdraw a job that has not been sent, because the approval for it is too old, or its rules have changed."""
    job.outcome, job.check_at, job.hold, job.lapsed = "cancelled", None, None, lapsed.number
    run.note("lapsed", now, job, detail=lapsed.step_id)
    open_visit(run, lapsed.step_id, lapsed.round, now)


def close_ask(
    run: Run, ask: Ask, status: AskStatus, now: datetime, sender: Sender | None = None, **answered: Any
) -> None:
    passed = sender if status == "approved" else None
    ask.closed_at = now
    ask.artifact = Artifact(
        run_id=run.id,
        step_id=ask.step_id,
        status=status,
        approved_by=passed.person.login if passed else None,
        approved_at=passed.at if passed else None,
        subject=ask.subject,
        responses=list(ask.responses),
        **answered,
    )
    if sender:
        run.note("decided", now, ask, by=sender.person, via=sender.via, detail=status)
    else:
        run.note("decided", now, ask, detail=status)


def cancel_ask(run: Run, ask: Ask, because: str, now: datetime) -> None:
    ask.cancelled_because = because
    close_ask(run, ask, "cancelled", now)


def cancel(run: Run, because: str, now: datetime, sender: Sender | None = None) -> None:
    if run.finished:
        return
    if ask := run.open_ask:
        cancel_ask(run, ask, because, now)
    finish(run, "cancelled", now, sender, because)


def cancel_for_newer(run: Run, newer_id: str, now: datetime) -> None:
    cancel(run, f"A newer run, {newer_id}, has the same key.", now)


def cancel_for_closed_pull(run: Run, now: datetime) -> None:
    assert run.pull
    cancel(run, f"Pull request {run.pull.number} was closed without being merged.", now)


def has_expired(run: Run, now: datetime) -> bool:
    """Return whether this is a gate whose job GitHub no longer re-runs."""
    return run.origin.gate is not None and run.origin.gate.expires_at <= now


def _ends_here(run: Run, now: datetime) -> bool:
    """Cancel a run that was only left to finish its step, and return whether this is one."""
    if run.superseded_by:
        cancel_for_newer(run, run.superseded_by, now)
    elif run.pull and run.pull.closed:
        cancel_for_closed_pull(run, now)
    else:
        return False
    return True


def fail(run: Run, cause: str, now: datetime, step_id: str, *, entering: bool = False, **how: bool) -> None:
    run.failure = Failure(cause=cause, at=now, step_id=step_id, entering=entering, **how)
    run.note("failed", now, None if entering else run.current_visit, detail=cause)


def finish(run: Run, ending: Ending, now: datetime, sender: Sender | None = None, why: str | None = None) -> None:
    job = run.jobs[-1] if run.jobs else None
    if job and (job.outcome is None or job.unconfirmed):
        job.outcome = "cancelled"
        # A job that has started, or may have started, still has to be found and cancelled.
        job.check_at = now if job.actions_run or job.unconfirmed else None
    if wait := run.open_wait:
        wait.outcome = "cancelled"
    if run.protects and not any(job.rerun and job.rerun.accepted for job in run.jobs):
        run.reject_at = now
    run.ending = ending
    run.failure = run.record_failure = None
    run.note(ending, now, by=sender.person if sender else None, via=sender.via if sender else "app", detail=why)


def _open_gate(run: Run, step: HumanStep, place: dict[str, Any]) -> None:
    if run.pull:
        run.sha = run.pull.head
    instructions = step.instructions and results.fill(step.instructions, run)
    approval, offered = step.approval, []
    if approval.options_from:
        offered = offers.read(run, approval.options_from)
        approval = approval.model_copy(update={"options": offers.options_for(offered)})
        instructions = "\n\n".join(filter(None, (instructions, offers.details(offered)))) or None
    if guarded := guards.step_behind(run, step.id):
        instructions = guards.what_is_sent(run, guarded)
    elif refs := results.refs_from_outputs(run):
        lines = (f"If the run comes to `{step_id}`, that step runs on `{ref}`." for step_id, ref in refs.items())
        instructions = "\n\n".join(filter(None, (*lines, instructions)))
    shown = results.shown_by(run, step)
    decisions = [results.latest_decision(run, wanted.step) for wanted in step.input]
    subject = _subject(
        run,
        [step.description, instructions, run.origin.context, run.origin.inputs],
        step.approval.model_dump(mode="json", include={"mode", "options", "required", "fields"}),
        [[item.title, item.text.digest] for item in shown],
        [ask.artifact.model_dump(mode="json") for ask in decisions if ask and ask.artifact],
        *(item.whole for item in offered),
    )
    _add_ask(
        run, Ask(**place, approval=approval, subject=subject, instructions=instructions, shown=shown, offered=offered)
    )


def _add_ask(run: Run, ask: Ask) -> None:
    if run.is_local or not run.source.settings.hitl.enabled:  # there is no card to wait for
        ask.answerable_since = ask.opened_at
    run.visits.append(ask)
    run.note("asked", ask.opened_at, ask)


def _subject(run: Run, *content: Any) -> Subject:
    return Subject(sha=run.sha, digest=digest_of(json.dumps(content, sort_keys=True).encode()))


def _queue_workflow(run: Run, step: WorkflowStep, place: dict[str, Any]) -> None:
    ticket = run.id_of(Visit(**place))
    filled = {key: results.fill(template, run, ticket) for key, template in step.inputs.items()}
    optional = run.source.left_out_when_empty.get(step.id, ())
    inputs = {key: value for key, value in filled.items() if value or key not in optional}
    ref = results.ref_of(run, step)
    _add_job(run, Job(**place, workflow=step.workflow, ref=ref, sha=run.sha, inputs=inputs, claims=step.uses("ticket")))


def _queue_rerun(run: Run, place: dict[str, Any]) -> None:
    origin = run.origin
    assert origin.gate
    assert origin.source_workflow
    assert origin.source_ref
    passed = [job.rerun.passed_in for job in run.jobs if job.rerun and job.rerun.passed_in]
    rerun = Rerun(after_attempt=max([origin.gate.attempt, *passed]))
    workflow, ref = origin.source_workflow, origin.source_ref
    _add_job(run, Job(**place, workflow=workflow, ref=ref, sha=run.sha, inputs={}, claims=True, rerun=rerun))


def _queue_agents(run: Run, step: AgentStep, place: dict[str, Any]) -> None:
    if step.patch and not run.is_local and not patches.to_apply(run, step):
        advice = "If its agent did edit files, update the action in its workflow."
        raise results.Unresolved(f"`{step.patch}` has left no patch, so there is nothing to publish. {advice}")
    settings = run.source.settings
    same_round = [job for job in run.jobs if (job.step_id, job.round) == (step.id, place["round"])]
    # Changes that did not reach a pull request are gone with their runner, so that agent runs again.
    finished = {agent for job in same_round for agent in job.results if job.sha == run.sha and not step.publish}
    job = Job(
        **place,
        workflow=settings.workflow,
        ref=run.source.default_branch,
        sha=run.sha,
        inputs={"ticket": run.id_of(Visit(**place))},
        claims=True,
        agents=[agent.key for agent in step.roster if agent.key not in finished],
    )
    _add_job(run, job)
    if cause := _missing_tool(run, step):
        job.outcome, job.check_at = "failed", None
        fail(run, cause, job.opened_at, step.id)


def _missing_tool(run: Run, step: AgentStep) -> str | None:
    if step.patch:
        return None
    if step.prompt not in run.source.prompts:
        return f"The prompt `{run.source.folder}/{step.prompt}` is missing. Add it."
    for agent in step.roster:
        if agent.name not in run.source.settings.agents:
            return f"The agent `{agent.name}` is unknown. Add its command line to `agents` in `.github/nax.yml`."
    return None


def _add_job(run: Run, job: Job) -> None:
    job.check_at, job.environment = job.opened_at, environment_of(run.step_of(job))
    run.visits.append(job)
    run.note("queued", job.opened_at, job)
