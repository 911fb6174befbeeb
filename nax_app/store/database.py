"""Runs functions in transactions. They are not async, so no transaction can span a network call."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, create_engine, event, make_url

from nax_app.store.batching import Batcher

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[[Connection], T]


class Database(ABC):
    shared: bool  # whether other servers may be using it too

    async def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._read(lambda conn: query(conn, *args, **kwargs))

    async def write(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Returns once the change is on disk. It may be run twice, so it must touch only the database."""
        return await self._write(lambda conn: change(conn, *args, **kwargs))

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _read(self, work: Work[T]) -> T: ...

    @abstractmethod
    async def _write(self, work: Work[T]) -> T: ...


class SQLite(Database):
    shared = False

    def __init__(self, url: URL) -> None:
        path = Path(url.database or "")
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.touch(mode=0o600)
        # The driver's own transactions start late and skip DDL, so they are off, and `_run` begins each one.
        self._engine = create_engine(url, connect_args={"isolation_level": None, "timeout": 10}, hide_parameters=True)
        event.listen(self._engine, "connect", self._configure)
        self._reader = ThreadPoolExecutor(1, "sqlite-read")
        self._writer = ThreadPoolExecutor(1, "sqlite-write")
        self._writes: Batcher[Work[Any], Any] = Batcher(self._commit_together)

    async def close(self) -> None:
        await self._writes.finish()
        self._reader.shutdown()
        self._writer.shutdown()
        self._engine.dispose()

    async def _read(self, work: Work[T]) -> T:
        results = await asyncio.get_running_loop().run_in_executor(self._reader, self._run, "BEGIN", [work])
        return results[0]

    async def _write(self, work: Work[T]) -> T:
        result: T = await self._writes.add(work)
        return result

    async def _commit_together(self, batch: list[Work[Any]]) -> list[Any]:
        return await asyncio.get_running_loop().run_in_executor(self._writer, self._run, "BEGIN IMMEDIATE", batch)

    def _run(self, begin: str, batch: list[Work[T]]) -> list[T]:
        with self._engine.begin() as conn:
            conn.exec_driver_sql(begin)
            return [work(conn) for work in batch]

    @staticmethod
    def _configure(connection: Any, _record: Any) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")


def open_database(url: str) -> Database:
    return SQLite(make_url(url))
