"""Fetches the webhooks that never arrived. It reads one log for the whole App, however many runs wait."""

import asyncio
from contextlib import suppress
from datetime import datetime

import structlog
from pydantic import ValidationError

from nax_app.engine.context import Engine
from nax_app.engine.intake import Intake, could_matter
from nax_app.github.errors import Ambiguous, GitHubError, Rejected
from nax_app.github.hook_log import Attempt, HookLog
from nax_app.github.payloads import Webhook
from nax_app.store import chores, deliveries

log = structlog.get_logger()

NAME = "sweep"
_AT_ONCE = 20


async def sweep_past(engine: Engine, moment: datetime) -> None:
    """Afterwards, every delivery that failed before `moment` is stored."""
    async with engine.locks[NAME]:
        swept_until = await engine.db.read(chores.done_until, NAME)
        if swept_until and swept_until > moment:
            return
        started_at, hooks = engine.now(), HookLog(engine.app)
        try:
            # The overlap is for attempts that were under way, or not yet listed, during the last sweep.
            missed = await hooks.missed_since(swept_until - engine.options.settle if swept_until else None)
        except Rejected as error:
            log.warning("the log of deliveries cannot be read", cause=str(error))
            return
        missed = [attempt for attempt in missed if could_matter(attempt.event, attempt.action or "")]
        stored = await engine.db.read(deliveries.known, [attempt.guid for attempt in missed])
        missed = [attempt for attempt in missed if attempt.guid not in stored]
        for start in range(0, len(missed), _AT_ONCE):
            batch = missed[start : start + _AT_ONCE]
            unfetched = await _recover(engine, hooks, batch)  # they stay in the next sweep's reach
            started_at = min([started_at, *(attempt.delivered_at for attempt in unfetched)])
            # So that a sweep that is cut short leaves the next one less of the log to read.
            reached = min(batch[-1].delivered_at, started_at)
            if swept_until is None or reached > swept_until:
                await engine.db.write(chores.set_done_until, NAME, reached)
        await engine.db.write(chores.set_done_until, NAME, started_at)


async def _recover(engine: Engine, hooks: HookLog, batch: list[Attempt]) -> list[Attempt]:
    """Fetches them together and stores them in order. Returns those that cannot be fetched, which hold up no other."""
    fetched = await asyncio.gather(*(_fetch(hooks, attempt) for attempt in batch), return_exceptions=True)
    recovered, needless, unfetched, failure = [], [], [], None
    for attempt, hook in zip(batch, fetched, strict=True):
        if isinstance(hook, Ambiguous):
            log.warning("a missed delivery cannot be fetched", delivery=attempt.guid)
            unfetched.append(attempt)
        elif isinstance(hook, BaseException):
            failure = hook
            break
        elif hook and await Intake(engine).accept(attempt.guid, attempt.event, hook):
            log.info("missed delivery recovered", delivery=attempt.guid, github_event=attempt.event)
            recovered.append(attempt)
        else:
            needless.append(attempt.guid)
    if needless:
        await engine.db.write(deliveries.pass_over, needless, engine.now())
    await asyncio.gather(*(_redeliver(hooks, attempt) for attempt in recovered))
    if failure:
        raise failure
    return unfetched


async def _fetch(hooks: HookLog, attempt: Attempt) -> Webhook | None:
    try:
        return Webhook.model_validate(await hooks.payload(attempt))
    except (Rejected, ValidationError):
        log.warning("a missed delivery cannot be read", delivery=attempt.guid)
        return None


async def _redeliver(hooks: HookLog, attempt: Attempt) -> None:
    """So that GitHub's log shows it as delivered, and a database that starts afresh does not take it again."""
    with suppress(GitHubError):
        await hooks.redeliver(attempt)
