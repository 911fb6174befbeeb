"""The state of one run, and `load`, the one way to read it back from what any release has stored.

Every release must open what an earlier one stored, so these rules hold for all stored models:

- Never rename an attribute. Declare a new field with `added`, so that existing digests and signatures stay the same.
- If an earlier release would misread the new field, raise `RECORD_VERSION` and add a step to `_UPGRADES`.
- `human.json` has its own `ARTIFACT_VERSION`, because workflows and auditors read that file.
- The rules for flow files may become stricter, since a run's own copy of its flow still loads. To withdraw a key or
  one of its choices, add an upgrade step, because silently ignoring it could weaken a gate.
"""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from nax_app.core.flows.flow import Flow, HumanStep, Step
from nax_app.core.model import Model, Value, added
from nax_app.core.state.values import FlowSnapshot, Origin, Person, Pull, Text, Via
from nax_app.core.state.visits import Ask, Job, Skip, Visit, Wait

# Raise this when a release stores something that an earlier one would misread, and add a step to `_UPGRADES`.
RECORD_VERSION = 2

# By version: how to turn a stored run of that version into one of the next.
_UPGRADES: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {
    1: lambda stored: stored,  # format 2 only adds fields and kinds of entry
}

Ending = Literal["completed", "stopped", "cancelled"]
EntryKind = Literal[
    "started", "asked", "voted", "vote-dropped", "checked", "delegated", "decided", "overdue", "reminded",
    "escalated", "queued", "dispatched", "claimed", "job-ended", "published", "failed", "retried", "restored",
    "step-failed", "job-timed-out", "deferred", "resumed", "overridden", "lapsed",
    "waiting", "waited", "reported", "superseded", "held", "skipped", "completed", "stopped", "cancelled",
]  # fmt: skip
# These entries wait for the next commit, because nothing depends on their being on the state branch.
_MINOR: tuple[EntryKind, ...] = (
    "held", "deferred", "dispatched", "claimed", "reported", "overdue", "reminded", "escalated",
)  # fmt: skip


class Status(StrEnum):
    RUNNING = "running"
    AWAITING_HUMAN = "awaiting_human"
    FAILED = "failed"
    COMPLETED = "completed"
    STOPPED = "stopped"
    CANCELLED = "cancelled"


class Entry(Value):
    """One line of the run's history."""

    at: datetime
    what: EntryKind
    via: Via = "app"
    by: Person | None = None
    visit: int | None = None
    detail: str | None = None


class Failure(Value):
    cause: str
    at: datetime
    step_id: str | None = None
    entering: bool = False  # it failed before a visit was opened
    card_refused: bool = added(False)  # so the issue cannot show the failure either
    restored: bool = added(False)

    @property
    def is_the_flows_fault(self) -> bool:
        """A step that cannot be opened depends on nothing outside the run, so every retry fails in the same way."""
        return self.entering and not self.restored


class Run(Model):
    schema_version: int = RECORD_VERSION
    id: str
    origin: Origin
    source: FlowSnapshot
    sha: str
    pull: Pull | None = None
    visits: list[Annotated[Ask | Job | Wait, Field(discriminator="kind")]] = []
    skips: tuple[Skip, ...] = added(())
    ending: Ending | None = None
    failure: Failure | None = None
    record_failure: Failure | None = None
    superseded_by: str | None = added()  # the newer run for which this one ends after its current step
    handle: str | None = added()  # names the run in commands, and is unique among the issue's unfinished runs
    needs_handle: bool = added(False)  # it has overlapped with another run on its issue
    alone_until: datetime | None = added()  # when that overlap began
    reject_at: datetime | None = added()  # when to tell GitHub that the deployment which waits for it is not approved
    log: list[Entry] = []
    recorded: int = 0  # how many log entries are on the state branch
    recorded_at: datetime | None = added()  # when they were last known to be there
    commits: dict[int, str] = {}  # by how many log entries each brought the state branch to

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        """The rules rely on all this, so a stored run that breaks it must count as unreadable."""
        kinds = {step.id: "ask" if isinstance(step, HumanStep) else "job" for step in self.flow.steps}
        kinds |= {step.id: "wait" for step in self.flow.steps if step.type == "wait"}
        for number, visit in enumerate(self.visits, start=1):
            is_question = visit.kind == "ask" and visit.question is not None
            if visit.number != number or kinds.get(visit.step_id) != ("job" if is_question else visit.kind):
                raise ValueError(f"visit {number} does not fit the run's flow")
        if any(skip.step_id not in kinds or not 0 <= skip.after <= len(self.visits) for skip in self.skips):
            raise ValueError("a skipped step does not fit the run")
        if self.failure and self.failure.step_id and self.failure.step_id not in kinds:
            raise ValueError("the step that failed is not in the run's flow")
        if not 0 <= self.recorded <= len(self.log):
            raise ValueError("the log lacks entries")
        if any(not 1 <= entry.visit <= len(self.visits) for entry in self.log if entry.visit is not None):
            raise ValueError("the log names a visit that the run lacks")
        return self

    @property
    def flow(self) -> Flow:
        return self.source.flow

    @property
    def status(self) -> Status:
        # A run is not complete while the state branch refuses its last decision.
        if self.ending not in ("stopped", "cancelled") and (self.failure or self.record_failure):
            return Status.FAILED
        if self.ending:
            return Status(self.ending)
        return Status.AWAITING_HUMAN if self.open_ask else Status.RUNNING

    @property
    def failure_id(self) -> str | None:
        """Return an id that differs for each failure, so that a retry can say which one it means."""
        failures = sum(entry.what == "failed" for entry in self.log)
        return f"{self.id}.failure-{failures}" if self.status == Status.FAILED else None

    @property
    def finished(self) -> bool:
        return self.ending is not None and self.status != Status.FAILED

    @property
    def is_running_after_approval(self) -> bool:
        """Return whether the run is carrying out a step that a gate has approved, and so should not be cut short."""
        # Half a deploy is as bad after a skipped gate. Only a job that is already under way is spared there.
        if self.skipped_gates and not self.origin.gate and self.open_job and self.open_job.may_have_started:
            return self.status == Status.RUNNING
        return self.status == Status.RUNNING and any(ask.artifact and not ask.question for ask in self.asks)

    @property
    def has_outdated_plan(self) -> bool:
        """Return whether what the starting job attached was made from an older commit of the pull request."""
        from_a_job = bool(self.origin.source_run_id and (self.origin.attachments or self.origin.inputs))
        return from_a_job and self.pull is not None and not self.pull.published and self.pull.head != self.sha

    @property
    def blocks_its_issue(self) -> bool:
        return not self.finished or (self.ending == "completed" and self.unrecorded)

    @property
    def is_local(self) -> bool:
        return self.origin.via == "local"

    @property
    def is_waiting_without_card(self) -> bool:
        return not self.source.settings.hitl.enabled and self.status == Status.AWAITING_HUMAN

    @property
    def unrecorded(self) -> bool:
        return any(entry.what not in _MINOR for entry in self.log[self.recorded :])

    @property
    def asks(self) -> list[Ask]:
        return [visit for visit in self.visits if visit.kind == "ask"]

    @property
    def jobs(self) -> list[Job]:
        return [visit for visit in self.visits if visit.kind == "job"]

    @property
    def skipped_gates(self) -> list[Skip]:
        return [skip for skip in self.skips if isinstance(self.flow.step(skip.step_id), HumanStep)]

    @property
    def texts(self) -> list[Text]:
        of_jobs = (text for job in self.jobs for text in (*job.results.values(), *job.attachments.values()))
        of_patches = (text for job in self.jobs for text in job.patches.values())
        of_failures = (text for job in self.jobs for text in job.failure_texts.values())
        return [*self.origin.attachments.values(), *of_jobs, *of_patches, *of_failures]

    @property
    def causes(self) -> dict[str, str]:
        """Return why jobs failed, by digest. The rules write these texts, so no event brings them."""
        return {Text.of(why).digest: why for job in self.jobs if (why := job.what_went_wrong)}

    @property
    def current_visit(self) -> Ask | Job | Wait | None:
        """It is None only if no step has been opened."""
        return self.visits[-1] if self.visits else None

    @property
    def open_ask(self) -> Ask | None:
        last = self.current_visit
        return last if isinstance(last, Ask) and last.artifact is None else None

    @property
    def open_job(self) -> Job | None:
        last = self.current_visit
        return last if isinstance(last, Job) and last.outcome is None else None

    @property
    def open_wait(self) -> Wait | None:
        last = self.current_visit
        return last if isinstance(last, Wait) and last.outcome is None else None

    @property
    def branch(self) -> str:
        """Return the branch that a publishing step pushes to."""
        return f"nax/runs/{self.id}"

    @property
    def published_pull(self) -> int | None:
        """Return the number of the pull request that the run opened, where it takes commands as on its issue."""
        return self.pull.number if self.pull and self.pull.published else None

    @property
    def gated_step(self) -> Step | None:
        """Return the step that stands for a gated job. The App adds it to the end of the run's copy of the flow."""
        return self.flow.steps[-1] if self.origin.gate else None

    @property
    def protects(self) -> str | None:
        """Return the environment of the deployment for which the run answers as a protection rule."""
        return self.origin.gate.protects if self.origin.gate else None

    @property
    def full_key(self) -> str:
        """Return the key with what it is shared within: a flow, or all gates, whichever flows they take."""
        return f"{'' if self.origin.gate else self.source.folder}:{self.origin.key}"

    def step_of(self, visit: Visit) -> Step:
        return self.flow.step(visit.step_id)

    def skip_of(self, entry: Entry) -> Skip:
        entries = (one for one in self.log if one.what == "skipped")
        return next(skip for skip, one in zip(self.skips, entries, strict=True) if one is entry)

    def was_skipped(self, step_id: str) -> bool:
        """Return whether the step was skipped the last time that the run came to it."""
        visited = max((visit.number for visit in self.visits if visit.step_id == step_id), default=0)
        return any(skip.step_id == step_id and visited <= skip.after <= len(self.visits) for skip in self.skips)

    def id_of(self, visit: Visit) -> str:
        """Return an ask's id, or a job's ticket."""
        return f"{self.id}.{visit.number}"

    def visit(self, visit_id: str) -> Ask | Job | Wait | None:
        return next((visit for visit in reversed(self.visits) if self.id_of(visit) == visit_id), None)

    def commit_with(self, what: EntryKind, visit: Visit) -> str | None:
        """The first commit that recorded this about the visit."""
        for count, entry in enumerate(self.log, start=1):
            if (entry.what, entry.visit) == (what, visit.number):
                return next((sha for entries, sha in sorted(self.commits.items()) if entries >= count), None)
        return None

    def note(
        self,
        what: EntryKind,
        at: datetime,
        visit: Visit | None = None,
        *,
        by: Person | None = None,
        via: Via = "app",
        detail: str | None = None,
    ) -> None:
        number = visit.number if visit else None
        self.log.append(Entry(at=at, what=what, via=via, by=by, visit=number, detail=detail))


def run_id_in(visit_id: str) -> str:
    return visit_id.rpartition(".")[0]


def is_failure_id(name: str) -> bool:
    return name.rpartition(".")[2].startswith("failure-") and bool(run_id_in(name))


def why_unreadable(stored: dict[str, Any]) -> str | None:
    if (version := stored.get("schemaVersion", 1)) in range(1, RECORD_VERSION + 1):
        return None
    return f"it has format {version}, and this nax-app reads up to format {RECORD_VERSION}; upgrade nax-app to read it"


def load(stored: dict[str, Any]) -> Run:
    """Upgrade and return the run in a database row or a record. Raise `ValueError` if it cannot be read."""
    if why := why_unreadable(stored):
        raise ValueError(why)
    for version in range(stored.get("schemaVersion", 1), RECORD_VERSION):  # format 1 has no version in the database
        stored = _UPGRADES[version](stored)
    return Run.model_validate(stored | {"schemaVersion": RECORD_VERSION})
