"""A gate in a job: when it asks, when it asks again, and which one attempt an approval lets through."""

import asyncio

import pytest
from pipelines import Pipeline
from world import STATE_BRANCH

from nax_app.core.state.values import Change
from nax_app.engine.requests import start
from nax_app.store import runs

JOBS = {"build": [], "deploy": ["build"]}
STACKS = ("network", "database", "web")


def release(world, jobs=JOBS, gate=None, **options):
    return Pipeline(world, jobs, gates={"deploy": {"name": "production", **(gate or {})}}, **options)


def refusal(pipeline, job="deploy"):
    status, body = pipeline.answers[job]
    assert 400 <= status < 500, body
    assert "\n" not in body["error"]["message"]
    return body["error"]["message"]


async def run_of(pipeline, job="deploy"):
    return (await pipeline.world.db.read(runs.find, pipeline.answers[job].body["runId"])).run


async def approve(pipeline, job="deploy", by="noor"):
    await pipeline.thread(job).say("/nax approve", by=by)
    await pipeline.world.wait(3)


@pytest.mark.both_databases
@pytest.mark.parametrize("fail", [True, False])
async def test_a_gated_deploy_uses_the_one_build(world, fail):
    gate = {"approvers": ["noor"], "instructions": "Check ${HOME}, @omar.", "inputs": {"tag": "v2"}, "fail": fail}
    p = await release(world, {**JOBS, "smoke": ["deploy"]}, gate).play()
    thread = p.thread("deploy")
    assert p.did == ["build"]
    assert p.answers["deploy"].body["message"].startswith("Waiting for approval")
    assert "HOME" in thread.card
    assert "Only `noor`" in await thread.say("/nax approve", by="omar")

    await approve(p)
    await p.play()
    await world.wait(3)

    assert p.did == ["build", "deploy", "smoke"]
    assert p.got["deploy"] == {"build": ("build-1", b"build-1")}
    passed = p.answers["deploy"].body["passed"]
    assert (passed["sha"], passed["inputs"], passed["answer"]["approvedBy"]) == (p.run.head_sha, {"tag": "v2"}, "noor")
    assert (await thread.status(), thread.state) == ("completed", "closed")


async def test_staging_and_production_each_wait_and_need_no_job_id_in_the_token(world):
    gates = {name: {"name": name} for name in ("staging", "production")}
    p = Pipeline(world, {"build": [], "staging": ["build"], "production": ["staging"]}, gates)
    p.claims = {"check_run_id": None}
    await p.play()
    await approve(p, "staging")
    assert (await p.play()).did == ["build", "staging"]
    await approve(p, "production")
    assert (await p.play()).did == ["build", "staging", "production"]


@pytest.mark.parametrize("fail", [True, False])
async def test_three_stacks_on_a_pull_request_are_answered_apart_and_asked_again_after_a_push(world, fail):
    pull = world.pull()

    def plan():
        gates = {name: {"name": name, "attachments": {"plan.txt": f"+ {name}"}, "fail": fail} for name in STACKS}
        return Pipeline(world, {"plan": [], **{name: ["plan"] for name in STACKS}}, gates, pull=pull)

    first = await plan().play()
    assert len(pull.cards) == 3
    # `network` ended before the others began, and its re-run must not void their approvals.
    for command in ("network approve", "database reject It drops a table.", "web approve"):
        await pull.say(f"/nax {command}", by="noor")
        await world.wait(3)
        await first.play()
    assert first.did == ["plan", "network", "web"]
    assert len(pull.cards) == 3

    pull.push({"search.py": "2\n"}, by="mia")
    second = await plan().play()
    assert (len(pull.cards), second.did) == (6, ["plan"])
    first.rerun("database")
    assert "newer commit" in refusal(await first.play(), "database")
    await pull.say("/nax all approve", by="noor")
    await world.wait(3)
    assert sorted((await second.play()).did) == sorted(["plan", *STACKS])


async def test_re_runs_by_hand_give_one_deploy_for_each_approval(world):
    p = await release(world).play()
    await world.wait(3)
    first, before = p.thread("deploy"), len(world.github.requests)

    p.rerun("deploy")  # before the approval
    await p.play()
    assert (p.did, world.writes_since(before)) == (["build"], [])

    p.rerun("deploy")  # during it
    await approve(p)
    answers = await asyncio.gather(p.ask("deploy"), p.ask("deploy"))
    assert all(answer.body["passed"] for answer in answers)
    world.github.webhooks.dropping = True
    p.run.job("deploy").finish("success")

    p.rerun("deploy")  # after it, and before the App has heard how the deploy went
    await p.play()
    world.github.webhooks.dropping = False
    await world.wait(600, steps=2)
    assert (p.did, p.run.attempt, await first.status()) == (["build"], 4, "completed")

    await p.thread("deploy").say("/nax reject Once is enough.")
    p.rerun("deploy")
    await approve(await p.play())
    assert (await p.play()).did == ["build", "deploy"]


async def test_an_approval_is_void_once_the_build_or_what_was_sent_changes(world):
    p = await release(world, gate={"attachments": {"plan.txt": "+ bucket"}}).play()
    thread = p.thread("deploy")
    p.rerun()
    await approve(p)
    await p.play()
    assert (await run_of(p)).origin.gate.changed == [Change(kind="earlier job", name="build")]

    await approve(p)
    p.gates["deploy"] |= {"attachments": {"plan.txt": "- bucket"}, "approvers": ["mia"]}
    await p.play()
    await world.wait(3)
    assert "- The attachment `plan.txt` has changed.\n- The step's `approvers` has changed." in thread.card
    assert "plan.txt" in thread.card.partition("- bucket")[0]
    assert (p.did, len(thread.cards), thread.state) == (["build", "build"], 3, "open")

    await approve(p, by="mia")
    await p.play()
    await world.wait(3)
    assert (p.got["deploy"]["build"][0], thread.state) == ("build-2", "closed")


@pytest.mark.both_databases
async def test_an_older_push_never_deploys_after_a_newer_one(world):
    oldest, older, newer = release(world), release(world), release(world)
    await approve(await oldest.play())  # its re-run is queued, and has not reached the gate
    await newer.play()
    assert "newer Actions run" in refusal(await older.play())
    await oldest.play()
    await approve(newer)
    await newer.play()
    for late in (oldest, older):
        late.rerun("deploy")
        assert "newer Actions run" in refusal(await late.play())
    assert (oldest.did, older.did, newer.did) == (["build"], ["build"], ["build", "deploy"])

    # A gate with another ref or event is no rival, and a newer one waits for a deploy that is under way.
    slow, fast, by_hand = release(world), release(world), release(world, event="workflow_dispatch")
    await by_hand.play()
    await approve(await slow.play())
    assert (await slow.ask("deploy")).body["passed"]
    await approve(await fast.play())
    fast.rerun("deploy")
    assert (await fast.play()).did == ["build"]
    slow.run.job("deploy").finish("success")
    await world.wait(30, steps=3)
    assert (await fast.play()).did == ["build", "deploy"]
    assert await by_hand.thread("deploy").status() == "awaiting_human"


@pytest.mark.parametrize(("event", "heard"), [("pull_request", False), ("pull_request_target", True)])
async def test_a_push_after_the_approval_cancels_the_gate(world, event, heard):
    pull = world.pull()
    p, slow = await release(world, pull=pull, event=event).play(), release(world, pull=pull, event=event)
    await approve(p)
    if not heard:
        world.github.webhooks.dropping = True
    pull.push({"search.py": "2\n"}, by="mia")
    assert "commit" in refusal(await p.play())
    assert "newer commit" in refusal(await slow.play())
    assert (p.did, await pull.status(), len(pull.cards)) == (["build"], "cancelled", 1)


async def test_nothing_passes_until_the_approval_is_on_the_state_branch(world):
    p = await release(world).play()
    p.rerun("deploy")
    world.github.fail("POST", "/graphql", times=None)
    await approve(p)
    answer = (await p.ask("deploy")).body
    assert (answer["passed"], answer["askAgainIn"], p.thread("deploy").artifacts()) == (None, 1, [])
    world.github.heal()
    await world.wait(60)
    assert (await p.ask("deploy")).body["passed"]
    assert p.thread("deploy").artifacts(STATE_BRANCH)[0]["approvedBy"] == "noor"

    job = p.run.job("deploy")
    headers = {"Authorization": f"Bearer {job.oidc_token(world.url)}"}
    job.finish("success")
    async with world.http.post("/api/v1/gates", json=p.gates["deploy"], headers=headers) as response:
        assert (await response.json())["error"]["code"] == "GATE_JOB_NOT_FOUND"


async def test_a_gate_takes_defaults_or_a_flow_from_the_default_branch(world):
    flow = """
        steps:
          - {id: job, type: human, approval: {count: 1, onReject: two}}
          - {id: two, type: human, approval: {count: 1}}
    """
    world.add_flow(flow, settings="{approval: {count: 2}, allowActors: ['renovate[bot]']}")
    small = await release(world, actor="renovate[bot]").play()
    await approve(small)
    assert (await small.play()).did == ["build"]
    await approve(small, by="omar")
    assert (await small.play()).did == ["build", "deploy"]

    for first_answer, did in (("reject Not today, please.", ["build"]), ("approve", ["build", "deploy"])):
        p = await release(world, gate={"flow": "deploy"}).play()
        await p.thread("deploy").say(f"/nax {first_answer}")
        await approve(p)
        assert (await p.play()).did == did


async def test_a_broken_gate_says_why_in_one_line_and_opens_nothing(world):
    world.add_flow("steps: [{id: ship, type: workflow, workflow: deploy.yml}]", name="robot")
    for gate, options, expected in (
        ({"approvers": ["noor"], "count": 2}, {}, "cannot be reached by 1"),
        ({"approvers": ["noor", "nobody"], "count": "all"}, {}, "but has only 1"),
        ({"approvers": ["acme/typo"]}, {}, "does not exist"),
        ({"approvers": ["noor", "@Noor"]}, {}, "appears twice"),
        ({"approvers": ["noor@example.com"]}, {}, "not a GitHub login"),
        ({"count": 0}, {}, "is not a count"),
        ({"count": "all"}, {}, "needs approvers"),
        ({"flow": "deplyo"}, {}, "Did you mean deploy"),
        ({"flow": "robot"}, {}, "no human step"),
        ({"flow": "deploy", "approvers": ["mia"]}, {}, "sets its own approvers"),
        ({"issue": 999}, {}, "no issue 999"),
        ({"name": "a\nb"}, {}, "name"),
        ({}, {"actor": "rita"}, "not a person with write access"),
        ({}, {"actor": "renovate[bot]"}, "allowActors"),
    ):
        assert expected in refusal(await release(world, {"deploy": []}, gate, **options).play()).replace("`", "")
    assert not world.repo.issues

    p = Pipeline(world, {"eu": [], "us": []}, {"eu": {"name": "production"}, "us": {"name": "production"}})
    await p.ask("eu")
    await p.ask("us")
    assert "Give each gate its own name" in refusal(p, "us")
    for second in ({"name": "audit"}, {"name": "production", "count": 2}):
        p.gates["eu"] = second
        await p.ask("eu")
        assert "a job can have only one" in refusal(p, "eu")
    assert len(world.repo.issues) == 1


@pytest.mark.parametrize("route", ["gates", "runs"])
@pytest.mark.parametrize("stalls_in", ["is_on_record", "pull_of", "issue_for"])
async def test_a_slow_call_that_its_own_repeat_overtakes_gets_that_run_and_issue(world, monkeypatch, route, stalls_in):
    job = Pipeline(world, {"deploy": []}).run.job("deploy")
    job.start()
    sent = {"name": "production", "runner_name": job.runner_name} if route == "gates" else {"flow": "deploy"}
    slow_part, repeats = getattr(start, stalls_in), []

    async def call():
        headers = {"Authorization": f"Bearer {job.oidc_token(world.url)}"}
        async with world.http.post(f"/api/v1/{route}", json=sent, headers=headers) as response:
            return response.status, await response.json()

    async def after_the_repeat(*arguments):
        monkeypatch.setattr(start, stalls_in, slow_part)
        repeats.append(await call())
        await world.settle()
        return await slow_part(*arguments)

    monkeypatch.setattr(start, stalls_in, after_the_repeat)
    status, answer = await call()
    if status >= 500:  # which a job answers by calling again
        status, answer = await call()

    assert status < 300, answer
    assert (answer["runId"], len(world.repo.issues)) == (repeats[0][1]["runId"], 1)
