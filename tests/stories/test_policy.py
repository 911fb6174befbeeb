"""Where an environment's rules come from, who may hand on a seat, and who may stop a deploy."""

import pytest
from pipelines import Pipeline
from world import World, gated

from nax_app.core.state.run import load

SETTINGS = ".github/nax.yml"
POLICY = """\
environments:
  production:
    approval: {approvers: [acme/ops], delegation: false}
    window: {timeZone: Europe/Berlin}
"""
FLOW = 'steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: production, inputs: {sha: "${run.sha}"}}]'
OWN = "environments:\n  Production: {approval: {approvers: [mia]}}"


@pytest.fixture
async def world(tmp_path):
    async with World(tmp_path, policy_repo="Acme/Policy") as world:
        world.policy = world.github.create_repo("acme/policy", files={SETTINGS: POLICY})
        world.installation.add(world.policy)
        world.github.team("acme/ops", ["noor", "rita"])
        world.add_flow(FLOW)
        await world.settle()
        yield world


async def refusal(world):
    issue = world.issue()
    reply = await issue.say("/nax run deploy")
    assert await issue.run() is None
    return reply


async def test_no_fault_in_the_policy_lets_a_repository_write_its_own_rules(world):
    world.repo.push({SETTINGS: OWN})
    assert "nax.yml:2: `production` is defined in `Acme/Policy`" in await refusal(world)
    world.policy.push({SETTINGS: POLICY.replace("Berlin", "Berlim")})
    assert "acme/policy/.github/nax.yml:4: `Europe/Berlim` is not a time zone" in await refusal(world)
    world.policy.push({SETTINGS: None})
    assert "has no such file" in await refusal(world)
    assert "start the run again" in await refusal(world)
    world.policy.push({SETTINGS: POLICY})
    world.installation.remove(world.policy)
    await world.settle()
    assert "not installed on `Acme/Policy`" in await refusal(world)

    world.installation.add(world.policy)
    await world.settle()
    world.repo.push({SETTINGS: "environments: {staging: {}}"})
    assert "acme/ops" in (await world.waiting()).card


async def test_an_unknown_team_is_reported_with_its_line_before_anyone_waits(world):
    world.policy.push({SETTINGS: POLICY.replace("acme/ops", "noor, acme/opps")})
    expected = "acme/policy/.github/nax.yml:3: The team `acme/opps` does not exist"
    assert expected in await refusal(world)
    pipeline = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()
    assert expected in str(pipeline.answers["deploy"].body)


async def test_the_policy_holds_only_for_its_own_owner(world):
    await world.restart(allowed_owners="acme,other")
    repo = world.new_repo("other/shop")
    repo.push({SETTINGS: OWN, ".github/nax-flows/deploy/flow.yml": FLOW})
    world.github.install(owner="other", repos=[repo])
    issue = await world.waiting(on=world.issue(repo))
    await issue.say("/nax approve", by="mia")
    assert len(repo.workflow_runs) == 1


@pytest.mark.parametrize(
    ("flow", "settings"),
    [
        (FLOW, "approval: {delegation: true}"),
        (gated("{approvers: [noor], delegation: false}"), None),
        (gated("{approvers: [noor]}"), "approval: {delegation: false}"),
    ],
)
async def test_a_seat_cannot_be_handed_on_where_delegation_is_off(world, flow, settings):
    issue = await world.waiting(flow, settings)
    await world.lose_database()
    await world.restart()
    assert "`delegation: false`" in await issue.say("/nax delegate @omar", by="noor")
    await issue.say("/nax approve", by="omar")
    assert not world.dispatches
    await issue.say("/nax approve", by="noor")
    assert len(world.dispatches) == 1


@pytest.mark.parametrize("stopper", ["rita", "mia", "ada"])
async def test_only_an_approver_the_starter_or_an_admin_stops_a_deploy_under_way(world, stopper):
    issue = await world.waiting()
    await issue.say("/nax approve", by="noor")
    assert "Only `acme/ops`, whoever started the run or an admin" in await issue.say("/nax stop", by="max")
    await issue.label("nax:stop", by="omar")
    issue.close(by="omar")
    await world.settle()
    assert (await issue.status(), world.dispatches[0].conclusion) == ("running", None)
    await issue.say("/nax stop", by=stopper)
    assert await issue.status() == "stopped"


async def test_any_writer_stops_a_run_that_has_not_reached_the_environment(world):
    first, queued, asking = [await world.waiting() for _ in range(3)]
    for issue in (first, queued):
        await issue.say("/nax approve", by="noor")
    for issue in (queued, asking):
        await issue.say("/nax stop", by="omar")
        assert await issue.status() == "stopped"
    assert len(world.dispatches) == 1


async def test_a_gated_job_that_has_passed_is_a_deploy_under_way(world):
    pipeline = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()
    issue = pipeline.thread("deploy")
    await issue.say("/nax approve", by="noor")
    assert (await pipeline.ask("deploy")).body["passed"]
    assert "is under way" in await issue.say("/nax stop", by="omar")
    await issue.say("/nax stop", by="rita")
    assert await issue.status() == "stopped"


async def test_a_stored_run_opens_after_its_time_zone_is_withdrawn(world):
    issue = await world.waiting(settings="environments: {staging: {window: {timeZone: UTC}}}")
    stored = (await issue.run()).model_dump(mode="json")
    stored["source"]["settings"]["environments"]["staging"]["window"]["timeZone"] = "Europe/Atlantis"
    assert load(stored).model_dump(mode="json") == stored


async def start(world, form):
    """Return the issue, and a function that says whether the deploy has been let through."""
    if form == "step":
        issue = await world.waiting()

        async def has_deployed():
            return bool(world.dispatches)
    else:
        pipeline = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()
        issue = pipeline.thread("deploy")

        async def has_deployed():
            return any(job.sends for job in (await issue.run()).jobs)

    return issue, has_deployed


@pytest.mark.parametrize("form", ["step", "gate"])
async def test_approvers_that_were_tightened_during_the_wait_are_asked(world, form):
    issue, has_deployed = await start(world, form)
    world.policy.push({SETTINGS: POLICY.replace("[acme/ops]", "[omar, max], count: 2")})
    await issue.say("/nax approve", by="noor")
    await world.wait(3)
    assert not await has_deployed()
    assert "have changed since" in issue.card
    await world.lose_database()
    await world.restart()
    await issue.say("/nax approve", by="noor")
    await issue.say("/nax approve", by="omar")
    assert not await has_deployed()
    world.policy.push({SETTINGS: POLICY.replace("[acme/ops]", "[omar, Max, ada], count: 2")})  # this asks for no more
    await issue.say("/nax approve", by="max")
    assert await has_deployed()


@pytest.mark.parametrize("form", ["step", "gate"])
async def test_refs_that_were_narrowed_during_the_wait_apply(world, form):
    issue, has_deployed = await start(world, form)
    world.policy.push({SETTINGS: POLICY + "    refs: [release]\n"})
    await issue.say("/nax approve", by="noor")
    assert not await has_deployed()
    assert "only from `release`" in (await issue.run()).log[-1].detail


async def test_a_gate_that_asked_before_its_environment_was_defined_does_not_pass(world):
    world.policy.push({SETTINGS: "environments: {staging: {}}"})
    issue, has_deployed = await start(world, "gate")
    world.policy.push({SETTINGS: POLICY})
    await issue.say("/nax approve", by="omar")
    assert (await has_deployed(), await issue.status()) == (False, "cancelled")
