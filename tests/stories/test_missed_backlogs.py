"""A backlog of missed webhooks holds up neither another installation nor a timer that came before it."""

import asyncio

import pytest
from world import gated

from nax_app.engine.webhooks import missed
from nax_app.sandbox import Fault

BAKE = "steps: [{id: bake, type: wait, for: 10m}, {type: workflow, workflow: deploy.yml}]"


@pytest.fixture
async def busy(world):
    """An issue in another installation."""
    repo = world.new_repo("globex/busy")
    world.github.install(owner="globex", repos=[repo])
    await world.restart(allowed_owners="*")
    thread = world.issue(repo)
    await world.settle()
    return thread


def miss_comments(world, thread, count):
    world.github.webhooks.dropping = True
    for _ in range(count):
        thread.type("Just talking.")


async def test_an_approval_passes_deliveries_that_github_is_slow_to_return(world, busy):
    urgent = await world.waiting()
    answer, dispatched = asyncio.Event(), asyncio.Event()
    world.github.after("POST", "/dispatches", dispatched.set)
    miss_comments(world, busy, 8)
    await world.settle()
    for delivery in world.github.webhooks.log[-8:]:
        world.github.before("GET", f"/deliveries/{delivery.id}$", answer.wait)
    await urgent.say("/nax approve")

    world.github.clock.advance(60)
    world.server.services.engine.new_work.set()
    try:
        await asyncio.wait_for(dispatched.wait(), 10)
    finally:
        answer.set()
    await world.settle()

    assert len(world.dispatches) == 1


async def test_the_log_is_read_again_before_a_long_backlog_is_finished(world, busy, monkeypatch):
    monkeypatch.setattr(missed, "_PER_SWEEP", 5)
    urgent = await world.waiting()
    miss_comments(world, busy, 15)
    await world.settle()
    backlog = [f"/deliveries/{delivery.id}" for delivery in world.github.webhooks.log[-15:]]

    async def approve():
        urgent.type("/nax approve")
        await world.github.webhooks.idle()

    world.github.before("GET", f"{backlog[0]}$", approve)
    await world.wait(60)

    fetched = [made.path for made in world.github.requests if made.method == "GET" and "/deliveries/" in made.path]
    assert len(world.dispatches) == 1
    assert all(any(path.endswith(each) for path in fetched) for each in backlog)
    assert fetched[-1].endswith(tuple(backlog))


@pytest.mark.both_databases
async def test_a_timeout_does_not_wait_for_a_delivery_of_another_installation(world, busy):
    urgent = await world.waiting(gated("{timeout: 10m, onTimeout: stop}"))
    miss_comments(world, busy, 1)
    await world.settle()
    world.github.fail("GET", f"/deliveries/{world.github.webhooks.log[-1].id}$", Fault.ERROR_BEFORE, times=None)

    await world.wait(700, steps=2)

    assert (await urgent.run()).asks[0].artifact.status == "timed-out"


@pytest.mark.both_databases
@pytest.mark.parametrize("flow", [gated("{timeout: 10m, onTimeout: continue}"), BAKE], ids=["timeout", "wait"])
async def test_a_timer_does_not_wait_for_deliveries_that_keep_being_missed_after_it(world, flow):
    issue, chatty = await world.waiting(flow), world.issue()
    world.github.fail("GET", r"/comments$", Fault.ERROR_BEFORE, times=None)
    await world.wait(800, steps=4)
    miss_comments(world, chatty, 1)
    await world.settle()
    assert world.dispatches == []

    world.github.heal()
    world.github.fail("GET", r"/deliveries/\d+$", Fault.ERROR_BEFORE, times=None)
    await world.wait(120, steps=2)

    assert (await issue.status(), len(world.dispatches)) == ("running", 1)


@pytest.mark.both_databases
async def test_a_timeout_waits_for_all_that_was_missed_in_an_outage_even_after_its_deadline(world):
    issue = await world.waiting(gated("{timeout: 10m, onTimeout: continue}"))
    await world.wait(602)  # so a sweep passes the deadline, while the timer still allows for GitHub's lists to lag
    await world.crash()
    await world.wait(3600)
    issue.type("/nax stop").edit("Never mind the reason.", by="mia")
    await world.wait(600)
    world.github.fail("GET", r"/deliveries/\d+$", Fault.ERROR_BEFORE, times=None)

    await world.restart()
    await world.wait(120, steps=2)
    world.github.heal()
    await world.wait(120, steps=2)

    assert (await issue.status(), world.dispatches) == ("stopped", [])
