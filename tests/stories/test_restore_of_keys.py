"""After the database is lost, an older release still does not land on top of a newer one that has finished."""

import pytest
from test_gating import start
from world import DEPLOY_WORKFLOW, STATE_BRANCH


@pytest.fixture
async def world(world):
    world.repo.push({".github/workflows/plan.yml": DEPLOY_WORKFLOW})
    return world


async def release(world):
    _, _, issue = await start(world, key="shop")
    await issue.say("/nax approve")
    await world.finish()
    return issue


async def test_an_older_job_cannot_start_after_a_newer_release_and_a_new_job_can(world):
    first = await release(world)
    slow_job = world.repo.run_workflow("plan.yml", by="mia")
    await release(world)

    await world.lose_database()
    await world.restart()
    status, error, _ = await start(world, slow_job, key="shop")

    assert (status != 200, "A later job" in str(error), await first.run()) == (True, True, None)
    await release(world)
    assert len(world.dispatches) == 3


async def test_an_older_run_whose_end_is_not_on_the_branch_cannot_be_retried_over_a_newer_release(world):
    _, _, older = await start(world, key="shop")
    await older.say("/nax approve")
    await world.finish("failure")
    while_failed = world.repo.files(STATE_BRANCH)
    await release(world)
    _, _, rejected = await start(world, key="shop")
    await rejected.say("/nax reject Not this one")
    world.repo.push(while_failed, branch=STATE_BRANCH)

    await world.lose_database()
    await world.restart()
    reply = await older.say("/nax retry")

    assert (len(world.dispatches), "A later job" in reply) == (2, True)
