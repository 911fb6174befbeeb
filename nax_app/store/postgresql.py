"""PostgreSQL, for several replicas."""

import asyncio
from functools import partial
from typing import Any

from sqlalchemy import URL, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DataError, DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from nax_app.store.database import Database, T, Work
from nax_app.store.postgresql_connection import connect

_DEADLOCK, _READ_ONLY = "40P01", "25006"
_UNAVAILABLE = (_READ_ONLY, "53", "57")  # the classes are "out of disk or memory" and "shutting down"
_TOO_LARGE = "54"
_TRIES = 3
_CLOSE_SECONDS = 1
# A replica that stalls inside a transaction must not keep its locks from the one that takes over. Each transaction
# sets this for itself, as PgBouncer refuses it at the start of a connection and shares sessions between clients.
_LIMIT_STALLS = "SET LOCAL idle_in_transaction_session_timeout = '10s'"


class PostgreSQL(Database):
    shared = True

    def __init__(self, url: URL) -> None:
        self._engine = _engine(url, connections=8)
        # The queries of one read see one moment, as they do in SQLite.
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self._display = _engine(url, connections=2).execution_options(isolation_level="REPEATABLE READ")
        self._transactions: set[asyncio.Task[Any]] = set()

    async def close(self) -> None:
        if self._transactions:
            await asyncio.wait(self._transactions, timeout=_CLOSE_SECONDS)
        closing = [asyncio.create_task(engine.dispose()) for engine in (self._engine, self._display)]
        await asyncio.wait(closing, timeout=_CLOSE_SECONDS)
        for task in (*closing, *self._transactions):
            task.cancel()

    async def _read(self, work: Work[T], for_display: bool) -> T:
        return await self._run_in_task(self._display if for_display else self._snapshots, work)

    async def _write(self, work: Work[T]) -> T:
        return await self._run_in_task(self._engine, work)

    async def _run_in_task(self, engine: AsyncEngine, work: Work[T]) -> T:
        """A driver that is cancelled still waits for the server, which may be frozen. The caller must not wait too."""
        task = asyncio.create_task(self._run(engine, work))
        self._transactions.add(task)
        task.add_done_callback(self._forget)
        try:
            return await asyncio.shield(task)
        finally:
            task.cancel()

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._transactions.remove(task)
        if not task.cancelled():
            task.exception()  # or asyncio logs the error of a transaction whose caller has left

    async def _run(self, engine: AsyncEngine, work: Work[T], tries: int = _TRIES) -> T:
        committing = False
        try:
            async with engine.begin() as conn:
                await conn.exec_driver_sql(_LIMIT_STALLS)
                result = await conn.run_sync(work)
                committing = True
        except DBAPIError as error:
            if _sqlstate(error.orig).startswith(_TOO_LARGE):  # the driver counts it as an outage, but it never passes
                raise DataError(error.statement, None, error.orig or error) from None
            # Until the commit was sent, nothing can have been kept.
            passing = error.connection_invalidated or _sqlstate(error.orig) == _DEADLOCK
            if committing or not passing or tries == 1:
                if _sqlstate(error.orig).startswith(_UNAVAILABLE):
                    raise ConnectionError(f"PostgreSQL cannot take the work: {error.orig}") from None
                raise
            return await self._run(engine, work, tries - 1)
        return result


def _engine(url: URL, connections: int) -> AsyncEngine:
    engine = create_async_engine(
        "postgresql+psycopg://",
        async_creator=partial(connect, url),
        use_native_hstore=False,
        pool_size=connections,
        max_overflow=0,
        pool_timeout=8,
        hide_parameters=True,
    )
    event.listen(engine.sync_engine, "handle_error", _reconnect_if_read_only)
    return engine


def _reconnect_if_read_only(context: ExceptionContext) -> None:
    """After a failover, the open connections lead to a standby, and new ones to the primary."""
    if _sqlstate(context.original_exception) == _READ_ONLY:
        context.is_disconnect = True


def _sqlstate(error: BaseException | None) -> str:
    return getattr(error, "sqlstate", None) or ""
