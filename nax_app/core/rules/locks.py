"""An environment's lock and queue: what each run has to do with them, and what follows from that for the others.

Flows, gates and protection rules share one queue. A run holds the lock until GitHub reports that its job has ended,
even if the run is stopped or set aside meanwhile, because the job may still be deploying.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from nax_app.core import limits
from nax_app.core.flows.flow import WorkflowStep
from nax_app.core.rules.events import EnvironmentFacts
from nax_app.core.state.run import Run, Status
from nax_app.core.state.visits import Hold, Job

# A gate that was re-run by hand keeps its Actions run busy while its commit is made. This outlasts the next look.
_KEEPS_ITS_TURN = timedelta(minutes=6)
# An Actions run that GitHub will not show must not hold up the queue for good.
_WHILE_UNSEEN = timedelta(hours=1)


@dataclass(frozen=True)
class Place:
    """How one run stands in one environment of its repository."""

    run_id: str
    environment: str
    issue: int
    started_at: datetime
    created_at: datetime  # tells apart runs that started within one of GitHub's whole seconds
    source_run_id: int | None
    holds: bool
    deployed: bool  # or may have
    pending: bool  # it is at the environment's gate, or its job is still to be sent
    ready_at: datetime | None  # from when the queue waits for it
    behind: str | None  # the run that its card names
    hold_kind: str | None
    held_since: datetime | None
    is_overridden: bool

    @property
    def position(self) -> tuple[datetime, datetime, str]:
        return self.started_at, self.created_at, self.run_id

    def is_newer_than(self, other: "Place") -> bool:
        # An Actions run's id is its age, so a slow or repeated job cannot make its release newer.
        if self.source_run_id and other.source_run_id:
            return self.source_run_id > other.source_run_id
        return (self.started_at, self.created_at) > (other.started_at, other.created_at)


def environments_of(run: Run) -> list[str]:
    names = {step.environment for step in run.flow.steps if isinstance(step, WorkflowStep)}
    return sorted(filter(None, names))


def environments_named_by(run: Run) -> list[str]:
    """This includes GitHub's environment for which the run answers as a protection rule, where it takes no lock."""
    return sorted({*environments_of(run), *([run.protects.lower()] if run.protects else [])})


def started_at(run: Run) -> datetime:
    """A gate is as old as its Actions run, however late it asks."""
    return run.origin.gate.expires_at - limits.RERUNS_LAST if run.origin.gate else run.origin.at


def places_of(run: Run) -> list[Place]:
    return [_place(run, environment) for environment in environments_of(run)]


def _place(run: Run, environment: str) -> Place:
    jobs = [job for job in run.jobs if job.environment == environment]
    job = run.open_job if run.status == Status.RUNNING else None
    unsent = job if job and job.environment == environment and not holds(run, job) else None
    hold = unsent.hold if unsent else None
    return Place(
        run_id=run.id,
        environment=environment,
        issue=run.origin.issue,
        started_at=started_at(run),
        created_at=run.log[0].at,
        source_run_id=run.origin.source_run_id,
        holds=any(holds(run, job) for job in jobs),
        deployed=any(_may_have_deployed(run, job) for job in jobs),
        pending=unsent is not None or _is_at_the_gate(run, environment),
        ready_at=_ready_at(run, unsent) if unsent else None,
        behind=hold.behind if hold else None,
        hold_kind=hold.kind if hold else None,
        held_since=_held_since(run, unsent) if unsent and hold else None,
        is_overridden=unsent is not None and unsent.override is not None,
    )


def holds(run: Run, job: Job) -> bool:
    """Return whether the job may be at work, so that no other may start in its environment.

    If nobody knows whether it started, no news of its end will come, and it holds until a person retries or stops.
    """
    if job.check_at is None:
        return run.failure is not None and job is run.current_visit and _is_in_doubt(run, job)
    if job.rerun:
        return job.may_have_started or job.rerun.sent_at is not None
    return job.may_have_started or (job.claims and job.possible_starts > 0)


def _is_in_doubt(run: Run, job: Job) -> bool:
    if job.rerun or job.actions_run or job.outcome is None:
        return False
    failed_by_restore = (
        one.what == "restored" and (following.what, following.visit) == ("failed", job.number)
        for one, following in pairwise(run.log)
    )
    return job.unconfirmed or any(failed_by_restore)


def _may_have_deployed(run: Run, job: Job) -> bool:
    """A job that failed or was cancelled counts too, because it may have done half of its work."""
    if job.rerun:
        return job.claimed or job.rerun.may_have_passed
    return job.actions_run is not None or job.unnamed_sends > 0 or _is_in_doubt(run, job)


def _is_at_the_gate(run: Run, environment: str) -> bool:
    ask = run.open_ask if run.status == Status.AWAITING_HUMAN else None
    following = run.flow.steps[run.flow.positions[ask.step_id] + 1 :][:1] if ask else []
    return any(isinstance(step, WorkflowStep) and step.environment == environment for step in following)


def _ready_at(run: Run, job: Job) -> datetime | None:
    if job.rerun and job.rerun.unseen_since and job.check_at and job.check_at > job.rerun.unseen_since + _WHILE_UNSEEN:
        return None
    if job.hold and job.hold.kind != "queue":
        return job.check_at  # the rules may have changed by its next look, so even an override lets it look first
    last = run.log[-1]
    if last.what == "resumed" and job.check_at and job.check_at < last.at + _KEEPS_ITS_TURN:
        return job.opened_at
    # A gated job cannot be re-run while its Actions run is busy, which may take hours.
    return job.check_at if job.rerun and job.rerun.is_busy and not job.hold else job.opened_at


def _held_since(run: Run, job: Job) -> datetime | None:
    """Moving up in the queue does not restart the count, but a weekend spent outside the window is no part of it."""
    assert job.hold
    since = None
    for entry in run.log:
        if (entry.what, entry.visit) == ("deferred", job.number):
            since = (since or entry.at) if entry.detail == job.hold.kind else None
    return since


def facts_for(own: Place, places: Sequence[Place], now: datetime) -> EnvironmentFacts:
    """`places` are those of the same environment and repository."""
    newer = next((place.run_id for place in places if place.deployed and place.is_newer_than(own)), None)
    # Naming the run just ahead, and not the holder, spares an edit of every card after each deploy.
    ahead = max(_going_before(own, places, now), key=lambda place: place.position, default=None)
    ahead = ahead or next((place for place in places if place.holds), None)
    queue = Hold(kind="queue", behind=ahead.run_id, behind_issue=ahead.issue) if ahead else None
    return EnvironmentFacts(queue=queue, superseded_by=newer)


def _going_before(own: Place, places: Sequence[Place], now: datetime) -> list[Place]:
    """Return the older runs that are waiting and whose turn comes first.

    Rules that let this run go will let a run that they have held go too, at its next look, so that one keeps its turn.
    Only an override passes it, and the runs that queue behind it.
    """
    older = [(place, place.ready_at) for place in places if place.ready_at and place.position < own.position]
    ready = [place for place, at in older if at <= now]
    held = [place for place, at in older if at > now and place.hold_kind not in (None, "queue")]
    if not own.is_overridden:
        return ready + held
    return [place for place in ready if place.is_overridden or all(place.position < one.position for one in held)]


def is_out_of_date(own: Place, facts: EnvironmentFacts) -> bool:
    """Return whether a run that waits has to be told how its environment stands now."""
    has_moved = own.behind is not None and own.behind != (facts.queue.behind if facts.queue else None)
    return own.pending and (has_moved or (facts.superseded_by is not None and not own.holds))
