"""The rules for starting a job exactly once, although GitHub's dispatch has no idempotency key.

A job that claims a ticket is sent until it is claimed, as the claim turns duplicates away. Any other
job is sent once; when GitHub's answer is unclear, its Actions run is looked for, and a person decides.
A server that never names the run it started has every job looked for, with a ticket or without.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import Enum, auto

from nax_app.core import limits
from nax_app.core.flows.flow import AgentStep, WorkflowStep
from nax_app.core.flows.names import span
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import environments, failures, steps, superseding
from nax_app.core.rules.events import (
    CancelSent,
    CheckLater,
    Dispatched,
    JobEnded,
    JobFailed,
    NotFound,
    NotSent,
    Sending,
    SentUnnamed,
    StillRunning,
)
from nax_app.core.state.run import Run, Status
from nax_app.core.state.visits import Job

_UNCLAIMED_SENDS = 3
_TIME_TO_CANCEL = timedelta(seconds=10)
WHILE_HELD = timedelta(seconds=10)
_TO_CLAIM = "Its log says why. The job needs `id-token: write`, the server's address and the nax-app action."


class Move(Enum):
    SEND = auto()
    LOOK = auto()
    POLL = auto()
    PUBLISH = auto()
    CANCEL = auto()


def next_move(run: Run, job: Job) -> Move | None:
    """Return what the reconciler should do about a job when its `check_at` time comes."""
    if job.check_at is None:
        return None
    if job.unconfirmed:
        return Move.LOOK
    if job.outcome == "cancelled" or job.timed_out:
        return Move.POLL if job.cancel_sent else Move.CANCEL
    if job.pushed:
        return Move.PUBLISH
    if job.actions_run or (job.rerun and job.rerun.may_have_passed):
        return Move.POLL
    return Move.SEND if run.status == Status.RUNNING and not run.unrecorded else None


def needs_commit(run: Run) -> bool:
    return run.unrecorded and not run.is_waiting_without_card and not run.record_failure


def next_due(run: Run, now: datetime) -> datetime | None:
    if needs_commit(run):
        return now
    of_jobs = (job.check_at for job in run.jobs if next_move(run, job))
    return min(filter(None, (*of_jobs, rejection_due(run))), default=None)


def rejection_due(run: Run) -> datetime | None:
    """A rejection follows its record. It deploys nothing, so it is also sent if the state branch refuses that."""
    return None if needs_commit(run) else run.reject_at


def is_urgent(run: Run) -> bool:
    """Return whether a commit or a first dispatch is about to happen, which will change what the card says."""
    job = run.open_job
    return needs_commit(run) or (job is not None and not (job.sends or job.hold) and next_move(run, job) == Move.SEND)


def may_have_missed_a_close(run: Run) -> bool:
    """Return whether to ask about the pull request before a dispatch. A start and an answer have just done so."""
    if run.pull and run.open_job and environments.latest_about_holds(run, run.open_job):
        return True
    if run.pull is None or len(run.jobs) < 2:
        return False
    return bool(run.origin.source_run_id) or run.pull.published or run.visits[-2].kind != "ask"


def sending(run: Run, job: Job, event: Sending, now: datetime) -> None:
    if next_move(run, job) != Move.SEND:
        raise Refusal(Reason.TICKET_VOID)
    if gives_way(run, job, event.with_same_key, now):
        return
    if not environments.may_send(run, job, event.environment, event.policy, now):
        return
    if job.unnamed_sends >= (_UNCLAIMED_SENDS if isinstance(run.step_of(job), AgentStep) else 1):
        failures.hold(
            run, job, (f"`{job.workflow}` was started, but has not contacted the App with its ticket. {_TO_CLAIM}"), now
        )
        return
    job.intent_at = event.at or now
    job.sends += 1
    if isinstance(step := run.step_of(job), WorkflowStep) and step.timeout:
        job.times_out_at = now + span(step.timeout)
    job.searched_for = not event.names_runs
    until_resend = min(timedelta(seconds=5 * 2 ** min(job.sends, 8)), timedelta(minutes=5))
    job.check_at = now + (timedelta(seconds=1) if job.unconfirmed else until_resend)


def gives_way(run: Run, job: Job, with_same_key: Sequence[Run], now: datetime) -> bool:
    """Cancel the run for a newer one, or hold the job for one that is under way. Return whether it did either."""
    if newer_id := superseding.overtaken_by(run, job, with_same_key):
        steps.cancel_for_newer(run, newer_id, now)
    elif older_id := superseding.still_at_the_step(run, job, with_same_key):
        if not any((entry.what, entry.visit) == ("held", job.number) for entry in run.log):
            run.note("held", now, job, detail=older_id)
        job.check_at = now + WHILE_HELD
    else:
        return False
    return True


def sent_unnamed(run: Run, job: Job, event: SentUnnamed, now: datetime) -> None:
    """Record a dispatch that returned no run id. A search or a claim will supply it."""
    if job.claims and not job.claimed and job.outcome is None:
        job.unnamed_sends += 1
        job.check_at = now + limits.TIME_TO_CLAIM
    if job.unconfirmed and job.check_at:
        job.check_at = now


def not_sent(run: Run, job: Job, event: NotSent, now: datetime) -> None:
    job.refused_sends += 1
    if job.actions_run is None:
        job.intent_at = None
        job.check_at = None if job.outcome else event.retry_at


def dispatched(run: Run, job: Job, event: Dispatched, now: datetime) -> None:
    if job.claimed:  # the job was quicker than GitHub's answer
        return
    if job.actions_run and job.actions_run.id == event.actions_run.id:  # another replica has adopted it
        return
    if job.outcome == "failed" and job.unconfirmed:  # it stays in doubt, so that a retry adopts it and sends nothing
        return
    job.actions_run, job.intent_at, job.last_look = event.actions_run, None, False
    run.note("dispatched", now, job, detail=event.actions_run.url)
    if job.outcome == "cancelled":
        job.check_at = now
    elif job.outcome is None:
        job.check_at = next_poll(job, now)


def not_found(run: Run, job: Job, event: NotFound, now: datetime) -> None:
    if job.intent_at is None:
        return
    waited = (event.at or now) - job.intent_at
    if waited < event.settle:
        job.check_at = now + min(max(waited / 2, timedelta(seconds=1)), event.settle - waited)
    elif job.outcome:
        job.check_at = None
    elif job.claims:  # it may be sent again, but one that GitHub accepted gets its time to claim first
        job.intent_at, job.check_at = None, now + limits.TIME_TO_CLAIM if job.unnamed_sends else now
    elif job.last_look:
        job.intent_at, job.last_look, job.check_at = None, False, now
    else:
        cause = (
            f"GitHub did not confirm the dispatch, so `{job.workflow}` may have started. "
            "A retry looks for it once more, and sends it again only if it is not there."
        )
        failures.hold(run, job, cause, now)


def check_later(run: Run, job: Job, event: CheckLater, now: datetime) -> None:
    if job.rerun:
        job.rerun.is_busy = False  # it may have ended since, and a look that fails must not cost the job its turn
        job.rerun.unseen_since = job.rerun.unseen_since or now
    if job.check_at:
        job.check_at = event.at or next_poll(job, now)


def still_running(run: Run, job: Job, event: StillRunning, now: datetime) -> None:
    """A timeout only has the job cancelled. It may yet succeed, so its step ends with GitHub's report."""
    if job is run.open_job and job.times_out_at and job.times_out_at <= now and not job.timed_out:
        job.timed_out, job.check_at = True, now
        run.note("job-timed-out", now, job)
    else:
        check_later(run, job, CheckLater(event.ticket), now)


def failed(run: Run, job: Job, event: JobFailed, now: datetime) -> None:
    job.intent_at = None
    if job.outcome:
        job.check_at = None
    else:
        failures.hold(run, job, event.cause, now)


def cancel_sent(run: Run, job: Job, event: CancelSent, now: datetime) -> None:
    if job.check_at:
        job.cancel_sent, job.check_at = True, now + _TIME_TO_CANCEL


def ended(run: Run, job: Job, event: JobEnded, now: datetime) -> None:
    if job.actions_run is None or job.actions_run.id != event.actions_run_id:
        return
    if job.outcome == "cancelled" and job.conclusion is None:
        ended_after_its_run(run, job, event.conclusion, now)
    elif job.outcome:
        job.check_at = None
    elif job.reported:
        return
    elif job.claims and not job.claimed:
        _ended_unclaimed(run, job, event, now)
    elif isinstance(run.step_of(job), AgentStep):
        _ended_badly(run, job, event, f"The job ended ({event.conclusion}) without reporting a result.", now)
    elif event.conclusion == "success":
        succeed(run, job, now)
    else:
        _ended_badly(run, job, event, f"`{job.workflow}` ended with `{event.conclusion}`.", now)


def _ended_badly(run: Run, job: Job, event: JobEnded, cause: str, now: datetime) -> None:
    if job.timed_out and event.conclusion == "cancelled" and isinstance(step := run.step_of(job), WorkflowStep):
        cause = f"`{job.workflow}` was cancelled, because it took longer than its `timeout` of {step.timeout}."
    if failures.is_certain(job, event.conclusion):
        failures.handle(run, job, cause, now, event.log)
    else:
        failures.hold(run, job, cause, now)


def succeed(run: Run, job: Job, now: datetime) -> None:
    job.outcome, job.check_at = "succeeded", None
    run.note("job-ended", now, job, detail=job.outcome)
    steps.leave(run, job, now)


def next_poll(job: Job, now: datetime) -> datetime:
    """Return when to poll next. Polling only makes up for a lost webhook, so it slows down as the job goes on."""
    due = now + min(max((now - job.opened_at) / 4, timedelta(seconds=30)), timedelta(minutes=5))
    return min(due, job.times_out_at) if job.times_out_at and job.times_out_at > now else due


def earliest_safe_check(job: Job, now: datetime) -> datetime:
    """Return when to look at a job whose `check_at` is wrong. Only the wait for a claim must not be cut short."""
    awaits_claim = job.unnamed_sends and not (job.actions_run or job.outcome or job.unconfirmed)
    return now + limits.TIME_TO_CLAIM if awaits_claim else now


def _ended_unclaimed(run: Run, job: Job, event: JobEnded, now: datetime) -> None:
    cause = f"`{job.workflow}` ended ({event.conclusion}) before it contacted the App with its ticket. {_TO_CLAIM}"
    is_agent = isinstance(run.step_of(job), AgentStep)
    # An agent job does nothing until it claims. A user's workflow may already have acted, so it is never resent.
    if is_agent and job.possible_starts < _UNCLAIMED_SENDS:
        job.actions_run, job.check_at = None, now + timedelta(seconds=15 * job.possible_starts)
    elif job.possible_starts > 1:  # another of its dispatches may still be running
        failures.hold(run, job, cause, now)
    else:
        _ended_badly(run, job, event, cause, now)


def ended_after_its_run(run: Run, job: Job, conclusion: str, now: datetime) -> None:
    """A cancel can come too late, and the record must then say that the deploy happened."""
    job.conclusion, job.check_at = conclusion, None
    # An agent's report, and a claim, are refused once the run has ended, so such a job has done nothing that counts.
    has_acted = not isinstance(run.step_of(job), AgentStep) and (job.claimed or not job.claims)
    if has_acted and conclusion not in ("cancelled", "deleted"):
        job.outcome = "succeeded" if conclusion == "success" else "failed"
    run.note("job-ended", now, job, detail=job.outcome)
