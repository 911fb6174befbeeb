"""Several servers on one PostgreSQL database: starting together, dying, stalling and losing the database."""

import asyncio
import hmac
import json
from contextlib import suppress

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from jobs import host_env, nax_app
from sqlalchemy import func, select
from world import free_port
from yarl import URL

from nax_app.store import migrations
from nax_app.store.opening import open_database
from nax_app.store.tables import deliveries, metadata
from nax_app.web.server import Server
from nax_app.web.settings import Settings

# Leases are renewed in real time. One this long is never renewed during a test, as if its holder had stopped.
LEASE_SECONDS = 600
PATIENCE_SECONDS = 30

# The requests between "/nax approve" and its card at which a replica can be caught.
MOMENTS = {
    "checking access": ("before", "GET", "/permission$"),
    "before the commit": ("before", "POST", "/graphql$"),
    "after the commit": ("after", "POST", "/graphql$"),
    "after the dispatch": ("after", "POST", "/dispatches$"),
    "after the card's edit": ("after", "PATCH", "/comments/"),
}


@pytest.fixture
def database_url(migrated_postgresql):
    return migrated_postgresql


class Pair:
    """The world's server, which can be held at a request, and a second one that joins it."""

    def __init__(self, world):
        self.world, self.servers = world, []
        self._held_at, self._woken = None, asyncio.Event()

    async def start_first(self):
        await self.world.crash()
        await self._start(self.world.port, lambda: self._held_at or self.world.github.clock.now())

    async def start_second(self):
        port = free_port()
        self.world.app.webhook_url = f"http://127.0.0.1:{port}/webhook"
        await self._start(port, self.world.github.clock.now)

    async def _start(self, port, now):
        self.world.server = Server(self.world.settings(port=port, lease_seconds=LEASE_SECONDS), now)
        self.servers.append(self.world.server)
        await self.world.server.start()
        await self.world.settle()

    async def approve_and_hold(self, issue, when, method, pattern):
        """The first server's clock stops too, so that it takes up no other work while it is held."""
        reached = asyncio.Event()

        async def hold():
            self._held_at = self.world.github.clock.now()
            reached.set()
            await self._woken.wait()

        getattr(self.world.github, when)(method, pattern, hold)
        comment = issue.type("/nax approve")
        await asyncio.wait_for(reached.wait(), PATIENCE_SECONDS)
        return comment

    async def wake(self):
        self._held_at = None
        self._woken.set()
        await self.settle()

    async def kill_first(self):
        self.servers.clear()
        await self.world.crash()
        self._woken.set()

    async def settle(self):
        """Either can leave work for the other, so it takes a whole round in which neither did anything."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            quiet = 0
            while quiet < 2:
                before = len(self.world.github.requests)
                await asyncio.gather(*(server.services.worker.idle() for server in self.servers))
                await self.world.settle()
                quiet = quiet + 1 if before == len(self.world.github.requests) else 0

    async def close(self):
        self._woken.set()
        await self.world.github.webhooks.idle()
        for server in self.servers:
            if server is not self.world.server:
                await server.stop(0)


@pytest.fixture
async def pair(world):
    pair = Pair(world)
    await pair.start_first()
    yield pair
    await pair.close()


def differences_from_the_tables(conn):
    return compare_metadata(MigrationContext.configure(conn, opts={"compare_server_default": True}), metadata)


async def test_the_migrations_build_the_schema_in_tables(postgresql):
    db = open_database(postgresql)
    try:
        await db.write(migrations.upgrade)
        assert await db.read(differences_from_the_tables) == []
    finally:
        await db.close()


async def test_replicas_that_start_together_take_turns_to_migrate(postgresql, tmp_path):
    servers = [Server(Settings(database_url=postgresql, port=free_port(), data_dir=tmp_path)) for _ in range(4)]
    try:
        assert await asyncio.gather(*(server.start() for server in servers), return_exceptions=True) == [None] * 4
        assert await servers[0].services.db.read(differences_from_the_tables) == []
    finally:
        for server in servers:
            await server.stop(0)


async def test_a_database_from_a_newer_version_is_refused_and_left_alone(world):
    await world.db.write(lambda conn: conn.exec_driver_sql("UPDATE alembic_version SET version_num = '999'").close())

    status, said = await nax_app(world, "serve", env=host_env(world) | {"NAX_PORT": str(free_port())})

    [message] = said.splitlines()
    assert status == 1
    assert "A newer nax-app wrote this database" in message
    assert "Upgrade nax-app" in message
    assert await world.db.read(lambda conn: MigrationContext.configure(conn).get_current_revision()) == "999"


@pytest.mark.parametrize("guids", [("one", "one"), ("one", "another")], ids=["one guid", "two guids"])
async def test_a_delivery_that_reaches_two_replicas_counts_once(world, pair, guids):
    issue = await world.waiting()
    await pair.start_second()
    world.github.webhooks.dropping = True
    issue.type("/nax approve")
    body = json.dumps(world.github.webhooks.deliveries[-1].payload).encode()
    await world.github.webhooks.idle()
    world.github.webhooks.dropping = False
    signature = "sha256=" + hmac.new(world.app.webhook_secret.encode(), body, "sha256").hexdigest()

    async def deliver(server, guid):
        headers = {"X-GitHub-Event": "issue_comment", "X-GitHub-Delivery": guid, "X-Hub-Signature-256": signature}
        async with world.http.post(f"{server.services.settings.address}/webhook", data=body, headers=headers) as answer:
            return answer.status

    assert await asyncio.gather(*map(deliver, pair.servers, guids)) == [202, 202]
    await pair.settle()

    stored = select(func.count()).where(deliveries.c.guid.in_(guids))
    assert await world.db.read(lambda conn: conn.scalar(stored)) == len(set(guids))
    assert (len(world.dispatches), len(issue.answers), len(issue.artifacts()[0]["responses"])) == (1, 1, 1)


@pytest.mark.parametrize("moment", MOMENTS)
async def test_a_dead_replicas_work_is_taken_over_when_its_lease_ends(world, pair, moment):
    issue = await world.waiting()
    comment = await pair.approve_and_hold(issue, *MOMENTS[moment])
    sent_before_it_died = len(world.dispatches)

    await pair.kill_first()
    await pair.start_second()
    await world.wait(LEASE_SECONDS - 10)
    assert len(world.dispatches) == sent_before_it_died
    await world.wait(60, steps=3)

    assert (len(world.dispatches), len(issue.artifacts()), issue.labels) == (1, 1, set())
    assert "Approved" in issue.reply_to(comment)
    await world.finish()
    assert await issue.status() == "completed"


@pytest.mark.parametrize("moment", MOMENTS)
async def test_a_stalled_replica_that_wakes_after_the_takeover_repeats_nothing(world, pair, moment):
    issue = await world.waiting()
    comment = await pair.approve_and_hold(issue, *MOMENTS[moment])
    await pair.start_second()
    await world.wait(LEASE_SECONDS + 1)
    await world.wait(60, steps=2)
    assert len(world.dispatches) == 1
    history, commits = (await issue.run()).log, world.repo.commits("nax/workflows")

    await pair.wake()

    assert (await issue.run()).log == history
    assert len(world.repo.commits("nax/workflows")) == len(commits)
    assert (len(world.dispatches), len(issue.cards), len(issue.answers), issue.labels) == (1, 1, 1, set())
    assert "Approved" in issue.reply_to(comment)


async def test_a_dispatch_that_lands_after_it_was_given_up_is_adopted_by_the_retry(world, pair):
    issue = await world.waiting()
    await pair.approve_and_hold(issue, "before", "POST", "/dispatches$")
    await pair.start_second()
    await world.wait(LEASE_SECONDS + 1)
    await world.wait(180, steps=3)
    assert (await issue.status(), world.dispatches) == ("failed", [])

    await pair.wake()
    issue.type("/nax retry")
    await pair.settle()

    assert (await issue.status(), len(world.dispatches)) == ("running", 1)


class Cable:
    """A loopback proxy to the database, which can be cut."""

    def __init__(self, address):
        self._database, self._ends, self._carrying = URL(address), set(), set()
        self._is_cut = False

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        self.address = str(self._database.with_host("127.0.0.1").with_port(self._listener.sockets[0].getsockname()[1]))
        return self

    async def __aexit__(self, *error):
        self._listener.close()
        self.cut()
        await asyncio.gather(*self._carrying)

    def cut(self):
        self._is_cut = True
        for end in self._ends:
            end.transport.abort()

    def mend(self):
        self._is_cut = False

    async def _carry(self, from_client, to_client):
        self._carrying.add(asyncio.current_task())
        from_database, to_database = await asyncio.open_connection(self._database.host, self._database.port or 5432)
        self._ends |= {to_client, to_database}
        if self._is_cut:
            self.cut()
        await asyncio.gather(self._copy(from_client, to_database), self._copy(from_database, to_client))
        self._ends -= {to_client, to_database}

    async def _copy(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
        writer.close()


async def test_an_unreachable_database_gives_503_and_the_command_is_carried_out_once_it_is_back(world, database_url):
    async def health():
        return [(await world.http.get(path)).status for path in ("/healthz", "/readyz")]

    world.expects_errors = True
    async with Cable(database_url) as cable:
        await world.restart(database_url=cable.address)
        issue = await world.waiting()

        cable.cut()
        comment = issue.type("/nax approve")
        await world.github.webhooks.idle()
        assert (world.github.webhooks.deliveries[-1].status_code, await health()) == (503, [200, 503])

        cable.mend()
        assert await health() == [200, 200]
        await world.wait(60)
        assert len(world.dispatches) == 1
        assert "Approved" in issue.reply_to(comment)
        await world.crash()
