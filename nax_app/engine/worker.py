"""Finds the work that is due, leases it and runs it. A failure delays only the piece of work that failed."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import structlog
from sqlalchemy import Connection, bindparam, literal_column, select, union_all

from nax_app.engine.clock import ClockWatch
from nax_app.engine.context import LULL_SECONDS, Engine, RetryInOrder
from nax_app.engine.failure_log import FailureLog
from nax_app.engine.shares import Places, Source
from nax_app.github.errors import Unavailable
from nax_app.store import database, leases
from nax_app.store.due import DueQuery, without
from nax_app.store.leases import Lease, LeaseLost
from nax_app.store.tables import Moment

log = structlog.get_logger()

_POLL_SECONDS = 0.5  # for due times and work from other processes; work saved here starts at once
_LONGEST_BACKOFF_SECONDS = 60
_TRANSACTION_SECONDS, _LAST_TRANSACTION_SECONDS = 60, 3


@dataclass(frozen=True)
class Task:
    name: str
    due: list[Callable[[Any], DueQuery]]  # given the time, each selects keys of due work, oldest first
    perform: Callable[[Engine, Lease], Awaitable[None]]
    at_once: int = 300  # its places, which `Places` shares out


class Worker:
    def __init__(self, engine: Engine, tasks: list[Task], lease_length: timedelta) -> None:
        self._engine, self._lease_length = engine, lease_length
        self._tasks = {task.name: task for task in tasks}
        now = bindparam("now", type_=Moment)
        # One statement finds every task's work, because it runs after each change.
        self._queries = [(task, leases.unleased(due(now), task.name, now)) for task in tasks for due in task.due]
        self._due = union_all(
            *(
                select(literal_column(str(number)), due.limit(task.at_once).subquery())
                for number, (task, due) in enumerate(self._queries)
            )
        )
        self._owner = secrets.token_hex(8)
        self._running: dict[Lease, asyncio.Task[None]] = {}
        self._sources: dict[Lease, Source] = {}
        self._clock = ClockWatch(engine, lease_length)
        self._loops: list[asyncio.Task[None]] = []
        self._idle = asyncio.Event()
        self._release_failures = FailureLog("cannot give the lease back")

    @property
    def is_running(self) -> bool:
        return bool(self._loops) and not any(loop.done() for loop in self._loops)

    async def start(self) -> None:
        if not self._engine.db.shared:  # whoever holds a lease on our own file is an earlier, dead process
            await self._engine.db.write(leases.release_all)
        with database.access(_TRANSACTION_SECONDS):
            self._loops = [asyncio.create_task(self._find_work()), asyncio.create_task(self._renew_leases())]

    async def stop(self, grace_seconds: float) -> None:
        """Give running work some time to finish. Work that is interrupted is safe to run again."""
        await _cancel(self._loops)
        if self._running and grace_seconds:
            await asyncio.wait(self._running.values(), timeout=grace_seconds)
        await _cancel(list(self._running.values()))
        if grace_seconds:
            with (
                suppress(Exception),
                database.access(_LAST_TRANSACTION_SECONDS),
            ):  # unreleased leases expire by themselves
                await self._engine.db.write(leases.release_all, self._owner)

    async def idle(self) -> None:
        """Returns when nothing is running and nothing is due."""
        self._idle.clear()
        self._engine.new_work.set()
        await self._idle.wait()

    async def _find_work(self) -> None:
        new_work, failures = self._engine.new_work, FailureLog("cannot look for work")
        while True:
            await self._pause_during_flood()
            new_work.clear()
            with failures:
                if not await self._start_due() and not self._running and not new_work.is_set():
                    self._idle.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await new_work.wait()

    async def _pause_during_flood(self) -> None:
        """Wait while many deliveries are arriving, but never so long that work stops entirely.

        Storing goes first, because GitHub gives up on a webhook after ten seconds.
        """
        for _ in range(round(_POLL_SECONDS / LULL_SECONDS)):
            if self._engine.intake_load.is_high:
                await asyncio.sleep(LULL_SECONDS)

    async def _start_due(self) -> bool:
        engine = self._engine
        await self._clock.check()
        busy = {(lease.duty, lease.key): source for lease, source in self._sources.items()}

        # Finding and leasing share a transaction, because a decision waits for them twice.
        def take(conn: Connection) -> tuple[dict[tuple[str, str], Source], list[Lease]]:
            due, now = self._due_now(conn, busy), engine.now()
            return due, leases.take(conn, list(due), self._owner, now, now + self._lease_length) if due else []

        wanted, taken = await engine.db.write(take)
        for lease in taken:
            self._sources[lease] = wanted[lease.duty, lease.key]
            self._running[lease] = asyncio.create_task(self._work(lease))
        return bool(wanted)

    def _due_now(self, conn: Connection, busy: dict[tuple[str, str], Source]) -> dict[tuple[str, str], Source]:
        now = {"now": self._engine.now()}
        places = {name: Places(task.at_once) for name, task in self._tasks.items()}
        for (name, _), source in busy.items():
            places[name].take(source)
        oldest = defaultdict(list)
        for number, *row in conn.execute(self._due, now):
            oldest[number].append(row)
        in_a_flood = self._engine.intake_load.is_high
        wanted: dict[tuple[str, str], Source] = {}
        for number, rows in oldest.items():
            task, query = self._queries[number]
            room, is_first = places[task.name], True
            for key, source in _past_backlogs(conn, query, now, rows, task.at_once, room):
                is_new = (task.name, key) not in busy and (task.name, key) not in wanted
                # During a flood every kind of work and every installation still gets a turn, however slow the rest is.
                has_turn = not in_a_flood or is_first or not room.held_by(source.installation_id)
                if is_new and has_turn and room.has_room_for(source):
                    wanted[task.name, key], is_first = source, False
                    room.take(source)
        return wanted

    async def _work(self, lease: Lease) -> None:
        structlog.contextvars.bind_contextvars(duty=lease.duty, key=lease.key)
        try:
            with self._release_failures:
                await self._perform(lease)
        finally:
            del self._running[lease], self._sources[lease]
            self._engine.new_work.set()

    async def _perform(self, lease: Lease) -> None:
        engine = self._engine
        try:
            await self._tasks[lease.duty].perform(engine, lease)
        except RetryInOrder as later:
            await engine.db.write(leases.hold, lease, later.until, 0)
        except LeaseLost:
            log.warning("another replica took the work over")
        except Exception as error:
            retry_at = engine.now() + timedelta(seconds=min(2 ** min(lease.failures, 10), _LONGEST_BACKOFF_SECONDS))
            failures = lease.failures + 1
            if isinstance(error, Unavailable):
                if error.retry_at:  # a wait that GitHub has set does not lengthen the next backoff
                    retry_at, failures = error.retry_at, lease.failures
                log.warning("GitHub is unavailable", cause=str(error), retry_at=retry_at.isoformat())
            else:
                log.exception("work failed", retry_at=retry_at.isoformat())
            await engine.db.write(leases.hold, lease, retry_at, failures)
        else:
            await engine.db.write(leases.release, lease)

    async def _renew_leases(self) -> None:
        failures = FailureLog("cannot renew leases")
        while True:
            await asyncio.sleep(self._lease_length.total_seconds() / 3)
            if held := list(self._running):
                with failures:
                    await self._engine.db.write(leases.renew, held, self._engine.now() + self._lease_length)


def _past_backlogs(
    conn: Connection,
    query: DueQuery,
    now: dict[str, datetime],
    rows: Sequence[Sequence[Any]],
    limit: int,
    places: Places,
) -> Iterator[tuple[str, Source]]:
    """Yield the rows. If the limit cut them short, go on with the repositories that they may have hidden."""
    seen: set[int] = set()
    while True:
        for key, installation_id, repo_id in rows:
            seen.add(repo_id)
            yield key, Source(installation_id, repo_id)
        if len(rows) < limit or places.free <= 0:
            return
        rows = conn.execute(without(query, places.full_installations(), seen).limit(limit), now).all()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
