"""The rules for a job that waits for the App as a deployment protection rule.

Its run is a gate's run, whose job GitHub holds, so the App answers for the job and never re-runs it. An approval is for
one attempt of one Actions run and one environment. It lasts until the jobs that it let through have ended.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from nax_app.core.rules import dispatch, environments, failures, reruns, steps
from nax_app.core.rules.events import DeployingJob, DeploymentAnswered, SeenDeployment
from nax_app.core.state.run import Run
from nax_app.core.state.values import Gate
from nax_app.core.state.visits import ActionsRun, Job, Rerun

NO_LONGER_WAITS = (
    "The deployment no longer waits for an answer. To deploy, re-run its job in Actions, which asks again."
)
_SOON = timedelta(seconds=5)
_AT_WORK = ("queued", "in_progress")


def gate_of(run: Run) -> Gate:
    assert run.origin.gate
    return run.origin.gate


def latest_run(environment: str, in_actions_run: Sequence[Run]) -> Run | None:
    """Return the run that last asked about this environment, from those of all the gates in an Actions run."""
    alike = (run for run in in_actions_run if (run.protects or "").lower() == environment.lower())
    return max(alike, key=lambda run: (gate_of(run).attempt, not run.ending, run.origin.at), default=None)


def answers_for(run: Run, attempt: int) -> bool:
    """Return whether a job that begins to wait in this attempt gets this run's answer."""
    has_failed_after_passing = run.failure is not None and any(job.may_have_started for job in run.jobs[-1:])
    return gate_of(run).attempt == attempt and not run.ending and not has_failed_after_passing


def is_approved_by(run: Run, job: Job, environment: str, attempt: int) -> bool:
    """Return whether the flow's step that dispatched the Actions run has passed this environment, and holds it."""
    return job is run.open_job and job.environment == environment.lower() and attempt == 1 and not job.timed_out


def seen(run: Run, job: Job, event: SeenDeployment, now: datetime) -> None:
    """Take in what GitHub shows. If this adds to `job.sends`, the caller has to approve the deployment."""
    rerun, move = job.rerun, dispatch.next_move(run, job)
    assert rerun
    if move is None or job.sends != event.sends:  # it has stopped or been answered since the look began
        return
    rerun.unseen_since = None
    if rerun.may_have_passed:
        is_at_work = any(other.status in _AT_WORK for other in event.jobs)
        job.check_at = dispatch.next_poll(job, now) if is_at_work else None
    elif job.claimed:
        _follow(run, job, rerun, event, now)
    elif not event.is_pending:
        steps.cancel(run, NO_LONGER_WAITS, now)
    elif not event.waiting:  # GitHub's list of jobs is behind
        job.check_at = now + _SOON
    elif not event.may_send or dispatch.gives_way(run, job, event.with_same_key, now):
        return
    elif environments.may_send(run, job, event.environment, event.policy, now):
        assert run.origin.source_run_id
        assert run.origin.source_url
        # The jobs may start as soon as the answer leaves, so they count as started from here on.
        job.claimed, job.actions_run = True, ActionsRun(id=run.origin.source_run_id, url=run.origin.source_url)
        rerun.passed_in = gate_of(run).attempt
        _send(job, rerun, event, now)


def answered(run: Run, job: Job, event: DeploymentAnswered, now: datetime) -> None:
    rerun = job.rerun
    assert rerun
    if job.outcome or not job.claimed:
        return
    if event.failure is None and event.retry_at is None:
        _confirm(run, job, rerun, now)
        if not event.was_awaited:  # another of the environment's rules holds the jobs
            _wait(job, rerun, event.wakes, dispatch.next_poll(job, now), now)
        return
    job.refused_sends += 1
    if not rerun.accepted:
        _take_back(job, rerun)
    if event.failure and not rerun.accepted:
        failures.hold(run, job, event.failure, now)
    else:
        job.check_at = event.retry_at or dispatch.next_poll(job, now)


def _send(job: Job, rerun: Rerun, event: SeenDeployment, now: datetime) -> None:
    rerun.let_through = sorted({*rerun.let_through, *event.waiting})
    rerun.begun_before = [other.id for other in event.jobs if other.status in (*_AT_WORK, "completed")]
    job.sends, job.check_at = job.sends + 1, now + _SOON


def _confirm(run: Run, job: Job, rerun: Rerun, now: datetime) -> None:
    if not rerun.accepted:
        rerun.accepted = True
        run.note("claimed", now, job, detail=run.origin.source_url)


def _take_back(job: Job, rerun: Rerun) -> None:
    """The approval has not reached GitHub, so the queue and the window apply again before it is next sent."""
    job.claimed, job.actions_run, rerun.passed_in, rerun.let_through = False, None, None, []
    rerun.begun_before, rerun.begun_with = None, []


def _follow(run: Run, job: Job, rerun: Rerun, event: SeenDeployment, now: datetime) -> None:
    # GitHub does not say which environment a job waits for. One that the approval did not start is another's.
    own = [other for other in event.jobs if other.id in rerun.let_through]
    begun = [other for other in own if other.status != "waiting"]
    if not rerun.accepted and event.is_pending and not begun:
        if job.outcome:
            job.check_at = None
        else:
            job.refused_sends, job.check_at = job.refused_sends + 1, now
        _take_back(job, rerun)
        return
    _confirm(run, job, rerun, now)
    unseen = _let_through_unseen(rerun, event)
    is_used_up = not own or (begun and all(other.conclusion for other in begun))
    if is_used_up and all(other.conclusion for other in unseen):
        _end(run, job, [other.conclusion or "" for other in (*begun, *unseen)] or ["deleted"], now)
    elif dispatch.next_move(run, job) == dispatch.Move.CANCEL:
        return
    elif not event.is_pending or job.outcome or is_used_up:
        _wait(job, rerun, event.wakes, dispatch.next_poll(job, now), now)
    elif event.may_send:  # a later leg of a matrix
        _send(job, rerun, event, now)
    else:
        rerun.wakes, job.check_at = rerun.wakes + 1, now


def _let_through_unseen(rerun: Rerun, event: SeenDeployment) -> list[DeployingJob]:
    """An answer also starts a job that began to wait after the look, and GitHub does not say which those were.

    Any job that began at that time therefore keeps the environment, but does not make the approval last longer.
    """
    if rerun.begun_before is not None:
        known = {*rerun.begun_before, *rerun.let_through, *rerun.begun_with}
        rerun.begun_with += [other.id for other in event.jobs if other.status in _AT_WORK and other.id not in known]
        rerun.begun_before = None
    return [other for other in event.jobs if other.id in rerun.begun_with and other.status != "waiting"]


def _end(run: Run, job: Job, conclusions: list[str], now: datetime) -> None:
    bad = [conclusion for conclusion in conclusions if conclusion not in ("success", "skipped")]
    conclusion = "failure" if "failure" in bad else next(iter(bad), "success")
    if_deleted = "The Actions run was deleted after the approval, so the deployment's result is unknown."
    if_failed = f"The deployment was approved, and ended with `{conclusion}`."
    reruns.end_approved_job(run, job, conclusion, if_deleted, if_failed, now)


def _wait(job: Job, rerun: Rerun, wakes: int, until: datetime, now: datetime) -> None:
    """News that came while GitHub was being asked must not have to wait for the next poll."""
    job.check_at = until if rerun.wakes == wakes else now
