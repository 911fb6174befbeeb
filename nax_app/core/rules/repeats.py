"""Recognizes a request that was refused only because the same person had already made it, as with a double click."""

from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import answers
from nax_app.core.rules.events import Answer, Override, Respond, Retry, UserEvent
from nax_app.core.state.run import Run
from nax_app.core.state.values import Person
from nax_app.core.state.visits import Ask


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
        case Override() if reason in (Reason.NOTHING_TO_OVERRIDE, Reason.RUN_FINISHED):
            return _did_last(run, person, "overridden", event.reason)
    return False


def _has_answered(ask: Ask, person: Person, given: Answer) -> bool:
    try:
        answer = given if given.action == "stop" else answers.understand(given, ask)
    except Refusal:
        return False
    standing = ask.responses
    if ask.artifact and ask.artifact.status != "approved":  # only the answer that ended it has had its effect
        standing = [] if ask.artifact.status in ("cancelled", "timed-out") else ask.responses[-1:]
    return any(
        (earlier.user_id, earlier.action, earlier.value) == (person.id, answer.action, answer.value)
        and _adds_nothing(answer.note, earlier.comment)
        for earlier in standing
    )


def _did_last(run: Run, person: Person, what: str, note: str | None = None) -> bool:
    """Return whether the latest such entry is this person's, and the run has not failed since."""
    entry = next((entry for entry in reversed(run.log) if entry.what in (what, "failed")), None)
    if entry is None or entry.what != what or entry.by is None:
        return False
    return entry.by.id == person.id and _adds_nothing(note, entry.detail)


def _adds_nothing(note: str | None, saved: str | None) -> bool:
    return (note or "").strip() in ("", saved)
