"""A job that has waited is committed again before it starts, and keeps its turn and its safeguards meanwhile."""

from datetime import timedelta

import pytest
from pipelines import Pipeline
from test_protection_rules import deploying, newest_issue, states
from world import STATE_BRANCH

from nax_app.sandbox import Fault

SHIP = "steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: production}]"
NO_RULES = "environments: {production: {}}"
COMMIT = ("POST", r"/graphql$")
UNTIL_THE_FREEZE_ENDS = 2 * 86400


def freeze(world):
    today = world.github.clock.now().date()
    dates = f"{{from: {today}, to: {today + timedelta(days=1)}}}"
    world.add_flow(SHIP, settings=f"environments: {{production: {{freezes: [{dates}], override: [mia]}}}}")


async def hold_production(world, held_by):
    if held_by == "freeze":
        freeze(world)
    else:
        await (await world.waiting(SHIP, NO_RULES)).say("/nax approve")


async def end_the_hold(world, held_by):
    await (world.wait(UNTIL_THE_FREEZE_ENDS) if held_by == "freeze" else world.finish())


async def close_unheard(world, pull):
    """The webhook of the close does not arrive."""
    world.github.webhooks.dropping = True
    pull.close(by="mia")
    await world.wait(2)
    world.github.webhooks.dropping = False


async def approve_a_deployment_and_a_newer_run(world):
    """Return the Actions run of the deployment, which waits for the App as a protection rule."""
    deployment = await deploying(world)
    await newest_issue(world).say("/nax approve")
    await world.wait(5)
    await (await world.waiting()).say("/nax approve")
    return deployment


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
    older = await approve_a_deployment_and_a_newer_run(world)
    world.github.before(*COMMIT, lambda: world.github.fail("GET", f"/runs/{older.id}/.*jobs", times=3))

    await world.wait(UNTIL_THE_FREEZE_ENDS)
    await world.wait(30, steps=5)

    assert (states(older), world.dispatches) == (["approved"], [])


async def test_an_outage_early_in_a_freeze_does_not_cost_a_job_its_turn_at_the_end(world):
    freeze(world)
    older = await approve_a_deployment_and_a_newer_run(world)
    world.github.fail("GET", "^/repos/", times=None)
    await world.wait(600)
    world.github.heal()
    await world.wait(7200, steps=2)

    world.github.fail("GET", f"/runs/{older.id}/.*jobs", times=3)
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


@pytest.mark.parametrize("is_overridden", [False, True])
async def test_a_gate_that_waits_hours_for_its_actions_run_passes_with_its_approval_on_the_branch(world, is_overridden):
    if is_overridden:
        freeze(world)
    pipeline = await Pipeline(world, {"deploy": [], "other": []}, {"deploy": {"name": "production"}}).play()
    thread, before_the_approval = pipeline.thread("deploy"), world.repo.head(STATE_BRANCH)
    if is_overridden:
        await thread.say("/nax approve")
    pipeline.rerun("other")
    await thread.say("/nax override Checkout is down" if is_overridden else "/nax approve")
    await world.wait(3 * 3600, steps=3)

    world.repo.set_branch(STATE_BRANCH, before_the_approval)
    await pipeline.play(only=["other"])

    assert (await pipeline.ask("deploy")).body["passed"]
    assert [one["status"] for one in thread.artifacts()] == ["approved"]
    assert [entry.what for entry in (await thread.run()).log].count("resumed") == 1


async def test_a_dispatch_that_was_put_off_for_an_hour_starts_with_its_approval_on_the_branch(world):
    issue = await world.waiting(SHIP, NO_RULES)
    before_the_approval = world.repo.head(STATE_BRANCH)
    world.github.after(*COMMIT, lambda: world.github.fail("POST", "/dispatches$", Fault.PRIMARY_LIMIT))
    await issue.say("/nax approve")
    assert not world.dispatches

    world.repo.set_branch(STATE_BRANCH, before_the_approval)
    await world.wait(3600)

    [deploy] = world.dispatches
    assert [one["status"] for one in issue.artifacts(deploy.branch_heads[STATE_BRANCH])] == ["approved"]


async def test_a_protection_rule_rejects_a_pull_request_that_was_closed_unheard_in_the_queue(world):
    await hold_production(world, "queue")
    await world.wait(5)
    pull = world.pull()
    deployment = await deploying(world, event="pull_request", pull=pull.issue)
    await pull.say("/nax approve")
    assert (await pull.run()).open_job.hold.kind == "queue"

    await close_unheard(world, pull)
    await world.finish()
    await world.wait(10)

    assert (await pull.status(), states(deployment)) == ("cancelled", ["rejected"])


async def test_a_protection_rule_keeps_its_turn_through_a_fault_at_the_end_of_the_queue(world):
    await hold_production(world, "queue")
    await world.wait(5)
    older = await approve_a_deployment_and_a_newer_run(world)

    world.github.fail("GET", f"/runs/{older.id}/.*jobs", times=3)
    await world.finish()
    await world.wait(30, steps=5)

    assert (states(older), len(world.dispatches)) == (["approved"], 1)


async def test_a_protection_rule_keeps_its_turn_through_a_fault_after_a_slow_commit(world):
    freeze(world)
    older = await approve_a_deployment_and_a_newer_run(world)
    world.github.fail(*COMMIT, times=None)
    await world.wait(UNTIL_THE_FREEZE_ENDS)
    await world.wait(420, steps=7)

    world.github.heal()
    world.github.fail("GET", f"/runs/{older.id}/.*jobs", times=3)
    await world.wait(120, steps=20)

    assert (states(older), world.dispatches) == (["approved"], [])


async def test_a_job_behind_one_whose_looks_fail_waits_without_committing_again_and_again(world):
    world.add_flow(SHIP, settings=NO_RULES)
    older = await deploying(world)
    thread = newest_issue(world)
    await world.wait(5)
    newer = await world.waiting()
    world.github.fail("GET", f"/runs/{older.id}/.*jobs", times=None)
    await thread.say("/nax approve")
    delays = [6] * 10  # each is longer than the pause between two failed looks

    def slow_down():
        world.github.clock.advance(delays.pop())
        if delays:
            world.github.after(*COMMIT, lambda: world.github.before(*COMMIT, slow_down))

    world.github.before(*COMMIT, slow_down)
    await newer.say("/nax approve")
    await world.wait(60, steps=10)

    run = await newer.run()
    assert run.open_job.hold.behind == (await thread.run()).id
    assert "resumed" not in [entry.what for entry in run.log]


@pytest.mark.parametrize("older", ["gate", "protection rule"])
async def test_a_job_whose_actions_run_cannot_be_read_holds_up_the_queue_for_an_hour_only(world, older):
    world.add_flow(SHIP, settings=NO_RULES)
    if older == "gate":
        actions_run = (await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()).run
    else:
        actions_run = await deploying(world)
    world.github.fail("GET", f"/runs/{actions_run.id}/.*jobs", times=None)
    await newest_issue(world).say("/nax approve")
    await world.wait(5)
    await (await world.waiting()).say("/nax approve")

    await world.wait(3000, steps=2)
    assert not world.dispatches
    await world.wait(1000, steps=2)
    assert len(world.dispatches) == 1


async def test_a_restored_protection_rule_that_is_stopped_frees_its_environment(world):
    first = await world.waiting(SHIP, "environments: {production: {approval: {validFor: 1h}}}")
    await first.say("/nax approve")
    await world.wait(5)
    pull = world.pull()
    deployment = await deploying(world, event="pull_request", pull=pull.issue)
    await pull.say("/nax approve")
    await world.wait(7200)
    await world.finish()
    await pull.say("/nax approve")  # the first approval lapsed in the queue
    assert states(deployment) == ["approved"]
    await world.lose_database()
    await world.start()
    await world.settle()

    await pull.say("/nax stop")
    for job in deployment.jobs:
        job.finish("success")
    await world.wait(600)
    await (await world.waiting()).say("/nax approve")

    assert len(world.dispatches) == 2
