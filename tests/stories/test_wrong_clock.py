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


@pytest.mark.parametrize("put_right", [True, False], ids=["put right", "still ahead"])
async def test_a_dispatch_in_doubt_is_found_whatever_the_clock_said(world, clock, put_right):
    thread = await world.waiting()
    await clock.run_ahead(minutes=20)
    world.github.fail("POST", "/dispatches", Fault.ERROR_AFTER)
    await thread.say("/nax approve", by="noor")
    assert len(world.dispatches) == 1

    if put_right:
        world.github.clock.advance(300)  # so nothing that is stored tells how far ahead the clock was
        await clock.put_right(while_down=True)
    else:
        await clock.run_ahead(seconds=30)
    for _ in range(2):
        await world.wait(1500, steps=2)
        await thread.say("/nax retry")
    await world.wait(300, steps=2)

    assert [(await thread.run()).open_job.actions_run.id] == [sent.id for sent in world.dispatches]


async def test_a_lost_dispatch_is_given_up_in_the_usual_time(world, clock):
    thread = await world.waiting()
    await clock.run_ahead(minutes=20)
    world.github.fail("POST", "/dispatches", Fault.ERROR_BEFORE)
    await thread.say("/nax approve", by="noor")
    await clock.put_right()

    await world.wait(60)
    assert await thread.status() == "running"
    await world.wait(70)
    assert await thread.status() == "failed"


async def test_a_run_that_failed_meanwhile_can_be_retried(world, clock):
    thread = await world.waiting()
    await thread.say("/nax approve", by="noor")
    await clock.run_ahead(minutes=20)
    await world.finish("failure")
    assert await thread.status() == "failed"
    await clock.put_right()

    await thread.say("/nax retry")

    assert len(world.dispatches) == 2


@pytest.mark.both_databases
async def test_closing_the_issue_cancels_a_step_that_opened_meanwhile(world, clock):
    thread = await world.waiting("steps: [{id: one, type: human}, {id: two, type: human}]")
    await clock.run_ahead(minutes=20)
    await thread.say("/nax approve", by="noor")
    await clock.put_right()

    world.github.webhooks.dropping = True
    world.github.clock.advance(1)
    thread.close(by="mia")
    world.github.webhooks.dropping = False
    await thread.say("/nax approve", by="noor")

    assert await thread.status() == "cancelled"
