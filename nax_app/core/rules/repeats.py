"""Recognizes a request that the same person has already made, as with a double click."""

from datetime import timedelta

from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import answers
from nax_app.core.rules.events import Answer, Override, Respond, Retry, Sender, UserEvent
from nax_app.core.state.run import Run
from nax_app.core.state.values import Person
from nax_app.core.state.visits import Ask, Response

_DOUBLE_CLICK = timedelta(seconds=10)  # the second request waits for the first, and for GitHub


def is_repeat(run: Run, event: UserEvent, refusal: Refusal) -> bool:
    """A request with a new note or another value is no repeat, because its sender must learn that it was not saved."""
    person, reason = event.sender.person, refusal.reason
    match event:
        case Respond(answer=Answer() as answer) if event.ask_id:
            ask = run.visit(event.ask_id)
            is_late = reason in (Reason.ALREADY_VOTED, Reason.ALREADY_RESOLVED)
            return is_late and isinstance(ask, Ask) and _has_answered(ask, person, answer)
        case Respond(answer=Answer(action="stop") as answer) if reason == Reason.RUN_FINISHED:
            return _did_last(run, person, "stopped", answer.note)
        case Retry() if reason in (Reason.NOT_FAILED, Reason.RUN_FINISHED):
            return _did_last(run, person, "retried")
        case Retry() if reason == Reason.FAILED_AGAIN:
            return _has_just_retried(run, event.sender)
        case Override() if reason in (Reason.NOTHING_TO_OVERRIDE, Reason.RUN_FINISHED):
            return _did_last(run, person, "overridden", event.reason)
    return False


def ticks_again(ask: Ask, sender: Sender, answer: Answer) -> bool:
    """Return whether a page sent ticks and a note that this person has already saved."""
    return sender.via == "inbox" and answer.action == "check" and _is_among(ask.responses, sender.person, answer)


def _has_just_retried(run: Run, sender: Sender) -> bool:
    """A later click comes from a stale page, and its sender must learn that nothing was retried."""
    entry = next((entry for entry in reversed(run.log) if entry.what == "retried"), None)
    return bool(entry and entry.by and entry.by.id == sender.person.id and sender.at - entry.at < _DOUBLE_CLICK)


def _has_answered(ask: Ask, person: Person, given: Answer) -> bool:
    try:
        answer = given if given.action == "stop" else answers.understand(given, ask)
    except Refusal:
        return False
    standing = ask.responses
    if ask.artifact and ask.artifact.status != "approved":  # only the answer that ended it has had its effect
        standing = [] if ask.artifact.status in ("cancelled", "timed-out") else ask.responses[-1:]
    return _is_among(standing, person, answer)


def _is_among(responses: list[Response], person: Person, answer: Answer) -> bool:
    return any(
        (earlier.user_id, earlier.action, earlier.value) == (person.id, answer.action, answer.value)
        and _adds_nothing(answer.note, earlier.comment)
        for earlier in responses
    )


def _did_last(run: Run, person: Person, what: str, note: str | None = None) -> bool:
    """Return whether the latest such entry is this person's, and the run has not failed since."""
    entry = next((entry for entry in reversed(run.log) if entry.what in (what, "failed")), None)
    if entry is None or entry.what != what or entry.by is None:
        return False
    return entry.by.id == person.id and _adds_nothing(note, entry.detail)


def _adds_nothing(note: str | None, saved: str | None) -> bool:
    return (note or "").strip() in ("", saved)
