"""Runs functions in transactions. They are not async, so no transaction can span a network call."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)
_for_display = ContextVar("for_display", default=False)


class CannotConnect(ConnectionError):
    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"PostgreSQL cannot be reached: {cause}. {advice}.")
        self.cause, self.advice = cause, advice


@contextmanager
def access(deadline_seconds: float | None = None, *, for_display: bool = False) -> Iterator[None]:
    """Set how the code inside, and any task that it starts, uses the database.

    Each transaction gets `deadline_seconds`, or else the deadline that already applies. Reads `for_display` have
    connections of their own, so no decision waits for them.
    """
    deadline, display = _deadline.set(deadline_seconds or _deadline.get()), _for_display.set(for_display)
    try:
        yield
    finally:
        _deadline.reset(deadline)
        _for_display.reset(display)


async def within_deadline(transaction: Awaitable[T]) -> T:
    """Raise `ConnectionError` once the deadline has passed. A write that was under way may still be kept."""
    try:
        async with asyncio.timeout(_deadline.get()):
            return await transaction
    except TimeoutError:
        raise ConnectionError("The database did not answer in time") from None


class Database(ABC):
    shared: bool  # whether other servers may be using it too

    async def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        perform = partial(self._read, for_display=_for_display.get())
        return await self._past_unreadable_runs(perform, lambda conn: query(conn, *args, **kwargs))

    async def write(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Return once the change is on disk. The function may run twice, so it must touch only the database."""
        return await self._past_unreadable_runs(self._write, lambda conn: change(conn, *args, **kwargs))

    async def _past_unreadable_runs(self, perform: Callable[[Work[T]], Awaitable[T]], work: Work[T]) -> T:
        """Set aside each run that the work cannot read, and start again. Only work that needs that very run fails."""
        while True:
            try:
                return await within_deadline(perform(work))
            except UnreadableRun as bad:
                if bad.is_noted:
                    raise
                if await within_deadline(self._write(partial(note_unreadable, bad=bad))):
                    log.error("run set aside", run=bad.run_id, cause=bad.cause)

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _read(self, work: Work[T], for_display: bool) -> T: ...

    @abstractmethod
    async def _write(self, work: Work[T]) -> T: ...
