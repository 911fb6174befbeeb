"""Spares each test the database work that it does not check: migrating, compiling SQL and waiting for the disk."""

import functools
import sqlite3
import uuid
from contextlib import asynccontextmanager, closing

import asyncpg
from sqlalchemy import Engine, StaticPool, create_engine, event
from yarl import URL

from nax_app.store import migrations


@functools.cache
def migrated_sqlite():
    """The bytes of a SQLite file that has every table and no rows."""
    with closing(sqlite3.connect(":memory:")) as memory:
        with create_engine("sqlite://", creator=lambda: memory, poolclass=StaticPool).begin() as conn:
            migrations.upgrade(conn)
        return memory.serialize()


@asynccontextmanager
async def new_postgresql(server, copy_of=None):
    """The address of a database that is dropped afterwards. It is empty, or a copy of the one at `copy_of`."""
    name = f"nax_test_{uuid.uuid4().hex}"
    await _execute(server, f"CREATE DATABASE {name}" + (f" TEMPLATE {URL(copy_of).name}" if copy_of else ""))
    try:
        yield str(URL(server).with_path(name))
    finally:
        await _execute(server, f"DROP DATABASE {name} WITH (FORCE)")


async def _execute(server, statement):
    admin = await asyncpg.connect(server)
    try:
        await admin.execute(statement)
    finally:
        await admin.close()


class _CompiledStatements(dict):
    """SQLAlchemy starts each key with the engine's own dialect object. Its name lets another engine find the entry."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


def share_compiled_statements():
    statements = _CompiledStatements()

    @event.listens_for(Engine, "engine_connect")
    def use_the_shared_cache(conn):
        conn.execution_options(compiled_cache=statements)


def skip_waiting_for_the_disk():
    """Only a power cut could show the difference. Servers that a test starts as processes still wait."""

    @event.listens_for(Engine, "engine_connect")
    def turn_off_fsync(conn):
        if conn.dialect.name == "sqlite":
            conn.connection.dbapi_connection.execute("PRAGMA synchronous = OFF")
