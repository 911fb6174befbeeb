"""Nothing more is deployed for a pull request that was closed without a merge."""

import pytest
from test_gating import start
from world import DEPLOY_WORKFLOW

GATE = "{id: second, type: human}"
UNGATED = "{id: production, type: workflow, workflow: deploy.yml}"


def staging_then(step):
    return f"steps: [{{id: first, type: human}}, {{id: staging, type: workflow, workflow: deploy.yml}}, {step}]"


def on(pull):
    return {"ref": f"refs/pull/{pull.number}/merge", "sha": pull.head}


@pytest.fixture
async def world(world):
    world.repo.push({".github/workflows/plan.yml": DEPLOY_WORKFLOW})
    return world


async def test_only_a_workflow_that_began_after_the_close_may_start_a_run(world):
    pull = world.pull()
    slow_job = world.repo.run_workflow("plan.yml", by="mia")
    await world.wait(2)
    pull.close(by="mia")
    await world.wait(2)

    for issue in None, pull.number:
        status, answer, _ = await start(world, slow_job, on(pull), issue=issue)
        assert (status, answer.get("code")) == (409, "PULL_CLOSED")
    assert len(world.repo.issues) == 1

    for issue in None, pull.number:
        _, _, waiting = await start(world, claims=on(pull), issue=issue)
        await waiting.say("/nax approve", by="noor")
    assert len(world.dispatches) == 2


@pytest.mark.parametrize("following", [GATE, UNGATED])
@pytest.mark.parametrize(
    ("where", "delivered"),
    [("elsewhere", True), ("elsewhere", False), ("pull", False), ("command", True), ("command", False)],
)
async def test_a_close_lets_the_deploy_finish_and_nothing_follows(world, where, delivered, following):
    world.add_flow(staging_then(following))
    pull = world.pull()
    if where == "command":
        issue = await world.waiting(on=pull)
    else:
        _, _, issue = await start(world, claims=on(pull), issue=pull.number if where == "pull" else None)
    await issue.say("/nax approve", by="noor")
    world.github.webhooks.dropping = not delivered
    pull.close(by="mia")
    world.github.webhooks.dropping = False
    await world.wait(2)
    assert await issue.status() == "running"

    await world.finish()
    if delivered:
        assert len(issue.cards) == 1
    elif following == GATE:
        await issue.say("/nax approve", by="noor")

    run = await issue.run()
    assert (run.status, run.jobs[0].outcome, len(world.dispatches)) == ("cancelled", "succeeded", 1)


@pytest.mark.parametrize("delivered", [True, False])
async def test_a_close_does_not_cut_short_a_deploy_that_a_comment_started_with_no_gate(world, delivered):
    pull = await world.waiting(f"steps: [{UNGATED.replace('production', 'staging')}, {UNGATED}]", on=world.pull())
    await world.wait(2)
    world.github.webhooks.dropping = not delivered
    pull.close(by="mia")
    world.github.webhooks.dropping = False
    await world.wait(2)
    assert await pull.status() == "running"

    await world.finish()

    assert (await pull.status(), len(world.dispatches)) == ("cancelled", 1)


async def test_a_merge_lets_the_run_go_on(world):
    world.add_flow(staging_then(UNGATED))
    pull = world.pull()
    _, _, issue = await start(world, claims=on(pull))
    await issue.say("/nax approve", by="noor")
    pull.merge(by="mia")
    await world.finish()
    await world.finish()

    assert (await issue.status(), len(world.dispatches)) == ("completed", 2)


@pytest.mark.parametrize("named", [True, False])
async def test_a_job_on_pull_request_target_is_bound_to_its_pull_request(world, named):
    pull = world.pull()
    claims = {"event_name": "pull_request_target", "head_ref": pull.branch}
    number = pull.number if named else None

    status, answer, _ = await start(world, claims=claims | {"head_ref": "another"}, issue=number)
    assert (status, answer.get("code")) == (409, "PULL_NOT_NAMED")

    _, _, issue = await start(world, claims=claims, issue=number, inputs={"plan": "1 to add"})
    pull.push({"search.py": "2"})
    await issue.say("/nax approve", by="noor")
    assert (await issue.status(), world.dispatches) == ("cancelled", [])


@pytest.mark.parametrize("delivered", [True, False])
@pytest.mark.parametrize("how", ["its outside author closes it", "it is merged"])
async def test_a_run_that_a_writer_started_goes_on_when(world, how, delivered):
    pull = world.pull(by="stranger", fork=True)
    await world.waiting(staging_then(UNGATED), settings="allowForks: true", on=pull)
    await pull.say("/nax approve", by="noor")
    await world.wait(2)
    world.github.webhooks.dropping = not delivered
    pull.merge(by="mia") if how == "it is merged" else pull.close(by="stranger")
    world.github.webhooks.dropping = False
    await world.wait(2)

    await world.finish()
    await world.finish()

    assert (await pull.status(), len(world.dispatches)) == ("completed", 2)


async def test_a_failed_run_that_a_comment_started_can_be_retried_after_a_close(world):
    pull = await world.waiting(staging_then(UNGATED), on=world.pull())
    await pull.say("/nax approve", by="noor")
    await world.finish("failure")
    pull.close(by="mia")
    await world.wait(2)

    assert "Retrying" in await pull.say("/nax retry")
    await world.finish()
    await world.finish()

    assert (await pull.status(), len(world.dispatches)) == ("completed", 3)
