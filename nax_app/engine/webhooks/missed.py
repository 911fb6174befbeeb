"""Fetches the webhooks that never arrived. It reads one log for the whole App, however many runs wait."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import structlog

from nax_app.engine.context import CLOCK_SKEW, Engine
from nax_app.engine.webhooks.intake import Intake
from nax_app.engine.webhooks.routing import route_of
from nax_app.github.errors import Ambiguous, GitHubError, Rejected, Unavailable
from nax_app.github.hook_log import Attempt, HookLog
from nax_app.github.payloads import Webhook
from nax_app.store import missed
from nax_app.store.database import DATABASE_TROUBLE
from nax_app.store.missed import Missed, Progress

log = structlog.get_logger()

NAME = "sweep"
_AT_ONCE = 5  # each may be 25 MB


async def fetch_missed_until(engine: Engine, moment: datetime) -> None:
    """Store every delivery that failed before `moment`. If GitHub does not return one, set `engine.gap_since`."""
    async with engine.locks[NAME]:
        progress = await engine.db.read(missed.progress)
        if any(at and at > engine.now() + CLOCK_SKEW for at in (progress.swept_until, progress.began_at)):
            progress = Progress()  # the clock was ahead, so there is no telling how far the log has been read
        is_read = (progress.swept_until and progress.swept_until > moment) or await _sweep(engine, progress)
        is_whole = is_read and not await engine.db.read(missed.any_to_fetch, moment)
        engine.gap_since = None if is_whole else engine.gap_since or engine.now()


async def _sweep(engine: Engine, progress: Progress) -> bool:
    """Read GitHub's delivery log, and return False if GitHub refuses to show it."""
    hooks = HookLog(engine.app)
    try:
        if progress.began_at:  # the last sweep was cut short
            progress = await _finish(engine, hooks, progress)
        await _finish(engine, hooks, await _read_page(engine, hooks, replace(progress, began_at=engine.now())))
    except Rejected as error:
        log.warning("the log of deliveries cannot be read", cause=str(error))
        await engine.db.write(missed.set_progress, Progress(progress.swept_until))  # the cursor may be the cause
        return False
    return True


async def _finish(engine: Engine, hooks: HookLog, progress: Progress) -> Progress:
    """The log lists the newest first, so read it to its end before storing any delivery."""
    while progress.cursor:
        progress = await _read_page(engine, hooks, progress)
    wanted = await engine.db.read(missed.to_fetch)
    for start in range(0, len(wanted), _AT_ONCE):
        await _recover(engine, hooks, wanted[start : start + _AT_ONCE])
    finished = Progress(swept_until=progress.began_at)
    await engine.db.write(missed.set_progress, finished)
    return finished


async def _read_page(engine: Engine, hooks: HookLog, progress: Progress) -> Progress:
    # The overlap is for attempts that were under way, or not yet listed, during the last sweep.
    since = progress.swept_until - engine.options.settle if progress.swept_until else None
    attempts, cursor = await hooks.page(progress.cursor, since)
    attempts = [attempt for attempt in attempts if route_of(attempt.event, attempt.action or "")]
    failed = [attempt for attempt in attempts if not attempt.arrived]
    failed_guids = {attempt.guid for attempt in failed}
    # The failed attempt that a redelivery replaces may be on a page that has not been read yet.
    arrived = [each for each in attempts if each.arrived and (each.redelivery or each.guid in failed_guids)]
    progress = replace(progress, cursor=cursor)
    await engine.db.write(missed.note_page, _noted(failed), _noted(arrived), progress)
    return progress


def _noted(attempts: list[Attempt]) -> list[Missed]:
    return [Missed(attempt.guid, attempt.id, attempt.event, attempt.delivered_at) for attempt in attempts]


async def _recover(engine: Engine, hooks: HookLog, batch: list[Missed]) -> None:
    """Fetch the deliveries together and store them in order. One that cannot be fetched waits for the next sweep."""
    fetched = await asyncio.gather(*(_fetch(hooks, delivery) for delivery in batch), return_exceptions=True)
    settled, recovered, failure = [], [], None
    for delivery, hook in zip(batch, fetched, strict=True):
        try:
            if isinstance(hook, BaseException):
                raise hook
            if hook and await Intake(engine).accept(delivery.guid, delivery.event, hook):
                log.info("missed delivery recovered", delivery=delivery.guid, github_event=delivery.event)
                recovered.append(delivery)
            settled.append(delivery.guid)
        except Ambiguous:
            log.warning("a missed delivery cannot be fetched", delivery=delivery.guid)
        except (Unavailable, *DATABASE_TROUBLE) as error:  # the later deliveries would fail in the same way
            failure = error
            break
        except Exception:
            log.exception("a missed delivery cannot be stored", delivery=delivery.guid)
    await engine.db.write(missed.settle, settled)
    await asyncio.gather(*(_redeliver(hooks, delivery) for delivery in recovered))
    if failure:
        raise failure


async def _fetch(hooks: HookLog, delivery: Missed) -> Webhook | None:
    try:
        return await hooks.payload(delivery.attempt_id)
    except (Rejected, ValueError):
        log.warning("a missed delivery cannot be read", delivery=delivery.guid)
        return None


async def _redeliver(hooks: HookLog, delivery: Missed) -> None:
    """Ask for a redelivery, so that GitHub's log shows a success and a new database does not fetch it again."""
    with suppress(GitHubError):
        await hooks.redeliver(delivery.attempt_id)
