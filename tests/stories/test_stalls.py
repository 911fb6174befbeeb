"""A replica that stalls inside a transaction holds up only the work that it has locked."""

import asyncio

import pytest
from sqlalchemy import make_url
from sqlalchemy.ext.asyncio import create_async_engine

from nax_app.store import leases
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
