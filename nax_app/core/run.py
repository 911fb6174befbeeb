"""The state of one run. It is stored as JSON, so a new field needs a default."""

import hashlib
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field

from nax_app.core.flows.approval import Approval
from nax_app.core.flows.flow import Flow, Step
from nax_app.core.flows.settings import RepoSettings
from nax_app.core.forms import FieldValue
from nax_app.core.model import Model, Value
from nax_app.core.people import Person

SCHEMA_VERSION = 1

Via = Literal["comment", "label", "api", "inbox", "slack", "operator", "local", "job", "github", "app"]
Action = Literal["approve", "select", "check", "submit", "answer", "reject", "request_changes", "stop"]
AskStatus = Literal["approved", "stopped", "rejected", "changes-requested", "timed-out", "cancelled"]
Ending = Literal["completed", "stopped", "cancelled"]
Happening = Literal[
    "started", "asked", "voted", "vote-dropped", "checked", "delegated", "decided", "overdue", "reminded",
    "escalated", "queued", "dispatched", "claimed", "job-ended", "published", "failed", "retried", "restored",
    "completed", "stopped", "cancelled",
]  # fmt: skip
# These ride along with the next commit, as nothing depends on their being on the state branch.
_MINOR: tuple[Happening, ...] = ("dispatched", "claimed", "overdue", "reminded", "escalated")


class Status(StrEnum):
    RUNNING = "running"
    AWAITING_HUMAN = "awaiting_human"
    FAILED = "failed"
    COMPLETED = "completed"
    STOPPED = "stopped"
    CANCELLED = "cancelled"


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Text(Value):
    """Stands for a long text, such as an agent's result, that is stored beside the run under its digest."""

    digest: str
    size: int

    @classmethod
    def of(cls, text: str) -> Self:
        content = text.encode()
        return cls(digest=digest_of(content), size=len(content))


class Origin(Value):
    """Where a run came from. A local run has no repository id and no issue."""

    starter: Person
    at: datetime
    via: Via
    repo_id: int = 0
    issue: int = 0
    title: str = ""
    body: str = ""
    context: str = ""
    pull_author: Person | None = None
    pull_branch: str | None = None
    inputs: dict[str, str] = {}
    attachments: dict[str, Text] = {}
    # Set when an Actions job started it.
    source_run_id: int | None = None
    source_url: str | None = None
    source_workflow: str | None = None
    source_ref: str | None = None
    source_is_fork: bool = False
    key: str | None = None
    source_author: Person | None = None  # of the pull request that the job ran on
    opened_issue: bool = False

    @property
    def authors(self) -> list[Person]:
        """Those for whom an approval would be self-approval."""
        return list(filter(None, (self.starter, self.pull_author, self.source_author)))


class Source(Value):
    """The run's own copy of what the default branch said when it started."""

    folder: str
    default_branch: str
    flow: Flow
    settings: RepoSettings
    prompts: dict[str, str] = {}


class Pull(Model):
    """The pull request whose head the run's asks are bound to."""

    number: int
    head: str
    from_fork: bool = False
    published: bool = False  # the run opened it


class Entry(Value):
    """One line of the run's history."""

    at: datetime
    what: Happening
    via: Via = "app"
    by: Person | None = None
    visit: int | None = None
    detail: str | None = None


class Subject(Value):
    sha: str
    digest: str


class Response(Value):
    action: Action
    by: str
    user_id: int
    at: datetime
    via: Via
    url: str | None = None
    comment: str | None = None
    value: FieldValue | dict[str, FieldValue] = None

    @property
    def person(self) -> Person:
        return Person(id=self.user_id, login=self.by)


class Artifact(Value):
    """How an ask ended: the content of `human.json`."""

    schema_version: int = SCHEMA_VERSION
    run_id: str
    step_id: str
    status: AskStatus
    approved_by: str | None = None
    approved_at: datetime | None = None
    comment: str | None = None
    selected_option: str | None = None
    values: dict[str, FieldValue] | None = None
    subject: Subject
    responses: list[Response] = []


class Card(Value):
    comment_id: int
    created_at: datetime


class Delegation(Value):
    giver: Person
    taker: Person


class Question(Value):
    agent: str
    text: str
    options: list[str] = []
    session: str | None = None


class Shown(Value):
    """A text that an ask puts before people."""

    title: str
    path: str  # within the run's folder in the record
    text: Text

    @property
    def is_markdown(self) -> bool:
        """Anything else is shown to the letter: as Markdown, a plan's `+` and `-` would be the same bullet."""
        return self.path.lower().endswith((".md", ".markdown"))


class Survey(Value):
    """What GitHub said of an ask's `approvers` when it opened. Names are in lower case."""

    user_ids: dict[str, int] = {}  # only those who can read the repository
    team_sizes: dict[str, int] = {}  # only the teams that exist


class Visit(Model):
    number: int
    step_id: str
    round: int  # how often the flow has come to this step; retries and replaced asks share a round
    opened_at: datetime

    @property
    def folder(self) -> str:
        return f"steps/{self.number:02}-{self.step_id}"


class Ask(Visit):
    kind: Literal["ask"] = "ask"
    approval: Approval
    subject: Subject
    instructions: str | None = None
    shown: list[Shown] = []
    question: Question | None = None

    survey: Survey | None = None
    card: Card | None = None
    answerable_since: datetime | None = None

    responses: list[Response] = []
    checked: list[int] = []
    delegations: list[Delegation] = []

    overdue: bool = False
    reminded_at: datetime | None = None
    escalated: bool = False

    artifact: Artifact | None = None
    closed_at: datetime | None = None
    cancelled_because: str | None = None
    consumed: bool = False  # the agent that asked has finished a turn with the answer

    @property
    def votes(self) -> list[Response]:
        return [response for response in self.responses if response.action == "approve"]


class ActionsRun(Value):
    id: int
    url: str


class Job(Visit):
    """One attempt at an agent step or a workflow step."""

    kind: Literal["job"] = "job"
    workflow: str
    ref: str
    sha: str
    inputs: dict[str, str]
    claims: bool  # the job claims its ticket, so a duplicate of it does no harm
    agents: list[str] = []  # the keys of those that have yet to finish

    check_at: datetime | None = None  # when the reconciler next looks at it
    sends: int = 0
    unnamed_sends: int = 0  # those that GitHub took without saying which run it started
    intent_at: datetime | None = None  # set from just before a send until its fate is known
    last_look: bool = False
    actions_run: ActionsRun | None = None
    claimed: bool = False

    reported: bool = False
    results: dict[str, Text] = {}
    questions: list[Question] = []
    pushed: str | None = None
    outcome: Literal["succeeded", "failed", "needs_human", "cancelled"] | None = None

    @property
    def unconfirmed(self) -> bool:
        """It may have started, and only a look at the list of Actions runs can tell."""
        return self.intent_at is not None and not self.claims


class Failure(Value):
    cause: str
    at: datetime
    step_id: str | None = None
    entering: bool = False  # it failed before a visit was opened


class Run(Model):
    id: str
    origin: Origin
    source: Source
    sha: str
    pull: Pull | None = None
    visits: list[Annotated[Ask | Job, Field(discriminator="kind")]] = []
    ending: Ending | None = None
    failure: Failure | None = None
    record_failure: Failure | None = None
    log: list[Entry] = []
    recorded: int = 0  # how many log entries are on the state branch
    commits: dict[int, str] = {}  # by how many log entries each brought the state branch to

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
    def finished(self) -> bool:
        return self.ending is not None and self.status != Status.FAILED

    @property
    def is_let_through(self) -> bool:
        """It is carrying out what a gate has passed."""
        return self.status == Status.RUNNING and any(ask.artifact and not ask.question for ask in self.asks)

    @property
    def holds_its_issue(self) -> bool:
        return not self.finished or (self.ending == "completed" and self.unrecorded)

    @property
    def is_local(self) -> bool:
        return self.origin.via == "local"

    @property
    def parked_silently(self) -> bool:
        return not self.source.settings.hitl.enabled and self.status == Status.AWAITING_HUMAN

    @property
    def unrecorded(self) -> bool:
        return any(entry.what not in _MINOR for entry in self.log[self.recorded :])

    @property
    def asks(self) -> list[Ask]:
        return [visit for visit in self.visits if isinstance(visit, Ask)]

    @property
    def jobs(self) -> list[Job]:
        return [visit for visit in self.visits if isinstance(visit, Job)]

    @property
    def texts(self) -> list[Text]:
        return [*self.origin.attachments.values(), *(text for job in self.jobs for text in job.results.values())]

    @property
    def open_ask(self) -> Ask | None:
        last = self.visits[-1] if self.visits else None
        return last if isinstance(last, Ask) and last.artifact is None else None

    @property
    def open_job(self) -> Job | None:
        last = self.visits[-1] if self.visits else None
        return last if isinstance(last, Job) and last.outcome is None else None

    @property
    def branch(self) -> str:
        """Where a step that publishes pushes."""
        return f"nax/runs/{self.id}"

    def step_of(self, visit: Visit) -> Step:
        return self.flow.step(visit.step_id)

    def id_of(self, visit: Visit) -> str:
        """An ask's id, or a job's ticket."""
        return f"{self.id}.{visit.number}"

    def visit(self, visit_id: str) -> Ask | Job | None:
        return next((visit for visit in self.visits if self.id_of(visit) == visit_id), None)

    def commit_with(self, what: Happening, visit: Visit) -> str | None:
        """The first commit that recorded this about the visit."""
        for count, entry in enumerate(self.log, start=1):
            if (entry.what, entry.visit) == (what, visit.number):
                return next((sha for entries, sha in sorted(self.commits.items()) if entries >= count), None)
        return None

    def note(
        self,
        what: Happening,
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
