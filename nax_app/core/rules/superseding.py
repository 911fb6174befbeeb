"""The rules for runs that share a `key`, which keep an older release from landing on top of a newer one.

A run's age is the id of the Actions run that started it, so a slow or repeated job cannot make it newer.
"""

from collections.abc import Sequence
from datetime import datetime

from nax_app.core.flows.flow import AgentStep, Step, WorkflowStep
from nax_app.core.flows.routes import RouteMap
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import steps
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Job


def replaced_by(run: Run, with_same_key: Sequence[Run], newest_pruned: int = 0) -> list[Run]:
    """Return the runs that a new run replaces, or raise a refusal if it is itself the older one.

    `newest_pruned` is the age of the key's newest run among those that the database no longer holds.
    """
    if _newer_than(run, with_same_key) or newest_pruned > (run.origin.source_run_id or 0):
        raise Refusal(Reason.SUPERSEDED)
    return [other for other in with_same_key if not other.finished and other.id != run.id]


def supersede(run: Run, by: str, now: datetime) -> None:
    """Cancel the run. If an approved job is under way, let that finish first, as half a deploy is worse."""
    if not (run.is_running_after_approval and run.open_job and run.open_job.may_have_started):
        steps.cancel_for_newer(run, by, now)
    elif not run.superseded_by:
        run.superseded_by = by
        run.note("superseded", now, detail=by)


def overtaken_by(run: Run, job: Job, with_same_key: Sequence[Run]) -> str | None:
    """Return the id of a newer run because of which this job must not be sent."""
    ahead = (
        newer.id
        for newer in _newer_than(run, with_same_key)
        if (has_passed(newer) if job.rerun else _would_overwrite(run, run.step_of(job), newer))
    )
    return run.superseded_by or next(ahead, None)


def still_at_the_step(run: Run, job: Job, with_same_key: Sequence[Run]) -> str | None:
    """Return the id of another run whose job for this step, or whose rollback, could finish after this job."""
    if job.may_have_started or isinstance(run.step_of(job), AgentStep):
        return None
    for other in with_same_key:
        under_way = (theirs for theirs in other.jobs if theirs.check_at and theirs.may_have_started)
        if other.id != run.id and any(
            theirs.rerun if job.rerun else theirs.step_id == job.step_id or _may_undo(other, other.step_of(theirs))
            for theirs in under_way
        ):
            return other.id
    return None


def require_retry_is_safe(run: Run, with_same_key: Sequence[Run]) -> None:
    """Allow a retry only if each newer run has ended without starting any step that this run still has to do."""
    if not run.origin.key:
        return
    # Only the latest runs with the key are loaded, so any that is missing may have deployed.
    if not {run.id, run.superseded_by or run.id} <= {other.id for other in with_same_key}:
        raise Refusal(Reason.SUPERSEDED)
    done = {step_id for step_id, job in {job.step_id: job for job in run.jobs}.items() if job.outcome == "succeeded"}
    failed = run.flow.step(run.failure.step_id) if run.failure and run.failure.step_id else None
    for newer in _newer_than(run, with_same_key):
        if has_passed(newer) if run.origin.gate else not newer.finished or _steps_sent(newer) - done:
            raise Refusal(Reason.SUPERSEDED, newer=newer)
        if failed and not run.origin.gate and _would_overwrite(run, failed, newer):
            raise Refusal(Reason.SUPERSEDED, newer=newer)


def has_passed(run: Run) -> bool:
    """Return whether the run's gate has let a job through, or may have."""
    return any(job.rerun and (job.claimed or job.rerun.may_have_passed) for job in run.jobs)


def _newer_than(run: Run, with_same_key: Sequence[Run]) -> list[Run]:
    age = run.origin.source_run_id or 0
    return [
        other for other in with_same_key if (other.origin.source_run_id or 0) > age or other.id == run.superseded_by
    ]


def _would_overwrite(run: Run, step: Step, newer: Run) -> bool:
    has_deployed = any(job.sends and isinstance(newer.step_of(job), WorkflowStep) for job in newer.jobs)
    return step.id in _steps_sent(newer) or (has_deployed and _may_undo(run, step))


def _may_undo(run: Run, step: Step) -> bool:
    """A rollback acts on what other steps have deployed, and only its place in the flow shows that it may be one."""
    return isinstance(step, WorkflowStep) and (bool(step.if_) or RouteMap(run.flow).is_for_trouble(step))


def _steps_sent(run: Run) -> set[str]:
    return {job.step_id for job in run.jobs if job.sends}
