"""What the REST API takes and gives. The inbox's pages and the command line show these same objects."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, ValidationInfo, field_validator

from nax_app.core.flows.approval import FormField, Mode
from nax_app.core.forms import FieldValue
from nax_app.core.job_protocol import RunInputs
from nax_app.core.model import Model
from nax_app.core.state.values import Via
from nax_app.core.state.visits import Action, AskStatus, Subject

Kind = Literal["APPROVAL", "DECISION", "INPUT", "REVIEW", "CHECKLIST", "QUESTION"]
StepStatus = Literal["PENDING", "RESOLVED", "TIMED_OUT", "CANCELLED"]
RunStatus = Literal["RUNNING", "AWAITING_HUMAN", "FAILED", "COMPLETED", "STOPPED", "CANCELLED"]


class WorkRequest(Model):
    """The run's issue or pull request."""

    external_ticket_id: str
    description: str
    repository: str
    number: int
    url: str


class GatedJob(Model):
    """The Actions job that is re-run once its gate is approved."""

    name: str = Field(description="The gate's name.")
    job: str
    workflow: str
    actions_run_url: str
    expires_at: datetime = Field(description="GitHub cannot re-run the job after this, so the wait ends then.")
    changed: list[str] = Field(description="If the gate asks again, what differs from the time before.")
    is_protection_rule: bool = Field(False, description="GitHub holds the job, so it is let through and not re-run.")


class RunSummary(Model):
    id: str
    status: RunStatus
    workflow_id: str
    title: str
    work_request_id: str
    work_request: WorkRequest
    handle: str | None = Field(None, description="Set if the run has shared its issue, where commands must name it.")
    gate: GatedJob | None = None


class ShownText(Model):
    """An agent's result, an attachment, an earlier decision or the starting job. `url` leads to all of it."""

    title: str
    text: str = Field(description="At most 2,000 characters in a list of steps, and 200,000 elsewhere.")
    is_markdown: bool = Field(description="If false, show it verbatim, or a plan's `+` and `-` would both be bullets.")
    truncated: bool = Field(description="The middle is missing, and a line in its place says how much is left out.")
    url: str
    digest: str | None = Field(None, description="Identifies the whole of a result or an attachment.")
    loaded: bool = Field(True, description="Always true in the API. A page can leave an earlier text out.")


class Choice(Model):
    value: str
    label: str


class ChecklistItem(Model):
    number: int
    text: str
    checked: bool


class GivenResponse(Model):
    action: Action
    by_name: str
    comment: str | None
    resolved_at: datetime
    value: FieldValue | dict[str, FieldValue]
    digits: dict[str, str] = Field({}, description="As typed, for the numbers in `value` that JSON writes differently.")
    labels: list[str] = Field([], description="The options or checklist items in `value`, as the step shows them.")
    via: Via


class DelegatedSeat(Model):
    by_name: str
    to_name: str


class HumanStep(Model):
    id: str
    run_id: str
    node_id: str
    kind: Kind
    mode: Mode | None
    title: str
    description: str | None
    instructions: str | None = Field(description="For a QUESTION, the agent's question.")
    status: StepStatus
    outcome: AskStatus | None
    headline: str | None = Field(description="How it ended, in words.")
    context: list[ShownText] | None = Field(description="What to judge the step by.")
    run_context: str | None
    run_inputs: dict[str, str]
    options: list[Choice] | None
    multiple: bool
    fields: list[FormField] | None
    items: list[ChecklistItem] | None
    actions: list[Action]
    approvers: list[str] | None
    permission: str | None
    approvals: int
    approvals_required: int
    warnings: list[str]
    subject: Subject
    commit_url: str
    requested_at: datetime
    due_at: datetime | None
    overdue: bool
    resolved_at: datetime | None
    actionable: bool = Field(description="The caller may answer it, and has not.")
    why_not_actionable: str | None = Field(None, description="If it is open and the caller may not answer it, why.")
    delegations: list[DelegatedSeat] = []
    my_response: Action | None = Field(description="The caller's last action.")
    responses: list[GivenResponse] = Field(description="Everyone's answers, oldest first.")
    url: str = Field(description="Its card on GitHub.")
    record_url: str | None
    run: RunSummary


class HoldView(Model):
    """Why an approved job has not started yet."""

    kind: Literal["queue", "window", "freeze", "policy"]
    until: datetime | None
    behind: str | None = Field(description="The id of the run that is just ahead in the environment's queue.")
    message: str
    override_as: list[str] = Field([], description="Your login if it is in `override`, and the teams there.")


class JobView(Model):
    ticket: str
    workflow: str
    agents: list[str]
    status: Literal["queued", "running", "succeeded", "failed", "needs_human", "cancelled"]
    actions_run_url: str | None
    environment: str | None = None
    hold: HoldView | None = None
    results: list[ShownText]
    failure: list[ShownText] = []  # the cause, and the end of the log if it was kept
    outputs: dict[str, str] = {}
    attachments: list[ShownText] = []
    patches: list[ShownText] = []  # the changes that its agents made and did not publish


class WaitView(Model):
    id: str
    status: Literal["waiting", "elapsed", "cancelled"]
    until: datetime


class Visit(Model):
    """One stop on a run's timeline: one of `human_step`, `job` and `wait` is set."""

    number: int
    node_id: str
    title: str
    started_at: datetime
    human_step: HumanStep | None = None
    job: JobView | None = None
    wait: WaitView | None = None


class SkippedStep(Model):
    node_id: str
    title: str
    after: int = Field(description="The `number` of the entry in `visits` that came before it, or 0.")
    skipped_at: datetime
    condition: str = Field(description="The condition of its `if` that did not hold.")


class UpcomingStep(Model):
    node_id: str
    title: str
    type: Literal["agent", "human", "workflow", "wait"]
    certain: bool = Field(True, description="False if an answer or a condition can lead the run past it.")


class UnsentNotification(Model):
    channel: str
    type: str
    tries: int
    error: str
    next_try_at: datetime | None = Field(description="Null once the App has stopped trying to send it.")


class RunDetail(RunSummary):
    unsent_notifications: list[UnsentNotification] = []
    started_by: str
    started_at: datetime
    context: str = ""
    inputs: dict[str, str] = {}
    sha: str
    failure: str | None
    failure_id: str | None = Field(None, description="Send it with a retry, so that only this failure is retried.")
    pull_request_url: str | None
    record_url: str
    timeline: list[Visit]
    skipped: list[SkippedStep] = []
    upcoming: list[UpcomingStep] = Field(description="The steps that the run can still come to.")
    actions: list[Literal["stop", "retry"]] = Field(description="What the caller may do to the run.")


class ListedRun(RunSummary):
    started_by: str
    started_at: datetime
    environments: list[str]
    current_step: str | None = Field(description="The title of the step that it is at. Null once it has ended.")


def _unless_blank(value: object) -> object:
    """A form sends its empty fields too."""
    return value.strip() or None if isinstance(value, str) else value


def _in_capitals(value: object) -> object:
    return _unless_blank(value.upper() if isinstance(value, str) else value)


_Words = Annotated[Annotated[str, Field(max_length=200)] | None, BeforeValidator(_unless_blank)]
_Day = Annotated[date | None, BeforeValidator(_unless_blank)]
StatusToFind = Annotated[RunStatus | None, BeforeValidator(_in_capitals)]


class Search(Model):
    """The filters that the lists of runs and of steps share."""

    model_config = ConfigDict(extra="forbid")

    q: _Words = Field(
        None, description=("Words to search for. Each matches the start of a word in the run. `#12` means that issue.")
    )
    repository: _Words = Field(None, description="As `owner/name`, or the name alone.")
    flow: _Words = Field(None, description="Its id or its title.")
    environment: _Words = None
    person: _Words = Field(None, description="Someone who started the run, acted on it, or was asked by name.")
    since: _Day = Field(None, description="The first day, in UTC.")
    until: _Day = Field(None, description="The last day, in UTC.")

    @field_validator("until")
    @classmethod
    def _not_before_since(cls, until: date | None, info: ValidationInfo) -> date | None:
        if until and (since := info.data.get("since")) and until < since:
            raise ValueError(f"the last day is before the first, {since}; swap them")
        return until


class RunFilter(Search):
    status: StatusToFind = None
    sort: Literal["newest", "oldest"] = "newest"
    limit: Annotated[int, Field(ge=1, le=200)] = 50
    offset: Annotated[int, Field(ge=0, le=10**9)] = 0


class StepFilter(Search):
    status: Literal["PENDING", "ALL"] = Field("PENDING", description="`ALL` adds the steps that have ended.")
    run_status: StatusToFind = None
    actionable: bool = Field(False, description="Only steps that you may answer and have not.")
    answered_by_me: bool = Field(False, description="Only steps that you answered. Add `status=ALL` for ended ones.")
    overdue: bool = Field(False, description="Only pending steps that are past their `dueAt`.")
    sort: Literal["newest", "oldest", "due"] = "newest"
    limit: Annotated[int, Field(ge=1, le=200)] | None = Field(None, description="By default 100, or 200 with `ALL`.")
    offset: Annotated[int, Field(ge=0, le=10**9)] | None = None

    @property
    def page_size(self) -> int:
        return self.limit or (100 if self.status == "PENDING" else 200)

    @property
    def wants_total(self) -> bool:
        return self.answered_by_me or self.limit is not None or self.offset is not None


class Meta(Model):
    limit: int
    offset: int
    total: int


class StepList(Model):
    data: list[HumanStep]
    meta: Meta | None = Field(
        None, exclude_if=lambda meta: meta is None, description="Sent only with `limit`, `offset` or `answeredByMe`."
    )


class RunListMeta(Model):
    limit: int
    offset: int
    has_more: bool


class RunList(Model):
    data: list[ListedRun]
    meta: RunListMeta


class OneStep(Model):
    data: HumanStep


class OneRun(Model):
    data: RunDetail


class StepResponse(Model):
    model_config = ConfigDict(extra="forbid")

    value: JsonValue = None
    comment: str | None = None
    reply: str | None = Field(None, description="In place of the other fields, a command as in a comment: `choose 2`.")
    action: Action | None = Field(None, validate_default=True)  # last, so that its check sees the others

    @field_validator("action")
    @classmethod
    def _one_way_to_answer(cls, action: Action | None, info: ValidationInfo) -> Action | None:
        if info.data.get("reply") is None:
            if action is None:
                raise ValueError("give an action, or a `reply`")
        elif any(part is not None for part in (action, info.data.get("value"), info.data.get("comment"))):
            raise ValueError("a `reply` takes no action, value or comment")
        return action


class PersonsStart(Model):
    model_config = ConfigDict(extra="forbid")

    repository: Annotated[str, Field(max_length=200, pattern=r"^[\w.-]+/[\w.-]+$", description="As `owner/name`.")]
    issue: Annotated[int, Field(ge=1, lt=2**31, description="The issue or pull request to start the run on.")]
    flow: Annotated[str, Field(max_length=200)]
    inputs: RunInputs = {}
    context: str = Field("", description="What would follow the flow's name in `/nax run`.")
    request_id: Annotated[
        str, Field(min_length=1, max_length=200, description="Your own id for this start. A repeat gets the same run.")
    ]


class StopRequest(Model):
    model_config = ConfigDict(extra="forbid")

    comment: str | None = None


class RetryRequest(Model):
    failure_id: str | None = Field(
        None, description="The run's `failureId`. If the run has failed again, that is a 409."
    )


class OverrideRequest(Model):
    model_config = ConfigDict(extra="forbid")

    comment: str = Field(description="Why the deploy cannot wait. It goes into the record.")


class Accepted(Model):
    id: str
    status: StepStatus
    message: str


class OneAccepted(Model):
    data: Accepted


class LoginInfo(Model):
    client_id: str
    github_url: str


class SessionRequest(Model):
    """What came with the bearer token, so that the server can renew it."""

    refresh_token: str | None = None
    expires_in: Annotated[int, Field(gt=0, le=10**8)] | None = None


class Session(Model):
    token: str
    login: str


class ErrorDetail(Model):
    code: str
    message: str
    fields: dict[str, str] = {}


class ErrorBody(Model):
    error: ErrorDetail
