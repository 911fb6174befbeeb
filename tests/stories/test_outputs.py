"""Steps pass outputs and files to later steps."""

import json

import aiohttp
import pytest
from jobs import add_agent_flow, call, python, run_in_job, work
from rest import Caller

from nax_app.runner import output_file

PLAN = """
steps:
  - {id: plan, type: workflow, workflow: deploy.yml, inputs: {ticket: "${ticket}"}}
  - {id: gate, type: human, title: "Destroy ${steps.plan.outputs.destroys}?", input: [{step: plan}]}
  - id: ship
    type: workflow
    workflow: deploy.yml
    ref: release/${steps.plan.outputs.version}
    inputs: {ticket: "${ticket}", note: "${steps.plan.outputs.note}"}
"""


async def run_page(world, run_id):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        at_github = await browser.get(f"{world.url}/auth/login")
        await browser.get(at_github.url.update_query(login="noor"))
        return await (await browser.get(f"{world.url}/runs/{run_id}")).text()


async def test_what_a_workflow_reports_is_shown_recorded_restored_and_passed_on(world):
    world.repo.push({"a": "1"}, branch="release/1.10")
    issue = await world.waiting(PLAN)
    job = world.dispatches[-1]
    command = ("report", "--ticket", job.inputs["ticket"], "--output=destroys=9", "--attach=plan.txt")
    files = {"plan.txt": b"\xef\xbb\xbf- database\n"}

    early = await run_in_job(world, job, *command, files=files)
    assert (early.status, "has verified the ticket" in early.log) == (1, True)
    await call(world, job, "claim")
    assert (await run_in_job(world, job, *command, files=files)).status == 0
    await world.report({"plan.txt": "- database\n"}, destroys="2", version="1.10", note="${run.id} <b>")

    other = world.repo.run_workflow("deploy.yml", by="mia")
    assert (await call(world, other, "outputs", {"outputs": {"destroys": "0"}}, ticket=job.inputs["ticket"]))[0] == 403
    for body, says in [
        ({"outputs": {"destroys": "0", "long": "x" * 65_536}}, "64 KB"),
        ({"outputs": {f"k{number}": "" for number in range(48)}}, "at most 50"),
        ({"outputs": {"a.b": "1"}}, "only letters"),
        ({"attachments": {"plan.txt": "nothing"}}, "already attached"),
        ({"attachments": {f"{number}.txt": "" for number in range(5)}}, "at most 5"),
    ]:
        status, answer = await call(world, job, "outputs", body)
        assert (status, says in json.dumps(answer)) == (400, True)
    assert await issue.status() == "running"

    await world.finish()
    assert (await call(world, job, "outputs", {"outputs": {"destroys": "0"}}))[0] == 409
    assert issue.headline == "Waiting for human: Destroy 2?"
    assert "- database" in issue.card
    assert "runs on `release/1.10`" in issue.card
    assert issue.record()["steps/01-plan/attachments/plan.txt"] == b"- database\n"

    await world.lose_database()
    await world.restart()
    run_id = (await issue.run()).id
    shown = (await Caller(world, "noor")("GET", f"/runs/{run_id}")).data["timeline"][0]["job"]
    assert (shown["outputs"]["destroys"], shown["attachments"][0]["text"]) == ("2", "- database\n")
    page = await run_page(world, run_id)
    assert ("${run.id} &lt;b&gt;" in page, "Attachment plan.txt" in page) == (True, True)
    await issue.say("/nax approve", by="noor")
    ship = world.dispatches[-1]
    assert (ship.ref, ship.inputs["note"]) == ("release/1.10", "${run.id} <b>")
    assert (await call(world, ship, "claim"))[1]["approved"] is True


@pytest.mark.parametrize(
    ("outputs", "says"),
    [({"tag": "a b"}, "cannot be part of"), ({"tag": "a..b"}, "git allows"), ({"tag": ""}, "cannot be part of"),
     ({"tag": "refs/pull/1/head"}, "without `refs/`"), ({"other": "v1"}, "did not set"), ({"tag": "v1"}, None)],
)  # fmt: skip
async def test_a_ref_from_an_output_must_be_valid_and_is_not_approved_unless_the_gate_showed_it(world, outputs, says):
    world.repo.push({"a": "1"}, branch="v1")
    issue = await world.waiting("""
        steps:
          - {id: gate, type: human}
          - {id: cut, type: workflow, workflow: deploy.yml, inputs: {ticket: "${ticket}"}}
          - {type: workflow, workflow: deploy.yml, ref: "${steps.cut.outputs.tag}", inputs: {ticket: "${ticket}"}}
        """)
    await issue.say("/nax approve", by="noor")
    await world.report(**outputs)
    await world.finish()
    if says:
        assert (len(world.dispatches), says in (await issue.run()).failure.cause) == (1, True)
    else:
        assert (await call(world, world.dispatches[-1], "claim"))[1]["approved"] is False


async def test_agents_share_outputs_across_a_failure_and_a_later_attempt_inherits_none(world):
    flow = """
        steps:
          - {id: review, prompt: task.md, agents: [one, two]}
          - id: gate
            type: human
            instructions: "Found ${steps.review.outputs.found}, risk ${steps.review.outputs.risk}"
            approval: {onRequestChanges: review}
        """
    two = "open(os.environ['NAX_OUTPUT_FILE'], 'w').write(os.environ['WRITTEN'])"
    add_agent_flow(world, flow, {"one": python("output(found=['a', 'b'], risk=1)"), "two": python(two)})
    issue = await world.waiting()
    for written, says in [("[1]", "not an object"), ('{"risk": 2}', "`risk` differs")]:
        await work(world, env={"WRITTEN": written})
        assert says in (await issue.run()).failure.cause
        await issue.say("/nax retry")
    await work(world, env={"WRITTEN": '{"found": ["b", "c"], "risk": 1}'})
    assert (await issue.run()).open_ask.instructions == 'Found ["a", "b", "c"], risk 1'

    await issue.say("/nax changes Look again")
    await world.agents_return(found=[])
    assert "did not set the output `risk`" in (await issue.run()).failure.cause


async def test_a_ref_from_an_input_is_checked_at_the_start_and_an_agent_gets_what_a_workflow_attached(world):
    world.repo.push({"a": "1"}, branch="release/2")
    flow = """
        inputs: [{key: version, required: true}]
        steps:
          - id: test
            type: workflow
            workflow: deploy.yml
            ref: release/${run.inputs.version}
            inputs: {ticket: "${ticket}"}
          - {id: mend, prompt: task.md, agents: [one], input: [{step: test}]}
        """
    add_agent_flow(world, flow, {"one": "cat"})
    issue = world.issue()
    assert "git allows" in await issue.say("/nax run deploy version=../main")
    await issue.say("/nax run deploy version=2")
    assert [job.ref for job in world.dispatches] == ["release/2"]
    await world.report({"slow.txt": "Three tests are slow."})
    await world.finish()
    assert "Three tests are slow." in (await world.agents_return())["turns"][0]["prompt"]


def test_an_output_file_is_read_as_it_was_meant_or_refused_with_the_cause(tmp_path):
    path = tmp_path / "outputs.json"
    assert output_file.read(path) == {}
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        path.write_text('{"v": 1.10, "ok": false, "s": "é\\ud800", "l": [1]}\r\n', encoding)
        assert output_file.read(path) == {"v": "1.10", "ok": "false", "s": "é?", "l": "[1]"}
    for written, says in [
        *((text, "Invalid JSON") for text in ("", "a=1", '{"a": NaN}', "[" * 100_000)),
        ('{"a b": 1}', "only letters"),
        ('{"a": "\\u0000"}', "NUL"),
        (" " * 300_000, "256 KB"),
    ]:
        path.write_text(written)
        with pytest.raises(output_file.InvalidOutputFile, match=says):
            output_file.read(path)
