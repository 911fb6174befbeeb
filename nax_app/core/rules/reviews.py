"""The rules for a review of a pull request: what it says, which ask it may answer, and what its dismissal undoes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from nax_app.core import commands
from nax_app.core.commands import Command
from nax_app.core.refusals import HINTS, Reason, Refusal
from nax_app.core.rules.events import Facts, FromReview, Respond
from nax_app.core.state.run import Run
from nax_app.core.state.values import Person
from nax_app.core.state.visits import Ask, Response


@dataclass(frozen=True)
class LineComment:
    path: str
    text: str
    first_line: int | None = None
    last_line: int | None = None  # None if it is about the whole file
    is_on_old_side: bool = False

    def __str__(self) -> str:
        lines = "-".join(str(line) for line in dict.fromkeys((self.first_line, self.last_line)) if line)
        place = f"{self.path}:{lines}" if lines else self.path
        return f"{place}{' (before the change)' if self.is_on_old_side else ''}: {self.text.strip()}"


def read(state: str, body: str, *, is_edited: bool = False) -> tuple[Command | Refusal | None, bool]:
    """Return what a review says, and whether only its button says so. A command in its body goes before the button."""
    typed = None if is_edited else commands.parse(body)
    if typed is not None and not (isinstance(typed, Refusal) and typed.reason in HINTS):
        return typed, False
    if state in ("approved", "changes_requested"):
        return Command("approve" if state == "approved" else "changes", body.strip()), True
    return typed, False


def with_line_comments(event: Respond, comments: Sequence[LineComment]) -> Respond:
    assert isinstance(event.answer, Command)
    note = "\n\n".join(filter(None, (event.answer.text, *map(str, comments))))
    return replace(event, answer=replace(event.answer, text=note.replace("\r\n", "\n")))


def are_accepted_by(run: Run) -> bool:
    """This still holds once the ask has ended, so that a reviewer who comes too late is told."""
    latest = next((ask for ask in reversed(run.asks) if not ask.question), None)
    return bool(run.pull and not run.finished and latest and latest.approval.accept_reviews)


def require_it_counts(ask: Ask, review: FromReview, facts: Facts) -> None:
    if review.is_verdict and (ask.question or not ask.approval.accept_reviews):
        raise Refusal(Reason.REVIEW_NOT_ACCEPTED)
    if review.id in facts.dismissed_reviews:
        raise Refusal(Reason.REVIEW_DISMISSED)
    if not ask.question and review.commit != ask.subject.sha:
        raise Refusal(Reason.REVIEW_OUTDATED, reviewed=review.commit, asked=ask.subject.sha)


def drop_dismissed(run: Run, ask: Ask, review_ids: Collection[int], now: datetime) -> None:
    _drop(run, ask, [vote for vote in ask.votes if vote.review_id in review_ids], "review dismissed", now)


def withdraw_approval(run: Run, ask: Ask, reviewer: Person, now: datetime) -> Refusal:
    """For a request for changes that the step has no route for. As on GitHub, it ends the reviewer's approval."""
    votes = [vote for vote in ask.votes if vote.user_id == reviewer.id]
    _drop(run, ask, votes, "changes requested", now)
    return Refusal(Reason.NO_ROUTE_FOR_CHANGES, withdrawn=bool(votes))


def _drop(run: Run, ask: Ask, votes: list[Response], why: str, now: datetime) -> None:
    for vote in votes:
        ask.responses.remove(vote)
        run.note("vote-dropped", now, ask, by=vote.person, detail=why)
