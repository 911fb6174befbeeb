"""Enterprise Server 3.20 never names the run that a dispatch starts, and an enterprise's issuer has a slug."""

import asyncio
import json

import pytest
import test_main_job
from jobs import ECHO, add_agent_flow, call, result
from world import gated

from nax_app.sandbox import Fault

DISPATCH = ("POST", "/dispatches$")
PLAIN = gated(inputs='{note: "${steps.gate.comment}"}')
TICKETED = gated(inputs='{note: "${steps.gate.comment}", ticket: "${ticket}"}')
AGENT = "steps: [{id: plan, prompt: task.md, agents: [echo]}]"


@pytest.fixture(autouse=True)
def _enterprise_server(world):
    world.github.enterprise_server = True


async def followed(issue):
    return (await issue.run()).jobs[-1].actions_run.id


@pytest.mark.parametrize(
    "story",
    [
        test_main_job.test_an_approval_is_committed_then_dispatched_once_and_shown,
        test_main_job.test_the_run_completes_when_its_workflow_succeeds,
        test_main_job.test_stopping_a_running_step_cancels_its_actions_run,
    ],
)
async def test_the_main_job(world, story):
    await story(world)


@pytest.mark.both_databases
async def test_runs_of_one_workflow_at_once_each_follow_their_own_actions_run(world):
    issues = [await world.waiting(flow) for flow in (TICKETED, TICKETED, PLAIN, PLAIN)]
    world.github.read_lag = 2

    for number, issue in enumerate(issues):
        issue.type(f"/nax approve {number}")
    await world.wait(30, steps=15)

    jobs = sorted(world.dispatches, key=lambda job: job.inputs["note"])
    assert [await followed(issue) for issue in issues] == [job.id for job in jobs]
    await issues[0].say("/nax stop")
    assert [job.conclusion for job in jobs] == ["cancelled", None, None, None]
    await world.wait(3600)  # a job may wait in GitHub's queue for a long time before it claims
    assert (await call(world, jobs[1], "claim"))[0] == 200
    for job, conclusion in zip(jobs[1:], ["success", "failure", "success"], strict=True):
        job.finish(conclusion)
    await world.wait(5)
    assert [await issue.status() for issue in issues] == ["stopped", "completed", "failed", "completed"]
    assert len(world.dispatches) == 4


@pytest.mark.parametrize("flow", [PLAIN, TICKETED], ids=["plain", "ticket"])
async def test_a_crash_after_the_dispatch_sends_nothing_twice(world, flow):
    await (await world.waiting(flow)).say("/nax approve")  # the server learns what kind of GitHub this is
    issue = await world.waiting()
    sent = asyncio.Event()
    world.github.fail(*DISPATCH, Fault.HANG_AFTER)
    world.github.after(*DISPATCH, sent.set)

    issue.type("/nax approve")
    await asyncio.wait_for(sent.wait(), 10)
    await world.restart()
    await world.wait(300, steps=5)

    [_, job] = world.dispatches
    assert await followed(issue) == job.id


async def test_a_lost_dispatch_with_a_ticket_is_sent_again_after_the_search(world):
    await (await world.waiting(TICKETED)).say("/nax approve")
    issue = await world.waiting()
    world.github.fail(*DISPATCH, Fault.ERROR_BEFORE)

    await issue.say("/nax approve")
    await world.wait(180, steps=3)

    [_, job] = world.dispatches
    assert await followed(issue) == job.id


@pytest.mark.both_databases
async def test_an_agent_job_that_dies_unclaimed_is_sent_again_and_nobody_adopts_the_dead_run(world):
    add_agent_flow(world, AGENT, {"echo": ECHO})
    first = await world.waiting()
    await world.finish("failure")

    second = await world.waiting()
    await world.wait(40, steps=2)

    [_, of_second, of_first] = world.dispatches
    assert (await followed(first), await followed(second)) == (of_first.id, of_second.id)
    await call(world, of_first, "claim")
    await call(world, of_first, "report", result("echo"))
    assert await first.status() == "completed"


async def test_the_refused_request_is_not_one_of_an_agent_jobs_three_starts(world):
    add_agent_flow(world, AGENT, {"echo": ECHO})
    issue = await world.waiting()

    for _ in range(3):
        assert await issue.status() == "running"
        await world.finish("failure")
        await world.wait(40, steps=2)

    assert (await issue.status(), len(world.dispatches)) == ("failed", 3)


async def test_eleven_inputs_fail_the_run_and_name_the_limit(world):
    names = "abcdefghijk"
    workflow = {"on": {"workflow_dispatch": {"inputs": {name: {} for name in names}}}, "jobs": {}}
    world.repo.push({".github/workflows/deploy.yml": json.dumps(workflow)})
    issue = await world.waiting(gated(inputs=json.dumps(dict.fromkeys(names, "x"))))

    await issue.say("/nax approve")

    assert "takes 10 inputs, and this step has 11" in issue.notices[-1]
    assert (await issue.status(), world.dispatches) == ("failed", [])


async def test_the_keys_of_an_issuer_with_a_slug_are_found_through_its_discovery_document(world):
    world.github.oidc_slug = "acme"
    await world.restart()
    await (await world.waiting(TICKETED)).say("/nax approve")
    [job] = world.dispatches

    world.github.fail("GET", "openid-configuration")
    assert (await call(world, job, "claim"))[0] == 503
    await world.wait(10)
    assert (await call(world, job, "claim", iss=world.github.oidc_url))[0] == 401
    assert (await call(world, job, "claim"))[0] == 200
