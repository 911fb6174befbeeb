"""Carries out a command from an issue, once, and saves its reply together with its effect."""

from contextlib import suppress
from datetime import timedelta

from sqlalchemy import Connection

from nax_app.core.commands import ALL, Command, unknown
from nax_app.core.refusals import HINTS, Reason, Refusal
from nax_app.core.rules import handles, policy
from nax_app.core.rules.events import Facts
from nax_app.core.rules.machine import Decision
from nax_app.core.state.run import Run
from nax_app.core.state.values import Role
from nax_app.engine import flow_loading
from nax_app.engine.context import Engine, RetryInOrder
from nax_app.engine.requests import addressing, start, submit
from nax_app.engine.requests.addressing import Addressed
from nax_app.engine.requests.lookup_limits import LookupLimiter
from nax_app.engine.requests.messages import Message, Reply, is_ignored
from nax_app.store import deliveries
from nax_app.store.runs import Conflict, thread_key_of
from nax_app.text import refusals, replies, several_runs, usage
from nax_app.text.links import Links


async def handle_command(engine: Engine, message: Message) -> None:
    limiter = LookupLimiter(engine, message.repo, message.sender.person, message.looks_like_insider)
    while True:
        with suppress(Conflict):
            return await _try_command(engine, message, limiter)


async def _try_command(engine: Engine, message: Message, limiter: LookupLimiter) -> None:
    found = await engine.db.read(addressing.find, engine, message)
    if found is None:
        return
    about = found.runs or found.unfinished
    heard = [run for run in about if not is_ignored(message, run)]
    if not heard and (about or is_ignored(message, None)):
        await engine.db.write(Reply(engine, message, None, limiter).save, None, None)
    elif found.runs and (event := message.event):
        # A published pull request has a queue of its own, which must not overtake a Slack click in the issue's.
        for key in {thread_key_of(run) for run in found.runs} - {message.thread_key}:
            if await engine.db.read(deliveries.next_in, key, message.sender.at):
                raise RetryInOrder(engine.now() + timedelta(seconds=1))
        await submit.submit_message(engine, message, event, found, limiter)
    else:
        await limiter.charge_lookup(heard[0] if heard else None)
        theirs, facts = await submit.run_open_to(engine.api(message.repo), heard, message.sender)
        reply = Reply(engine, message, theirs, limiter)
        if isinstance(message.content, Command) and message.content.verb == "run":
            await _start(reply, message.content, facts)
        else:
            await engine.db.write(reply.save, await _text_for(engine, message, found, heard, facts), facts)
    engine.new_work.set()


async def _start(reply: Reply, command: Command, facts: Facts) -> None:
    engine = reply.engine

    def save(conn: Connection, decision: Decision) -> None:
        start.save_for_a_person(conn, engine, decision.run)
        if not reply.save_for_decision(conn, decision, facts):
            raise Conflict

    try:
        run = await start.from_issue(engine, reply.message, command, facts)
        await (engine.db.write(save, Decision(None, run)) if run else engine.db.write(reply.save, None, facts))
    except Refusal as refusal:
        spell = usage.spelling_for(refusal.run)
        await engine.db.write(reply.save, refusals.explain(refusal, spell), facts)


async def _text_for(engine: Engine, message: Message, found: Addressed, heard: list[Run], facts: Facts) -> str | None:
    """Return the reply to a comment that changes no run."""
    run, links = found.run, engine.saver.links(message.repo)
    match message.content:
        case Refusal(reason=reason) if reason in HINTS and not any(
            _gets_hint(reason, one, message, facts) for one in heard
        ):
            return None
        case Command("help"):
            can_start = facts.of(message.sender.person).role >= Role.WRITE
            return replies.help_(await flow_loading.flow_names(engine.api(message.repo)) if can_start else None)
        case _ if run is None and found.needs_handle:
            return _text_for_several(message.content, heard, list(found.set_aside.values()), links)
        case Refusal() as refusal:
            return refusals.explain_with_usage(refusal, run)
        case Command(handle=str(handle)) if run is None and handle != ALL:
            return refusals.explain(unknown(handle))
    return replies.status(run, links) if run else refusals.explain(Refusal(Reason.NO_RUN))


def _text_for_several(content: Command | Refusal, heard: list[Run], set_aside: list[str], links: Links) -> str:
    if isinstance(content, Command):
        if content.verb == "status" and content.handle in (None, ALL):
            return several_runs.status(heard, set_aside, links)
        return several_runs.what_to_type(content.verb, content.handle, heard, set_aside, links)
    if content.reason in HINTS and (verb := content.details.get("verb", "approve")) not in ("run", "help"):
        return several_runs.what_to_type(verb, None, heard, set_aside, links)
    if content.reason == Reason.UNKNOWN_COMMAND and (run := handles.named(content.details["typed"], heard)):
        return f"Put a command after the run's name. {replies.status(run, links)}"
    return refusals.explain(content)


def _gets_hint(reason: Reason, run: Run, message: Message, found: Facts) -> bool:
    if reason == Reason.NEAR_COMMAND and policy.may_stop(run, message.sender, found):
        return True
    ask, person = run.open_ask, message.sender.person
    return bool(ask and not policy.why_cannot_answer(run, ask, person, found) and not policy.has_voted(ask, person))
