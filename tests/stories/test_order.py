"""Answers count in the order that people gave them, and an older release never lands on top of a newer one."""

import json
from contextlib import contextmanager

import pytest
from rest import Caller
from test_gating import start
from world import DEPLOY_WORKFLOW, gated

TWO_STAGES = """
steps:
  - {id: first, type: human}
  - {id: staging, type: workflow, workflow: deploy.yml, inputs: {note: "staging ${run.inputs.env}"}}
  - {id: second, type: human}
  - {id: production, type: workflow, workflow: deploy.yml, inputs: {note: "production ${run.inputs.env}"}}
"""


@pytest.fixture
async def world(world):
    world.repo.push({".github/workflows/plan.yml": DEPLOY_WORKFLOW})
    return world


@contextmanager
def lost_webhooks(world):
    world.github.webhooks.dropping = True
    yield
    world.github.webhooks.dropping = False


async def approve_by(surface, world, issue):
    if surface == "api":
        world.github.clock.advance(1)
        run = await issue.run()
        await Caller(world, "noor").respond(run.id_of(run.open_ask))
    elif surface == "label":
        await issue.label("nax:approve", by="noor")
    else:
        await issue.say("/nax approve", by="noor")


def deployed(world):
    return [dispatch.inputs["note"] for dispatch in world.dispatches]


@pytest.mark.both_databases
@pytest.mark.parametrize("surface", ["comment", "label", "api"])
async def test_a_stop_whose_webhook_is_lost_goes_before_a_later_approval(world, surface):
    issue = await world.waiting()
    with lost_webhooks(world):
        stop = issue.type("/nax stop Wrong build", by="omar")

    await approve_by(surface, world, issue)
    await world.wait(600, steps=2)

    assert (await issue.status(), world.dispatches) == ("stopped", [])
    assert "Stopped" in issue.reply_to(stop)


@pytest.mark.parametrize(
    ("act", "status"),
    [
        (lambda issue: issue.comment("/nax reject Too risky", by="omar"), "stopped"),
        (lambda issue: issue.add_label("nax:stop", by="omar"), "stopped"),
        (lambda issue: issue.close(by="omar"), "cancelled"),
        (lambda issue: issue.comment("/nax stop", by="rita"), "running"),
        (lambda issue: issue.comment("Fine by me", by="ada").edit("/nax stop", by="omar"), "running"),
    ],
    ids=["reject", "label", "close", "a reader", "an edit"],
)
async def test_what_else_was_lost_counts_as_it_would_have(world, act, status):
    issue = await world.waiting()
    world.github.clock.advance(1)
    with lost_webhooks(world):
        act(issue.issue)

    await issue.say("/nax approve", by="noor")

    assert (await issue.status(), len(world.dispatches)) == (status, status == "running")


async def test_an_edit_in_a_comments_first_second_fakes_no_approval(world):
    issue = await world.waiting(gated("{approvers: [ada, noor], count: 2}"))
    issue.type("Let me look.", by="ada").edit("/nax approve", by="omar")

    assert "1 of 2" in await issue.say("/nax approve", by="noor")


async def test_a_lost_stop_from_before_the_card_holds_the_next_gate_and_a_retry(world):
    between, failed = await world.waiting(TWO_STAGES.replace("${run.inputs.env}", "")), await world.waiting()
    for issue, conclusion in ((between, "success"), (failed, "failure")):
        await issue.say("/nax approve")
        with lost_webhooks(world):
            issue.type("/nax stop", by="omar")
        await world.finish(conclusion)

    await between.say("/nax approve")
    await failed.say("/nax retry")

    assert (await between.status(), await failed.status(), len(world.dispatches)) == ("stopped", "stopped", 2)


async def test_an_approval_waits_for_a_lost_stop_that_github_does_not_list_yet(world):
    issue = await world.waiting()
    world.github.read_lag = 5
    with lost_webhooks(world):
        issue.type("/nax stop", by="omar")

    await issue.say("/nax approve", by="noor")
    await world.wait(10, steps=5)

    assert (await issue.status(), world.dispatches) == ("stopped", [])


async def test_a_spared_run_finishes_its_step_and_goes_no_further(world):
    world.add_flow(TWO_STAGES)
    _, _, older = await start(world, key="shop", inputs={"env": "1"})
    await older.say("/nax approve")
    _, _, newer = await start(world, key="shop", inputs={"env": "2"})
    assert "finishes its current step" in older.notices[-1]

    await world.finish()

    assert (await older.status(), len(older.cards), await newer.status()) == ("cancelled", 1, "awaiting_human")
    assert (world.dispatches[0].conclusion, "A newer run" in older.notices[-1]) == ("success", True)


@pytest.mark.parametrize("newer_deploys", [False, True])
async def test_a_failed_deploy_can_be_retried_unless_a_newer_run_has_deployed(world, newer_deploys):
    world.add_flow(TWO_STAGES)
    _, _, older = await start(world, key="shop", inputs={"env": "1"})
    await older.say("/nax approve")
    _, _, newer = await start(world, key="shop", inputs={"env": "2"})
    await world.finish("failure")
    if newer_deploys:
        await newer.say("/nax approve")
        await world.finish()
    await newer.say("/nax reject Not this one")

    await older.say("/nax retry")
    if not newer_deploys:
        await world.finish()

    assert deployed(world) == ["staging 1", "staging 2" if newer_deploys else "staging 1"]
    assert await older.status() == ("failed" if newer_deploys else "awaiting_human")


@pytest.mark.parametrize("delivered", [True, False])
@pytest.mark.parametrize("act", [lambda pull: pull.push({"search.py": "2"}), lambda pull: pull.close(by="mia")])
async def test_a_run_follows_its_jobs_pull_request_on_an_issue_of_its_own(world, act, delivered):
    pull = world.pull()
    _, _, issue = await start(world, claims={"ref": f"refs/pull/{pull.number}/merge", "sha": pull.head})
    world.github.clock.advance(1)
    world.github.webhooks.dropping = not delivered
    act(pull)
    world.github.webhooks.dropping = False
    await world.settle()
    assert await issue.status() == ("cancelled" if delivered else "awaiting_human")

    await issue.say("/nax approve", by="noor")

    assert (await issue.status(), world.dispatches) == ("cancelled", [])


async def test_a_plan_does_not_reach_a_second_gate_after_a_push_during_the_first_deploy(world):
    world.add_flow(TWO_STAGES)
    pull = world.pull()
    await start(world, issue=pull.number, attachments={"plan": "- destroy"})
    await pull.say("/nax approve")

    pull.push({"search.py": "2"})
    await world.settle()
    await world.finish()

    assert (await pull.status(), len(pull.cards)) == ("cancelled", 1)


async def test_a_retry_is_for_the_failure_that_the_person_saw(world):
    issue, mia = await world.waiting(), Caller(world, "mia")
    await issue.say("/nax approve")
    await world.finish("failure")
    path = f"/runs/{(await issue.run()).id}"
    seen = {"failureId": (await mia("GET", path)).data["failureId"]}

    assert (await mia("POST", f"{path}/retry", seen)).status == 200
    world.dispatches[-1].finish("failure")
    await world.settle()
    same_second = issue.comment("/nax retry", by="noor")

    assert (await mia("POST", f"{path}/retry", seen)).error == (409, "FAILED_AGAIN")
    assert ("does not count" in issue.reply_to(same_second), len(world.dispatches)) == (True, 2)
    assert (await mia("POST", f"{path}/retry")).status == 200  # as an older client sends it


@pytest.mark.parametrize("delivered", [True, False])
async def test_a_deploy_that_succeeds_despite_a_stop_is_recorded_as_it_ended(world, delivered):
    issue = await world.waiting()
    await issue.say("/nax approve")

    async def finish_first(*_):
        world.github.webhooks.dropping = not delivered
        world.dispatches[0].finish("success")
        world.github.webhooks.dropping = False

    world.github.before("POST", r"/cancel$", finish_first)
    reply = await issue.say("/nax stop Wrong build", by="noor")
    await world.wait(11)

    job = json.loads(issue.record()["run.json"])["visits"][-1]
    page = (await Caller(world, "mia")("GET", f"/runs/{(await issue.run()).id}")).data
    assert (job["outcome"], page["timeline"][-1]["job"]["status"], page["status"]) == (
        "succeeded",
        "succeeded",
        "STOPPED",
    )
    assert ("stopped by @noor" in reply, "Wrong build" in reply) == (True, True)
    assert "was not cancelled in time" in issue.notices[-1]


@pytest.mark.parametrize("has_failed", [False, True])
async def test_a_stop_from_the_api_with_no_card_open_is_said_on_the_issue(world, has_failed):
    issue = await world.waiting()
    await issue.say("/nax approve")
    if has_failed:
        await world.finish("failure")

    await Caller(world, "noor")("POST", f"/runs/{(await issue.run()).id}/stop", {"comment": "Wrong build"})

    assert ("stopped by @noor" in issue.notices[-1], "Wrong build" in issue.notices[-1]) == (True, True)


async def test_a_start_on_a_locked_issue_fails_and_tells_the_starter(world):
    by_comment, by_job = world.issue(), world.issue()
    for issue in (by_comment, by_job):
        issue.lock()

    await world.waiting(on=by_comment, by="omar")
    _, answer, _ = await start(world, issue=by_job.number)

    assert (await by_comment.status(), by_comment.labels, by_comment.assignees) == ("failed", {"nax:failed"}, {"omar"})
    assert (answer["stepFailed"], "Unlock the issue" in answer["summary"]) == (True, True)
    by_comment.unlock()
    await by_comment.say("/nax retry")
    assert (await by_comment.status(), len(by_comment.cards)) == ("awaiting_human", 1)


async def test_an_approved_job_that_was_never_sent_is_not_sent_after_a_newer_start(world):
    world.add_flow(TWO_STAGES)
    _, _, older = await start(world, key="shop", inputs={"env": "1"})
    newer_starts = []

    async def start_meanwhile(*_):
        if not newer_starts:
            job = world.repo.run_workflow("plan.yml", by="mia")
            headers = {"Authorization": f"Bearer {job.oidc_token(world.url)}"}
            body = {"flow": "deploy", "key": "shop", "inputs": {"env": "2"}}
            async with world.http.post("/api/v1/runs", json=body, headers=headers) as response:
                newer_starts.append(response.status)

    world.github.before("POST", r"/graphql$", start_meanwhile)
    await older.say("/nax approve")

    assert (newer_starts, await older.status(), world.dispatches) == ([200], "cancelled", [])


@pytest.mark.parametrize("during_the_deploy", [True, False])
@pytest.mark.parametrize("act", [lambda pull: pull.push({"search.py": "2"}), lambda pull: pull.close(by="mia")])
async def test_a_retry_does_not_apply_the_plan_of_a_pull_request_that_has_moved_on(world, act, during_the_deploy):
    pull = world.pull()
    _, _, issue = await start(world, claims={"ref": f"refs/pull/{pull.number}/merge", "sha": pull.head})
    await issue.say("/nax approve", by="noor")
    if during_the_deploy:
        act(pull)
        await world.settle()
    await world.finish("failure")
    if not during_the_deploy:
        with lost_webhooks(world):
            act(pull)

    reply = await issue.say("/nax retry")

    assert (await issue.status(), len(world.dispatches)) == ("cancelled", 1)
    assert "the run was cancelled" in reply


@pytest.mark.parametrize("before", ["/nax help", "/nax run deploy"])
async def test_a_reply_that_waits_for_an_unlock_does_not_hide_a_refused_card(world, before):
    issue = world.issue()
    issue.lock()
    await issue.say(before, by="omar")

    await issue.say("/nax run deploy" if before == "/nax help" else "/nax retry", by="omar")

    assert (await issue.status(), issue.labels) == ("failed", {"nax:failed"})
    issue.unlock()
    await issue.say("/nax retry")
    assert (await issue.status(), len(issue.cards)) == ("awaiting_human", 1)


@pytest.mark.parametrize("older_ends", ["success", "failure", "stop"])
async def test_a_newer_deploy_waits_for_the_older_one_that_is_under_way(world, older_ends):
    world.add_flow(TWO_STAGES)
    _, _, older = await start(world, key="shop", inputs={"env": "1"})
    await older.say("/nax approve")
    _, _, newer = await start(world, key="shop", inputs={"env": "2"})
    await newer.say("/nax approve")
    await world.wait(30, steps=3)
    assert (deployed(world), ["older run" in notice for notice in newer.notices]) == (["staging 1"], [True])

    await (older.say("/nax stop") if older_ends == "stop" else world.finish(older_ends))
    await world.wait(30, steps=3)

    assert deployed(world) == ["staging 1", "staging 2"]
