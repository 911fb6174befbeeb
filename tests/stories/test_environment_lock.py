"""One deploy at a time in an environment, oldest first, and never an older run on top of a newer one."""

import pytest
from pipelines import Pipeline
from rest import Caller
from test_gate_surfaces import pages
from world import World

SETTINGS = "environments: {production: {approval: {approvers: [noor]}}, staging: {approval: {approvers: [noor]}}}"


def flow(environment="production"):
    return f"steps: [{{id: ship, type: workflow, workflow: deploy.yml, environment: {environment}}}]"


async def started(world, count):
    world.add_flow(flow(), settings=SETTINGS)
    return [await world.waiting() for _ in range(count)]


async def approve(*issues):
    for issue in issues:
        await issue.say("/nax approve", by="noor")


async def statuses(*issues):
    return [await issue.status() for issue in issues]


async def behind(issue):
    return f"queued behind run [`{(await issue.run()).id}`]"


async def test_runs_queue_by_age_and_the_card_names_the_run_ahead(world):
    first, second, third = await started(world, 3)
    await approve(first, third)
    assert await behind(first) in third.card
    await approve(second)
    await world.wait(3)

    assert len(world.dispatches) == 1
    assert await behind(first) in second.card
    assert await behind(second) in third.card
    assert await behind(second) in await third.say("/nax status")
    path, ahead = f"/runs/{(await third.run()).id}", (await second.run()).id
    hold = (await Caller(world, "noor")("GET", path)).data["timeline"][-1]["job"]["hold"]
    assert (hold["kind"], hold["behind"]) == ("queue", ahead)
    [page] = await pages(world, "noor", path)
    assert f"queued behind run <code>{ahead}</code>" in page
    assert (f'href="/runs/{ahead}"' in page, "<span>reached <time" in page) == (True, True)

    world.add_flow(flow("staging"), name="preview")
    elsewhere = world.issue()
    await elsewhere.say("/nax run preview")
    await approve(elsewhere)
    await world.finish()
    assert (await elsewhere.status(), len(world.dispatches)) == ("completed", 2)

    world.dispatches[0].finish("success")
    await world.wait(1)
    assert (await second.run()).open_job.actions_run.id == world.dispatches[2].id
    assert "queued" not in second.card
    await world.finish()
    await world.finish()
    assert await statuses(first, second, third) == ["completed"] * 3


async def test_a_deploy_supersedes_older_runs_that_wait_or_are_retried(world):
    failed, waiting, newer, newest = await started(world, 4)
    await approve(failed)
    await world.finish("failure")
    await approve(newer)

    assert await statuses(failed, waiting, newer, newest) == ["failed", "cancelled", "running", "awaiting_human"]
    assert f"A newer run, {(await newer.run()).id}, has replaced it in production" in waiting.card
    await world.finish()
    await failed.say("/nax retry")
    assert (await failed.status(), len(world.dispatches)) == ("cancelled", 2)
    assert "has replaced it" in failed.notices[-1]


async def test_a_stopped_deploy_holds_the_environment_until_its_job_has_ended(world):
    first, second, third = await started(world, 3)
    await approve(first, second, third)
    await second.say("/nax stop", by="noor")
    assert await behind(first) in third.card

    world.github.fail("POST", "/cancel$", times=None)
    await first.say("/nax stop", by="noor")
    await world.wait(60, steps=3)
    assert len(world.dispatches) == 1
    world.dispatches[0].finish("success")
    await world.wait(1)
    assert len(world.dispatches) == 2


async def test_the_queue_moves_although_the_webhook_of_the_end_is_lost(world):
    first, second = await started(world, 2)
    await approve(first, second)
    world.app.webhook_url = f"{world.url}/nowhere"
    await world.finish()
    assert len(world.dispatches) == 1
    await world.wait(31)
    assert (await first.status(), len(world.dispatches)) == ("completed", 2)


async def test_a_dispatch_in_doubt_holds_the_environment_and_a_refused_one_does_not(world):
    oldest, refused, doubted, last = await started(world, 4)
    world.repo.disabled_workflows.add("deploy.yml")
    await approve(refused)
    world.repo.disabled_workflows.clear()
    assert await statuses(oldest, refused) == ["awaiting_human", "failed"]

    world.github.fail("POST", "/dispatches$")
    await approve(doubted, last)
    await world.wait(900, steps=15)
    assert (await doubted.status(), world.dispatches) == ("failed", [])
    assert await behind(doubted) in last.card

    await doubted.say("/nax retry")
    await world.wait(2, steps=2)
    await world.finish()
    await world.finish()
    assert await statuses(doubted, last) == ["completed"] * 2


async def test_a_gate_and_a_flow_share_the_lock_and_a_rerun_by_hand_cannot_jump_the_queue(world):
    [issue] = await started(world, 1)
    await approve(issue)
    pipeline = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()
    await approve(pipeline.thread("deploy"))
    assert await behind(issue) in pipeline.thread("deploy").card

    pipeline.rerun("deploy")
    assert (await pipeline.play()).did == []
    await world.finish()
    assert (await pipeline.ask("deploy")).body["passed"]

    later = await world.waiting()
    await approve(later)
    assert await behind(pipeline.thread("deploy")) in later.card
    pipeline.run.job("deploy").finish("success")
    await world.wait(1)
    assert len(world.dispatches) == 2


async def test_runs_that_wait_for_a_freeze_go_in_the_order_of_their_age(world):
    today = world.github.clock.now().date()
    frozen = f"environments: {{production: {{freezes: [{{from: {today}, to: {today}}}]}}}}"
    world.add_flow(flow(), settings=frozen)
    issues = [await world.waiting() for _ in range(3)]
    await approve(*reversed(issues))
    assert world.dispatches == []

    await world.wait(2 * 86400)
    for issue in issues:
        assert (await issue.run()).open_job.actions_run.id == world.dispatches[-1].id
        await world.finish()
    assert await statuses(*issues) == ["completed"] * 3


async def test_a_restore_rebuilds_the_lock(world):
    first, second = await started(world, 2)
    await approve(first)
    await world.lose_database()
    await world.restart()
    await approve(second)
    assert (await first.status(), len(world.dispatches)) == ("failed", 1)
    assert await behind(first) in second.card

    await world.finish()
    await first.say("/nax stop", by="noor")
    assert len(world.dispatches) == 2


async def test_a_restore_remembers_a_newer_deploy_that_has_finished(world):
    older, newer = await started(world, 2)
    await approve(older)
    await world.finish("failure")
    await approve(newer)
    await world.finish()
    await world.lose_database()
    await world.restart()

    await older.say("/nax retry")
    assert (await older.status(), len(world.dispatches)) == ("cancelled", 2)


@pytest.mark.both_databases
async def test_a_pruned_deploy_still_supersedes(tmp_path, database_url):
    async with World(tmp_path, database_url=database_url, retention_days=30) as world:
        older, newer = await started(world, 2)
        await approve(older)
        await world.finish("failure")
        await approve(newer)
        await world.finish()
        await world.wait(32 * 86400, steps=2)
        assert await newer.run() is None

        await older.say("/nax retry")
        assert (await older.status(), len(world.dispatches)) == ("cancelled", 2)


@pytest.mark.both_databases
async def test_the_metrics_give_the_age_of_the_oldest_run_in_each_state(world):
    await world.restart(metrics_token="t" * 32)
    failed, deploying, queued, _ = await started(world, 4)
    await approve(failed)
    await world.finish("failure")
    await world.wait(1000)
    await approve(deploying, queued)
    await world.wait(600, steps=2)

    async with world.http.get("/metrics", headers={"Authorization": f"Bearer {'t' * 32}"}) as response:
        lines = [line for line in (await response.text()).splitlines() if line.startswith("nax_oldest_run_age")]
    ages = {line.split('"')[1]: float(line.split()[-1]) for line in lines}
    assert ages == pytest.approx({"waiting": 1604, "queued": 600, "scheduled": 0, "failed": 1602}, abs=1.5)
