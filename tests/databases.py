"""Databases for tests, spared the work that no test checks: migrating, compiling SQL and waiting for the disk."""

import asyncio
import functools
import os
import shutil
import sqlite3
import tempfile
import uuid
from contextlib import asynccontextmanager, closing
from pathlib import Path

import psycopg
import pytest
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
    async with await psycopg.AsyncConnection.connect(server, autocommit=True) as admin:
        await admin.execute(statement)


@asynccontextmanager
async def pgbouncer(address, port, certificate):
    """The address of that database behind a PgBouncer in transaction mode, which wants TLS and a SCRAM password."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")
    with psycopg.connect(address) as direct:  # the PG variables may supply what the address leaves out
        info = direct.info
        target = f"host={info.host} port={info.port} dbname={info.dbname} user={info.user}"
        target += f" password='{info.password}'" if info.password else ""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        (folder / "users").write_text('"nax" "p@ss/word"\n')
        # Every session is wiped after each transaction, so whatever relies on one fails at once.
        (folder / "ini").write_text(
            f"[databases]\nnax = {target}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_reset_query_always = 1\n"
            f"auth_type = scram-sha-256\nauth_file = {folder}/users\nclient_tls_sslmode = require\n"
            f"client_tls_key_file = {folder}/tls.pem\nclient_tls_cert_file = {folder}/tls.pem\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        for part in (".", "tls.pem", "users", "ini") if user else ():
            shutil.chown(folder / part, user)
        process = await asyncio.create_subprocess_exec(
            program, folder / "ini", user=user, stderr=asyncio.subprocess.PIPE
        )
        try:
            await asyncio.wait_for(process.stderr.readuntil(b"process up"), 20)
            yield f"postgres://nax:p%40ss%2Fword@127.0.0.1:{port}/nax"
        finally:
            process.kill()
            await process.communicate()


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
