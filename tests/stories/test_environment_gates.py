"""An environment's gate stands before every job that deploys to it, whatever the flow or the workflow says."""

import pytest
from jobs import run_in_job
from pipelines import Pipeline
from world import World

POLICY = """
environments:
  production:
    approval: {approvers: [acme/ops], count: 2, preventSelfApproval: true}
    refs: [main, "v*"]
  staging: {}
"""
SHIP = "id: ship, type: workflow, workflow: deploy.yml, environment: production"
WITH_TICKET = 'inputs: {ticket: "${ticket}"}'
CHECK = "id: check, type: workflow, workflow: deploy.yml"


@pytest.fixture
async def world(tmp_path):
    async with World(tmp_path, policy_repo="acme/policy") as world:
        world.policy = world.github.create_repo("acme/policy", files={".github/nax.yml": POLICY})
        world.github.install(owner="acme", repos=[world.repo, world.policy])
        world.github.team("acme/ops", ["noor", "omar"])
        await world.settle()
        yield world


def flow(*steps):
    return "steps:\n" + "".join(f"  - {{{step}}}\n" for step in steps)


async def both_approve(issue):
    await issue.say("/nax approve", by="noor")
    await issue.say("/nax approve", by="omar")


async def verify(world, environment="production"):
    job = world.dispatches[-1]
    return await run_in_job(world, job, "verify", "--ticket", job.inputs["ticket"], "--environment", environment)


async def test_a_flow_with_no_human_step_waits_for_the_organizations_two_approvers(world):
    weaker = "approval: {approvers: [mia], count: 1, timeout: 1h, onTimeout: continue}"
    issue = await world.waiting(flow(f"{SHIP}, {WITH_TICKET}"), settings=weaker)
    assert issue.headline == "Waiting for human: Deploy to production"
    assert "`acme/policy` requires this approval" in issue.card

    await issue.say("/nax approve", by="mia")
    await issue.say("/nax approve", by="ada")
    await issue.say("/nax approve", by="noor")
    await world.wait(2 * 3600)
    await world.restart()
    assert not world.dispatches

    await issue.say("/nax approve", by="omar")
    ended = await verify(world, " Production ")
    assert ended.status == 0, ended.log
    await world.finish()
    assert await issue.status() == "completed"
    assert [vote["by"] for vote in issue.artifacts()[0]["responses"]] == ["noor", "omar"]


@pytest.mark.parametrize("key", ["", ", environment: staging"])
async def test_a_flow_that_omits_the_environment_or_names_another_is_stopped_by_verify(world, key):
    issue = await world.waiting(flow(f"id: ship, type: workflow, workflow: deploy.yml, {WITH_TICKET}{key}"))
    if key:
        await issue.say("/nax approve")

    ended = await verify(world)
    assert (ended.status, ended.outputs) == (1, "")
    assert "has not passed the gate of the environment `production`" in ended.log
    assert "`environment` is empty" in (await verify(world, "")).log


@pytest.mark.parametrize("weaker", [{"approvers": ["mia"]}, {"count": 1}, {"flow": "deploy"}])
@pytest.mark.parametrize("gate", [{"name": "Production"}, {"name": "ship", "environment": "production"}])
async def test_a_gate_cannot_name_its_own_approvers(world, gate, weaker):
    pipeline = await Pipeline(world, {"deploy": []}, {"deploy": gate | weaker}).play()
    assert "Remove `approvers`, `count` and `flow`" in str(pipeline.answers["deploy"].body)
    assert (pipeline.did, world.repo.issues) == ([], {})


async def test_a_gate_takes_the_rules_of_the_environment_with_its_name(world):
    pipeline = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()
    issue = pipeline.thread("deploy")
    await issue.say("/nax approve", by="ada")
    await issue.say("/nax approve", by="noor")
    assert (await pipeline.play()).did == []

    pipeline.failing.add("deploy")
    await issue.say("/nax approve", by="omar")
    await pipeline.play()
    pipeline.failing.clear()
    await issue.say("/nax retry")
    assert (await pipeline.play()).did == ["deploy"]
    assert pipeline.answers["deploy"].body["passed"]["environment"] == "production"


async def test_a_gate_is_refused_for_an_unknown_environment_or_another_ref(world):
    async def refusal(gate, claims=(), **options):
        pipeline = Pipeline(world, {"deploy": []}, {"deploy": gate}, **options)
        pipeline.claims.update(claims)
        answer = (await pipeline.play()).answers["deploy"]
        assert answer.status >= 400
        return str(answer.body)

    gate, pull = {"name": "production"}, world.pull()
    world.repo.git.set_ref("refs/tags/main", world.repo.push({"x": "1"}, "feature"))
    assert "Did you mean `production`" in await refusal({"name": "ship", "environment": "prodution"})
    assert "not from `refs/heads/feature`" in await refusal(gate, ref="feature")
    assert "not from `refs/tags/main`" in await refusal(gate, ref="refs/tags/main")
    assert "not from `refs/pull/" in await refusal(gate, pull=pull)
    on_the_base = {"ref": "refs/heads/main", "sha": world.repo.head(), "head_ref": pull.branch}
    assert "was not found there" in await refusal(gate, on_the_base, pull=pull, event="pull_request_target")
    assert not pull.cards


@pytest.mark.parametrize(
    ("first", "how"),
    [
        ("id: own, type: human, approval: {onApprove: ship}", "/nax approve"),
        ("id: own, type: human, approval: {onReject: ship}", "/nax reject too risky"),
        ("id: own, type: human, approval: {timeout: 1h, onTimeout: ship}", "wait"),
        ("id: ship-production, type: human", "/nax approve"),
        ('id: own, type: human, if: "${run.id} == never", next: ship', "skipped"),
        (f"{CHECK}, next: ship", "success"),
        (f"{CHECK}, onFailure: ship", "failure"),
    ],
)
async def test_no_route_goes_round_the_gate(world, first, how):
    issue = await world.waiting(flow(first, SHIP))
    if how.startswith("/nax"):
        await issue.say(how)
    elif how in ("success", "failure"):
        await world.finish(how)
    await world.wait(2 * 3600, steps=2)
    assert issue.headline == "Waiting for human: Deploy to production"

    await issue.say("/nax reject not today", by="noor")
    run = await issue.run()
    assert run.status == "stopped"
    assert not [job for job in run.jobs if job.step_id == "ship"]


async def test_a_skipped_step_asks_nobody(world):
    issue = await world.waiting(flow(f'{SHIP}, if: "${{run.id}} == never"'))
    assert (await issue.status(), issue.cards, world.dispatches) == ("completed", [], [])


async def test_an_approval_covers_attempts_but_not_a_route_back_to_the_step(world):
    issue = await world.waiting(flow(f"{SHIP}, attempts: 2, onFailure: ship"))
    await both_approve(issue)
    await world.finish("failure")
    assert (len(issue.cards), len(world.dispatches)) == (1, 2)
    await world.finish("failure")
    assert (len(issue.cards), len(world.dispatches)) == (2, 2)
    await both_approve(issue)
    assert len(world.dispatches) == 3


async def test_the_card_shows_the_dispatch_as_text_and_survives_a_lost_database(world):
    issue = await world.waiting(flow("id: own, type: human", f'{SHIP}, inputs: {{note: "${{steps.own.comment}}"}}'))
    await issue.say("/nax approve fine\nref: v9 @ada")
    assert 'note: "fine\\nref: v9 ' in issue.card

    await world.lose_database()
    await world.restart()
    await both_approve(issue)
    assert world.dispatches[-1].inputs["note"] == "fine\nref: v9 @ada"


async def test_an_unmerged_head_is_not_deployed_until_it_is_merged(world):
    world.add_flow(flow(f"{SHIP}, {WITH_TICKET}"))
    pull = await world.waiting(on=world.pull())
    await both_approve(pull)
    assert "was not found there" in (await pull.run()).failure.cause
    assert not world.dispatches

    pull.merge()
    await pull.say("/nax retry")
    assert (len(pull.cards), len(world.dispatches)) == (1, 1)


async def test_a_ref_that_is_not_allowed_fails_before_anyone_is_asked(world):
    world.add_flow(flow(f"{SHIP}, ref: feature"))
    assert "flow.yml:2" in await world.issue().say("/nax run deploy")

    issue = await world.waiting(flow("id: own, type: human", f'{SHIP}, ref: "${{steps.own.comment}}"'))
    await issue.say("/nax approve feature")
    assert "not from `feature`" in (await issue.run()).failure.cause
    assert (len(issue.cards), world.dispatches) == (1, [])


async def test_a_tag_cannot_pose_as_an_allowed_branch(world):
    issue = await world.waiting(flow(SHIP))
    world.repo.git.set_ref("refs/tags/main", world.repo.push({"x": "1"}, "feature"))
    await both_approve(issue)
    assert "not from `refs/tags/main`" in (await issue.run()).failure.cause
    assert not world.dispatches


async def test_nothing_starts_without_the_rules_and_other_flows_never_read_them(world):
    world.add_flow(flow(SHIP.replace("production", "prodution")))
    reply = await world.issue().say("/nax run deploy")
    assert "flow.yml:2" in reply
    assert "Did you mean `production`" in reply

    world.policy.push({".github/nax.yml": "environments: ["})
    world.add_flow(flow(SHIP))
    assert "acme/policy/.github/nax.yml" in await world.issue().say("/nax run deploy")
    pipeline = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()
    assert "cannot be read" in str(pipeline.answers["deploy"].body)

    before = len(world.github.requests)
    issue = await world.waiting(flow("id: own, type: human", CHECK))
    await issue.say("/nax approve")
    assert len(world.dispatches) == 1
    paths = [made.path for made in world.github.requests[before:]]
    assert not [path for path in paths if "acme/policy" in path or "/compare/" in path or "/commits/" in path]
