"""Queries that no other story executes on PostgreSQL."""

from datetime import timedelta

import pytest

from nax_app.store import allowances, leases

pytestmark = pytest.mark.both_databases


async def test_a_refund_gives_back_one_use_of_an_allowance(world):
    async def spend():
        return await world.db.write(allowances.spend, "lookups", 1, world.github.clock.now())

    assert [await spend(), await spend()] == [True, False]
    await world.db.write(allowances.refund, "lookups")
    assert [await spend(), await spend()] == [True, False]


async def test_a_server_that_stops_releases_only_its_own_leases(world):
    now = world.github.clock.now()

    async def take(key, owner):
        return len(await world.db.write(leases.take, [("test", key)], owner, now, now + timedelta(minutes=1)))

    assert [await take("a", "stopping"), await take("b", "staying")] == [1, 1]
    await world.db.write(leases.release_all, "stopping")
    assert [await take("a", "next"), await take("b", "next")] == [1, 0]
