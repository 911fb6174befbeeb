"""A job of an existing workflow starts a run, and the job after the gate verifies its ticket."""

import json
import re

import pytest
from jobs import run_in_job
from rest import Caller
from world import DEPLOY_WORKFLOW, Thread, gated

from nax_app.core.job_protocol import Claimed
from nax_app.sandbox import Fault

APPLY = gated("{preventSelfApproval: true}", '{ticket: "${ticket}", note: "${run.sourceRunId} ${run.inputs.env}"}')


@pytest.fixture
async def world(world):
    world.add_flow(APPLY, files={".github/workflows/plan.yml": DEPLOY_WORKFLOW})
    return world


def outputs(ended):
    return {name: value for name, _, value in re.findall(r"^(\S+)<<(\S+)\n(.*?)\n\2$", ended.outputs, re.M | re.S)}


async def start(world, job=None, claims=None, **request):
    """Returns the status, the answer, and the issue that the run is on."""
    job = job or world.repo.run_workflow("plan.yml", by="mia")
    headers = {"Authorization": f"Bearer {job.oidc_token(world.url, **(claims or {}))}"}
    body = {"flow": "deploy", "inputs": {"env": "prod"}, **request}
    async with world.http.post("/api/v1/runs", json=body, headers=headers) as response:
        answer = await response.json()
    await world.settle()
    issue = Thread(world, world.repo, world.repo.issues[answer["issue"]]) if response.status == 200 else None
    return response.status, answer.get("error", answer), issue


async def test_plan_approve_apply(world):
    plan = world.repo.run_workflow("plan.yml", by="mia")
    planned_at = world.repo.head("main")
    world.repo.push({"later.txt": "not planned"})

    started = await run_in_job(
        world,
        plan,
        "start",
        "deploy",
        "--input",
        "env=prod",
        "--attach",
        "plan.txt",
        files={"plan.txt": "\ufeff+ 3 to add @ada\r\n".encode()},
    )
    await world.settle()
    issue = Thread(world, world.repo, world.repo.issues[int(outputs(started)["issue"])])
    assert (started.status, started.summary.startswith("## Waiting for human")) == (0, True)
    for shown in ("`env`: `prod`", "> ```\n> + 3 to add @ada", plan.html_url, planned_at[:7]):
        assert shown in issue.card
    assert issue.record()["attachments/plan.txt"] == b"+ 3 to add @ada\r\n"
    assert "self-approval" in await issue.say("/nax approve")
    await issue.say("/nax approve Go\nsha=evil", by="noor")

    [apply] = world.dispatches
    assert apply.inputs["note"] == f"{plan.id} prod"
    verified = outputs(
        await run_in_job(world, apply, "verify", "--require-approval", "--ticket", apply.inputs["ticket"])
    )
    assert verified["approved"] == "true"
    assert (verified["sha"], verified["source-run-id"], verified["approved-by"]) == (planned_at, str(plan.id), "noor")
    assert (json.loads(verified["inputs"]), json.loads(verified["answer"])) == ({"env": "prod"}, issue.artifacts()[0])
    await world.finish()
    assert (await issue.status(), issue.state) == ("completed", "closed")


async def test_a_rejection_that_is_routed_to_the_job_is_no_approval(world):
    issue = await world.waiting(gated("{onReject: ship}", '{ticket: "${ticket}"}'))
    await issue.say("/nax reject Not today")
    [job] = world.dispatches

    lenient = await run_in_job(world, job, "verify", "--ticket", job.inputs["ticket"])
    strict = await run_in_job(world, job, "verify", "--require-approval", "--ticket", job.inputs["ticket"])

    assert (lenient.status, outputs(lenient)["approved"]) == (0, "")
    assert (strict.status, strict.outputs, "`gate` ended as `rejected`" in strict.log) == (1, "", True)


async def test_require_approval_fails_against_a_server_that_does_not_say(world, monkeypatch):
    _, _, issue = await start(world)
    await issue.say("/nax approve", by="noor")
    [job] = world.dispatches
    as_json = Claimed.model_dump_json
    monkeypatch.setattr(Claimed, "model_dump_json", lambda claimed: as_json(claimed, exclude={"approved"}))

    ended = await run_in_job(world, job, "verify", "--require-approval", "--ticket", job.inputs["ticket"])

    assert (ended.status, ended.outputs, "server is too old" in ended.log) == (1, "", True)


async def test_a_manual_dispatch_and_a_re_run_fail_verification(world):
    _, _, issue = await start(world)
    await issue.say("/nax approve", by="noor")
    [apply] = world.dispatches
    ticket = apply.inputs["ticket"]
    by_hand = world.repo.run_workflow("deploy.yml", {"ticket": ticket}, by="omar")

    refused = [await run_in_job(world, by_hand, "verify", "--ticket", given) for given in (ticket, "")]
    assert (await run_in_job(world, apply, "verify", "--ticket", ticket)).status == 0
    await world.finish("failure")
    apply.rerun(by="mia")
    refused.append(await run_in_job(world, apply, "verify", "--ticket", ticket))

    assert [(ended.status, ended.outputs) for ended in refused] == [(1, "")] * 3
    assert "/nax retry" in refused[-1].log


@pytest.mark.both_databases
async def test_a_newer_plan_cancels_the_older_and_an_older_one_that_is_late_is_refused(world):
    late_job = world.repo.run_workflow("plan.yml", by="mia")
    (_, _, older), (_, _, other_key) = await start(world, key="prod"), await start(world, key="staging")

    _, _, newer = await start(world, key="prod")

    assert [await issue.status() for issue in (older, other_key, newer)] == [
        "cancelled",
        "awaiting_human",
        "awaiting_human",
    ]
    assert (older.state, "A newer run" in older.card) == ("closed", True)
    assert (await start(world, late_job, key="prod"))[1]["code"] == "SUPERSEDED"
    assert len(world.repo.issues) == 3


async def test_a_key_also_cancels_a_failed_run_but_spares_one_that_is_applying(world):
    _, _, failed = await start(world, key="prod")
    await failed.say("/nax approve", by="noor")
    await world.finish("failure")
    _, _, applying = await start(world, key="prod")
    await applying.say("/nax approve", by="noor")

    await start(world, key="prod")

    assert (await failed.status(), await applying.status()) == ("cancelled", "running")
    await world.finish("failure")
    assert "A later job has already started" in await applying.say("/nax retry")


@pytest.mark.both_databases
async def test_a_plan_is_never_shown_beside_a_commit_that_it_was_not_made_from(world):
    pull = world.pull()
    job = world.repo.run_workflow("plan.yml", by="mia", ref=pull.branch)
    slow_job = world.repo.run_workflow("plan.yml", by="mia", ref=pull.branch)
    await start(world, job, issue=pull.number, attachments={"plan": "- destroy"})

    pull.push({"search.py": "2\n"})
    await world.settle()

    assert (await pull.status(), len(pull.cards)) == ("cancelled", 1)
    assert (await start(world, slow_job, issue=pull.number))[1]["code"] == "PULL_MOVED"


async def test_the_author_of_the_jobs_pull_request_cannot_approve_it_on_another_issue(world):
    pull = world.pull(by="omar")

    _, _, issue = await start(world, claims={"ref": f"refs/pull/{pull.number}/merge"})

    assert "self-approval" in await issue.say("/nax approve", by="omar")


async def test_on_a_named_issue_a_key_replaces_the_run_and_the_issue_stays_open(world):
    issue = world.issue()
    await start(world, issue=issue.number, key="prod")

    assert "already has a run" in (await start(world, issue=issue.number))[1]["message"]
    await start(world, issue=issue.number, key="prod")
    await issue.say("/nax stop")

    assert (len(issue.cards), issue.state, issue.labels) == (2, "open", set())


@pytest.mark.parametrize("fault", [Fault.ERROR_BEFORE, Fault.ERROR_AFTER])
async def test_a_repeated_call_from_one_job_is_one_run_on_one_issue(world, fault):
    job = world.repo.run_workflow("plan.yml", by="mia")
    world.github.fail("POST", r"/issues$", fault)
    assert (await start(world, job))[0] == 503
    await world.wait(30)

    first, second = await start(world, job), await start(world, job)

    assert (first[:2], len(world.repo.issues), len(first[2].cards)) == (second[:2], 1, 1)


async def test_started_by_limits_every_start(world):
    world.add_flow("startedBy: plan.yml@main" + APPLY)
    world.repo.push({"x": "1"}, branch="mine")

    for job in (
        world.repo.run_workflow("deploy.yml", by="mia"),
        world.repo.run_workflow("plan.yml", by="mia", ref="mine"),
    ):
        assert (await start(world, job))[1]["code"] == "NOT_STARTED_BY"
    assert not world.repo.issues
    assert "Only `plan.yml@main` can start" in await world.issue().say("/nax run deploy")
    assert (await start(world))[0] == 200


async def test_started_by_can_name_a_reusable_workflow(world):
    shared = "acme/ci/.github/workflows/plan.yml"
    world.add_flow(f"startedBy: {shared}@v*" + APPLY)

    _, refused, _ = await start(world, claims={"job_workflow_ref": f"{shared}@refs/heads/main"})
    _, _, issue = await start(world, claims={"job_workflow_ref": f"{shared}@refs/tags/v1"})

    assert f"through `{shared}@refs/heads/main`" in refused["message"]
    assert json.loads(issue.record()["run.json"])["origin"]["sourceReusable"]["ref"] == "refs/tags/v1"


async def test_a_start_that_lacks_an_input_is_refused_before_anyone_is_asked(world):
    status, error, _ = await start(world, inputs={"evn": "prod"})
    assert (status, error["code"], len(world.repo.issues)) == (400, "MISSING_INPUT", 0)
    assert "`evn` was given: did you mean `env`?" in error["message"]

    issue = world.issue()
    assert "Only a job can give that" in await issue.say("/nax run deploy")
    assert await issue.run() is None


async def test_references_in_titles_are_filled_and_stay_text(world):
    world.add_flow("""
        title: Release to ${run.inputs.env}
        steps:
          - {id: gate, type: human, title: "Ship to ${run.inputs.env}?"}
          - {id: ship, type: workflow, workflow: deploy.yml, title: "Ship for ${steps.gate.approvedBy}"}
    """)

    async def titles():
        run = (await Caller(world, "mia")("GET", f"/runs/{started['runId']}")).data
        return [part["title"] for part in (run, *run["timeline"], *run["upcoming"])]

    _, started, issue = await start(world, inputs={"env": "@ada\n<b>"}, key="eu")

    assert issue.title == "Release to @ada <b>: eu"
    assert issue.headline == "Waiting for human: Ship to @\u200bada <\u200bb>?"
    assert await titles() == ["Release to @ada <b>", "Ship to @ada <b>?", "Ship for …"]
    await issue.say("/nax approve", by="noor")
    await world.finish()
    assert (await titles())[-1] == "Ship for noor"
    written = "".join([started["summary"], issue.body, *(comment.body for comment in issue.comments)])
    outside_code = written.replace("`@ada <b>`", "")
    assert ("${" in written, "@ada" in outside_code) == (False, False)


async def test_a_refusal_says_what_helps_in_the_state_that_the_run_is_in(world):
    async def another_start():
        return (await start(world, issue=issue.number))[1]["message"]

    _, _, issue = await start(world)
    assert "waiting for a person. Answer it" in await another_start()
    await issue.say("/nax approve", by="noor")
    assert "running a step. Let it finish, and then" in await another_start()
    await world.finish("failure")
    assert "has failed. Finish it with `/nax retry`" in await another_start()
    for command in ("/nax approve", "/nax run deploy"):
        assert "failed. Comment `/nax retry`" in await issue.say(command, by="noor")


async def test_inputs_that_are_too_large_fail_the_run_with_advice_about_their_size(world):
    issue = await world.waiting(gated(inputs=json.dumps({"note": "${steps.gate.comment}" * 4})))
    await issue.say("/nax approve " + "x" * 19_000)
    assert ("`note` has 76,000" in issue.notices[-1], "workflow_dispatch" in issue.notices[-1]) == (True, False)


async def test_a_job_needs_a_writer_as_its_actor_an_installed_app_and_no_forks_commit(world):
    elsewhere, fork = world.new_repo("acme/other"), world.pull(by="stranger", fork=True)

    codes = [
        (await start(world, world.repo.run_workflow("plan.yml", by="rita")))[1]["code"],
        (await start(world, world.repo.run_workflow("plan.yml", by="dependabot[bot]")))[1]["code"],
        (await start(world, elsewhere.run_workflow("deploy.yml", by="mia")))[1]["code"],
        (await start(world, claims={"ref": f"refs/pull/{fork.number}/merge"}))[1]["code"],
        (await start(world, issue=fork.number))[1]["code"],
    ]

    assert codes == ["ACTOR_HAS_NO_ACCESS", "ACTOR_HAS_NO_ACCESS", "NOT_INSTALLED", "FORK", "FORK"]


async def test_bad_input_fails_the_job_with_one_line_that_says_what_to_change(world):
    job, taken = world.repo.run_workflow("plan.yml", by="mia"), await world.waiting(gated())
    files = {"zip": b"PK\x03\x04\xff", "nul": b"a\x00b", "big": b"x" * (5 * 1024 * 1024 + 1)}
    cases = [
        (["--attach", "zip"], {}, "zip is not UTF-8 text"),
        (["--attach", "nul"], {}, "nul is binary"),
        (["--attach", "big"], {}, "over the limit of 5 MB"),
        (["--attach", "gone"], {}, "Check the path"),
        (["--input", "env"], {}, "key=value"),
        (["--issue", f"#{taken.number}"], {}, "already has a run"),
        (["--issue", "999"], {}, "no issue 999"),
        ([], {"ACTIONS_ID_TOKEN_REQUEST_URL": ""}, "`id-token: write`"),
        ([], {"NAX_SERVER": world.url.replace("127.0.0.1", "localhost")}, f"Set `server` to {world.url}"),
        ([], {"NAX_SERVER": f"{world.url}/nax"}, "does not answer as nax-app"),
    ]

    for arguments, env, says in cases:
        ended = await run_in_job(world, job, "start", "deploy", *arguments, env=env, files=files)
        assert (ended.status, ended.log.count("\n"), says in ended.log) == (1, 1, True), ended.log
