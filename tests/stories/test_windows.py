"""An approved deploy waits for its window, for a freeze and for readable rules, and an old approval is asked again."""

import json
from datetime import UTC, timedelta

import pytest
from pipelines import Pipeline
from rest import Caller
from world import Thread, World, gated

SHIP = "steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: production}]"
WITH_TICKET = SHIP.replace("production", 'production, inputs: {ticket: "${ticket}"}')
HOUR = 3600


def set_rules(world, approval="", freezes=""):
    rules = f"""
environments:
  production:
    approval: {{approvers: [noor], {approval}}}
    window: {{days: [mon, tue, wed, thu], from: "09:00", to: "16:00"}}
    freezes: [{freezes}]
    override: [acme/sre]
"""
    world.policy.push({".github/nax.yml": rules})


@pytest.fixture
async def world(tmp_path):
    """It is Friday evening."""
    async with World(tmp_path, policy_repo="acme/policy") as world:
        world.policy = world.github.create_repo("acme/policy", files={"README.md": "Rules\n"})
        world.github.install(owner="acme", repos=[world.repo, world.policy])
        world.github.team("acme/sre", ["omar", "rita"])
        set_rules(world)
        now = world.github.clock.now().astimezone(UTC)
        friday = now.replace(hour=18, minute=0, second=0, microsecond=0) + timedelta(days=(3 - now.weekday()) % 7 + 1)
        world.monday = friday + timedelta(days=2, hours=15)
        await go_to(world, friday)
        yield world


async def go_to(world, moment):
    await world.wait((moment - world.github.clock.now()).total_seconds())


async def approved(world, flow=SHIP, **options):
    issue = await world.waiting(flow, **options)
    await issue.say("/nax approve", by="noor")
    await world.wait(3)
    assert not world.dispatches
    return issue


def freeze_on_monday(world):
    return f"{{from: {world.monday:%Y-%m-%d}, to: {world.monday:%Y-%m-%d}, reason: Stocktaking}}"


async def test_a_run_approved_on_friday_evening_goes_by_itself_on_monday(world):
    issue = await approved(world)
    assert (
        f"waits until {world.monday:%Y-%m-%d} 09:00 UTC, because `production` is outside its deploy window"
        in issue.card
    )

    before = len(world.github.requests)
    await world.wait(HOUR, steps=12)
    assert not world.writes_since(before)
    await world.restart()
    await go_to(world, world.monday - timedelta(seconds=1))
    assert not world.dispatches

    await world.wait(1)
    assert len(world.dispatches) == 1
    await world.finish()
    assert await issue.status() == "completed"
    assert "waits until" not in issue.card


async def test_runs_that_waited_together_go_oldest_first(world):
    older, newer = await world.waiting(SHIP), await approved(world)
    await older.say("/nax approve", by="noor")
    await go_to(world, world.monday)
    await world.finish()
    assert (await older.status(), await newer.status()) == ("completed", "running")


async def test_a_freeze_that_is_added_at_the_last_moment_holds_it_until_it_is_lifted(world):
    issue = await approved(world)
    await go_to(world, world.monday - timedelta(seconds=1))
    set_rules(world, freezes=freeze_on_monday(world))
    await world.wait(4, steps=2)
    assert not world.dispatches
    tuesday = world.monday + timedelta(days=1)
    assert f"until {tuesday:%Y-%m-%d} 09:00 UTC, because `production` is frozen (Stocktaking)" in issue.card

    set_rules(world)
    await world.wait(300)
    assert len(world.dispatches) == 1


@pytest.mark.parametrize("held_by", ["a freeze", "broken rules"])
async def test_a_held_run_keeps_its_turn_when_a_newer_one_is_first_to_find_the_way_clear(world, held_by):
    older = await approved(world)
    if held_by == "a freeze":
        set_rules(world, freezes=freeze_on_monday(world))
    else:
        world.policy.push({".github/nax.yml": "environments: ["})
    await go_to(world, world.monday)

    set_rules(world)
    newer = await world.waiting()
    await newer.say("/nax approve", by="noor")
    await world.wait(300, steps=2)
    await world.finish()
    await world.finish()

    assert [await issue.status() for issue in (older, newer)] == ["completed", "completed"]


async def test_an_override_passes_a_run_that_queues_behind_a_held_one(world):
    await approved(world)
    set_rules(world, freezes=freeze_on_monday(world))
    await go_to(world, world.monday)
    set_rules(world)
    await approved(world)
    set_rules(world, freezes=freeze_on_monday(world))
    urgent = await approved(world)

    await urgent.say("/nax override Checkout is down", by="omar")
    await world.finish()

    assert (len(world.dispatches), await urgent.status()) == (1, "completed")


async def test_an_approval_that_has_lapsed_by_monday_is_asked_for_again(world):
    set_rules(world, "validFor: 4h")
    issue = await approved(world)
    assert "will have expired by then" in issue.card
    await world.wait(24 * HOUR)
    assert len(issue.cards) == 1

    await go_to(world, world.monday)
    assert not world.dispatches
    assert "was valid for 4h, and expired" in issue.card
    await issue.say("/nax approve", by="noor")
    await world.finish()
    assert (len(world.dispatches), await issue.status()) == (1, "completed")


async def test_an_override_skips_the_wait_but_not_the_approval_and_is_recorded(world):
    set_rules(world, freezes=freeze_on_monday(world))
    issue = await world.waiting(SHIP)
    assert "never an approval" in await issue.say("/nax override Checkout is down", by="omar")
    await issue.say("/nax approve", by="noor")
    assert "Only `acme/sre` can override" in await issue.say("/nax override Checkout is down", by="ada")
    assert "/nax override <reason>" in await issue.say("/nax override", by="omar")
    assert not world.dispatches

    commits = []
    world.github.before("POST", ".*/dispatches", lambda: commits.append(issue.record()["events.jsonl"]))
    assert "override is recorded" in await issue.say("/nax override Checkout is down", by="rita")
    last = json.loads(commits[0].splitlines()[-1])
    assert (last["what"], last["by"]["login"], last["detail"]) == ("overridden", "rita", "Checkout is down")
    assert "nothing to override" in await issue.say("/nax override Checkout is down", by="omar")
    assert "`rita` overrode the wait: Checkout is down" in issue.card
    assert len(world.dispatches) == 1

    await world.finish("failure")
    await issue.say("/nax retry")
    assert len(world.dispatches) == 1


async def test_an_override_through_the_api_passes_an_older_run_that_waits(world):
    older = await approved(world)
    path = f"/runs/{(await (await approved(world)).run()).id}/override"
    assert (await Caller(world, "mia")("POST", path, {"comment": "Checkout is down"})).error == (403, "CANNOT_OVERRIDE")
    assert (await Caller(world, "omar")("POST", path, {"comment": " "})).error == (400, "REASON_REQUIRED", "comment")
    assert (await Caller(world, "omar")("POST", path, {"comment": "Checkout is down"})).status == 200
    await world.finish()
    await go_to(world, world.monday)
    assert (len(world.dispatches), await older.status()) == (1, "cancelled")


@pytest.mark.parametrize(
    ("broken", "why"), [("environments: {production: {window: {timeZone: Mars}}}", "Mars"), ("{}", "no longer defined")]
)
async def test_rules_that_cannot_be_read_hold_the_step(world, broken, why):
    issue = await approved(world)
    world.policy.push({".github/nax.yml": broken})
    await go_to(world, world.monday)
    assert "cannot be read" in await issue.say("/nax override Checkout is down", by="omar")
    assert why in issue.card
    assert not world.dispatches

    set_rules(world)
    await world.wait(300)
    assert len(world.dispatches) == 1


async def test_a_pull_request_that_is_closed_over_the_weekend_is_not_deployed(world):
    pull = await approved(world, on=world.pull())
    pull.close(by="mia")
    await world.settle()
    assert await pull.status() == "cancelled"
    await go_to(world, world.monday)
    assert not world.dispatches


async def test_a_gate_cannot_be_passed_by_hand_outside_the_window_or_with_a_lapsed_approval(world):
    set_rules(world, "validFor: 4h")
    ci = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()
    issue = ci.thread("deploy")
    await issue.say("/nax approve", by="noor")
    ci.rerun("deploy")
    await ci.play()
    assert "outside its deploy window" in ci.answers["deploy"].body["message"]

    await go_to(world, world.monday)
    await ci.play()
    assert (ci.did, await issue.status()) == ([], "awaiting_human")
    await issue.say("/nax approve", by="noor")
    await ci.play()
    assert (ci.did, await issue.status()) == (["deploy"], "completed")


async def test_any_approval_can_lapse_and_its_renewal_repeats_no_step(world):
    issue = await world.waiting("""
        steps:
          - {id: gate, type: human, approval: {validFor: 1h}}
          - {id: stage, type: workflow, workflow: deploy.yml, inputs: {note: stage}}
          - {id: ship, type: workflow, workflow: deploy.yml, inputs: {note: ship}}
    """)
    await issue.say("/nax approve")
    await world.wait(2 * HOUR)
    await world.finish()
    await issue.say("/nax approve")
    await world.finish("failure")

    await world.wait(2 * HOUR)
    await issue.say("/nax retry")
    assert (len(issue.cards), await issue.status()) == (3, "awaiting_human")
    await issue.say("/nax approve")
    await world.finish()
    assert [job.inputs["note"] for job in world.dispatches] == ["stage", "ship", "ship"]
    assert await issue.status() == "completed"


async def test_an_old_vote_does_not_make_a_quorum(world):
    issue = await world.waiting(gated("{count: 2, validFor: 1h}"))
    await issue.say("/nax approve", by="noor")
    await world.wait(2 * HOUR)
    assert "1 of 2. These approvals no longer count, because they are older than `validFor`: `noor`" in await issue.say(
        "/nax approve"
    )
    await issue.say("/nax approve", by="noor")
    assert len(world.dispatches) == 1


async def test_a_protection_rule_is_answered_once_the_window_opens(world):
    run = world.repo.run_workflow("ci.yml", by="mia", event="workflow_dispatch")
    run.add_job("deploy")
    deployment = run.request_deployment("deploy", "production")
    await world.settle()
    issue = Thread(world, world.repo, world.repo.issues[max(world.repo.issues)])
    await issue.say("/nax approve", by="noor")
    await world.wait(HOUR)
    assert deployment.state == "pending"
    await go_to(world, world.monday)
    assert deployment.state == "approved"


async def test_an_override_does_not_skip_a_freeze_that_is_added_while_it_queues(world):
    first, second = await approved(world), await approved(world)
    for issue in (first, second):
        await issue.say("/nax override Checkout is down", by="omar")
    set_rules(world, freezes="{from: 2000-01-01, to: 2999-01-01, reason: Incident}")
    await world.finish()
    assert "frozen (Incident)" in await second.say("/nax status")
    assert len(world.dispatches) == 1

    await second.say("/nax override This is the fix", by="omar")
    assert len(world.dispatches) == 2


async def test_an_outage_of_the_policy_holds_the_step_only_while_it_lasts(world):
    await approved(world)
    world.github.fail("GET", "/acme/policy", times=None)
    await go_to(world, world.monday)
    assert not world.dispatches
    world.github.heal()
    await world.wait(60)
    assert len(world.dispatches) == 1


async def test_a_renewed_approval_of_a_new_commit_goes_through_every_step_again(world):
    flow = """
        steps:
          - {id: gate, type: human, approval: {validFor: 1h}}
          - {id: stage, type: workflow, workflow: deploy.yml, inputs: {note: stage, sha: "${run.sha}"}}
          - {id: ship, type: workflow, workflow: deploy.yml, inputs: {note: ship, sha: "${run.sha}"}}
    """
    pull = await world.waiting(flow, on=world.pull())
    await pull.say("/nax approve")
    pull.push({"search.py": "2\n"})
    await world.wait(2 * HOUR)
    await world.finish()
    await pull.say("/nax approve")
    assert [job.inputs["note"] for job in world.dispatches] == ["stage", "stage"]
    assert len({job.inputs["sha"] for job in world.dispatches}) == 2


@pytest.mark.parametrize("held_by", ["freeze", "policy"])
async def test_an_older_gate_goes_before_a_flow_when_their_wait_ends_early(world, held_by):
    set_rules(world, freezes=freeze_on_monday(world))
    ci = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production"}}).play()
    older = ci.thread("deploy")
    await go_to(world, world.monday)
    newer = await world.waiting(SHIP)
    if held_by == "policy":
        world.policy.push({".github/nax.yml": "{}"})
    for issue in (newer, older):
        await issue.say("/nax approve", by="noor")
    await world.wait(600, steps=2)

    set_rules(world)
    await world.wait(300)
    assert not world.dispatches
    await ci.play()
    await world.wait(1)
    await world.finish()
    assert (await older.status(), await newer.status()) == ("completed", "completed")


async def in_doubt_as_the_window_closes(world, **options):
    """GitHub gives no answer to the dispatch of a job with a ticket, and it is too late to send another."""
    issue = await world.waiting(WITH_TICKET, **options)
    await go_to(world, world.monday + timedelta(hours=7, seconds=-5))
    world.github.fail("POST", "/dispatches$")
    await issue.say("/nax approve", by="noor")
    await world.wait(60, steps=2)
    job = (await issue.run()).open_job
    assert (job.sends, job.hold.kind, world.dispatches) == (1, "window", [])
    return issue


async def test_a_dispatch_in_doubt_does_not_keep_the_environment_from_an_override_all_night(world):
    older = await in_doubt_as_the_window_closes(world)
    fix = await approved(world)
    await fix.say("/nax override Checkout is down", by="omar")
    assert not world.dispatches  # the older job may yet claim its ticket

    await world.wait(2100, steps=7)
    await world.finish()
    assert (await older.status(), await fix.status()) == ("cancelled", "completed")


async def test_a_dispatch_in_doubt_is_not_repeated_with_a_lapsed_approval(world):
    set_rules(world, "validFor: 4h")
    issue = await in_doubt_as_the_window_closes(world)
    await world.wait(18 * HOUR)
    assert (await issue.status(), world.dispatches) == ("awaiting_human", [])
    await issue.say("/nax approve", by="noor")
    assert len(world.dispatches) == 1


async def test_a_dispatch_in_doubt_is_not_repeated_for_a_pull_request_that_was_closed_overnight(world):
    pull = await in_doubt_as_the_window_closes(world, on=world.pull())
    pull.close(by="mia")
    await world.settle()
    await world.wait(18 * HOUR)
    assert (await pull.status(), world.dispatches) == ("cancelled", [])


async def test_a_job_that_starts_after_its_dispatch_was_given_up_cannot_claim_its_ticket(world):
    issue = await in_doubt_as_the_window_closes(world)
    await world.wait(2100, steps=7)
    run = await issue.run()
    late = world.repo.run_workflow("deploy.yml", by=world.app.bot.login, event="workflow_dispatch")
    headers = {"Authorization": f"Bearer {late.oidc_token(world.url)}"}
    path = f"/api/v1/tickets/{run.id_of(run.open_job)}/claim"
    async with world.http.post(path, json={}, headers=headers) as response:
        assert response.status == 409, await response.text()

    await world.wait(18 * HOUR)
    assert (await issue.run()).open_job.actions_run.id == world.dispatches[-1].id != late.id
