"""`check` on a flow or a gate blocks a merge until the run has passed on that very commit."""

import pytest
from jobs import add_agent_flow, python, work
from pipelines import Pipeline
from world import gated

CHECKED = "check: ' approval '" + gated()
ONE_GATE = "check: approval\nsteps: [{id: gate, type: human, approval: %s}]"
ONLY_IF_RISKY = """
check: approval
startedBy: merge.yml@main
steps: [{id: review, type: human, if: "${run.inputs.risky}", approval: {approvers: [acme/dba]}}]
"""


def state(world, sha):
    check = world.repo.check("approval", sha)
    return check and (check.conclusion or check.status)


async def test_the_check_follows_the_run_through_a_push_a_failure_and_a_retry(world):
    pull = await world.waiting(CHECKED, on=world.pull())
    first = pull.head
    assert state(world, first) == "in_progress"

    second = pull.push({"more.py": "2\n"})
    await world.settle()
    assert (state(world, first), state(world, second)) == ("cancelled", "in_progress")

    await pull.say("/nax approve")
    await world.finish("failure")
    assert state(world, second) == "failure"
    await pull.say("/nax retry")
    assert state(world, second) == "in_progress"
    await world.finish()
    assert state(world, second) == "success"
    assert world.repo.check("approval", second).details_url.endswith(f"/{pull.number}")

    third = pull.push({"more.py": "3\n"})
    await world.settle()
    assert state(world, third) is None


async def test_a_commit_that_an_approver_did_not_see_gets_no_pass(world):
    pull = await world.waiting(CHECKED, on=world.pull())
    await pull.say("/nax approve")
    unseen = pull.push({"more.py": "2\n"})
    await world.settle()
    await world.finish()
    assert (await pull.status(), state(world, unseen)) == ("completed", "cancelled")

    await world.waiting("check: approval\nsteps: [{id: a, type: human}, {id: b, type: human}]", on=pull)
    await pull.say("/nax approve")
    seen_by_one = pull.push({"more.py": "3\n"})
    await world.settle()
    await pull.say("/nax approve")
    assert (await pull.status(), state(world, seen_by_one)) == ("completed", "cancelled")


async def test_a_push_that_is_reported_after_the_run_has_ended_gets_no_pass(world):
    pull = await world.waiting(CHECKED, on=world.pull())
    await pull.say("/nax approve")
    approved = pull.head
    world.github.webhooks.dropping = True
    unseen = pull.push({"more.py": "2\n"})
    world.github.webhooks.dropping = False
    [late] = [sent for sent in world.github.webhooks.deliveries if sent.action == "synchronize"]
    await world.finish()

    world.github.webhooks.redeliver(late)
    await world.settle()
    assert (await pull.status(), state(world, approved), state(world, unseen)) == ("completed", "success", None)


@pytest.mark.parametrize(
    ("approval", "said", "conclusion"),
    [
        ("{}", "/nax reject Not this week", "failure"),
        ("{onReject: end}", "/nax reject Not this week", "failure"),
        ("{onRequestChanges: end}", "/nax changes Rename it", "failure"),
        ("{timeout: 1h, onTimeout: end}", "Hello", "failure"),
        ("{}", "/nax stop", "cancelled"),
    ],
)
async def test_no_other_ending_passes_and_a_new_run_takes_its_place(world, approval, said, conclusion):
    pull = await world.waiting(ONE_GATE % approval, on=world.pull())
    await pull.say(said)
    await world.wait(3700, steps=2)
    assert state(world, pull.head) == conclusion

    await world.waiting(on=pull)
    assert state(world, pull.head) == "in_progress"
    await pull.say("/nax approve")
    assert state(world, pull.head) == "success"


async def test_runs_that_share_a_name_pass_only_together_even_after_the_database_is_lost(world):
    world.add_flow(ONE_GATE % "{}", name="legal")
    pull = await world.waiting(ONE_GATE % "{}", on=world.pull())
    await pull.say("/nax reject Not this week")
    await world.lose_database()
    await world.restart()

    await pull.say("/nax run legal")
    await pull.say("/nax approve")
    assert state(world, pull.head) == "failure"
    await pull.say("/nax run deploy")
    assert state(world, pull.head) == "in_progress"
    await pull.say("/nax approve")
    assert state(world, pull.head) == "success"


async def test_two_gates_share_a_check_that_blocks_although_their_jobs_are_green(world):
    pull = world.pull()
    gates = {name: {"name": name, "check": "approval", "fail": False} for name in ("eu", "us")}
    pipeline = await Pipeline(world, {"eu": [], "us": []}, gates, pull=pull).play()
    for name, then in (("eu", "in_progress"), ("us", "success")):
        assert state(world, pull.head) == "in_progress"
        await pull.say(f"/nax {name} approve")
        await pipeline.play()
        await world.wait(1)
        assert (pipeline.did[-1], state(world, pull.head)) == (name, then)


async def test_a_published_pull_request_gets_the_check(world):
    flow = """
    check: approval
    steps:
      - {id: plan, type: human}
      - {id: implement, prompt: task.md, agents: [coder], publish: pull-request}
      - {id: review, type: human}
    """
    add_agent_flow(world, flow, {"coder": python("open('new.txt', 'w').write('x'); print('Done.')")})
    issue = await world.waiting()
    await issue.say("/nax approve")
    assert not world.repo.check_runs
    await work(world)
    [pull] = world.repo.open_pulls
    assert state(world, pull.head) == "in_progress"
    await issue.say("/nax approve")
    assert state(world, pull.head) == "success"


@pytest.mark.parametrize(("risky", "expected"), [("false", "success"), ("true", "in_progress")])
async def test_a_skipped_step_passes_a_pull_request_that_needs_no_approval(world, risky, expected):
    world.add_flow(ONLY_IF_RISKY, name="merge")
    pull = world.pull()
    job = world.repo.run_workflow("merge.yml", by="mia", event="pull_request_target", pull=pull.issue).add_job("start")
    job.start()
    sent = {"flow": "merge", "issue": pull.number, "key": "pull-1", "inputs": {"risky": risky}}
    on_the_base = {
        "ref": "refs/heads/main",
        "sha": world.repo.head("main"),
        "workflow_ref": "acme/shop/.github/workflows/merge.yml@refs/heads/main",
    }
    headers = {"Authorization": f"Bearer {job.oidc_token(world.url, **on_the_base)}"}
    async with world.http.post("/api/v1/runs", json=sent, headers=headers) as response:
        assert response.ok, await response.text()
    await world.settle()
    assert state(world, pull.head) == expected

    newer = pull.push({"migrations/1.sql": "DROP TABLE users;"})
    await world.settle()
    async with world.http.post("/api/v1/runs", json=sent | {"key": "late"}, headers=headers) as response:
        assert not response.ok
    await world.settle()
    assert state(world, newer) is None


async def test_an_app_without_the_permission_says_so_and_does_all_else(world):
    async def grant(level):
        world.app.permissions["checks"] = level
        world.installation.accept_permissions()
        await world.settle()

    await grant("read")
    assert await (await world.waiting(on=world.pull())).status() == "awaiting_human"
    assert not [made for made in world.github.requests if "check-runs" in made.path]
    pull = await world.waiting(ONE_GATE % "{}", on=world.pull())
    assert "`checks: write`" in pull.replies[-1]
    gate = Pipeline(world, {"ship": []}, {"ship": {"name": "ship", "check": "approval"}}, pull=pull)
    assert "`checks: write`" in str((await gate.ask("ship")).body)

    await grant("write")
    await world.waiting(on=pull)
    await grant("read")
    await pull.say("/nax approve")
    await world.wait(1300, steps=2)
    assert sum("`checks: write`" in notice for notice in pull.notices) == 1
    await grant("write")
    await world.wait(600)
    assert state(world, pull.head) == "success"


@pytest.mark.parametrize("name", ["true", "' '", "'deploy ${run.sha}'"])
async def test_a_bad_name_is_refused_at_the_start(world, name):
    pull = await world.waiting(f"check: {name}" + gated(), on=world.pull())
    assert "check" in pull.replies[-1]
    assert await pull.run() is None
