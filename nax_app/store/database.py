"""Runs functions in transactions. They are not async, so no transaction can span a network call."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

import structlog
from sqlalchemy import Connection, exc

from nax_app.store.set_aside import UnreadableRun, note_unreadable

log = structlog.get_logger()

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[[Connection], T]

DATABASE_TROUBLE = (exc.TimeoutError, exc.OperationalError, ConnectionError)  # busy or away: no fault of the work


class Database(ABC):
    shared: bool  # whether other servers may be using it too

    async def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._past_unreadable_runs(self._read, lambda conn: query(conn, *args, **kwargs))

    async def write(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Return once the change is on disk. The function may run twice, so it must touch only the database."""
        return await self._past_unreadable_runs(self._write, lambda conn: change(conn, *args, **kwargs))

    async def _past_unreadable_runs(self, perform: Callable[[Work[T]], Awaitable[T]], work: Work[T]) -> T:
        """Set aside each run that the work cannot read, and start again. Only work that needs that very run fails."""
        while True:
            try:
                return await perform(work)
            except UnreadableRun as bad:
                if bad.is_noted:
                    raise
                if await self._write(partial(note_unreadable, bad=bad)):
                    log.error("run set aside", run=bad.run_id, cause=bad.cause)

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _read(self, work: Work[T]) -> T: ...

    @abstractmethod
    async def _write(self, work: Work[T]) -> T: ...
