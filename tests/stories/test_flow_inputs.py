"""The inputs that a flow declares, from every way to start it."""

import asyncio

import pytest
from jobs import run_in_job
from pipelines import Pipeline
from rest import Caller

RELEASE = r"""
inputs:
  - {key: version, required: true, pattern: '\d+\.\d+\.\d+', example: 1.2.0}
  - {key: region, type: select, options: [EU, US], default: EU}
  - {key: dry, type: boolean}
  - {key: slow, pattern: '(a+)+b'}
steps:
  - {id: gate, type: human}
  - id: ship
    type: workflow
    workflow: deploy.yml
    inputs: {note: "${run.inputs.version} ${run.inputs.dry}", choice: "${run.inputs.region}"}
"""


async def test_a_comment_is_read_as_a_form_and_checked_before_anything_starts(world):
    world.add_flow(RELEASE, "release")
    issue = world.issue()
    for typed, says in {
        "": "`version`: It is required.",
        "version=1.2.0-rc": "must match the pattern",
        "version=١.٢.٣": "must match the pattern",
        "version=1.2.0 regoin=us": "Did you mean `region`?",
        "version=1.2.0 region=mars": "is not an option",
        f"version=1.2.0 slow={'a' * 2000}": "`slow`: It must match",
        f"version=1.2.0 slow={'a' * 2000}b": "over the limit of 2,000 characters",
        "please": "This is not `key: value`",
    }.items():
        reply = await issue.say(f"/nax run release {typed}")
        assert says in reply
        assert "`/nax run release version=1.2.0" in reply
    await issue.label("nax:run:release")
    assert (await issue.run(), issue.cards, len(issue.replies)) == (None, [], 9)

    await issue.say("/nax run release\r\nVersion: “1.2.0”\r\ndry: Yes")
    assert (await issue.run()).origin.inputs == {"version": "1.2.0", "region": "EU", "dry": "true", "slow": ""}
    await world.lose_database()
    await world.start()
    await world.settle()
    await issue.say("/nax approve", by="noor")
    assert [job.inputs for job in world.dispatches] == [{"note": "1.2.0 true", "choice": "EU"}]


@pytest.mark.parametrize(
    ("declared", "says"),
    [
        ("{key: v, pattern: '(a'}", "flow.yml:2"),
        ("{key: v, pattern: '(?=a)'}", "no lookaround"),
        ("{key: v, pattern: '(.?){900}'}", "repeats too much"),
        ("{key: v, pattern: 'a+', default: b}", "The default does not fit"),
        ("{key: v, type: boolean, pattern: a}", "does nothing"),
        ("{key: w}", "refers to nothing"),
    ],
)
async def test_a_mistake_in_the_declaration_is_named(world, declared, says):
    world.add_flow(f"inputs:\n  - {declared}\nsteps: [{{type: human, instructions: '${{run.inputs.v}}'}}]")
    assert says in await world.issue().say("/nax run deploy")


async def test_a_job_and_a_gate_get_the_same_check(world):
    world.add_flow(RELEASE, "release")
    job, issue = world.repo.run_workflow("deploy.yml", by="mia"), world.issue()
    refused = await run_in_job(world, job, "start", "release", "--input=version=next", program=("-m", "nax_app"))
    assert (refused.status, "version=1.2.0" in refused.log, len(world.repo.issues)) == (1, True, 1)
    await run_in_job(world, job, "start", "release", "--input=version=1.2.0", f"--issue={issue.number}")
    await world.settle()
    assert "`region`: `EU`" in str(issue.card)
    assert "`slow`" not in str(issue.card)

    gates = {
        name: {"name": name, "flow": "release", "instructions": "Look first.", "inputs": {"version": version}}
        for name, version in {"bad": "next", "good": "2.0.0"}.items()
    }
    pipeline = Pipeline(world, {"bad": [], "good": []}, gates)
    assert list((await pipeline.ask("bad")).body["error"]["fields"]) == ["version"]
    await pipeline.ask("good")
    origin = (await pipeline.thread("good").run()).origin
    assert (origin.context, origin.inputs["region"]) == ("Look first.", "EU")


@pytest.mark.both_databases
async def test_a_person_starts_a_flow_through_the_api_under_the_rules_of_a_comment(world):
    world.add_flow(RELEASE, "release")
    world.add_flow(f"startedBy: deploy.yml\n{RELEASE}", "guarded")
    world.add_flow("steps: [{type: human, instructions: '${run.inputs.version}'}]", "undeclared")
    issue = world.issue()
    await world.settle()
    body = {"repository": "ACME/shop", "issue": issue.number, "flow": "release", "inputs": {"version": "1.2.0"}}

    async def start(by="mia", **changes):
        return await Caller(world, by)("POST", "/runs", body | {"requestId": "one"} | changes)

    assert (await start("rita")).error == (403, "NO_ACCESS")
    assert (await start(repository="acme/other")).error == (404, "NOT_FOUND")
    assert (await start(issue=99)).error == (400, "NO_ISSUE")
    assert (await start(flow="guarded")).error == (403, "NOT_STARTED_BY")
    assert (await start(flow="undeclared")).error == (400, "INVALID_INPUT", "version")
    assert (await start(inputs={"version": "1.2.0\n"})).error == (400, "INVALID_INPUT", "version")
    assert await issue.run() is None

    first, second = await asyncio.gather(start(), start())
    assert (first.data["id"], first.data["startedBy"]) == (second.data["id"], "mia")
    assert first.data["inputs"]["region"] == "EU"
    assert (await start(requestId="two")).error == (409, "ALREADY_RUNNING")
    await issue.say("/nax approve", by="noor")
    await world.finish()
    assert (await start()).data["status"] == "COMPLETED"
    await world.lose_database()
    await world.start()
    await world.settle()
    assert (await start()).error == (409, "RUN_NOT_RUNNING")
    assert (len(issue.cards), len(world.dispatches)) == (1, 1)
    assert (await start(requestId="two")).data["id"] != first.data["id"]
