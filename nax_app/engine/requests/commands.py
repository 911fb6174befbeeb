"""Carries out a command from an issue, once, and saves its reply together with its effect."""

from contextlib import suppress

from sqlalchemy import Connection

from nax_app.core.commands import Command
from nax_app.core.refusals import HINTS, Reason, Refusal
from nax_app.core.rules import policy
from nax_app.core.rules.events import Facts
from nax_app.core.rules.machine import Decision
from nax_app.core.state.run import Run
from nax_app.core.state.values import Role
from nax_app.engine import flow_loading
from nax_app.engine.context import Engine
from nax_app.engine.requests import start, submit
from nax_app.engine.requests.lookup_limits import LookupLimiter
from nax_app.engine.requests.messages import Message, Reply, is_ignored, state_of
from nax_app.store.runs import Conflict
from nax_app.text import refusals, replies


async def handle_command(engine: Engine, message: Message) -> None:
    limiter = LookupLimiter(engine, message.repo, message.sender.person, message.looks_like_insider)
    while True:
        with suppress(Conflict):
            return await _try_command(engine, message, limiter)


async def _try_command(engine: Engine, message: Message, limiter: LookupLimiter) -> None:
    handled, run = await engine.db.read(state_of, engine, message)
    if handled:
        return
    reply = Reply(engine, message, run, limiter)
    if is_ignored(message, run):
        await engine.db.write(reply.save, None, None)
    elif run and (event := message.event):
        await submit.submit(engine, message.repo, run.id, event, limiter=limiter, reply=reply)
    else:
        await limiter.charge_lookup(run)
        facts = await submit.facts_about_people(engine.api(message.repo), run, message.sender)
        if isinstance(message.content, Command) and message.content.verb == "run":
            await _start(reply, message.content, facts)
        else:
            await engine.db.write(reply.save, await _text_for(engine, message, run, facts), facts)
    engine.new_work.set()


async def _start(reply: Reply, command: Command, facts: Facts) -> None:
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
        case Refusal(reason=reason) if reason in HINTS and not (run and _gets_hint(reason, run, message, facts)):
            return None
        case Refusal() as refusal:
            return refusals.explain_with_usage(refusal, run)
        case Command("help"):
            can_start = facts.of(message.sender.person).role >= Role.WRITE
            return replies.help_(await flow_loading.flow_names(engine.api(message.repo)) if can_start else None)
    return replies.status(run, engine.saver.links(message.repo)) if run else refusals.explain(Refusal(Reason.NO_RUN))


def _gets_hint(reason: Reason, run: Run, message: Message, found: Facts) -> bool:
    if reason == Reason.NEAR_COMMAND and policy.may_stop(run, message.sender, found):
        return True
    ask, person = run.open_ask, message.sender.person
    return bool(ask and not policy.why_cannot_answer(run, ask, person, found) and not policy.has_voted(ask, person))
