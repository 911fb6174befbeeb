"""PostgreSQL, for several replicas."""

import asyncpg
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from nax_app.store.database import Database, T, Work

_DEADLOCK = "40P01"
_TRIES = 3


class PostgreSQL(Database):
    shared = True

    def __init__(self, url: URL) -> None:
        query = {"ssl" if name == "sslmode" else name: value for name, value in url.query.items()}
        self._engine = create_async_engine(
            url.set(drivername="postgresql+asyncpg", query=query),
            pool_size=10,
            max_overflow=0,
            pool_timeout=8,  # GitHub waits ten seconds for its answer
            hide_parameters=True,
            connect_args={
                "timeout": 5,
                "command_timeout": 60,
                # A replica that stalls inside a transaction must not keep its locks from the one that takes over.
                "server_settings": {"idle_in_transaction_session_timeout": "10s", "application_name": "nax-app"},
            },
        )
        # The queries of one read see one moment, as they do in SQLite.
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")

    async def close(self) -> None:
        await self._engine.dispose()

    async def _read(self, work: Work[T]) -> T:
        return await self._run(self._snapshots, work)

    async def _write(self, work: Work[T]) -> T:
        return await self._run(self._engine, work)

    async def _run(self, engine: AsyncEngine, work: Work[T], tries: int = _TRIES) -> T:
        committing = False
        try:
            async with engine.begin() as conn:
                result = await conn.run_sync(work)
                committing = True
        except DBAPIError as error:
            # Until the commit was sent, nothing can have been kept.
            passing = error.connection_invalidated or getattr(error.orig, "sqlstate", None) == _DEADLOCK
            if committing or not passing or tries == 1:
                raise
            return await self._run(engine, work, tries - 1)
        except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:  # SQLAlchemy wraps none from connecting
            raise ConnectionError(f"PostgreSQL cannot be reached: {error}") from None
        return result
