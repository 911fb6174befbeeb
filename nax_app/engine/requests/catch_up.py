"""Finds what people did on an issue or a published pull request whose webhook was lost or is late."""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from sqlalchemy import Connection

from nax_app.core import labels
from nax_app.core.rules.asks import close_depends_on_the_closer
from nax_app.core.rules.events import IssueClosed, Respond, Sender, action_of
from nax_app.core.rules.reviews import are_accepted_by
from nax_app.core.state.run import Run
from nax_app.engine.context import CLOCK_SKEW, Engine, RetryInOrder
from nax_app.engine.records import keys as record_keys
from nax_app.engine.requests.messages import Message
from nax_app.github import issues, reviews
from nax_app.github.errors import unless_gone
from nax_app.github.payloads import Comment, IssueWithMarks, Review
from nax_app.store import deliveries
from nax_app.store.repos import Repo
from nax_app.text import signatures


@dataclass(frozen=True)
class IssueNow:
    """A run's issue as GitHub has it now, with the comments that the run may not have seen."""

    engine: Engine
    repo: Repo
    run: Run
    issue: IssueWithMarks
    comments: list[Comment]
    reviews: list[Review] = field(default_factory=list)
    published: "IssueNow | None" = None  # the same for the run's pull request, if the cards are elsewhere

    @property
    def has_the_cards(self) -> bool:
        return self.issue.number == self.run.origin.issue

    @property
    def dismissed_reviews(self) -> frozenset[int]:
        listed = self.reviews + (self.published.reviews if self.published else [])
        return frozenset(review.id for review in listed if review.state == "dismissed")

    async def card_state(self) -> Literal["intact", "edited", "key changed"]:
        run, ask = self.run, self.run.open_ask
        if ask is None or ask.card is None:
            return "intact"
        listed = next((comment for comment in self.comments if comment.id == ask.card.comment_id), None)
        card = listed or await issues.comment(self.engine.api(self.repo), ask.card.comment_id)
        name = signatures.card_name(run.id_of(ask))
        if card is None or not signatures.is_named(card.body, name):
            return "edited"
        if self._is_signed(card, name):
            return "intact"
        if await record_keys.changed_since(self.engine, card.created_at):
            return "key changed"
        # The first release stored no fingerprint, but a card that was never edited can only have another key.
        return "key changed" if await issues.is_unedited(self.engine.api(self.repo), card) else "edited"

    async def unhandled(self, until: datetime, own: Message | None = None) -> list[Message | IssueClosed]:
        """List, oldest first, the commands up to a moment or a message that have not been carried out."""
        before = own.comment if own else None  # comment ids grow across all issues
        here = own if own and own.issue.number == self.issue.number else None
        listed = await self._all_comments(until, here.comment if here else None)
        comments = [comment for comment in listed if comment.created_at <= until]
        earlier = (comment for comment in comments if before is None or comment.id < before.id)
        messages = [Message.from_comment(self.repo, self.issue, comment) for comment in earlier]
        messages += self._reviews_until(until, here)
        answers = (message for message in messages if message and (message.event or message.requests_changes))
        commands = [message for message in answers if not self._was_answered(message)]
        labeled, closes = await self._from_history(until, here)
        found = await self.engine.db.read(_without_receipt, commands + labeled) if commands or labeled else []
        on_the_pull = await self.published.unhandled(until, own) if self.published else []
        in_turn = sorted([*found, *closes, *on_the_pull], key=_turn)
        if own is None:
            return in_turn
        return [one for one in in_turn if not (own.review or one.sender.review) or _turn(one) < _turn(own)]

    def _reviews_until(self, until: datetime, own: Message | None) -> list[Message]:
        may_lag = self.engine.now() < until + self.engine.options.read_lag
        if may_lag and own and own.review and all(one.id != own.review.id for one in self.reviews):
            # The list lags, so it may also lack an earlier review, or this one's comments on lines.
            raise RetryInOrder(self.engine.now() + timedelta(seconds=2))
        since = _unseen_since(self.run)
        messages = (Message.from_review(self.repo, self.issue, review) for review in self.reviews)
        return [message for message in messages if message and since <= message.sender.at <= until]

    async def _all_comments(self, until: datetime, own: Comment | None) -> list[Comment]:
        """GitHub's lists can lag. If this one may do so, count the comments, and wait while any is missing."""
        engine, issue, ask = self.engine, self.issue, self.run.open_ask if self.has_the_cards else None
        listed = {comment.id for comment in self.comments}
        is_current = own.id in listed if own else any(one.updated_at >= issue.updated_at for one in self.comments)
        if is_current or engine.now() >= min(until, issue.updated_at) + engine.options.read_lag:
            return self.comments
        every = await issues.comments(engine.api(self.repo), issue.number)
        known = {comment.id for comment in [*every, own] if comment}
        if len(known | ({ask.card.comment_id} if ask and ask.card else set())) < issue.comments:
            raise RetryInOrder(engine.now() + timedelta(seconds=2))
        return [comment for comment in every if comment.created_at >= _unseen_since(self.run)]

    async def _from_history(self, until: datetime, own: Message | None) -> tuple[list[Message], list[IssueClosed]]:
        """A label and a close leave no comment. The issue shows them, and its history says who did it."""
        run, issue = self.run, self.issue
        present = {label.name.lower() for label in issue.labels} - {own.label.lower() if own and own.label else ""}
        answers = [name for name in (labels.STOP, labels.APPROVE) if name in present]
        merged = issue.pull_request and issue.pull_request.merged_at
        # "Comment and close" posts the comment first, so a close in the answer's own second comes after it.
        closed_at = issue.closed_at if self.has_the_cards and not merged else None
        may_count = closed_at and (_waiting_since(run) <= closed_at or close_depends_on_the_closer(run, closed_at))
        is_closed = closed_at and may_count and closed_at < until
        history = await issues.history(self.engine.api(self.repo), issue.number) if answers or is_closed else []
        labeled: dict[str, Message | None] = dict.fromkeys(answers)
        closes: list[IssueClosed] = []
        for entry in history:
            if not (entry.actor and entry.actor.is_person and run.origin.at <= entry.created_at <= until):
                continue
            if entry.event == "labeled" and entry.label and (name := entry.label.name.lower()) in answers:
                if name == labels.STOP or entry.created_at < until:  # within one second, an approval goes last
                    then = issue.model_copy(update={"updated_at": entry.created_at})
                    labeled[name] = Message.from_label(self.repo, then, entry.label.name, entry.actor)
            elif is_closed and issue.state == "closed" and entry.event == "closed":
                closes = [IssueClosed(Sender(entry.actor.person, "github", entry.created_at))]
        return [message for message in labeled.values() if message and not self._was_answered(message)], closes

    def _was_answered(self, message: Message) -> bool:
        """A restored database lacks some receipts, but the App's reply or card shows that the command was handled."""
        replies = (comment for comment in self.comments if signatures.answered_by(comment.body) == message.name)
        return any(self._is_signed(comment, signatures.name_of(comment.body)) for comment in replies)

    def _is_signed(self, comment: Comment, name: str) -> bool:
        keys = self.engine.options.record_keys if signatures.is_named(comment.body, name) else ()
        return any(signatures.is_intact(comment.body, name, key) for key in keys)


async def read_issue(engine: Engine, repo: Repo, run: Run) -> IssueNow | None:
    """Return None if the issue was deleted or transferred."""
    takes_answers = run.published_pull or are_accepted_by(run) or _has_a_vote_by_review(run)
    numbers = dict.fromkeys(filter(None, (run.origin.issue, run.pull.number if run.pull and takes_answers else None)))
    seen, *published = await asyncio.gather(*(_read(engine, repo, run, number) for number in numbers))
    return replace(seen, published=published[0]) if seen and published else seen


def _has_a_vote_by_review(run: Run) -> bool:
    return run.open_ask is not None and any(vote.review_id for vote in run.open_ask.votes)


async def _read(engine: Engine, repo: Repo, run: Run, number: int) -> IssueNow | None:
    api, since = engine.api(repo), _unseen_since(run)
    is_bound = run.pull is not None and run.pull.number == number

    async def read_reviews(is_pull: bool) -> list[Review]:
        return (await unless_gone(reviews.on_pull(api, number)) or []) if is_pull else []

    issue, comments, listed = await asyncio.gather(
        issues.find(api, number), unless_gone(issues.comments(api, number, since)), read_reviews(is_bound)
    )
    if issue is None or comments is None:
        return None
    unseen = [comment for comment in comments if comment.created_at >= since]
    # A run that has published is bound to the new pull request, and may have started on another.
    return IssueNow(engine, repo, run, issue, unseen, listed if is_bound else await read_reviews(issue.is_pull))


def _turn(one: Message | IssueClosed) -> tuple[datetime, int, int]:
    """Within one second, reviews that turn the step down go first, then comments by id, and other reviews last."""
    if isinstance(one, Message) and one.review:
        event = one.event
        turns_down = isinstance(event, Respond) and action_of(event.answer) in ("reject", "request_changes", "stop")
        return one.sender.at, -1 if turns_down or one.requests_changes else 2, one.review.id
    comment = one.comment if isinstance(one, Message) else None
    return one.sender.at, comment is None, comment.id if comment else 0


def _unseen_since(run: Run) -> datetime:
    """All that came before the answer to an earlier ask was read then. A stop may have come at any time since."""
    answered = (ask.artifact.approved_at for ask in run.asks if ask.artifact and ask.artifact.approved_at)
    return max([run.origin.at, *(moment - CLOCK_SKEW for moment in answered)]).replace(microsecond=0)


def _waiting_since(run: Run) -> datetime:
    """A close cancels only a run that was waiting at the time."""
    busy = (visit for visit in run.visits if visit.kind != "ask" and visit is not run.open_wait)
    jobs_end = max((visit.number for visit in busy), default=0)
    return next(
        (ask.opened_at.replace(microsecond=0) for ask in run.visits[jobs_end:]), datetime.max.replace(tzinfo=UTC)
    )


def _without_receipt(conn: Connection, messages: list[Message]) -> list[Message]:
    handled = deliveries.with_receipts(conn, [message.name for message in messages])
    return [message for message in messages if message.name not in handled]
