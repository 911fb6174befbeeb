"""Everything that can happen to a run, and the facts that the rules may need to judge it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from nax_app.core.commands import Command, Verb
from nax_app.core.flows.environments import Environment, InForce
from nax_app.core.flows.names import LOGIN_PATTERN
from nax_app.core.flows.starters import ReusableWorkflow
from nax_app.core.state.run import Run
from nax_app.core.state.values import Access, FlowSnapshot, Person, Text, Via
from nax_app.core.state.visits import Action, ActionsRun, ApproverLookup, Card, Hold, Question

ACTION_OF_VERB: dict[Verb, Action] = {
    "approve": "approve",
    "choose": "select",
    "check": "check",
    "submit": "submit",
    "answer": "answer",
    "reject": "reject",
    "changes": "request_changes",
    "stop": "stop",
}


@dataclass(frozen=True)
class Facts:
    """What GitHub said just now. Anyone who is missing from `access` has none."""

    access: Mapping[int, Access] = field(default_factory=dict)
    head: str | None = None
    pull_closed_at: datetime | None = None  # when the run's pull request was closed without a merge
    card_intact: bool = True
    key_changed: bool = False  # the card may be failing its check only because its record key is no longer set
    dismissed_reviews: frozenset[int] = frozenset()

    def of(self, person: Person) -> Access:
        return self.access.get(person.id, Access())


@dataclass(frozen=True)
class EnvironmentFacts:
    """How a job's environment stands, in the transaction that would start the job."""

    queue: Hold | None = None  # set if another run holds the environment, or is ahead in its queue
    superseded_by: str | None = None  # the id of a newer run that has deployed there


@dataclass(frozen=True)
class Policy:
    """The rules of a job's environment, as they have just been read. Without them the job is not sent."""

    rules: Environment | None = None
    problem: str | None = None  # why there are none
    retry_at: datetime | None = None  # set if that will pass by itself
    in_force: InForce | None = None  # where they are written
    bars: str | None = None  # why they would not let this gate ask now, although it has


@dataclass(frozen=True)
class FromReview:
    id: int
    commit: str | None  # the one that was reviewed, unless GitHub no longer has it
    is_verdict: bool  # the answer is the review's "Approve" or "Request changes", and not a command in its body


@dataclass(frozen=True)
class Sender:
    person: Person
    via: Via
    at: datetime  # for a comment or a label, by GitHub's clock
    url: str | None = None
    review: FromReview | None = None  # `via` is then "comment", which every released client knows

    @property
    def on_the_issue(self) -> bool:
        return self.via in ("comment", "label")

    @property
    def is_queued(self) -> bool:
        """The event was stored in the issue's queue, so nobody is waiting for the result of a request."""
        return self.via in ("comment", "label", "slack", "github")

    @property
    def trusted(self) -> bool:
        """The sender is on the machine that stores the run, where no policy could be enforced against them."""
        return self.via in ("local", "operator")


@dataclass(frozen=True)
class Answer:
    action: Action
    value: Any = None
    note: str | None = None


def action_of(given: Answer | Command) -> Action:
    return ACTION_OF_VERB[given.verb] if isinstance(given, Command) else given.action


# What people do


@dataclass(frozen=True)
class Respond:
    sender: Sender
    answer: Answer | Command
    ask_id: str | None = None  # a comment names no ask; its timestamp picks one


@dataclass(frozen=True)
class Delegate:
    sender: Sender
    login: str
    taker: Person | None  # None when there is no such user


@dataclass(frozen=True)
class Retry:
    sender: Sender
    failure_id: str | None = None  # a comment names no failure; its timestamp picks one
    current: FlowSnapshot | None = None  # the default branch today, to mend a missing prompt or agent from
    with_same_key: Sequence[Run] = ()


@dataclass(frozen=True)
class Override:
    sender: Sender
    reason: str
    policy: Policy = Policy()


@dataclass(frozen=True)
class IssueClosed:
    sender: Sender


# What happens around a run


@dataclass(frozen=True)
class Cancel:
    because: str


@dataclass(frozen=True)
class Superseded:
    by: str  # the id of a newer run with the same key


@dataclass(frozen=True)
class EnvironmentChanged:
    """Another run has deployed to the environment that this one waits for, or has left its queue."""

    environment: str
    facts: EnvironmentFacts


@dataclass(frozen=True)
class PullChanged:
    pull: int
    head: str
    closed_at: datetime | None = None


@dataclass(frozen=True)
class ReviewDismissed:
    review_id: int


@dataclass(frozen=True)
class CardEdited:
    comment_id: int


@dataclass(frozen=True)
class ApproversLookedUp:
    ask_id: str
    survey: ApproverLookup


@dataclass(frozen=True)
class CardShown:
    ask_id: str
    card: Card


@dataclass(frozen=True)
class CardRefused:
    ask_id: str
    cause: str


@dataclass(frozen=True)
class Tick:
    """Time has passed."""


@dataclass(frozen=True)
class ClockSetBack:
    """The server's clock was ahead, and has been put right."""


@dataclass(frozen=True)
class Recorded:
    entries: int
    commit: str | None = None


@dataclass(frozen=True)
class RecordRefused:
    cause: str


# What happens to a job


@dataclass(frozen=True)
class JobEvent:
    ticket: str


@dataclass(frozen=True)
class Sending(JobEvent):
    """This is saved before the dispatch is sent, so that after a crash the App knows that it may have been sent."""

    with_same_key: Sequence[Run] = ()
    at: datetime | None = None  # by GitHub's clock, which dates the Actions run
    names_runs: bool = True  # whether GitHub will say which run it started
    environment: EnvironmentFacts = EnvironmentFacts()
    policy: Policy = Policy()


@dataclass(frozen=True)
class NotSent(JobEvent):
    """GitHub certainly did not start it."""

    retry_at: datetime


@dataclass(frozen=True)
class Dispatched(JobEvent):
    actions_run: ActionsRun


@dataclass(frozen=True)
class SentUnnamed(JobEvent):
    """GitHub took the dispatch, but did not name the Actions run."""


@dataclass(frozen=True)
class NotFound(JobEvent):
    """A search of the Actions runs did not find the unconfirmed dispatch."""

    settle: timedelta
    at: datetime | None = None  # by GitHub's clock, as the intent is


@dataclass(frozen=True)
class CheckLater(JobEvent):
    at: datetime | None = None  # by default, later the longer the job has run


@dataclass(frozen=True)
class StillHeld(JobEvent):
    """The environment's rules were read again, and give the same reason to wait."""

    policy: Policy


@dataclass(frozen=True)
class JobFailed(JobEvent):
    cause: str


@dataclass(frozen=True)
class CancelSent(JobEvent):
    """GitHub was asked to cancel the Actions run, which may still finish first."""


@dataclass(frozen=True)
class JobEnded(JobEvent):
    actions_run_id: int
    conclusion: str
    log: Text | None = None


@dataclass(frozen=True)
class StillRunning(JobEvent):
    """GitHub has just shown the Actions run as unfinished."""


@dataclass(frozen=True)
class SeenJob:
    id: int
    started_at: datetime | None
    conclusion: str | None  # None until it has ended


@dataclass(frozen=True)
class SeenRun(JobEvent):
    """What GitHub shows of a gate's Actions run: the attempt that passed, or until then the latest."""

    wakes: int  # this and `passed_in` are as they were when the look began
    passed_in: int | None
    read_lag: timedelta
    status: Literal["busy", "ended", "deleted"] = "ended"
    job: SeenJob | None = None
    environment: EnvironmentFacts = EnvironmentFacts()
    policy: Policy = Policy()
    with_same_key: Sequence[Run] = ()


@dataclass(frozen=True)
class DeployingJob:
    id: int
    status: str
    conclusion: str | None  # None until it has ended


@dataclass(frozen=True)
class SeenDeployment(JobEvent):
    """What GitHub shows of the attempt in which a job waited for the App as a protection rule."""

    sends: int  # this and `wakes` are as they were when the look began
    wakes: int
    is_pending: bool  # a job of that attempt waits for the environment
    jobs: Sequence[DeployingJob]
    may_send: bool = False  # whoever looked is ready to send the approval
    environment: EnvironmentFacts = EnvironmentFacts()
    policy: Policy = Policy()
    with_same_key: Sequence[Run] = ()

    @property
    def waiting(self) -> list[int]:
        return [job.id for job in self.jobs if job.status == "waiting"]


@dataclass(frozen=True)
class DeploymentAnswered(JobEvent):
    """GitHub took the approval of a deployment, or certainly did not."""

    wakes: int
    was_awaited: bool = True
    retry_at: datetime | None = None
    failure: str | None = None  # set if GitHub would refuse it again


@dataclass(frozen=True)
class RejectionTried:
    """The App has rejected the deployment of a run that ended without approving it, or will try again."""

    retry_at: datetime | None = None


@dataclass(frozen=True)
class RerunAnswered(JobEvent):
    """GitHub took the re-run of a gated job, or certainly did not."""

    wakes: int
    accepted: bool = False
    retry_at: datetime | None = None
    failure: str | None = None  # set if GitHub would refuse it again


@dataclass(frozen=True)
class ActionsRunEnded(JobEvent):
    """An attempt of a gate's Actions run has ended."""


@dataclass(frozen=True)
class JobIdentity:
    """What a job's OIDC token proves."""

    repo_id: int
    workflow_path: str
    ref: str
    event_name: str
    actor: Person
    run: ActionsRun
    attempt: int
    sha: str
    reusable: ReusableWorkflow | None = None
    head_ref: str | None = None  # the branch of the job's pull request
    job_id: int | None = None  # the claim `check_run_id`, which older servers lack


@dataclass(frozen=True)
class Claim(JobEvent):
    identity: JobIdentity
    app_login: str


@dataclass(frozen=True)
class GateReached:
    """A gate's step has called, and sent what the run asked about."""

    identity: JobIdentity
    job_id: int
    rivals: Sequence[Run] = ()  # the runs with its key that are newer or unfinished
    environment: EnvironmentFacts = EnvironmentFacts()
    policy: Policy = Policy()


@dataclass(frozen=True)
class Report(JobEvent):
    """A job's outcome. Each of its agents appears in one of `results`, `questions` and `failures`."""

    identity: JobIdentity | None  # None in a local run
    results: Mapping[str, Text] = field(default_factory=dict)
    questions: tuple[Question, ...] = ()
    failures: Mapping[str, str] = field(default_factory=dict)
    pushed: str | None = None
    outputs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by agent
    patches: Mapping[str, Text] = field(default_factory=dict)  # by agent
    error: str = ""  # why a step with `patch` failed
    printed: Mapping[str, Text] = field(default_factory=dict)  # the standard output of those that failed
    may_have_edited: bool = False  # an older action does not say, nor does a local run outside a git repository
    excerpts: Mapping[str, str] = field(default_factory=dict)  # of each agent's standard output, unless it is blank


@dataclass(frozen=True)
class OutputsReported(JobEvent):
    """What a workflow sends while its step goes on."""

    identity: JobIdentity
    outputs: Mapping[str, str]
    attachments: Mapping[str, Text]


@dataclass(frozen=True)
class Published(JobEvent):
    pull: int


UserEvent = Respond | Delegate | Retry | Override | IssueClosed
Event = (
    UserEvent | Cancel | Superseded | PullChanged | CardEdited | ApproversLookedUp | CardShown | CardRefused | Tick
    | Recorded | RecordRefused
    | RejectionTried | ClockSetBack | JobEvent | GateReached | ReviewDismissed | EnvironmentChanged
)  # fmt: skip


def event_for(command: Command, sender: Sender, ask_id: str | None = None) -> UserEvent | None:
    """Return what a typed command asks of a run, or None for `run`, `status` and `help`, which ask nothing of one."""
    if command.verb == "retry":
        return Retry(sender)
    if command.verb == "override":
        return Override(sender, command.text)
    if command.verb == "delegate":
        login = command.split()[0].removeprefix("@")
        return Delegate(sender, login if re.fullmatch(LOGIN_PATTERN, login) else "", None)
    return Respond(sender, command, ask_id) if command.verb in ACTION_OF_VERB else None


def is_stop(event: Event) -> bool:
    return isinstance(event, Respond) and action_of(event.answer) == "stop"
