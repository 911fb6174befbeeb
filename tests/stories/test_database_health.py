"""Readers cannot hold up a decision, and a database that cannot work is reported as such."""

import asyncio
import threading
from contextlib import suppress

import pytest
from rest import Caller
from sqlalchemy import func, select
from sqlalchemy.util import await_only
from world import World
from yarl import URL

from nax_app.store import asks, leases, search
from nax_app.store.tables import deliveries
from nax_app.web import pages
from nax_app.web.api import errors


async def readiness(world):
    world.github.clock.advance(1)
    return (await world.http.get("/readyz")).status


@pytest.mark.both_databases
async def test_decisions_go_through_while_listings_hold_every_connection_they_can(world, database_url, monkeypatch):
    by_comment, by_api = await world.waiting(), await world.waiting()
    noor, loop = Caller(world, "noor"), asyncio.get_running_loop()
    step = (await by_api.run()).id_of((await by_api.run()).asks[0])
    entered, released, page = asyncio.Event(), asyncio.Event(), asks.page

    def slow_page(*arguments):
        loop.call_soon_threadsafe(entered.set)
        if database_url:
            await_only(released.wait())
        else:
            asyncio.run_coroutine_threadsafe(released.wait(), loop).result()
        return page(*arguments)

    monkeypatch.setattr(asks, "page", slow_page)
    monkeypatch.setattr(errors, "DATABASE_DEADLINE_SECONDS", 60)
    listings = asyncio.gather(*(noor.ids("answeredByMe=true&status=ALL") for _ in range(12)))
    try:
        await entered.wait()
        await by_comment.say("/nax approve")
        assert (await noor.respond(step)).status == 200
        assert (len(world.dispatches), await readiness(world), listings.done()) == (2, 200, False)
    finally:
        released.set()
        await listings
    for few in (0, 500):  # either query
        monkeypatch.setattr(search, "_FEW_RUNS", few)
        assert await noor.ids("answeredByMe=true&status=ALL") == [step]


async def test_a_run_starts_while_slow_pages_hold_every_thread_they_can(world, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(pages, "page", lambda *_, **__: released.wait())
    slow = asyncio.gather(*(pages.page_in_thread("run.html", 200) for _ in range(40)))
    try:
        assert await (await world.waiting()).status() == "awaiting_human"
    finally:
        released.set()
        await slow


async def test_sqlite_on_a_full_disk_is_not_ready_and_the_trial_write_leaves_nothing(tmp_path):
    def stored(conn):
        return conn.scalar(select(func.count()).select_from(deliveries))

    async with World(tmp_path) as world:
        world.expects_errors = True
        before = await world.db.read(stored)
        await world.db.write(lambda conn: conn.exec_driver_sql("PRAGMA max_page_count = 1").close())
        assert await readiness(world) == 503
        await world.db.write(lambda conn: conn.exec_driver_sql("PRAGMA max_page_count = 1000000").close())
        assert (await readiness(world), await world.db.read(stored)) == (200, before)


async def test_read_only_postgresql_is_not_ready_until_it_takes_writes_again(tmp_path, migrated_postgresql):
    def set_read_only(conn, value):
        conn.exec_driver_sql("SET TRANSACTION READ WRITE")
        name = URL(migrated_postgresql).name
        conn.exec_driver_sql(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")

    async with World(tmp_path, database_url=migrated_postgresql) as world, Relay(migrated_postgresql) as relay:
        world.expects_errors = True
        await world.restart(database_url=relay.address)
        await world.db.write(set_read_only, "on")
        relay.hang_up()  # the setting applies to new connections
        assert await readiness(world) == 503

        await world.db.write(set_read_only, "off")
        assert await readiness(world) == 200
        await world.crash()


class Relay:
    """Carries connections to PostgreSQL, and holds their bytes back while `flowing` is clear."""

    def __init__(self, address):
        self._database, self._ends, self._carrying = URL(address), [], []
        self.flowing = asyncio.Event()
        self.flowing.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        self.address = str(self._database.with_host("127.0.0.1").with_port(self._server.sockets[0].getsockname()[1]))
        return self

    async def __aexit__(self, *error):
        self._server.close()
        self.flowing.set()
        self.hang_up()
        await asyncio.gather(*self._carrying)

    def hang_up(self):
        for end in self._ends:
            end.close()

    async def _carry(self, from_client, to_client):
        self._carrying.append(asyncio.current_task())
        from_database, to_database = await asyncio.open_connection(self._database.host, self._database.port or 5432)
        self._ends += [to_client, to_database]
        await asyncio.gather(self._copy(from_client, to_database), self._copy(from_database, to_client))

    async def _copy(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                await self.flowing.wait()
                writer.write(data)
                await writer.drain()
        writer.close()


async def test_frozen_postgresql_gives_503_and_nothing_is_lost(tmp_path, migrated_postgresql, monkeypatch):
    async with World(tmp_path, database_url=migrated_postgresql) as world, Relay(migrated_postgresql) as relay:
        world.expects_errors = True
        await world.restart(database_url=relay.address)
        issues, noor = [await world.waiting() for _ in range(3)], Caller(world, "noor")
        step, *_ = await noor.ids()

        with monkeypatch.context() as patch:
            patch.setattr(errors, "DATABASE_DEADLINE_SECONDS", 0.1)
            relay.flowing.clear()
            async with asyncio.timeout(20):
                for issue in issues:
                    issue.type("/nax approve")
                await world.github.webhooks.idle()
                assert [delivery.status_code for delivery in world.github.webhooks.deliveries[-3:]] == [503] * 3
                assert await readiness(world) == 503
                assert (await noor("GET", "/human-steps")).error == (503, "DATABASE_UNAVAILABLE")
                answer = {"json": {"action": "approve"}, "headers": {"Authorization": f"Bearer {noor.token}"}}
                assert (await world.http.post(f"/api/v1/human-steps/{step}/respond", **answer)).status == 503

        relay.flowing.set()
        await world.wait(120, steps=2)
        assert (len(world.dispatches), await readiness(world)) == (3, 200)
        await world.crash()


async def test_a_failure_that_repeats_is_logged_less_and_less_often(world, monkeypatch):
    world.expects_errors = True
    take, tries = leases.take, iter(range(20))

    def take_on_a_full_disk(*arguments):
        if next(tries, None) is None:
            return take(*arguments)
        loop.call_soon_threadsafe(world.server.services.engine.new_work.set)
        raise OSError("No space left on device")

    loop = asyncio.get_running_loop()
    monkeypatch.setattr(leases, "take", take_on_a_full_disk)
    assert await (await world.waiting()).status() == "awaiting_human"

    logged = [(entry["log_level"], entry["failures"]) for entry in world.log if "failures" in entry]
    assert logged == [*(("error", count) for count in (1, 2, 4, 8, 16)), ("info", 20)]
