"""The rules for deploying to an environment: one job at a time, oldest first, and never on top of a newer run."""

from datetime import datetime, timedelta

from nax_app.core.rules import steps
from nax_app.core.rules.events import EnvironmentFacts
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Hold, Job

# The end of the job ahead wakes a queued one, so for a queue this only makes up for a crash at that moment.
_LOOK_AGAIN = timedelta(minutes=5)


def may_send(run: Run, job: Job, facts: EnvironmentFacts, now: datetime) -> bool:
    """Return whether an approved job may start now. If not, hold the job or cancel its run.

    Everything that lets a job start has to ask this, in the transaction that records the start.
    """
    if job.environment is None:
        return True
    if facts.superseded_by and not holds(run, job):
        supersede(run, job.environment, facts.superseded_by, now)
        return False
    set_hold(run, job, _reason_to_wait(run, job, facts, now), now)
    return job.hold is None


def _reason_to_wait(run: Run, job: Job, facts: EnvironmentFacts, now: datetime) -> Hold | None:
    return None if holds(run, job) else facts.queue


def set_hold(run: Run, job: Job, hold: Hold | None, now: datetime) -> None:
    if hold:
        job.check_at = min(hold.until or now + _LOOK_AGAIN, now + _LOOK_AGAIN)
        if hold != job.hold:
            run.note("deferred", now, job, detail=hold.kind)
    job.hold = hold


def supersede(run: Run, environment: str, newer_id: str, now: datetime) -> None:
    steps.cancel(run, f"It is superseded: a newer run, {newer_id}, has deployed to {environment}.", now)


def holds(run: Run, job: Job) -> bool:
    """Return whether the job may be at work in its environment, so that no other may start there."""
    is_sent = job.may_have_started or job.unnamed_sends > 0 or bool(job.rerun and job.rerun.sent_at)
    return is_sent and job.check_at is not None
