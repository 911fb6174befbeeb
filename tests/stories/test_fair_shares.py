"""A slow or busy repository leaves room for the others."""

import asyncio
from dataclasses import replace

import pytest
from world import HANG_SECONDS

from nax_app.engine.shares import Places, Source
from nax_app.engine.tasks import TASKS
from nax_app.github import installation
from nax_app.github.slots import Slots


@pytest.mark.both_databases
@pytest.mark.parametrize("owner", ["acme", "globex"], ids=["same installation", "another installation"])
async def test_an_approval_passes_a_backlog_that_github_does_not_answer(world, monkeypatch, owner):
    monkeypatch.setattr("nax_app.web.services.TASKS", [replace(task, at_once=12) for task in TASKS])
    monkeypatch.setattr(installation, "_AT_ONCE", 4)
    slow = world.new_repo(f"{owner}/slow")
    if owner == "acme":
        world.installation.add(slow)
    else:
        world.github.install(owner=owner, repos=[slow])
    # A stalled request that timed out would give up its place, and wait for a clock that nobody moves.
    await world.restart(allowed_owners="*", github_timeout_seconds=3 * HANG_SECONDS)
    urgent = await world.waiting()
    answer, dispatched = asyncio.Event(), asyncio.Event()
    world.github.after("POST", "/repos/acme/shop/.*/dispatches", dispatched.set)

    async def stall():
        world.github.before("*", f"/repos/{owner}/slow/", stall)
        await answer.wait()

    world.github.before("*", f"/repos/{owner}/slow/", stall)
    backlog = [world.issue(slow) for _ in range(14)]
    for thread in backlog:
        thread.type("/nax run deploy")
    await world.github.webhooks.idle()

    urgent.type("/nax approve", by="noor")
    try:
        await asyncio.wait_for(dispatched.wait(), HANG_SECONDS)
        assert not any(thread.cards for thread in backlog)
    finally:
        answer.set()

    await world.settle()
    assert [len(thread.cards) for thread in backlog] == [1] * 14


def fill(places, sources):
    taken = 0
    for source in sources:
        if places.has_room_for(source):
            places.take(source)
            taken += 1
    return taken


def test_a_repository_gets_a_third_of_the_places_and_an_installation_half():
    assert fill(Places(300), [Source(1, 1)] * 400) == 100
    assert fill(Places(300), [Source(1, repo) for repo in range(400)]) == 150


def test_ten_busy_installations_leave_room_for_another():
    places = Places(300)
    for number in range(10):
        fill(places, [Source(number, number)] * 400)
    assert places.has_room_for(Source(10, 10))


async def test_a_cancelled_request_keeps_no_slot():
    slots = Slots(1)

    async def request():
        async with slots.one_for("acme/shop"):
            return "sent"

    async with slots.one_for("acme/shop"):
        waiting, admitted, last = (asyncio.create_task(request()) for _ in range(3))
        await asyncio.sleep(0)
        waiting.cancel()
    admitted.cancel()

    assert await asyncio.wait_for(last, 5) == "sent"
