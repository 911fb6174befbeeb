"""A command as it reached an issue: in a comment, in a review or as a label, and the receipt and reply that it gets."""

from dataclasses import dataclass
from typing import Self

import structlog
from sqlalchemy import Connection

from nax_app.core import commands, labels
from nax_app.core.commands import Command
from nax_app.core.refusals import HINTS, Reason, Refusal
from nax_app.core.rules import reviews
from nax_app.core.rules.events import Facts, FromReview, Respond, Sender, UserEvent, event_for, is_stop
from nax_app.core.rules.machine import Decision
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask
from nax_app.engine.context import Engine
from nax_app.engine.requests.lookup_limits import LookupLimiter
from nax_app.github.payloads import Comment, Issue, Review, User
from nax_app.store import deliveries, threads
from nax_app.store.repos import Repo
from nax_app.store.tables import thread_key
from nax_app.store.threads import Post
from nax_app.text import replies, signatures

log = structlog.get_logger()

_INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")


@dataclass(frozen=True)
class Message:
    name: str  # the same however the message is found, so that it counts once
    repo: Repo
    issue: Issue
    sender: Sender
    content: Command | Refusal
    looks_like_insider: bool
    label: str | None = None
    comment: Comment | None = None
    review: Review | None = None

    @property
    def is_verdict(self) -> bool:
        """It is a review with no command, which its author may not have meant for the App."""
        return self.sender.review is not None and self.sender.review.is_verdict

    @property
    def requests_changes(self) -> bool:
        return self.review is not None and self.review.state == "changes_requested"

    @property
    def event(self) -> UserEvent | None:
        return event_for(self.content, self.sender) if isinstance(self.content, Command) else None

    @property
    def thread_key(self) -> str:
        return thread_key(self.repo.id, self.issue.number)

    @property
    def handle(self) -> str | None:
        return self.content.handle if isinstance(self.content, Command) else None

    def receipt_for(self, run: Run) -> str:
        return f"{self.name}:{run.id}"

    @classmethod
    def from_comment(cls, repo: Repo, issue: Issue, comment: Comment) -> Self | None:
        content = commands.parse(comment.body)
        if content is None or comment.user is None or not comment.user.is_person:
            return None
        sender = Sender(comment.user.person, "comment", comment.created_at, comment.html_url)
        insider = comment.author_association in _INSIDERS
        return cls(f"comment:{comment.id}", repo, issue, sender, content, insider, comment=comment)

    @classmethod
    def from_review(cls, repo: Repo, issue: Issue, review: Review, *, is_edited: bool = False) -> Self | None:
        content, is_verdict = reviews.read(review.state, review.body or "", is_edited=is_edited)
        if content is None or review.submitted_at is None or review.user is None or not review.user.is_person:
            return None
        source = FromReview(review.id, review.commit_id, is_verdict)
        sender = Sender(review.user.person, "comment", review.submitted_at, review.html_url, source)
        insider = review.author_association in _INSIDERS
        return cls(f"review:{review.id}", repo, issue, sender, content, insider, review=review)

    @classmethod
    def from_label(cls, repo: Repo, issue: Issue, label: str, user: User, guid: str = "") -> Self | None:
        command = labels.command_of(label)
        sender = Sender(user.person, "label", issue.updated_at)
        if command is None:
            return None
        # An answer may also be found in the issue's history, which shares no id with the webhook.
        act = f"{repo.id}-{issue.number}-{command.verb}-{user.id}-{issue.updated_at.timestamp():.0f}"
        return cls(f"label:{guid if command.verb == 'run' else act}", repo, issue, sender, command, True, label)


@dataclass(frozen=True)
class Reply:
    """Saves a command's receipt and its reply. The receipt is what makes the command count only once."""

    engine: Engine
    message: Message
    run: Run | None
    limiter: LookupLimiter

    def save(self, conn: Connection, text: str | None, facts: Facts | None, *, changed_a_run: bool = False) -> bool:
        """Return False if the command already has a receipt."""
        message, key = self.message, self.message.thread_key
        if not deliveries.add_receipt(conn, message.name):
            return False
        has_access = (facts and self.limiter.record_access(conn, self.run, facts)) or changed_a_run
        writes = [Post(f"unlabel:{message.name}", "unlabel", message.label)] if message.label else []
        if text and (has_access or (not message.is_verdict and self.limiter.charge_reply(conn, key))):
            body = replies.to(message.sender.person.login, text)
            writes.insert(0, Post(signatures.reply_name(message.name), "comment", body))
        if writes:
            threads.add_writes(conn, key, *writes)
            threads.schedule_update(conn, message.repo.id, message.issue.number, self.engine.now())
        return True

    def save_for_decision(self, conn: Connection, decision: Decision, facts: Facts) -> bool:
        ask = self._ask_that_shows(decision)
        text = None if ask else replies.for_decision(decision, self.engine.saver.links(self.message.repo))
        if is_new := self.save(conn, text, facts, changed_a_run=decision.changed):
            self._log(decision)
            if ask:
                ask.card_replies_to = self.message.name
        return is_new

    def _ask_that_shows(self, decision: Decision) -> Ask | None:
        """Return the ask that the command has decided, if its card is on the same page and so can be the reply.

        A stop always gets a reply, because it also counts when the card has been deleted.
        """
        run, ask, event = decision.run, decision.before and decision.before.open_ask, self.message.event
        if decision.refusal or not (ask and ask.card) or not isinstance(event, Respond) or is_stop(event):
            return None
        ask = next(same for same in run.asks if same.number == ask.number)
        is_decided = ask.artifact is not None and ask.artifact.status not in ("stopped", "timed-out", "cancelled")
        return ask if is_decided and self.message.issue.number == run.origin.issue else None

    def _log(self, decision: Decision) -> None:
        by, refused = self.message.sender.person.login, decision.refusal and decision.refusal.reason.value
        log.info("command", name=self.message.name, by=by, run=decision.run.id, refused=refused)


@dataclass(frozen=True)
class PartOfAll(Reply):
    """Saves the receipt for one of the runs that `/nax all` is for. One reply follows for them all."""

    def save_for_decision(self, conn: Connection, decision: Decision, facts: Facts) -> bool:
        if not decision.changed or deliveries.with_receipts(conn, [self.message.name]):
            return False
        if is_new := deliveries.add_receipt(conn, self.message.receipt_for(decision.run)):
            self._log(decision)
        return is_new


def is_ignored(message: Message, run: Run | None) -> bool:
    if message.is_verdict and run is None:
        return True
    is_lgtm = isinstance(message.content, Refusal) and message.content.reason in HINTS
    ask = run.open_ask if run else None
    if run and ask and run.is_waiting_without_card:
        # A stop that was sent while the run was still running does not answer an ask that opened afterwards.
        is_stop = isinstance(message.content, Command) and message.content.verb == "stop"
        return not (is_stop and message.sender.at <= ask.opened_at)
    is_near = isinstance(message.content, Refusal) and message.content.reason == Reason.NEAR_COMMAND
    if is_near and run and not run.finished:  # it may be a stop or a retry, which need no open ask
        return False
    return is_lgtm and ask is None
