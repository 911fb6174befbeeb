"""A job that was held is committed again before it starts, and keeps its turn and its safeguards meanwhile."""

from datetime import timedelta

import pytest
from pipelines import Pipeline
from test_protection_rules import deploying, newest_issue, states
from world import STATE_BRANCH

SHIP = "steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: production}]"
NO_RULES = "environments: {production: {}}"
COMMIT = ("POST", r"/graphql$")
UNTIL_THE_FREEZE_ENDS = 2 * 86400


def freeze(world):
    today = world.github.clock.now().date()
    dates = f"{{from: {today}, to: {today + timedelta(days=1)}}}"
    world.add_flow(SHIP, settings=f"environments: {{production: {{freezes: [{dates}]}}}}")


async def hold_production(world, held_by):
    if held_by == "freeze":
        freeze(world)
    else:
        await (await world.waiting(SHIP, NO_RULES)).say("/nax approve")


async def end_the_hold(world, held_by):
    await (world.wait(UNTIL_THE_FREEZE_ENDS) if held_by == "freeze" else world.finish())


async def close_unheard(world, pull):
    """The webhook of the close does not arrive."""
    url, world.app.webhook_url = world.app.webhook_url, f"{world.url}/nowhere"
    pull.close(by="mia")
    await world.wait(2)
    world.app.webhook_url = url


@pytest.mark.parametrize("damage", ["deleted", "rewound"])
@pytest.mark.parametrize("held_by", ["queue", "freeze"])
async def test_it_starts_only_with_its_approval_on_the_branch(world, held_by, damage):
    await hold_production(world, held_by)
    issue = await world.waiting()
    before_the_approval = world.repo.head(STATE_BRANCH)
    await issue.say("/nax approve")
    sent_before = len(world.dispatches)
    assert (await issue.run()).open_job.hold.kind == held_by

    world.repo.set_branch(STATE_BRANCH, before_the_approval if damage == "rewound" else None)
    await end_the_hold(world, held_by)

    [deploy] = world.dispatches[sent_before:]
    assert [one["status"] for one in issue.artifacts(deploy.branch_heads[STATE_BRANCH])] == ["approved"]


async def test_a_pull_request_that_was_closed_unheard_in_the_queue_is_not_deployed(world):
    await hold_production(world, "queue")
    pull = await world.waiting(on=world.pull())
    await pull.say("/nax approve")

    await close_unheard(world, pull)
    await world.finish()

    assert (await pull.status(), len(world.dispatches)) == ("cancelled", 1)


async def test_a_pull_request_that_is_closed_unheard_during_the_commit_is_not_deployed(world):
    freeze(world)
    pull = await world.waiting(on=world.pull())
    await pull.say("/nax approve")
    world.github.fail(*COMMIT, times=None)
    await world.wait(UNTIL_THE_FREEZE_ENDS)

    await close_unheard(world, pull)
    world.github.heal()
    await world.wait(10)

    assert (await pull.status(), len(world.dispatches)) == ("cancelled", 0)


async def test_an_approval_that_lapses_during_the_commit_is_asked_for_again(world):
    first = await world.waiting(SHIP, "environments: {production: {approval: {validFor: 1h}}}")
    second = await world.waiting()
    await first.say("/nax approve")
    await second.say("/nax approve")
    world.github.after(*COMMIT, lambda: world.github.fail(*COMMIT, times=None))
    await world.finish()
    assert (await second.run()).log[-1].what == "resumed"

    await world.wait(7200)
    world.github.heal()
    await world.wait(120, steps=2)

    assert (await second.status(), len(world.dispatches)) == ("awaiting_human", 1)


async def test_a_protection_rule_keeps_its_turn_through_a_fault_after_the_commit(world):
    freeze(world)
    older = await deploying(world)
    await newest_issue(world).say("/nax approve")
    await world.wait(5)
    await (await world.waiting()).say("/nax approve")
    world.github.before(*COMMIT, lambda: world.github.fail("GET", f"/runs/{older.id}/.*jobs", times=3))

    await world.wait(UNTIL_THE_FREEZE_ENDS)
    await world.wait(30, steps=5)

    assert (states(older), world.dispatches) == (["approved"], [])


async def test_a_gate_that_is_rerun_by_hand_passes_after_the_commit_and_keeps_its_turn(world):
    freeze(world)
    older = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()
    await older.thread("deploy").say("/nax approve")
    await world.wait(5)
    newer = await world.waiting()
    world.add_flow(SHIP, settings=NO_RULES)
    older.rerun("deploy")
    assert (await older.ask("deploy")).body["askAgainIn"]

    await world.settle()
    await newer.say("/nax approve")

    assert (await older.ask("deploy")).body["passed"]
    assert not world.dispatches
