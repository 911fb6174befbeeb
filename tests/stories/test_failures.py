"""Steps that fail: further attempts, `onFailure`, a workflow's `timeout`, and what always waits for a person."""

import textwrap

import pytest
from jobs import add_agent_flow, call, result
from pipelines import Pipeline
from world import Thread

from nax_app.sandbox import Fault

RELEASE = """
steps:
  - {id: gate, type: human}
  - {id: canary, type: workflow, workflow: deploy.yml, inputs: {note: canary}, next: end,
     attempts: 2, timeout: 30m, onFailure: rollback}
  - {id: rollback, type: workflow, workflow: deploy.yml, inputs: {note: rollback}, next: stop}
"""
MEND = """
steps:
  - {id: implement, prompt: task.md, agents: [coder], input: [{step: test}]}
  - {id: test, type: workflow, workflow: deploy.yml, onFailure: [implement, implement, review]}
  - {id: review, type: human, input: [{step: test}], approval: {onRequestChanges: implement}}
"""


def sent(world):
    return [run.inputs["note"] for run in world.dispatches]


async def approved(world, flow=RELEASE):
    issue = await world.waiting(flow)
    await issue.say("/nax approve")
    return issue


async def start_with_a_key(world):
    token = world.repo.run_workflow("plan.yml", by="mia").oidc_token(world.url)
    body = {"flow": "deploy", "key": "shop"}
    async with world.http.post("/api/v1/runs", json=body, headers={"Authorization": f"Bearer {token}"}):
        await world.settle()
    return Thread(world, world.repo, world.repo.issues[max(world.repo.issues)])


async def agent_turn(world, turn=None):
    """Play the newest agent job, and return its prompt."""
    run = world.dispatches[-1]
    _, work = await call(world, run, "claim")
    await call(world, run, "report", {"turns": [turn]} if turn else result("coder"))
    run.finish()
    await world.wait(1)
    return str(work)


async def test_a_step_is_tried_again_and_then_rolled_back_and_each_failure_is_said(world):
    issue = await approved(world)
    await world.finish("failure")
    assert sent(world) == ["canary", "canary"]
    assert "Attempt 2 of 2 follows." in issue.notices[-1]
    assert "@mia" not in issue.notices[-1]

    await world.wait(29 * 60)
    assert world.dispatches[-1].status != "completed"
    await world.wait(60)
    assert world.dispatches[1].conclusion == "cancelled"
    assert sent(world) == ["canary", "canary", "rollback"]
    assert issue.notices[-1].startswith("@mia")
    assert "longer than its `timeout` of 30m" in issue.notices[-1]
    assert "goes on with `rollback`" in issue.notices[-1]

    await world.finish()
    assert await issue.status() == "stopped"
    assert issue.record()["steps/02-canary/failure.txt"] == b"`deploy.yml` ended with `failure`."
    assert not [made for made in world.github.requests if made.path.endswith("/logs")]


@pytest.mark.parametrize(("conclusion", "notes"), [("success", ["canary"]), ("cancelled", ["canary", "canary"])])
async def test_after_a_timeout_nothing_starts_until_github_says_how_the_job_ended(world, conclusion, notes):
    issue = await approved(world)
    world.github.fail("POST", "/cancel", Fault.ERROR_BEFORE, times=100)
    await world.wait(40 * 60, steps=4)
    assert sent(world) == ["canary"]
    assert "has passed its `timeout`" in issue.notices[-1]
    await world.finish(conclusion)
    assert sent(world) == notes
    assert await issue.status() == ("completed" if conclusion == "success" else "running")


@pytest.mark.parametrize("what", ["cancelled", "in doubt", "restored"])
async def test_a_failure_that_is_not_certain_waits_for_a_person(world, what):
    if what == "in doubt":
        world.github.fail("POST", "/dispatches", Fault.ERROR_BEFORE)
    issue = await approved(world)
    if what == "cancelled":
        await world.finish("cancelled")
    elif what == "restored":
        await world.lose_database()
        await world.restart()
        await world.finish("failure")
    await world.wait(3600, steps=6)
    assert await issue.status() == "failed"
    assert sent(world) == ([] if what == "in doubt" else ["canary"])
    assert "/nax retry" in issue.notices[-1]


async def test_the_agent_gets_the_end_of_the_log_and_a_person_is_asked_after_three_rounds(world):
    add_agent_flow(world, MEND, {"coder": "cat"})
    issue = await world.waiting()
    assert "failed" not in await agent_turn(world)

    await world.fail("first line\n" + "noise\n" * 200_000 + "\x1b[31mFAILED\x1b[0m test_cart")
    prompt = await agent_turn(world)
    assert "`deploy.yml` ended with `failure`." in prompt
    assert "noise\\nFAILED test_cart" in prompt
    assert "first line" not in prompt
    assert "Post job cleanup" not in prompt

    world.github.fail("GET", "/_storage/", Fault.ERROR_BEFORE)
    await world.fail("lost")
    prompt = await agent_turn(world)
    assert "Its log could not be read" in prompt
    assert "test_cart" not in prompt
    assert not issue.cards

    await world.fail("FAILED test_tax, ask @omar")
    assert await issue.status() == "awaiting_human"
    assert "FAILED test_tax" in issue.card
    assert b"test_tax" in issue.record()["steps/06-test/log.txt"]

    await world.lose_database()
    await world.restart()
    await issue.say("/nax changes Round the tax down")
    assert "FAILED test_tax" in await agent_turn(world)
    await world.fail("once more")
    await agent_turn(world)
    await world.finish()
    assert await issue.status() == "awaiting_human"
    assert "failed" not in issue.card


async def test_an_agent_that_fails_is_tried_again_and_a_route_to_stop_says_why(world):
    flow = "steps: [{id: fix, prompt: task.md, agents: [coder], attempts: 2, onFailure: stop}]"
    add_agent_flow(world, flow, {"coder": "cat"})
    issue = await world.waiting()
    for _ in range(2):
        await agent_turn(world, {"agent": "coder", "status": "failed", "error": "Out of credit."})
    assert (await issue.status(), len(world.dispatches)) == ("stopped", 2)
    assert "Out of credit." in issue.notices[-1]
    assert "The flow stops here." in issue.notices[-1]


async def test_a_mistake_in_the_flow_says_that_no_retry_can_succeed_and_how_to_start_afresh(world):
    flow = """
    steps:
      - {id: gate, type: human, approval: {onReject: ship}}
      - {id: second, type: human}
      - {id: ship, type: workflow, workflow: deploy.yml, inputs: {note: "${steps.second.comment}"}}
    """
    issue = await world.waiting(flow)
    await issue.say("/nax reject Not this one")
    assert "A retry cannot succeed" in issue.notices[-1]
    assert "comment `/nax stop`, and then `/nax run deploy`." in issue.notices[-1]
    assert "/nax retry" not in issue.notices[-1]

    await issue.say("/nax stop")
    world.add_flow("inputs: [{key: why}, {key: replicas, type: number}, {key: note}]" + textwrap.dedent(flow))
    await issue.say("/nax run deploy\nwhy: 'late, note: none'\nreplicas: 2")
    await issue.say("/nax reject Not this one")
    failed, command = await issue.run(), issue.notices[-1].split("```")[1].strip()
    await issue.say("/nax stop")
    await issue.say(command)
    afresh = await issue.run()
    assert (afresh.status, afresh.origin.inputs) == ("awaiting_human", failed.origin.inputs)


async def test_a_run_that_has_been_superseded_neither_tries_again_nor_rolls_back(world):
    world.add_flow(RELEASE)
    older = await start_with_a_key(world)
    await older.say("/nax approve")
    await start_with_a_key(world)
    await world.finish("failure")
    assert (await older.status(), sent(world)) == ("failed", ["canary"])
    assert "has not gone on by itself, because a newer run" in older.notices[-1]


async def test_a_failure_route_does_not_lead_a_gated_job_past_a_failed_check(world):
    world.add_flow("""
    steps:
      - {id: gate, type: human}
      - {id: check, type: workflow, workflow: deploy.yml, onFailure: tidy}
      - {id: tidy, type: workflow, workflow: deploy.yml}
    """)
    pipeline = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production", "flow": "deploy"}}).play()
    issue = pipeline.thread("deploy")
    await issue.say("/nax approve", by="noor")
    await world.finish("failure")
    await world.finish()
    assert ((await pipeline.play()).did, await issue.status()) == ([], "stopped")


async def test_a_newer_release_waits_for_the_rollback_of_an_older_one(world):
    world.add_flow(RELEASE)
    await (await start_with_a_key(world)).say("/nax approve")
    await world.finish("failure")
    await world.finish("failure")
    await (await start_with_a_key(world)).say("/nax approve")
    await world.wait(60)
    assert sent(world) == ["canary", "canary", "rollback"]
    await world.finish()
    await world.wait(60)
    assert sent(world) == ["canary", "canary", "rollback", "canary"]


@pytest.mark.parametrize("fails_in", ["smoke", "rollback"])
async def test_a_retry_of_an_older_run_does_not_roll_back_what_a_newer_one_deployed(world, fails_in):
    world.add_flow("""
    steps:
      - {id: ship, type: workflow, workflow: deploy.yml, inputs: {note: ship}}
      - {id: gate, type: human}
      - {id: smoke, type: workflow, workflow: deploy.yml, inputs: {note: smoke}, next: end, onFailure: rollback}
      - {id: rollback, type: workflow, workflow: deploy.yml, inputs: {note: rollback}, next: stop}
    """)
    older = await start_with_a_key(world)
    await world.finish()
    await older.say("/nax approve")
    if fails_in == "rollback":
        await world.finish("failure")
    under_way = world.dispatches[-1]
    newer = await start_with_a_key(world)
    under_way.finish("failure")
    await world.wait(60, steps=3)
    await world.finish()
    await newer.say("/nax stop")
    before = sent(world)
    assert before[-1] == "ship"

    await older.say("/nax retry")
    if fails_in == "smoke":
        await world.finish("failure")
    assert sent(world)[len(before) :] == (["smoke"] if fails_in == "smoke" else [])
    assert await older.status() == ("cancelled" if fails_in == "smoke" else "failed")


async def test_what_a_failed_job_reported_does_not_skip_a_gate(world):
    world.add_flow("""
    steps:
      - {id: plan, type: workflow, workflow: deploy.yml, inputs: {ticket: "${ticket}"}, onFailure: gate}
      - {id: gate, type: human, if: "${steps.plan.outputs.destroys} != 0"}
      - {id: apply, type: workflow, workflow: deploy.yml, inputs: {note: apply}}
    """)
    issue = await world.waiting()
    await world.report(destroys="0")
    await world.finish("failure")
    assert (await issue.status(), len(world.dispatches)) == ("awaiting_human", 1)
