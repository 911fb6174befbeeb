"""The `approval` block: what is asked, of whom, by when, and where each answer leads."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from nax_app.core import limits
from nax_app.core.flows.names import Duration, Id, LoginOrTeam, as_a_list
from nax_app.core.model import Spec, added

Mode = Literal["approve", "approve-or-edit", "choose", "checklist", "input", "review"]
QUORUM_MODES = ("approve", "approve-or-edit", "checklist")

STOP, END, PAUSE, CONTINUE = "stop", "end", "pause", "continue"

OneLine = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\r\n]*$")]


class Option(Spec):
    value: OneLine
    label: OneLine | None = None
    next: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_bare_value(cls, value: Any) -> Any:
        return {"value": value} if isinstance(value, str) else value


class FormField(Spec):
    key: Id
    label: OneLine | None = None
    type: Literal["text", "number", "boolean", "select", "multiselect"] = "text"
    required: bool = False
    options: Annotated[list[OneLine], Field(min_length=1, max_length=50)] | None = None
    default: str | list[str] | None = None


class Escalation(Spec):
    after: Duration
    to: Annotated[list[LoginOrTeam], Field(min_length=1), BeforeValidator(as_a_list)]


def _checked_count(count: Any) -> Any:
    if count == "all":
        return count
    if str(count).isdecimal() and 1 <= float(count) <= 100:
        return int(count)
    raise ValueError(f"`{count}` is not a count. Write a number from 1 to 100 in digits, or `all`.")


class Approval(Spec):
    mode: Mode = "approve-or-edit"
    options: Annotated[list[Option], Field(min_length=2, max_length=limits.OPTIONS)] | None = None
    options_from: str | None = added()
    multiple: bool = False
    required: Annotated[list[OneLine], Field(min_length=1, max_length=50)] | None = None
    fields: Annotated[list[FormField], Field(min_length=1, max_length=20)] | None = None

    approvers: Annotated[list[LoginOrTeam], Field(min_length=1, max_length=100)] | None = None
    permission: Literal["write", "maintain", "admin"] = "write"
    prevent_self_approval: bool = False
    count: Annotated[int | Literal["all"], BeforeValidator(_checked_count)] = 1
    accept_reviews: bool = added(False)
    delegation: bool = added(True)
    valid_for: Duration | None = added()

    timeout: Duration | None = None
    on_timeout: str = PAUSE
    remind_every: Duration | None = None
    escalate: Escalation | None = None

    on_approve: str | None = None
    on_submit: str | None = None
    on_reject: str = STOP
    on_request_changes: str | None = None

    @property
    def votes_needed(self) -> int:
        return len(self.approvers or ()) if self.count == "all" else self.count

    @property
    def named_users(self) -> list[str]:
        return [name for name in self.approvers or () if "/" not in name]

    @property
    def named_teams(self) -> list[str]:
        return [name for name in self.approvers or () if "/" in name]

    def over(self, defaults: "Approval") -> "Approval":
        """Return this block with the repository's defaults filled in for the keys that it does not set."""
        own = {key: getattr(self, key) for key in self.model_fields_set}
        if own.keys() & {"approvers", "permission"}:  # two ways to say who: the nearer replaces both
            own = {"approvers": None, "permission": "write"} | own
        return defaults.model_copy(update=own)


class QuestionApproval(Spec):
    """The `approval` block of an agent step: who answers its agents' questions, and by when."""

    approvers: Annotated[list[LoginOrTeam], Field(min_length=1, max_length=100)] | None = None
    permission: Literal["write", "maintain", "admin"] = "write"
    prevent_self_approval: bool = False
    delegation: bool = added(True)
    timeout: Duration | None = None
    on_timeout: Literal["pause", "stop", "continue"] = "pause"
    remind_every: Duration | None = None
    escalate: Escalation | None = None

    def in_full(self) -> Approval:
        return Approval().model_copy(update={key: getattr(self, key) for key in self.model_fields_set})
