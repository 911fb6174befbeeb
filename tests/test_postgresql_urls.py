"""PostgreSQL as providers hand it out: a URL with parameters, TLS, and PgBouncer in front."""

import asyncio
import secrets
from types import SimpleNamespace

import pytest
import trustme
from databases import pgbouncer
from jobs import nax_app
from sqlalchemy.exc import DataError
from world import World, free_port

from nax_app.store import postgresql_connection
from nax_app.store.database import CannotConnect
from nax_app.store.opening import open_database


@pytest.fixture
async def pooled(postgresql, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with pgbouncer(postgresql, free_port(), authority.issue_cert("127.0.0.1")) as address:
        yield address


async def first_row(address, query="SELECT 1"):
    db = open_database(address)
    try:
        return await db.write(lambda conn: tuple(conn.exec_driver_sql(query).one()))
    finally:
        await db.close()


async def test_the_main_job_behind_pgbouncer(pooled, tmp_path):
    address = f"{pooled}?sslmode=verify-full&sslrootcert={tmp_path}/ca.pem&connect_timeout=10&application_name=gates"
    async with World(tmp_path, database_url=address) as world:
        issues = [await world.waiting() for _ in range(3)]
        await world.restart()
        for issue in issues * 2:
            issue.type("/nax approve")
        await world.settle()
        for dispatch in world.dispatches:
            dispatch.finish("success")
        await world.settle()

        assert len(world.dispatches) == 3
        assert [await issue.status() for issue in issues] == ["completed"] * 3
    limit = "SELECT current_setting('idle_in_transaction_session_timeout'), current_setting('application_name')"
    assert await first_row(address, limit) == ("10s", "gates")


async def test_parameters_reach_the_server_and_earlier_forms_still_work(postgresql):
    rest = postgresql.partition("://")[2]
    settings = "SELECT current_setting('application_name'), current_setting('lock_timeout')"
    for address, expected in {
        f"postgres://{rest}?options=-c%20lock_timeout%3D7s&channel_binding=prefer&application_name=a": ("a", "7s"),
        f"postgresql+asyncpg://{rest}?ssl=prefer&prepared_statement_cache_size=0": ("nax-app", "0"),
        f" postgresql://{rest}?target_session_attrs=read-write&pgbouncer=true\n": ("nax-app", "0"),
    }.items():
        assert await first_row(address, settings) == expected


async def test_an_unusable_url_gets_one_line_with_the_fix(pooled, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    (tmp_path / "text.pem").write_text("no certificate")
    verified = f"{pooled}?sslmode=verify-full&sslrootcert={tmp_path}"
    for address, fix in {
        f"{verified}/other.pem": "Set sslrootcert",
        f"{verified}/text.pem": "Set sslrootcert",
        f"{verified}/ca.pem&host=localhost&hostaddr=127.0.0.1": "Use the host name",
        f"{pooled}?sslmode=require&sslrootcert={tmp_path}/missing.pem": "a file that this user can read",
        f"{pooled}?sslmode=yes": "Set sslmode",
        f"{pooled}?schema=public": "remove that parameter",
        f"{pooled}?connect_timeout=soon": "connect_timeout",
        f"{pooled}?sslmode=require&channel_binding=require": "remove channel_binding",
        f"{pooled}?sslmode=require&options=-c%20geqo%3Doff": "PgBouncer refuses it",
        pooled.replace("word@", "word2@"): "Correct the user and the password",
        f"{pooled}?port={free_port()}": "that the database is running",
    }.items():
        with pytest.raises(CannotConnect, match=fix) as refused:
            await first_row(address)
        assert "NAX_DATABASE_URL" in str(refused.value)
        assert not any(part in str(refused.value) for part in ("\n", "p@ss", "p%40ss"))

    serve = {"NAX_DATA_DIR": str(tmp_path), "NAX_PORT": str(free_port()), "NAX_HOST": "127.0.0.1"}
    place = SimpleNamespace(folder=tmp_path)
    for address, fix in {f"{verified}/other.pem": "Set sslrootcert", pooled.replace("%40", "@"): "%40"}.items():
        status, said = await nax_app(place, "serve", env=serve | {"NAX_DATABASE_URL": address, "COLUMNS": "400"})
        [line] = said.splitlines()
        assert (status != 0, fix in line, "NAX_DATABASE_URL" in line, "ss%2F" in line) == (True, True, True, False)


async def test_a_statement_that_never_ends_is_given_up(postgresql, monkeypatch):
    monkeypatch.setattr(postgresql_connection, "_STATEMENT_SECONDS", 0.2)
    async with asyncio.timeout(20):
        with pytest.raises(ConnectionError, match="did not answer in time"):
            await first_row(postgresql, "SELECT pg_sleep(60)")


async def test_a_value_too_large_for_an_index_is_not_taken_for_an_outage(postgresql):
    with pytest.raises(DataError, match="index row"):
        await first_row(
            postgresql, f"CREATE TABLE t (a text UNIQUE); INSERT INTO t VALUES ('{secrets.token_hex(9000)}')"
        )
