"""The rules for re-running a gated job after its approval, and for following that job to its end.

Only the gate's own call uses an approval up, so a re-run too many cannot deploy twice. It would still repeat the
steps before the gate and count towards GitHub's limit, so the App looks at the job before each one.
"""

from datetime import datetime, timedelta

from nax_app.core.rules import dispatch, environments, failures, steps
from nax_app.core.rules.events import ActionsRunEnded, RerunAnswered, SeenJob, SeenRun
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Job, Rerun

_STARTS_WITHOUT_A_PASS = 3
_IN_DOUBT = timedelta(seconds=5)
_TIME_TO_APPEAR = timedelta(minutes=5)
_DELETED = "The Actions run was deleted, so its job cannot be run again. Start the workflow again."


def seen(run: Run, job: Job, event: SeenRun, now: datetime) -> None:
    """Take in what GitHub shows of the job. If this adds to `job.sends`, the caller has to re-run it."""
    assert job.rerun
    move = dispatch.next_move(run, job)
    if move is None or job.rerun.passed_in != event.passed_in:  # it has stopped or passed since the look began
        return
    job.rerun.is_busy, job.rerun.unseen_since = event.status == "busy", None
    if job.rerun.may_have_passed:
        job.check_at = dispatch.next_poll(job, now) if event.job and not event.job.conclusion else None
    elif job.claimed:
        _follow(run, job, event, now)
    elif event.status == "deleted":
        steps.cancel(run, _DELETED, now)
    elif event.status == "busy":
        job.hold = None  # it could not take its turn, so the environment's queue must not wait for it
        _wait(job, event.wakes, dispatch.next_poll(job, now), now)
    elif event.job is None:
        cause = f"The Actions run no longer has a job named `{_name(run)}`. Re-run all its jobs by hand."
        failures.hold(run, job, cause, now)
    elif job.rerun.sent_at is None or _is_settled(run, job, job.rerun, event, now):
        _send(run, job, job.rerun, event, now)


def answered(run: Run, job: Job, event: RerunAnswered, now: datetime) -> None:
    assert job.rerun
    if job.claimed or job.outcome:  # the job was quicker than GitHub's answer, or a person was
        return
    if event.accepted:
        job.rerun.accepted = True
        run.note("dispatched", now, job, detail=run.origin.source_url)
    else:
        job.refused_sends, job.rerun.sent_at = job.refused_sends + 1, None
    if event.failure:
        failures.hold(run, job, event.failure, now)
    else:
        _wait(job, event.wakes, event.retry_at or dispatch.next_poll(job, now), now)


def actions_run_ended(run: Run, job: Job, event: ActionsRunEnded, now: datetime) -> None:
    """The webhook may be about any attempt, and does not say how this job ended, so it only brings a look forward."""
    if job.rerun and job.check_at:
        job.rerun.wakes, job.check_at = job.rerun.wakes + 1, now


def _is_settled(run: Run, job: Job, rerun: Rerun, event: SeenRun, now: datetime) -> bool:
    """Find out what became of the last re-run, which has not passed the gate. Return whether to send another now."""
    assert event.job
    assert rerun.sent_at
    # A job that another job's re-run left alone has a new id too, but keeps its start.
    if event.job.started_at != rerun.started_at or (rerun.accepted and event.job.id != rerun.sent_for):
        rerun.sent_at = None
        _ended_without_passing(run, job, event.job, now)
        return False
    rerun.sent_at = min(rerun.sent_at, now)  # the clock may have been set back
    visible_by = rerun.sent_at + (_TIME_TO_APPEAR if rerun.accepted else event.read_lag)
    if now < visible_by:
        _wait(job, event.wakes, min(visible_by, dispatch.next_poll(job, now)), now)
        return False
    rerun.sent_at = None
    if not rerun.accepted:
        job.refused_sends += 1
    elif job.possible_starts >= _STARTS_WITHOUT_A_PASS:
        failures.hold(run, job, f"GitHub accepted the re-run of `{_name(run)}`, but did not start it.", now)
    return job.outcome is None


def _ended_without_passing(run: Run, job: Job, found: SeenJob, now: datetime) -> None:
    # A failure may only mean that the job could not reach the server. A cancel is somebody's decision.
    if found.conclusion == "failure" and job.possible_starts < _STARTS_WITHOUT_A_PASS:
        job.check_at = now + timedelta(seconds=15 * job.possible_starts)
    else:
        cause = (
            f"The job `{_name(run)}` was run again, but ended with `{found.conclusion}` before it passed the gate. "
            "Its log says why. The approval is still unused."
        )
        failures.hold(run, job, cause, now)


def _send(run: Run, job: Job, rerun: Rerun, event: SeenRun, now: datetime) -> None:
    assert event.job
    if steps.has_expired(run, now):
        steps.cancel(run, steps.GATE_EXPIRED, now)
    elif dispatch.gives_way(run, job, event.with_same_key, now):
        return
    elif environments.may_send(run, job, event.environment, event.policy, now):
        job.sends += 1
        rerun.sent_at, rerun.sent_for, rerun.started_at = now, event.job.id, event.job.started_at
        rerun.accepted, job.check_at = False, now + _IN_DOUBT


def _follow(run: Run, job: Job, event: SeenRun, now: datetime) -> None:
    conclusion = "deleted" if event.status == "deleted" else event.job and event.job.conclusion
    if not conclusion:
        if dispatch.next_move(run, job) != dispatch.Move.CANCEL:
            _wait(job, event.wakes, dispatch.next_poll(job, now), now)
        return
    if_deleted = "The Actions run was deleted after the gate passed, so the job's result is unknown."
    if_failed = f"The job `{_name(run)}` passed the gate, and ended with `{conclusion}`."
    end_approved_job(run, job, conclusion, if_deleted, if_failed, now)


def end_approved_job(run: Run, job: Job, conclusion: str, if_deleted: str, if_failed: str, now: datetime) -> None:
    """End a job that a gate or a protection rule let through, with the cause that fits its conclusion."""
    if job.outcome == "cancelled":
        dispatch.ended_after_its_run(run, job, conclusion, now)
    elif conclusion == "success":
        dispatch.succeed(run, job, now)
    elif conclusion == "deleted":
        steps.cancel(run, if_deleted, now)
        dispatch.ended_after_its_run(run, job, conclusion, now)
    else:
        failures.hold(run, job, if_failed, now)


def _wait(job: Job, wakes: int, until: datetime, now: datetime) -> None:
    """An attempt that ended while GitHub was being asked must not have to wait for the next poll."""
    assert job.rerun
    job.check_at = until if job.rerun.wakes == wakes else now


def _name(run: Run) -> str:
    assert run.origin.gate
    return run.origin.gate.job_name
