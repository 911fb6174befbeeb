"""A run's visits to its steps: asks of people, and jobs in Actions."""

from datetime import datetime
from typing import Annotated, Literal

from nax_app.core.flows.approval import Approval
from nax_app.core.flows.names import span
from nax_app.core.forms import FieldValue
from nax_app.core.model import Model, Value, added, as_stored
from nax_app.core.state.values import Person, Shown, Text, Via

# The version of `human.json`. Workflows and auditors read that file, so it changes more rarely than the record does.
ARTIFACT_VERSION = 1


Action = Literal["approve", "select", "check", "submit", "answer", "reject", "request_changes", "stop"]


AskStatus = Literal["approved", "stopped", "rejected", "changes-requested", "timed-out", "cancelled"]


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
    digits: dict[str, str] | None = added()
    review_id: int | None = added()

    @property
    def person(self) -> Person:
        return Person(id=self.user_id, login=self.by)


class Artifact(Value):
    """How an ask ended: the content of `human.json`."""

    schema_version: int = ARTIFACT_VERSION
    run_id: str
    step_id: str
    status: AskStatus
    approved_by: str | None = None
    approved_at: datetime | None = None
    comment: str | None = None
    selected_option: str | None = None
    values: dict[str, FieldValue] | None = None
    digits: dict[str, str] | None = added()  # as typed, for the numbers in `values` that JSON writes differently
    subject: Subject
    responses: list[Response] = []

    @property
    def values_as_typed(self) -> dict[str, FieldValue]:
        return {**(self.values or {}), **(self.digits or {})}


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


class ApproverLookup(Value):
    """What GitHub said of an ask's `approvers` when it opened. Names are in lower case."""

    user_ids: dict[str, int] = {}  # only those who can read the repository
    team_sizes: dict[str, int] = {}  # only the teams that exist


class Skip(Value):
    """The run came to a step whose `if` did not hold. This is not a visit, so nothing can take it for an answer."""

    step_id: str
    after: int  # how many visits came before it
    at: datetime
    condition: str  # the first that did not hold, as it is written


class Visit(Model):
    number: int
    step_id: str
    round: int  # how often the flow has come to this step; retries and replaced asks share a round
    opened_at: datetime

    @property
    def folder(self) -> str:
        return f"steps/{self.number:02}-{self.step_id}"


class Offered(Value):
    """An item of the list that `optionsFrom` names."""

    value: str  # what `selectedOption` holds for it
    whole: str  # as JSON, which is what an agent gets


class Ask(Visit):
    kind: Literal["ask"] = "ask"
    approval: Annotated[Approval, as_stored(Approval)]
    subject: Subject
    instructions: str | None = None
    shown: list[Shown] = []
    question: Question | None = None
    offered: list[Offered] = added([])  # in the order of the options, which are then numbers

    survey: ApproverLookup | None = None
    card: Card | None = None
    answerable_since: datetime | None = None

    responses: list[Response] = []
    checked: list[int] = []
    delegations: list[Delegation] = []
    teams_of: dict[int, list[str]] = added({})  # by who answered or delegated, the teams that gave them a seat

    overdue: bool = False
    reminded_at: datetime | None = None
    escalated: bool = False

    artifact: Artifact | None = None
    closed_at: datetime | None = None
    cancelled_because: str | None = None
    card_replies_to: str | None = added()  # the name of the command that ended it, if that got no reply but the card
    consumed: bool = False  # the agent that asked has finished a turn with the answer

    @property
    def votes(self) -> list[Response]:
        return [response for response in self.responses if response.action == "approve"]

    @property
    def is_settled(self) -> bool:
        """Return whether a question was answered, or its time ran out."""
        return self.artifact is not None and self.artifact.status in ("approved", "timed-out")


class Wait(Visit):
    """A visit to a step that only lets time pass."""

    kind: Literal["wait"] = "wait"
    sha: str
    length: str
    outcome: Literal["elapsed", "cancelled"] | None = None

    @property
    def until(self) -> datetime:
        return self.opened_at + span(self.length)


class ActionsRun(Value):
    id: int
    url: str


class Rerun(Model):
    """What is known of the re-run of a gated job."""

    after_attempt: int  # the latest attempt of that job before the App's re-run
    passed_in: int | None = None  # the one attempt that the approval let through
    job_id: int | None = None  # the job's id in that attempt
    may_have_passed: bool = False  # the run was restored from a record that does not say

    sent_at: datetime | None = None  # set from just before a re-run until its fate is known
    sent_for: int | None = None  # the job's id just before that re-run
    started_at: datetime | None = None  # and when the job had last started
    accepted: bool = False  # GitHub has confirmed that re-run
    is_busy: bool = added(False)  # the last look found the Actions run still in progress
    unseen_since: datetime | None = added()  # every look since then has failed or been put off
    wakes: int = 0  # how often a webhook has said that an attempt ended
    let_through: list[int] = added([])  # under a protection rule, the jobs that were waiting when the App approved
    begun_before: list[int] | None = added()  # from an approval until the next look, the jobs that did not need it
    begun_with: list[int] = added([])  # those that began meanwhile, which the approval may have let through unseen


class Hold(Value):
    """Why an approved job has not been sent to its environment."""

    kind: Literal["queue", "window", "freeze", "policy"]
    until: datetime | None = None
    reason: str | None = None  # a freeze's own, or why the policy cannot be read
    override: list[str] = added([])  # who may skip a window or a freeze
    behind: str | None = None  # the id of the run just ahead in the queue
    behind_issue: int | None = None


class Period(Value):
    start: datetime
    end: datetime  # the first moment after it


class Overridden(Value):
    """Someone has let a job skip its environment's window, and these freezes."""

    by: Person
    at: datetime
    reason: str
    freezes: list[Period] = []


class Job(Visit):
    """One attempt at an agent step or a workflow step."""

    kind: Literal["job"] = "job"
    workflow: str
    ref: str
    sha: str
    inputs: dict[str, str]
    claims: bool  # the job claims its ticket, so a duplicate of it does no harm
    agents: list[str] = []  # the keys of those that have yet to finish
    environment: str | None = added()  # the one that it deploys to, in lower case

    check_at: datetime | None = None  # when the reconciler next looks at it
    sends: int = 0
    refused_sends: int = added(0)  # those that certainly started nothing
    unnamed_sends: int = 0  # those that GitHub took without saying which run it started
    intent_at: datetime | None = None  # set from just before a send until its fate is known, by GitHub's clock
    searched_for: bool = added(False)  # it was sent to a server that names no runs, so even a claim is not waited for
    last_look: bool = False
    hold: Hold | None = added()
    override: Overridden | None = added()
    lapsed: int | None = added()  # the number of the ask whose approval no longer held, so that it was not sent
    actions_run: ActionsRun | None = None
    claimed: bool = False

    reported: bool = False
    results: dict[str, Text] = {}
    outputs: dict[str, str] = added({})  # with those of the agents that finished earlier in the round
    attachments: dict[str, Text] = added({})
    patches: dict[str, Text] = added({})  # by agent, the changes that were not published
    questions: list[Question] = []
    pushed: str | None = None
    outcome: Literal["succeeded", "failed", "needs_human", "cancelled"] | None = None
    rerun: Rerun | None = added()  # set if this is a gated job, which is re-run and not dispatched
    cancel_sent: bool = added(False)
    conclusion: str | None = added()  # how GitHub says that a job ended after its run had been stopped or cancelled

    times_out_at: datetime | None = added()
    timed_out: bool = added(False)  # it was still running then, so the App cancels it
    cause: str | None = added()  # set only for a failure that is certain
    log: Text | None = added()  # the end of it, if the job failed and a step takes this one as `input`
    routed_to: str | None = added()  # where `onFailure` led
    printed: dict[str, Text] = added({})  # by agent, the standard output of those that failed
    excused: dict[str, str] = added({})  # by agent, why those failed that `minResults` did without

    @property
    def what_went_wrong(self) -> str | None:
        return self.cause or "\n".join(f"`{agent}`: {why}" for agent, why in self.excused.items()) or None

    @property
    def failure_texts(self) -> dict[str, Text]:
        """By path in the run's folder."""
        texts = {"failure.txt": Text.of(why) if (why := self.what_went_wrong) else None, "log.txt": self.log}
        texts |= {f"stdout/{agent}.txt": text for agent, text in self.printed.items()}
        return {f"{self.folder}/{name}": text for name, text in texts.items() if text}

    @property
    def may_have_started(self) -> bool:
        may_have_passed = self.rerun is not None and self.rerun.may_have_passed
        return self.actions_run is not None or self.intent_at is not None or may_have_passed

    @property
    def possible_starts(self) -> int:
        return self.sends - self.refused_sends

    @property
    def unconfirmed(self) -> bool:
        """Return whether the job may have started, which only a search of the Actions runs can settle."""
        return self.intent_at is not None and (self.searched_for or not self.claims)
