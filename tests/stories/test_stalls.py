"""A replica that stalls inside a transaction holds up only the work that it has locked, and causes no deadlock."""

import asyncio
from contextlib import asynccontextmanager

import psycopg
import pytest
from pipelines import Pipeline
from sqlalchemy import make_url
from sqlalchemy.ext.asyncio import create_async_engine
from test_several_runs import unfinished, waiting

from nax_app.sandbox import Fault
from nax_app.store import leases, runs
from nax_app.store.tables import thread_key

pytestmark = pytest.mark.postgresql


@pytest.mark.parametrize("doing", ["taking", "saving"])
async def test_a_locked_lease_holds_up_no_other_issue(world, database_url, doing):
    held, other = await world.waiting(), await world.waiting()
    now = world.github.clock.now()
    taking = ([("lane", thread_key(world.repo.id, held.number))], "stalled", now, now)
    replica = create_async_engine(make_url(database_url).set(drivername="postgresql+psycopg"))

    try:
        async with replica.connect() as stalled:
            [lease] = await stalled.run_sync(leases.take, *taking)
            if doing == "saving":
                await stalled.commit()
                await stalled.run_sync(leases.require, lease)
            held.type("/nax approve")
            await world.github.webhooks.idle()
            dispatched = asyncio.Event()
            world.github.on_dispatch = lambda _: dispatched.set()
            other.type("/nax approve")
            await asyncio.wait_for(dispatched.wait(), 20)
            assert await held.status() == "awaiting_human"
    finally:
        await replica.dispose()
    await world.settle()

    assert len(world.dispatches) == 2


@asynccontextmanager
async def saving_slowly(database_url, run):
    """Another replica locks the run. Once the App waits for it, that replica needs the run's issue, as a save does."""
    is_waited_for = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    lock_the_issue = "SELECT FROM threads WHERE lane = %s FOR UPDATE SKIP LOCKED"

    async def until_found(query, *values):
        async with asyncio.timeout(20):  # after a minute, the App would give up its transaction and its locks
            while not (await replica.execute(query, values)).rowcount:  # noqa: ASYNC110  PostgreSQL has no event for it
                await asyncio.sleep(0.01)

    async with await psycopg.AsyncConnection.connect(database_url) as replica:
        await replica.execute("SELECT FROM runs WHERE id = %s FOR UPDATE", [run.id])
        yield
        await until_found(is_waited_for)
        await until_found(lock_the_issue, runs.thread_key_of(run))  # other work may hold it for a moment


async def test_a_command_that_waits_for_its_run_causes_no_deadlock(world, database_url):
    issue = await world.waiting()

    async with saving_slowly(database_url, await issue.run()):
        issue.type("/nax stop")
    await world.settle()

    assert (await issue.status(), len(issue.replies)) == ("stopped", 1)


@pytest.mark.parametrize("locked", ["db", "web"])
async def test_an_uninstall_that_waits_for_one_run_of_an_issue_causes_no_deadlock(world, database_url, locked):
    issue = await waiting(world, db="{}", web="{}")

    async with saving_slowly(database_url, (await unfinished(world, issue))[locked]):
        world.installation.uninstall()
    await world.settle()

    assert await issue.status() == "cancelled"


async def test_a_commit_that_waits_for_the_second_run_of_an_issue_causes_no_deadlock(world, database_url):
    issue = await waiting(world, db="{}", web="{}")
    world.github.fail("POST", "^/graphql$", Fault.ERROR_BEFORE, times=1000)
    await issue.say("/nax all approve")
    await world.wait(5)  # the cards go ahead, and both runs are left for the next commit
    world.github.heal()

    async with saving_slowly(database_url, await issue.run()):
        world.github.clock.advance(60)
    await world.wait(5)

    assert len(world.dispatches) == 2


async def test_a_gate_that_replaces_one_and_waits_for_another_causes_no_deadlock(world, database_url):
    pull, jobs, gates = world.pull(), {"db": [], "web": []}, {"db": {"name": "db"}, "web": {"name": "web"}}
    await Pipeline(world, jobs, gates, pull=pull).play()

    async with saving_slowly(database_url, await pull.run()):
        newer = asyncio.create_task(Pipeline(world, jobs, gates, pull=pull).play(only=["db"]))
    await newer

    assert ["A newer run" in card.body for card in pull.cards] == [True, False, False]
