"""The server's clock is an hour ahead for a moment, and is then put right."""

from datetime import timedelta

import pytest

from nax_app.sandbox import Fault
from nax_app.web.server import Server


class ServerClock:
    def __init__(self, world):
        self.world, self.ahead = world, timedelta()

    def now(self):
        return self.world.github.clock.now() + self.ahead

    async def restart(self):
        await self.world.crash()
        self.world.server = Server(self.world.settings(), self.now)
        await self.world.server.start()
        await self.world.settle()

    async def run_ahead(self, **by):
        self.ahead = timedelta(**by)
        await self.world.settle()

    async def put_right(self, *, while_down=False):
        if while_down:
            await self.world.crash()
        self.ahead = timedelta()
        await (self.restart() if while_down else self.world.settle())


@pytest.fixture
async def clock(world):
    clock = ServerClock(world)
    await clock.restart()
    return clock


@pytest.mark.both_databases
@pytest.mark.parametrize("while_down", [False, True])
async def test_an_approval_that_was_acknowledged_meanwhile_goes_through(world, clock, while_down):
    thread = await world.waiting()
    await clock.run_ahead(hours=1)
    await thread.say("/nax approve", by="noor")
    assert not world.dispatches  # GitHub refuses a key that is dated in the future

    await clock.put_right(while_down=while_down)

    assert len(world.dispatches) == 1
    assert [entry["event"] for entry in world.log].count("the clock was set back") == 1


async def test_missed_webhooks_are_fetched_again(world, clock):
    thread = await world.waiting()
    await clock.run_ahead(hours=1)
    await world.crash()
    thread.type("/nax approve", by="noor")
    await world.settle()

    await clock.put_right(while_down=True)

    assert len(world.dispatches) == 1


@pytest.mark.both_databases
async def test_a_dispatch_that_met_a_rate_limit_meanwhile_is_sent_once(world, clock):
    thread = await world.waiting()
    await clock.run_ahead(minutes=20)  # the installation's token still looks valid
    world.github.fail("POST", "/dispatches", Fault.SECONDARY_LIMIT)
    await thread.say("/nax approve", by="noor")
    assert thread.artifacts()
    assert not world.dispatches

    await clock.put_right()
    await world.wait(120, steps=2)

    assert len(world.dispatches) == 1
