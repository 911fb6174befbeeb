"""The rules for a run as a whole: starting, stopping, retrying and cancelling."""

import hashlib
from datetime import datetime, timedelta

from nax_app.core import limits
from nax_app.core.flows import inputs, references, routes, starters
from nax_app.core.flows.flow import AgentStep, Flow
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import answers, asks, policy, steps, superseding
from nax_app.core.rules.events import Answer, Facts, IssueClosed, RecordRefused, Respond, Retry, Sender
from nax_app.core.spelling import closest
from nax_app.core.state.run import Failure, Run, Status
from nax_app.core.state.values import FlowSnapshot, Origin, Pull
from nax_app.core.state.visits import Ask, Wait


def run_id(flow_id: str, repo_id: int, starting_event: str) -> str:
    """The same event always gives the same id, so a replayed start repeats nothing."""
    return f"{flow_id}-{hashlib.sha256(f'{repo_id}:{starting_event}'.encode()).hexdigest()[:12]}"


def start(
    id_: str, origin: Origin, source: FlowSnapshot, sha: str, pull: Pull | None, now: datetime, trailer: str = ""
) -> Run:
    """Return the new run, or raise a refusal. The caller has checked the starter's access before reading the flow.

    `trailer` is what was cut from the origin's context as a mail client's.
    """
    if source.flow.disabled:
        raise Refusal(Reason.FLOW_DISABLED, flow=source.flow.id)
    if not _may_start(source.flow.started_by, origin):
        raise Refusal(Reason.NOT_STARTED_BY, workflows=source.flow.started_by, origin=origin)
    from_fork = origin.source_is_fork or (pull is not None and pull.from_fork)
    if origin.via == "job" and origin.starter.is_bot:
        policy.require_allowed_bot(origin.starter, source, from_fork=from_fork)
    if from_fork and source.flow.passes_on_the_commit and not source.settings.allow_forks:
        raise Refusal(Reason.FORK)
    answers.check_length(origin.context)
    origin = _with_checked_inputs(source, origin, trailer)
    _require_inputs(source.flow, origin)
    run = Run(id=id_, origin=origin, source=source, sha=pull.head if pull else sha, pull=pull)
    run.note("started", now, by=origin.starter, via=origin.via)
    steps.enter(run, source.flow.steps[0].id, now)
    return run


def stop(run: Run, event: Respond, facts: Facts, now: datetime) -> None:
    sender, given = event.sender, event.answer
    if event.ask_id and isinstance(meant := run.visit(event.ask_id), Ask) and meant.artifact:
        raise Refusal(Reason.ALREADY_RESOLVED, ask=meant)
    if refusal := policy.why_cannot_stop(run, sender, facts):
        raise refusal
    if run.finished:
        raise Refusal(Reason.RUN_FINISHED)
    _require_sent_since(sender, run.origin.at)
    # A stop is never refused for its wording.
    reason = ((given.note if isinstance(given, Answer) else given.text) or "").strip()[: limits.NOTE_CHARACTERS] or None
    if ask := run.open_ask:
        ask.responses.append(asks.response_from(sender, Answer("stop", note=reason)))
        steps.close_ask(run, ask, "stopped", now, sender, comment=reason)
    steps.finish(run, "stopped", now, sender, reason)


def retry(run: Run, event: Retry, facts: Facts, now: datetime) -> Refusal | None:
    """A refusal is returned only if the run changed anyway; every other refusal is raised."""
    policy.require_write(event.sender, facts)
    failure = run.failure or run.record_failure
    if failure is None:
        raise Refusal(Reason.RUN_FINISHED if run.finished else Reason.NOT_FAILED)
    # Otherwise a doubled or replayed "retry" could send a dispatch again before anyone has checked the last one.
    if event.failure_id not in (None, run.failure_id):
        raise Refusal(Reason.FAILED_AGAIN)
    # GitHub's timestamps are whole seconds, so a comment in the failure's own second may have come before it.
    _require_sent_since(event.sender, failure.at.replace(microsecond=0) + timedelta(seconds=1))
    # A push or a close spares a job that is under way, but not another attempt. An open ask checks when it is answered.
    if not run.open_ask and asks.follow_pull(run, facts, now):
        return Refusal(Reason.SUBJECT_CHANGED, ended=run.log[-1].detail)
    if run.failure:
        superseding.require_retry_is_safe(run, event.with_same_key)
        run.superseded_by = None
    if run.pull and not facts.pull_closed_at:  # it has been reopened
        run.pull.closed = False
    step_failure, run.failure, run.record_failure = run.failure, None, None
    run.note("retried", now, by=event.sender.person, via=event.sender.via)
    if (ask := run.open_ask) and ask.answerable_since:  # nobody could answer it while the run was on hold
        ask.answerable_since, ask.overdue = now, False
    if event.current:
        run.source = _with_current_settings(run.source, event.current)
    if step_failure and step_failure.step_id:
        _try_step_again(run, step_failure.step_id, step_failure.entering, now)
    return None


def close(run: Run, event: IssueClosed, facts: Facts, now: datetime) -> None:
    """Closing the issue cancels a waiting run, and closing a pull request also ends a run after its current step."""
    sender = event.sender
    if sender.at < run.origin.at or not policy.may_stop(run, sender, facts):
        return
    if run.status == Status.AWAITING_HUMAN:
        steps.cancel(run, "The issue was closed.", now, sender)
    elif run.status == Status.RUNNING and run.pull and run.pull.number == run.origin.issue:
        run.pull.closed = True
        if run.open_wait or asks.is_held(run) or (run.origin.gate and not asks.is_past_the_gate(run)):
            steps.cancel_for_closed_pull(run, now)


def record_refused(run: Run, event: RecordRefused, now: datetime) -> None:
    run.record_failure = Failure(cause=event.cause, at=now)
    run.note("failed", now, detail=event.cause)


def clock_set_back(run: Run, now: datetime) -> None:
    """Bring back the times that timers count from, and that the time of a retry, a stop or a close is compared with."""
    if run.finished:
        return
    run.origin = run.origin.model_copy(update={"at": min(run.origin.at, now.replace(microsecond=0))})
    run.failure, run.record_failure = (
        failure and failure.model_copy(update={"at": min(failure.at, now)})
        for failure in (run.failure, run.record_failure)
    )
    if visit := run.open_ask or run.open_job or run.open_wait:
        visit.opened_at = min(visit.opened_at, now)
    if ask := run.open_ask:
        ask.answerable_since = ask.answerable_since and min(ask.answerable_since, now)
        ask.reminded_at = ask.reminded_at and min(ask.reminded_at, now)


def restored(run: Run, now: datetime, *, still_waiting: bool) -> Run:
    """The state branch may lack the latest dispatch, so a restored run continues only if it was waiting."""
    run = run.model_copy(deep=True)
    run.recorded = len(run.log)
    if run.finished:
        return run
    run.note("restored", now)
    if (run.open_ask or run.open_wait) and run.status != Status.FAILED and still_waiting:
        return run
    cause = (
        "This run was restored from the state branch, which may not show all that was started. "
        "Look at the repository's Actions runs before you retry."
    )
    if job := run.open_job:
        # The job may still be deploying, and a newer release has to wait for its end.
        job.outcome, job.check_at = "failed", now if job.rerun or job.actions_run else None
        if job.rerun:  # the approval may have been used, so a retry goes back to the last person's step
            job.rerun.may_have_passed = True
            asked_in = next(ask.step_id for ask in reversed(run.asks) if not ask.question)
            steps.fail(run, f"{cause} A retry asks for a new approval.", now, asked_in, entering=True, restored=True)
            return run
    elif ask := run.open_ask:
        steps.cancel_ask(run, ask, "The run was restored from an earlier record.", now)
    for job in run.jobs:
        job.intent_at = None  # which Actions runs already have an owner was lost with the database
    earlier = run.failure
    step_id = (earlier and earlier.step_id) or (run.current_visit and run.current_visit.step_id)
    assert step_id
    steps.fail(run, cause, now, step_id, entering=bool(earlier and earlier.entering), restored=True)
    return run


def _may_start(started_by: list[str] | None, origin: Origin) -> bool:
    if started_by is None or origin.via == "local":
        return True
    workflow, ref = origin.source_workflow, origin.source_ref
    if workflow is None or ref is None:
        return False
    return any(starters.allows(entry, workflow, ref, origin.source_reusable) for entry in started_by)


def _with_checked_inputs(source: FlowSnapshot, origin: Origin, trailer: str) -> Origin:
    declared = source.flow.inputs or []
    # A comment cannot give an input that is not declared, so the API must not let a person do it either.
    if not declared and not (origin.via == "api" and origin.inputs):
        return origin
    # A job's context is its gate's instructions. What a person types after the flow's name is the form.
    typed, context = ("", origin.context) if origin.via == "job" else (origin.context, "")
    values, problems = inputs.read(declared, inputs.Given(origin.inputs, typed, trailer))
    if problems:
        name = source.folder.rpartition("/")[2]
        raise Refusal(Reason.INVALID_INPUT, flow=name, declared=declared, problems=problems, via=origin.via)
    return origin.model_copy(update={"inputs": values, "context": context})


def _require_inputs(flow: Flow, origin: Origin) -> None:
    """Nothing can be added to a run later, so a missing value must not wait to be found until after an approval."""
    keys, needed = references.run_inputs(flow), references.needed_by(flow)
    unread = [key for key in origin.inputs if key not in keys]
    absent = [key for key in keys if key not in origin.inputs and f"run.inputs.{key}" in needed]
    missing = {f"run.inputs.{key}": closest(key, unread) for key in absent}
    # A local run cannot be given this one, and is still useful for trying the steps before the one that reads it.
    if origin.via != "local" and not origin.source_run_id and "run.sourceRunId" in needed:
        missing["run.sourceRunId"] = None
    if missing:
        raise Refusal(Reason.MISSING_INPUT, missing=missing, via=origin.via)


def _require_sent_since(sender: Sender, moment: datetime) -> None:
    if sender.on_the_issue and sender.at < moment:
        raise Refusal(Reason.OUTDATED_COMMAND)


def _with_current_settings(source: FlowSnapshot, current: FlowSnapshot) -> FlowSnapshot:
    """Update the snapshot to the current tool settings. Its flow, policy and existing prompts do not change."""
    tools = {"agents": source.settings.agents | current.settings.agents, "workflow": current.settings.workflow}
    return source.model_copy(
        update={
            "default_branch": current.default_branch,
            "settings": source.settings.model_copy(update=tools),
            "prompts": current.prompts | source.prompts,
        }
    )


def _try_step_again(run: Run, step_id: str, entering: bool, now: datetime) -> None:
    last = run.current_visit
    if entering or last is None:
        steps.enter(run, step_id, now)
    elif isinstance(last, Ask):
        steps.reopen_ask(run, last, now)
    elif isinstance(last, Wait):
        return  # it was only on hold, and keeps its due time
    elif last.unconfirmed:
        last.outcome, last.last_look, last.check_at = None, True, now
    elif last.pushed:  # the agent's work is on its branch; only the pull request is missing
        last.outcome, last.check_at = None, now
    else:
        if run.pull and _may_take_a_new_head(run, run.pull, step_id):
            run.sha = run.pull.head
        steps.open_visit(run, step_id, last.round, now)


def _may_take_a_new_head(run: Run, pull: Pull, step_id: str) -> bool:
    """An agent works on what people have pushed meanwhile, unless that would put it in place of an approved commit."""
    step = run.flow.step(step_id)
    # A fork's new commit would run with the job's secrets, and whoever retries may not have seen it.
    if not isinstance(step, AgentStep) or step.patch or pull.from_fork:
        return False
    gate = next((ask for ask in reversed(run.asks) if not ask.question), None)
    was_sent_back = gate and gate.artifact and gate.artifact.status == "changes-requested"
    if was_sent_back or not (run.skipped_gates or (gate and gate.subject.sha == run.sha)):
        return True
    # What a step publishes is a new commit anyway, which is safe if someone is asked before a workflow gets it.
    return bool(step.publish) and not routes.reaches_a_workflow_unasked(run.flow, step)
