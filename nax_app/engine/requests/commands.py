"""Carries out a command from an issue, once, and saves its reply together with its effect."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core.commands import Command
from nax_app.core.refusals import HINTS, Reason, Refusal
from nax_app.core.rules import policy
from nax_app.core.rules.events import ACTION_OF_VERB, Facts, event_for
from nax_app.core.rules.machine import Decision
from nax_app.core.state.run import Run
from nax_app.core.state.values import Role
from nax_app.engine import flow_loading
from nax_app.engine.context import CLOCK_SKEW, Engine, RetryInOrder, RetryOutOfOrder
from nax_app.engine.requests import start, submit
from nax_app.engine.requests.lookup_limits import LookupLimiter
from nax_app.engine.requests.messages import Message
from nax_app.github.payloads import Comment, Issue
from nax_app.store import deliveries, runs, threads
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict
from nax_app.store.threads import Post
from nax_app.text import refusals, replies, signatures

log = structlog.get_logger()


async def handle_command(engine: Engine, message: Message) -> None:
    limiter = LookupLimiter(engine, message.repo, message.sender.person, message.looks_like_insider)
    while True:
        with suppress(Conflict):
            return await _try_command(engine, message, limiter)


async def _try_command(engine: Engine, message: Message, limiter: LookupLimiter) -> None:
    handled, run = await engine.db.read(_state_of, engine, message)
    if handled:
        return
    reply = _Reply(engine, message, run, limiter)
    if _is_ignored(message, run):
        await engine.db.write(reply.save, None, None)
    elif run and isinstance(message.content, Command) and (event := event_for(message.content, message.sender)):
        await submit.submit(engine, message.repo, run.id, event, limiter=limiter, save_with=reply.save_for_decision)
    else:
        await limiter.charge_lookup(run)
        facts = await submit.facts_about_people(engine.api(message.repo), run, message.sender)
        if isinstance(message.content, Command) and message.content.verb == "run":
            await _start(reply, message.content, facts)
        else:
            await engine.db.write(reply.save, await _text_for(engine, message, run, facts), facts)
    engine.new_work.set()


@dataclass(frozen=True)
class _Reply:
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
        if text and (has_access or self.limiter.charge_reply(conn, key)):
            body = replies.to(message.sender.person.login, text)
            writes.insert(0, Post(signatures.reply_name(message.name), "comment", body))
        if writes:
            threads.add_writes(conn, key, *writes)
            threads.schedule_update(conn, message.repo.id, message.issue.number, self.engine.now())
        return True

    def save_for_decision(self, conn: Connection, decision: Decision, facts: Facts) -> bool:
        text = replies.for_decision(decision, self.engine.saver.links(self.message.repo))
        if is_new := self.save(conn, text, facts, changed_a_run=decision.changed):
            by, refused = self.message.sender.person.login, decision.refusal and decision.refusal.reason.value
            log.info("command", name=self.message.name, by=by, run=decision.run.id, refused=refused)
        return is_new


async def _start(reply: _Reply, command: Command, facts: Facts) -> None:
    engine = reply.engine

    def save(conn: Connection, decision: Decision) -> None:
        if reply.save_for_decision(conn, decision, facts):
            engine.saver.save(conn, decision, None, engine.now())

    try:
        run = await start.from_issue(engine, reply.message, command, reply.run, facts)
        await (engine.db.write(save, Decision(None, run)) if run else engine.db.write(reply.save, None, facts))
    except Refusal as refusal:
        await engine.db.write(reply.save, refusals.explain(refusal), facts)


async def _text_for(engine: Engine, message: Message, run: Run | None, facts: Facts) -> str | None:
    """Return the reply to a comment that changes no run."""
    match message.content:
        case Refusal(reason=reason) if reason in HINTS and not (run and _could_vote(run, message, facts)):
            return None
        case Refusal() as refusal:
            return refusals.explain_with_usage(refusal, run)
        case Command("help"):
            can_start = facts.of(message.sender.person).role >= Role.WRITE
            return replies.help_(await flow_loading.flow_names(engine.api(message.repo)) if can_start else None)
    return replies.status(run, engine.saver.links(message.repo)) if run else refusals.explain(Refusal(Reason.NO_RUN))


async def catch_up(
    engine: Engine, repo: Repo, run: Run, issue: Issue, comments: list[Comment], until: datetime
) -> None:
    """Handle the comments on the open ask whose webhooks have not arrived yet."""
    card = run.open_ask.card if run.open_ask else None
    over_budget: RetryOutOfOrder | None = None
    for comment in comments:
        # Any writer can edit anyone's comment, and the list shows the new text under the old name.
        if card and card.created_at < comment.created_at <= until and comment.updated_at == comment.created_at:
            message = Message.from_comment(repo, issue, comment)
            if message and _is_an_answer(message):
                try:
                    await handle_command(engine, message)
                except RetryOutOfOrder as aside:
                    over_budget = aside
    if over_budget:  # a skipped comment may be an answer, so the caller has to keep waiting
        raise over_budget


def _is_an_answer(message: Message) -> bool:
    content = message.content
    return isinstance(content, Command) and (content.verb in ACTION_OF_VERB or content.verb == "delegate")


def _state_of(conn: Connection, engine: Engine, message: Message) -> tuple[bool, Run | None]:
    """Return whether the command has been handled before, and the issue's latest run."""
    saved = runs.latest_in(conn, message.thread_key)
    ask = saved.run.open_ask if saved else None
    if saved and ask and ask.card is None and _is_an_answer(message):
        card = threads.cards_in(conn, message.thread_key).get(signatures.card_name(saved.run.id_of(ask)))
        if card and card.tried_at and card.tried_at - CLOCK_SKEW <= message.sender.at:
            # The card may be on the issue already; whether this answers it depends on when it appeared.
            raise RetryInOrder(engine.now() + timedelta(seconds=1))
    return deliveries.has_receipt(conn, message.name), saved.run if saved else None


def _is_ignored(message: Message, run: Run | None) -> bool:
    is_lgtm = isinstance(message.content, Refusal) and message.content.reason in HINTS
    ask = run.open_ask if run else None
    if run and ask and run.is_waiting_without_card:
        # A stop that was sent while the run was still running does not answer an ask that opened afterwards.
        is_stop = isinstance(message.content, Command) and message.content.verb == "stop"
        return not (is_stop and message.sender.at <= ask.opened_at)
    return is_lgtm and ask is None


def _could_vote(run: Run, message: Message, found: Facts) -> bool:
    ask, person = run.open_ask, message.sender.person
    return bool(ask and not policy.why_cannot_answer(run, ask, person, found) and not policy.has_voted(ask, person))
