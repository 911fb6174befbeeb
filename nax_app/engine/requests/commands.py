"""Carries out a command from an issue, once, and saves its reply together with its effect."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core.commands import Command
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import answers, policy
from nax_app.core.rules.events import Delegate, Facts, Respond, Retry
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
from nax_app.store.runs import Conflict, Saved
from nax_app.store.threads import Post
from nax_app.text import refusals, replies, signatures

log = structlog.get_logger()


@dataclass(frozen=True)
class _Outcome:
    reply: str | None = None
    decision: Decision | None = None
    found: Facts | None = None


async def handle_command(engine: Engine, message: Message) -> None:
    limiter = LookupLimiter(engine, message.repo, message.sender.person, message.looks_like_insider)
    while True:
        handled, saved = await engine.db.read(_state_of, engine, message)
        if handled:
            return
        run = saved.run if saved else None
        if _is_passed_over(message, run):
            outcome = _Outcome()
        else:
            await limiter.charge_lookup(run)
            outcome = await _judge(engine, message, run)
        try:
            await engine.db.write(_save, engine, message, saved, outcome, limiter)
        except Conflict:
            continue
        engine.new_work.set()
        return


async def catch_up(
    engine: Engine, repo: Repo, run: Run, issue: Issue, comments: list[Comment], until: datetime
) -> None:
    """Carries out the comments on the open ask whose webhooks have not come yet."""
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
    if over_budget:  # one of them may be an answer, so whatever was waiting for these waits on
        raise over_budget


def _is_an_answer(message: Message) -> bool:
    content = message.content
    return isinstance(content, Command) and (content.verb in answers.ACTION_OF_VERB or content.verb == "delegate")


def _state_of(conn: Connection, engine: Engine, message: Message) -> tuple[bool, Saved | None]:
    saved = runs.latest_in(conn, message.thread_key)
    ask = saved.run.open_ask if saved else None
    if saved and ask and ask.card is None and _is_an_answer(message):
        name = signatures.card_name(saved.run.id_of(ask))
        tried_at = next(
            (post.tried_at for post in threads.posts_in(conn, message.thread_key) if post.name == name), None
        )
        if tried_at and tried_at - CLOCK_SKEW <= message.sender.at:
            # The card may be on the issue already; whether this answers it depends on when it appeared.
            raise RetryInOrder(engine.now() + timedelta(seconds=1))
    return deliveries.has_receipt(conn, message.name), saved


def _is_passed_over(message: Message, run: Run | None) -> bool:
    is_lgtm = isinstance(message.content, Refusal) and message.content.reason == Reason.BARE_APPROVAL
    ask = run.open_ask if run else None
    if run and ask and run.is_waiting_without_card:
        # A stop that was sent while the run was still going is no answer to what it parked on afterwards.
        is_stop = isinstance(message.content, Command) and message.content.verb == "stop"
        return not (is_stop and message.sender.at <= ask.opened_at)
    return is_lgtm and ask is None


async def _judge(engine: Engine, message: Message, run: Run | None) -> _Outcome:
    api, sender, content = engine.api(message.repo), message.sender, message.content
    links = engine.saver.links(message.repo)
    if run and isinstance(content, Command) and (event := _event_for(message, content)):
        decision, found = await submit.fetch_facts_and_decide(engine, api, run, event)
        return _Outcome(replies.for_decision(decision, links), decision, found)

    found = await submit.about_people(api, run, sender)
    match content:
        case Refusal(reason=Reason.BARE_APPROVAL) if not (run and _could_vote(run, message, found)):
            return _Outcome(found=found)
        case Refusal():
            return _Outcome(refusals.explain_with_usage(content, run), found=found)
        case Command("run"):
            started = await start.from_issue(engine, message, content, run, found)
            if isinstance(started, Decision):
                return _Outcome(replies.for_decision(started, links), started, found)
            return _Outcome(refusals.explain(started) if started else None, found=found)
        case Command("help"):
            can_start = found.of(sender.person).role >= Role.WRITE
            return _Outcome(replies.help_(await flow_loading.flow_names(api) if can_start else None), found=found)
    return _Outcome(replies.status(run, links) if run else refusals.explain(Refusal(Reason.NO_RUN)), found=found)


def _event_for(message: Message, command: Command) -> submit.UserEvent | None:
    if command.verb == "retry":
        return Retry(message.sender)
    if command.verb == "delegate":
        login = command.split()[0].removeprefix("@")
        return Delegate(message.sender, login if re.fullmatch(r"[A-Za-z0-9][\w-]{0,38}", login) else "", None)
    return Respond(message.sender, command) if command.verb in answers.ACTION_OF_VERB else None


def _could_vote(run: Run, message: Message, found: Facts) -> bool:
    ask, person = run.open_ask, message.sender.person
    return bool(ask and not policy.why_cannot_answer(run, ask, person, found) and not policy.has_voted(ask, person))


def _save(
    conn: Connection, engine: Engine, message: Message, saved: Saved | None, outcome: _Outcome, limiter: LookupLimiter
) -> None:
    if not deliveries.add_receipt(conn, message.name):
        return
    now, decision = engine.now(), outcome.decision
    run = saved.run if saved else None
    is_writer_or_approver = (outcome.found and limiter.record_access(conn, run, outcome.found)) or (
        decision and decision.changed
    )
    reply = (
        outcome.reply
        if outcome.reply and (is_writer_or_approver or limiter.charge_reply(conn, message.thread_key))
        else None
    )
    if reply:
        body = replies.to(message.sender.person.login, reply)
        threads.add_post(conn, message.thread_key, Post(signatures.reply_name(message.name), "comment", body))
    if message.label:
        threads.add_post(conn, message.thread_key, Post(f"unlabel:{message.name}", "unlabel", message.label))
    if reply or message.label:
        threads.schedule_update(conn, message.repo.id, message.issue.number, now)
    if decision:
        engine.saver.save(conn, decision, saved.version if saved and decision.before else None, now)
        refused = decision.refusal.reason.value if decision.refusal else None
        log.info("command", name=message.name, by=message.sender.person.login, run=decision.run.id, refused=refused)
