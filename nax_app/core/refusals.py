"""Why something was not done. The words for each reason are in `nax_app.text`."""

from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nax_app.core.state.run import Run


class Reason(StrEnum):
    # The comment is nearly a command.
    UNKNOWN_COMMAND = auto()
    COMMAND_NOT_FIRST = auto()
    COMMAND_IS_QUESTION = auto()
    FORMATTED_COMMAND = auto()
    TWO_COMMANDS = auto()
    BARE_APPROVAL = auto()
    NEAR_COMMAND = auto()

    # The run cannot start.
    UNKNOWN_FLOW = auto()
    INVALID_FLOW = auto()
    FLOW_DISABLED = auto()
    ALREADY_RUNNING = auto()
    FORK = auto()
    NOT_STARTED_BY = auto()
    MISSING_INPUT = auto()
    INVALID_INPUT = auto()
    NOT_INSTALLED = auto()
    NO_CHECKS_PERMISSION = auto()
    NO_ISSUE = auto()
    ISSUE_TAKEN = auto()
    PULL_MOVED = auto()
    PULL_CLOSED = auto()
    PULL_NOT_NAMED = auto()
    SUPERSEDED = auto()
    ACTOR_HAS_NO_ACCESS = auto()

    # The wrong person.
    NO_ACCESS = auto()
    NOT_AN_APPROVER = auto()
    SELF_APPROVAL = auto()
    SEAT_TAKEN = auto()
    SEAT_GIVEN_AWAY = auto()
    CANNOT_DELEGATE = auto()
    DEPLOY_UNDER_WAY = auto()
    CANNOT_OVERRIDE = auto()

    # The wrong moment.
    NO_RUN = auto()
    RUN_FINISHED = auto()
    RUN_FAILED = auto()
    NOT_FAILED = auto()
    FAILED_AGAIN = auto()
    NOT_WAITING = auto()
    NOTHING_TO_OVERRIDE = auto()
    OVERRIDE_BEFORE_APPROVAL = auto()
    OVERRIDE_WITHOUT_RULES = auto()
    ALREADY_RESOLVED = auto()
    ALREADY_VOTED = auto()
    TOO_EARLY = auto()
    TOO_LATE = auto()
    OUTDATED_COMMAND = auto()
    SUBJECT_CHANGED = auto()
    CARD_EDITED = auto()
    KEY_CHANGED = auto()

    # A review that does not count.
    REVIEW_NOT_ACCEPTED = auto()
    REVIEW_DISMISSED = auto()
    REVIEW_OUTDATED = auto()
    NO_ROUTE_FOR_CHANGES = auto()

    # The wrong answer.
    INVALID_ACTION = auto()
    INVALID_VALUE = auto()
    REASON_REQUIRED = auto()
    NOTE_TOO_LONG = auto()
    CHECKLIST_INCOMPLETE = auto()

    # A gate in a job can neither ask nor pass.
    INVALID_GATE = auto()
    GATE_MISPLACED = auto()
    GATE_JOB_NOT_FOUND = auto()
    GATE_ENDED = auto()
    NEWER_GATE = auto()
    WRONG_ENVIRONMENT = auto()
    POLICY_UNREADABLE = auto()

    # The wrong job.
    TICKET_VOID = auto()
    TICKET_TAKEN = auto()
    WRONG_JOB = auto()


# Such a comment may be ordinary talk, so only someone who could act on the run gets a reply.
HINTS = (Reason.BARE_APPROVAL, Reason.NEAR_COMMAND)


class Refusal(Exception):
    """Rules raise this, which leaves the run unchanged. Only parsers, `why_…` checks and decisions return one."""

    def __init__(self, reason: Reason, **details: Any) -> None:
        super().__init__(reason, details)
        self.reason = reason
        self.details = details
        self.run: Run | None = details.get("run")  # the run that its advice is about
