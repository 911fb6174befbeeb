"""The small values that a run holds: people, long texts, where it came from and what it was started with."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Annotated, Literal, Self

from nax_app.core.flows.flow import Flow, RepoSettings
from nax_app.core.flows.starters import ReusableWorkflow
from nax_app.core.model import Model, Value, added, as_stored


class Person(Value):
    id: int  # what identifies a person; logins change
    login: str

    @property
    def is_bot(self) -> bool:
        """GitHub allows no brackets in a person's login."""
        return self.login.endswith("[bot]")


class Role(IntEnum):
    NONE = 0
    READ = 1
    TRIAGE = 2
    WRITE = 3
    MAINTAIN = 4
    ADMIN = 5


@dataclass(frozen=True)
class Access:
    role: Role = Role.NONE
    teams: frozenset[str] = frozenset()  # of the teams that the ask names, in lower case


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Text(Value):
    """A reference to a long text, such as an agent's result, that is stored beside the run under its digest."""

    digest: str
    size: int

    @classmethod
    def of(cls, text: str) -> Self:
        content = text.encode()
        return cls(digest=digest_of(content), size=len(content))


class Shown(Value):
    """A text that an ask shows to people."""

    title: str
    path: str  # within the run's folder in the record
    text: Text

    @property
    def is_markdown(self) -> bool:
        """Other texts are shown verbatim, because Markdown would turn a plan's `+` and `-` into the same bullet."""
        return self.path.lower().endswith((".md", ".markdown"))


Via = Literal["comment", "label", "api", "inbox", "slack", "operator", "local", "job", "github", "app"]


class Change(Value):
    """One thing that differs from the last time that a gate asked."""

    kind: Literal["commit", "job's name", "setting", "input", "attachment", "earlier job"]
    name: str = ""


class Gate(Value):
    """The step in an Actions job that opened a run, and what an approval of that run is good for."""

    name: str
    job_name: str  # a job's id changes with each attempt, and its name does not
    attempt: int  # of the Actions run, when the step asked
    sha: str  # the commit in the job's token, which on a pull request is GitHub's test merge
    sent: dict[str, str]  # a digest for each part of what the step sent, so that a change can be named
    earlier_jobs: dict[str, datetime] = {}  # by name, when each job that ran before it started
    expires_at: datetime  # GitHub re-runs no job after this
    fails: bool = True  # the job fails while the gate waits
    changed: list[Change] = []  # what differs from the time before, if the gate asks again
    protects: str | None = added()  # GitHub's environment, if the App is asked as its protection rule and by no step


class Remark(Value):
    by: str
    text: str


class Discussion(Value):
    """What people with write access had said on the issue when the run started, oldest first."""

    comments: list[Remark]
    left_out: int  # those by other people, and those over the limit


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
    source_reusable: ReusableWorkflow | None = added()
    source_is_fork: bool = False
    key: str | None = None
    source_author: Person | None = None  # of the pull request that the job ran on
    opened_issue: bool = False
    gate: Gate | None = added()
    discussion: Discussion | None = added()

    @property
    def starters_to_tell(self) -> list[str]:
        """A bot reads no mention and cannot be assigned."""
        return [] if self.starter.is_bot else [self.starter.login]

    @property
    def authors(self) -> list[Person]:
        """Return the people for whom an approval would be self-approval."""
        return list(filter(None, (self.starter, self.pull_author, self.source_author)))


class Guard(Value):
    """What a step's environment required of it when its gate was last written, and where that was written."""

    gate_id: str  # the human step that the App added for it
    refs: list[str] | None = None
    repository: str
    commit: str


class FlowSnapshot(Value):
    """The run's own copy of what the default branch said when it started."""

    folder: str
    default_branch: str
    flow: Annotated[Flow, as_stored(Flow)]
    settings: Annotated[RepoSettings, as_stored(RepoSettings)]
    prompts: dict[str, str] = {}
    # By workflow step, the inputs to leave out of the dispatch when nothing was given for them.
    left_out_when_empty: dict[str, list[str]] = added({})
    guards: dict[str, Guard] = added({})  # by step, for those that have an environment


class Pull(Model):
    """The pull request whose head the run's asks are bound to."""

    number: int
    head: str
    from_fork: bool = False
    published: bool = False  # the run opened it
    closed: bool = added(False)  # without a merge, so the run ends after its current step
