"""The rules for deploying to an environment: one job at a time, oldest first, and never on top of a newer run."""

from datetime import datetime, timedelta

from nax_app.core import limits
from nax_app.core.rules import guards, locks, steps, validity, windows
from nax_app.core.rules.events import EnvironmentChanged, EnvironmentFacts, Policy, StillHeld
from nax_app.core.rules.locks import holds
from nax_app.core.state.run import EntryKind, Run
from nax_app.core.state.visits import Hold, Job

# The end of the job ahead wakes a queued one, so for a queue this only makes up for a crash at that moment.
_LOOK_AGAIN = timedelta(minutes=5)
# Within this time of its last commit, a job that was never held starts without another.
_RECORD_IS_FRESH = timedelta(minutes=5)


def may_send(run: Run, job: Job, facts: EnvironmentFacts, policy: Policy, now: datetime) -> bool:
    """Return whether an approved job may start now. If not, hold it, record it, ask again or cancel its run.

    Everything that lets a job start has to ask this, in the transaction that records the start.
    """
    if policy.bars and not holds(run, job):
        steps.cancel(run, policy.bars, now)
        return False
    if job.environment is None:
        is_unknown = policy.problem and not holds(run, job)  # whether there is an environment with its gate's name
        set_hold(run, job, why_not_now(job, policy, now) if is_unknown else None, now)
        return _may_start(run, job, policy, now)
    if run.pull and run.pull.closed and (job.hold or not holds(run, job)):  # a close spares only a job under way
        steps.cancel_for_closed_pull(run, now)
        return False
    if facts.superseded_by and not holds(run, job):
        supersede(run, job.environment, facts.superseded_by, now)
        return False
    set_hold(run, job, _reason_to_wait(run, job, facts, policy, now), now)
    if job.hold and job.hold.kind != "queue":
        job.check_at = next_look(job.hold, policy, now)
    return _may_start(run, job, policy, now)


def _may_start(run: Run, job: Job, policy: Policy, now: datetime) -> bool:
    """The state branch may have been rewound while the job waited, so such a job starts only after a new commit."""
    if job.hold or not _is_still_approved(run, job, policy, now):
        return False
    is_stale = not holds(run, job) and (run.recorded_at or job.opened_at) + _RECORD_IS_FRESH < now
    if is_stale or latest_about_holds(run, job) in ("held", "deferred"):
        run.note("resumed", now, job)
        job.check_at = now
    return not run.unrecorded


def latest_about_holds(run: Run, job: Job) -> EntryKind | None:
    """Return the kind of the last entry that held the job or ended a wait, or None if there is none."""
    own = (entry.what for entry in reversed(run.log) if entry.visit == job.number)
    return next((what for what in own if what in ("held", "deferred", "resumed", "overridden")), None)


def _reason_to_wait(run: Run, job: Job, facts: EnvironmentFacts, policy: Policy, now: datetime) -> Hold | None:
    if holds(run, job):  # a job that was re-run in time may pass its gate, but a dispatch in doubt is not repeated
        return None if job.rerun else why_not_now(job, policy, now)
    return why_not_now(job, policy, now) or facts.queue


def why_not_now(job: Job, policy: Policy, now: datetime) -> Hold | None:
    if policy.rules is None:
        return Hold(kind="policy", reason=policy.problem)
    if job.override:
        hold = windows.why_still_closed(policy.rules, job.override.freezes, now)
    else:
        hold = windows.why_closed(policy.rules, now)
    return hold and hold.model_copy(update={"override": policy.rules.override})


def next_look(hold: Hold, policy: Policy, now: datetime) -> datetime:
    """The rules may change during a wait. All held jobs look at the same moments, so that one reading serves them."""
    regular = now + _LOOK_AGAIN - timedelta(minutes=now.minute, seconds=now.second) % _LOOK_AGAIN
    return min(filter(None, (hold.until, policy.retry_at, regular.replace(microsecond=0))))


def still_held(run: Run, job: Job, event: StillHeld, now: datetime) -> None:
    if job is not run.open_job or job.hold is None:  # it was stopped or overridden meanwhile
        return
    if steps.has_expired(run, now):
        steps.cancel(run, steps.GATE_EXPIRED, now)
    else:
        job.check_at = next_look(job.hold, event.policy, now)
        if job.rerun:  # this look needed only the rules, and it has succeeded
            job.rerun.unseen_since = None
        _give_up_unclaimed_sends(run, job, now)


def _give_up_unclaimed_sends(run: Run, job: Job, now: datetime) -> None:
    """A dispatch in doubt must not keep the environment from an override for the whole of a freeze.

    Its ticket cannot be claimed from here until it is sent again, so nothing deploys without the lock.
    """
    deferrals = (entry.at for entry in reversed(run.log) if (entry.what, entry.visit) == ("deferred", job.number))
    if job.claims and not job.rerun and not job.actions_run and now >= next(deferrals, now) + limits.TIME_TO_CLAIM:
        job.intent_at, job.refused_sends = None, job.sends


def _is_still_approved(run: Run, job: Job, policy: Policy, now: datetime) -> bool:
    """This comes last, so that nobody is asked for an approval that would lapse again during the same wait."""
    # Withdrawing a dispatch in doubt voids its ticket. One that GitHub accepted has had its approval in time.
    was_accepted = holds(run, job) if job.rerun else job.unnamed_sends > 0
    if was_accepted:
        return True
    if lapsed := guards.take_stricter_rules(run, job, policy.in_force) or validity.lapsed_by(run, job, now):
        steps.ask_again(run, job, lapsed, now)
    return lapsed is None


def set_hold(run: Run, job: Job, hold: Hold | None, now: datetime) -> None:
    if hold:
        job.check_at = min(hold.until or now + _LOOK_AGAIN, now + _LOOK_AGAIN)
        if hold != job.hold:
            run.note("deferred", now, job, detail=hold.kind)
    job.hold = hold


def supersede(run: Run, environment: str, newer_id: str, now: datetime) -> None:
    steps.cancel(run, f"A newer run, {newer_id}, has replaced it in {environment}.", now)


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
