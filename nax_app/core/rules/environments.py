"""The rules for deploying to an environment: one job at a time, oldest first, and never on top of a newer run."""

from datetime import datetime, timedelta

from nax_app.core.rules import locks, steps
from nax_app.core.rules.events import EnvironmentChanged, EnvironmentFacts
from nax_app.core.rules.locks import holds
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
    if run.pull and run.pull.closed and not holds(run, job):  # a close spares only a job that is under way
        steps.cancel_for_closed_pull(run, now)
        return False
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
    steps.cancel(run, f"It is superseded in {environment} by a newer run, {newer_id}.", now)


def moved(run: Run, event: EnvironmentChanged, now: datetime) -> None:
    """Tell a waiting run what others have done. Its job is only made due, as `may_send` has the last word."""
    if not any(place.environment == event.environment and place.pending for place in locks.places_of(run)):
        return
    job, facts = run.open_job, event.facts
    if facts.superseded_by:
        supersede(run, event.environment, facts.superseded_by, now)
    elif job and job.hold and job.hold.kind == "queue":
        set_hold(run, job, facts.queue, now)
        job.check_at = job.check_at if facts.queue else now
