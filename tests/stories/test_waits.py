"""Steps that only let time pass."""

from datetime import timedelta

import pytest
from rest import Caller
from test_gate_surfaces import pages
from test_gates import approve, release
from world import STATE_BRANCH

from nax_app.text.markdown import moment

BAKE = """
steps:
  - {id: gate, type: human}
  - {id: bake, type: wait, for: 1h}
  - {id: ship, type: workflow, workflow: deploy.yml, inputs: {sha: "${run.sha}"}}
"""


async def baking(world, on=None):
    issue = await world.waiting(BAKE, on=on)
    reply = await issue.say("/nax approve")
    until = f"waits at `bake` until {moment(world.github.clock.now() + timedelta(hours=1))}"
    assert until in reply
    return issue, until


async def test_a_wait_keeps_its_due_time_through_a_restart_and_a_restore_and_goes_on_once(world):
    issue, until = await baking(world)
    assert issue.notices == []
    await world.wait(1200)
    await world.restart()
    await world.wait(1200)
    await world.lose_database()
    await world.restart()
    assert until in await issue.say("/nax status")
    assert "already" in (await issue.say("/nax approve")).lower()
    await world.wait(1100)
    assert world.dispatches == []

    await world.wait(200, steps=2)
    assert len(world.dispatches) == 1
    assert issue.notices[-1].startswith("The wait at `bake` is over.")
    await world.finish()
    assert await issue.status() == "completed"
    assert b'"what":"waited"' in issue.record()["events.jsonl"]


@pytest.mark.parametrize("ending", ["stop", "stop while down", "close"])
async def test_a_wait_that_is_ended_starts_nothing(world, ending):
    pull, _ = await baking(world, world.pull())
    if ending == "stop":
        assert "was stopped by @mia" in await pull.say("/nax stop")
    elif ending == "close":
        pull.close(by="mia")
        await world.settle()
        assert await pull.status() == "cancelled"
    else:
        await world.crash()
        pull.type("/nax stop")
        await world.wait(4000)
        await world.restart()
    await world.wait(4000, steps=4)
    run = await pull.run()
    assert (run.finished, run.current_visit.outcome, world.dispatches) == (True, "cancelled", [])


@pytest.mark.parametrize("ending", ["elapsed", "stopped"])
async def test_a_record_that_was_rewound_to_a_wait_does_not_go_on_by_itself(world, ending):
    issue, _ = await baking(world)
    during = world.repo.head(STATE_BRANCH)
    await (issue.say("/nax stop") if ending == "stopped" else world.wait(3700))
    sent = len(world.dispatches)
    await world.lose_database()
    world.repo.set_branch(STATE_BRANCH, during)
    await world.restart()
    await world.wait(4000, steps=2)
    assert (await issue.status(), len(world.dispatches)) == ("failed", sent)

    await issue.say("/nax retry")
    await world.wait(60)
    assert len(world.dispatches) == sent + 1


async def test_the_issue_says_until_when_if_no_reply_does(world):
    flow = "steps: [{type: workflow, workflow: deploy.yml}, {id: bake, type: wait, for: 30m}]"
    issue = await world.waiting(flow)
    await world.finish()
    assert "waits at `bake` until" in issue.notices[-1]
    await world.wait(1900)
    assert await issue.status() == "completed"


async def test_the_api_and_the_page_say_until_when(world):
    issue, said = await baking(world)
    run = await issue.run()
    detail = (await Caller(world, "noor")("GET", f"/runs/{run.id}")).data
    assert (detail["status"], detail["timeline"][-1]["wait"]["status"]) == ("RUNNING", "waiting")
    [page] = await pages(world, "noor", f"/runs/{run.id}")
    assert said.partition(" until ")[2] in page


@pytest.mark.parametrize("newer", [False, True])
async def test_a_gate_stays_shut_during_a_wait_and_a_newer_run_replaces_it(world, newer):
    world.add_flow("steps: [{id: ask, type: human}, {id: bake, type: wait, for: 1h}]")
    older = await release(world, gate={"flow": "deploy"}).play()
    await approve(older)
    older.rerun("deploy")
    assert (await older.play()).did == ["build"]
    if newer:
        await release(world, gate={"flow": "deploy"}).play()
        assert await older.thread("deploy").status() == "cancelled"
    await world.wait(3700, steps=2)
    assert (await older.play()).did == (["build"] if newer else ["build", "deploy"])
