"""Fetches the webhooks that never arrived. It reads one log for the whole App, however many runs wait.

A delivery that GitHub logs more than `_LOGGED_LATE_BY` late may not be found. While GitHub refuses the log, a timeout
that would move a run on waits for up to an hour, because the missing delivery could be a stop.
"""

import asyncio
import math
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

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
_MOMENT = timedelta(seconds=1)
_LOGGED_LATE_BY = timedelta(minutes=15)
_LOOK_BACK_EVERY = timedelta(minutes=5)
_AT_ONCE = 5  # of one installation
_PER_SWEEP = 100  # of one installation, before the log is read again for what the others have missed meanwhile


async def sweep(engine: Engine) -> bool:
    """Store the deliveries that failed, and return whether some were left for a sweep that should follow at once."""
    # What a sweep that was cut short has found is fetched first, because reading the log anew may be cut short again.
    began_at = (await engine.db.read(missed.progress)).began_at
    if not await _read_log_until(engine, began_at - _MOMENT if began_at else engine.now()):
        return False
    waiting = await engine.db.read(missed.installations_to_fetch)
    outcomes = await asyncio.gather(*(_catch_up(engine, each, _PER_SWEEP) for each in waiting), return_exceptions=True)
    engine.gap_since = {key: since for key, since in engine.gap_since.items() if key in waiting or 0 in waiting}
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return bool(began_at) or any(outcomes)


async def fetch_missed_until(engine: Engine, installation_id: int, moment: datetime) -> bool:
    """Store the installation's missed deliveries from before `moment`, and return whether none was left out.

    All that the first sweep after that moment finds count too, which after an outage is all of the outage's. Later
    ones do not, because an App that keeps missing deliveries always has some left to fetch.
    """
    is_read = _is_read_past(await _progress(engine), moment) or await _read_log_until(engine, moment)
    if is_read and await engine.db.read(missed.any_to_fetch, installation_id, moment):
        async with engine.locks[f"{NAME}:{installation_id}"]:
            await _catch_up(engine, installation_id, until=moment)
    return is_read and not await engine.db.read(missed.any_to_fetch, installation_id, moment)


async def _progress(engine: Engine) -> Progress:
    progress = await engine.db.read(missed.progress)
    if any(at and at > engine.now() + CLOCK_SKEW for at in (progress.swept_until, progress.began_at)):
        return Progress()  # the clock was ahead, so there is no telling how far the log has been read
    return progress


def _is_read_past(progress: Progress, moment: datetime) -> bool:
    return progress.swept_until is not None and progress.swept_until > moment


async def _read_log_until(engine: Engine, moment: datetime) -> bool:
    """Note what GitHub's delivery log shows as failed, and return False if GitHub refuses to show it."""
    async with engine.locks[NAME]:
        progress = await _progress(engine)
        if _is_read_past(progress, moment):
            return True
        hooks = HookLog(engine.app)
        try:
            if progress.began_at:  # the last sweep was cut short
                progress = await _finish(engine, hooks, progress)
            if not _is_read_past(progress, moment):
                await _finish(engine, hooks, await _read_page(engine, hooks, replace(progress, began_at=engine.now())))
        except Rejected as error:
            log.warning("the log of deliveries cannot be read", cause=str(error))
            await engine.db.write(missed.set_progress, Progress(progress.swept_until))  # the cursor may be the cause
            return False
        return True


async def _finish(engine: Engine, hooks: HookLog, progress: Progress) -> Progress:
    while progress.cursor:
        progress = await _read_page(engine, hooks, progress)
    finished = Progress(swept_until=progress.began_at)
    await engine.db.write(missed.set_progress, finished)
    return finished


async def _catch_up(
    engine: Engine, installation_id: int, limit: float = math.inf, until: datetime | None = None
) -> bool:
    """Store the installation's missed deliveries, oldest first, and return whether the limit left some out."""
    async with engine.locks[NAME]:  # the log lists the newest first, so half of it must not be acted on
        if (await engine.db.read(missed.progress)).cursor:
            raise Unavailable("The log of deliveries has not been read to its end")
        wanted = await engine.db.read(missed.to_fetch, installation_id, until)
    settled = 0
    for start in range(0, len(wanted), _AT_ONCE):
        if settled >= limit:
            return True
        settled += await _recover(engine, HookLog(engine.app), wanted[start : start + _AT_ONCE])
    return False


def _reach(progress: Progress, overlap: timedelta) -> tuple[datetime | None, datetime | None]:
    """Return how far back a sweep takes attempts from the pages that it reads, and how far back it turns pages.

    GitHub can log an attempt minutes late, below newer ones. A busy App has many pages of those minutes, so only the
    first sweep of each period turns them all. The others cover what was under way during the last sweep.
    """
    last = progress.swept_until
    if last is None or progress.began_at is None:
        return None, None
    period_began = last - timedelta(seconds=last.timestamp() % _LOOK_BACK_EVERY.total_seconds())
    oldest = min(period_began - _LOGGED_LATE_BY, last - overlap)
    return oldest, oldest if progress.began_at >= period_began + _LOOK_BACK_EVERY else last - overlap


async def _read_page(engine: Engine, hooks: HookLog, progress: Progress) -> Progress:
    attempts, cursor = await hooks.page(progress.cursor, *_reach(progress, engine.options.settle))
    attempts = [attempt for attempt in attempts if route_of(attempt.event, attempt.action or "")]
    failed = [attempt for attempt in attempts if not attempt.arrived]
    failed_guids = {attempt.guid for attempt in failed}
    # The failed attempt that a redelivery replaces may be on a page that has not been read yet.
    arrived = [each for each in attempts if each.arrived and (each.redelivery or each.guid in failed_guids)]
    progress = replace(progress, cursor=cursor)
    await engine.db.write(missed.note_page, _noted(failed), _noted(arrived), progress)
    return progress


def _noted(attempts: list[Attempt]) -> list[Missed]:
    return [
        Missed(attempt.guid, attempt.id, attempt.event, attempt.delivered_at, attempt.installation_id or 0)
        for attempt in attempts
    ]


async def _recover(engine: Engine, hooks: HookLog, batch: list[Missed]) -> int:
    """Fetch the deliveries together, store them in order, and return how many need not wait for the next sweep."""
    fetched = await asyncio.gather(*(_fetch(engine, hooks, delivery) for delivery in batch), return_exceptions=True)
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
    await asyncio.gather(*(_redeliver(engine, hooks, delivery) for delivery in recovered))
    if failure:
        raise failure
    return len(settled)


async def _fetch(engine: Engine, hooks: HookLog, delivery: Missed) -> Webhook | None:
    try:
        async with engine.missed_slots.one_for(str(delivery.installation_id)):
            return await hooks.payload(delivery.attempt_id)
    except (Rejected, ValueError):
        log.warning("a missed delivery cannot be read", delivery=delivery.guid)
        return None


async def _redeliver(engine: Engine, hooks: HookLog, delivery: Missed) -> None:
    """Ask for a redelivery, so that GitHub's log shows a success and a new database does not fetch it again."""
    with suppress(GitHubError):
        async with engine.missed_slots.one_for(str(delivery.installation_id)):
            await hooks.redeliver(delivery.attempt_id)
