"""The pull request that a run opened is a place to answer it, and closing it ends the run."""

from contextlib import contextmanager

import pytest
from jobs import add_agent_flow, call, python, work
from test_agents import pull_requests
from world import Thread

CODER = python("open('log.txt', 'a').write('x'); print('Wrote it.')")
IMPLEMENT = "{id: implement, prompt: task.md, agents: [coder], publish: pull-request}"
POLISH = IMPLEMENT.replace("implement", "polish")
REVIEW = "{id: review, type: human, approval: {onRequestChanges: implement}}"
SHIP = '{id: ship, type: workflow, workflow: deploy.yml, inputs: {sha: "${run.sha}"}}'


async def published(world, *following):
    add_agent_flow(world, f"steps: [{', '.join([IMPLEMENT, *(following or (REVIEW, SHIP))])}]", {"coder": CODER})
    issue = await world.waiting()
    await work(world)
    await world.wait(2)
    return issue, Thread(world, world.repo, pull_requests(world)[0])


@contextmanager
def losing_webhooks(world, lost=True):
    world.github.webhooks.dropping = lost
    yield
    world.github.webhooks.dropping = False


async def test_commands_on_the_pull_request_reach_its_run_and_each_card_is_linked_once(world):
    issue, pull = await published(world)
    assert "`/nax approve`" in await pull.say("/nax status")
    assert "write" in await pull.say("/nax approve", by="rita")

    await pull.say("/nax changes Handle the empty case")
    await work(world)
    await world.restart()
    assert len(pull.notices) == len(issue.cards) == 2
    for link, card in zip(pull.notices, issue.cards, strict=True):
        assert f"/issues/{issue.number}#issuecomment-{card.id})" in link

    assert "Approved" in await pull.say("/nax approve", by="noor")
    assert "already" in await issue.say("/nax approve", by="omar")
    await world.finish()
    assert [run.inputs["sha"] for run in world.dispatches[2:]] == [pull.head]
    assert "complete" in await pull.say("/nax status")


@pytest.mark.parametrize("first", ["issue", "pull"])
async def test_a_lost_rejection_in_one_place_goes_before_an_approval_in_the_other(world, first):
    issue, pull = await published(world)
    earlier, later = (issue, pull) if first == "issue" else (pull, issue)
    with losing_webhooks(world):
        rejection = earlier.type("/nax reject Not this way", by="omar")

    await later.say("/nax approve", by="noor")

    assert [artifact["status"] for artifact in issue.artifacts()] == ["rejected"]
    assert "Rejected" in earlier.reply_to(rejection)
    assert len(world.dispatches) == 1


async def test_a_second_run_on_the_pull_request_makes_commands_there_need_a_handle(world):
    issue, pull = await published(world)
    await world.waiting("steps: [{id: gate, type: human}]", on=pull)
    assert "`/nax deploy-2 approve`" in pull.card

    assert "deploy-2" in await pull.say("/nax approve", by="noor")
    assert await issue.status() == await pull.status() == "awaiting_human"
    await pull.say("/nax deploy approve", by="noor")
    assert (await issue.status(), await pull.status()) == ("running", "awaiting_human")


@pytest.mark.parametrize("lost", [False, True])
@pytest.mark.parametrize("during", ["review", "agent", "staging"])
async def test_a_close_without_a_merge_ships_nothing(world, during, lost):
    issue, pull = await published(world, REVIEW, SHIP.replace("ship", "staging"), SHIP)
    if during != "review":
        await issue.say("/nax changes Again" if during == "agent" else "/nax approve")
    sent = len(world.dispatches)
    with losing_webhooks(world, lost):
        pull.close(by="mia")
    await world.wait(2)

    if during == "staging":
        assert await issue.status() == "running"
        await world.finish()
    elif lost:
        await (work(world) if during == "agent" else issue.say("/nax approve"))

    run = await issue.run()
    assert (run.status, len(world.dispatches), len(pull_requests(world))) == ("cancelled", sent, 1)
    assert any("closed without being merged" in (entry.detail or "") for entry in run.log)


async def test_a_merge_leaves_the_run_to_be_answered(world):
    issue, pull = await published(world)
    pull.merge(by="mia")
    await pull.say("/nax approve", by="noor")
    await world.finish()
    assert await issue.status() == "completed"


@pytest.mark.parametrize(
    ("answer", "following"),
    [("changes Again", [SHIP]), ("approve", [POLISH, "{id: last, type: human}", SHIP])],
    ids=["sent-back", "asked-again"],
)
async def test_a_retry_after_a_persons_push_builds_on_it(world, answer, following):
    issue, pull = await published(world, REVIEW, *following)
    await pull.say(f"/nax {answer}")
    with losing_webhooks(world):
        pull.push({"by-hand.txt": "x"})
    await work(world)
    assert await issue.status() == "failed"

    await pull.say("/nax retry")
    await work(world)

    files = world.repo.files(pull.head)
    assert (await issue.status(), files["log.txt"], files["by-hand.txt"]) == ("awaiting_human", b"xx", b"x")


@pytest.mark.parametrize(
    "following",
    [[SHIP], ["{id: notes, prompt: task.md, agents: [coder]}"], [POLISH, SHIP]],
    ids=["workflow", "agent", "publishes-and-ships"],
)
async def test_a_retry_never_moves_a_step_that_carries_out_an_approval(world, following):
    issue, pull = await published(world, REVIEW, *following)
    approved = pull.head
    await pull.say("/nax approve")
    pull.push({"unseen.txt": "x"})
    if following != [SHIP]:
        await call(world, world.dispatches[-1], "claim")
    await world.finish("failure")

    assert "Retrying" in await pull.say("/nax retry")

    run = await issue.run()
    assert (run.sha, run.open_job.sha) == (approved, approved)


async def test_all_agents_run_again_when_a_retry_moves_to_a_new_head(world):
    agents = {"ann": "echo $NAX_SHA", "bob": "cat fixed.txt"}
    add_agent_flow(world, "steps: [{id: look, prompt: task.md, agents: [ann, bob]}]", agents)
    pull = await world.waiting(on=world.pull())
    await work(world)
    fixed = pull.push({"fixed.txt": "Fixed."})

    await pull.say("/nax retry")
    await work(world)

    assert (await pull.status(), pull.record()["steps/02-look/ann.md"].decode().strip()) == ("completed", fixed)


async def test_a_retry_never_moves_to_a_forks_new_commit(world):
    add_agent_flow(world, "steps: [{id: look, prompt: task.md, agents: [coder]}]", {"coder": CODER})
    world.repo.push({".github/nax.yml": "{agents: {coder: coder}, allowForks: true}"})
    pull = await world.waiting(on=world.pull(by="stranger", fork=True))
    seen = pull.head
    await call(world, world.dispatches[-1], "claim")
    await world.finish("failure")
    pull.push({"unseen.txt": "x"}, by="stranger")

    assert "Retrying" in await pull.say("/nax retry")

    assert (await pull.run()).open_job.sha == seen != pull.head


async def test_a_retry_never_moves_a_patch_to_a_commit_that_it_was_not_made_for(world):
    flow = "steps: [{id: fix, prompt: task.md, agents: [coder]}, {id: push, patch: fix, publish: pull-request}]"
    add_agent_flow(world, flow, {"coder": CODER})
    pull = await world.waiting(on=world.pull())
    base = pull.head
    await work(world)
    await call(world, world.dispatches[-1], "claim")
    await world.finish("failure")
    pull.push({"unseen.txt": "x"})

    assert "Retrying" in await pull.say("/nax retry")

    assert (await pull.run()).open_job.sha == base != pull.head
