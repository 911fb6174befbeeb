"""SQLite: one thread reads for decisions, one for display, and one writes. Waiting work shares a transaction."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, NullPool, create_engine, event

from nax_app.store.batching import Batcher
from nax_app.store.database import Database, T, Work


class SQLite(Database):
    shared = False

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not path.exists():
            path.touch(mode=0o600)
        # The driver's transactions start late and skip DDL, so they are off. `_ConnectionThread` begins each one.
        options = {"isolation_level": None, "timeout": 8, "check_same_thread": False}
        engine = create_engine(f"sqlite:///{path}", connect_args=options, poolclass=NullPool, hide_parameters=True)
        event.listen(engine, "connect", _make_durable)
        self._reader, self._writer = _ConnectionThread(engine, "BEGIN"), _ConnectionThread(engine, "BEGIN IMMEDIATE")
        self._display_reader = _ConnectionThread(engine, "BEGIN")
        self._writes: Batcher[Work[Any], Any] = Batcher(self._writer.run)
        self._reads: Batcher[Work[Any], Any] = Batcher(self._reader.run)

    async def close(self) -> None:
        await self._writes.finish()
        await self._reads.finish()
        self._display_reader.close()
        self._reader.close()
        self._writer.close()

    async def _read(self, work: Work[T], for_display: bool) -> T:
        if for_display:
            return (await self._display_reader.run([work]))[0]
        # A batch's transaction begins after its last read was added, so each read sees all that was saved before it.
        result: T = await self._reads.add(work)
        return result

    async def _write(self, work: Work[T]) -> T:
        result: T = await self._writes.add(work)
        return result


class _ConnectionThread:
    """A thread with its own connection."""

    def __init__(self, engine: Engine, begin: str) -> None:
        self._engine, self._begin = engine, begin
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._conn: Connection | None = None

    async def run(self, batch: list[Work[T]]) -> list[T]:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._in_one_transaction, batch)

    def close(self) -> None:
        self._thread.shutdown()
        if self._conn:
            self._conn.close()

    def _in_one_transaction(self, batch: list[Work[T]]) -> list[T]:
        conn = self._conn = self._conn or self._engine.connect()
        with conn.begin():
            conn.exec_driver_sql(self._begin)
            return [work(conn) for work in batch]


def _make_durable(connection: Any, _record: Any) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    # Ten times the default, so that an index page that a flood rewrites often is copied back once.
    connection.execute("PRAGMA wal_autocheckpoint = 10000")
