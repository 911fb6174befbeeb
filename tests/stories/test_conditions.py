"""A step with `if` is skipped in plain sight, and a skipped gate approves nothing."""

import pytest
from jobs import ECHO, add_agent_flow, call
from pipelines import Pipeline
from rest import Caller
from test_gate_surfaces import pages

SHIP = '{id: ship, type: workflow, workflow: deploy.yml, inputs: {ticket: "${ticket}", by: "${steps.gate.approvedBy}"}}'
TWO_GATES = f"""
steps:
  - {{id: where, type: human, approval: {{mode: input, fields: [{{key: env}}]}}}}
  - id: gate
    type: human
    if: ${{steps.where.values.env}} == production
    approval: {{onRequestChanges: where}}
  - {SHIP}
  - {{id: check, type: human}}
"""


async def test_a_skipped_gate_is_shown_and_recorded_and_borrows_no_approval(world):
    issue = await world.waiting(TWO_GATES)
    await issue.say("/nax submit env=production")
    await issue.say("/nax changes Not on a Friday")
    await issue.say('/nax submit env="production == production"')

    [job] = world.dispatches
    status, claimed = await call(world, job, "claim")
    assert (status, claimed["approved"], claimed["answer"]) == (200, False, None)
    assert not job.inputs.get("by")
    assert "`gate` was skipped, because" in issue.notices[-1]
    assert b'"what":"skipped","via":"app","detail":"gate"' in issue.record()["events.jsonl"]

    await world.finish()
    assert "Skipped: `gate`." in issue.card
    await world.lose_database()
    await world.start()
    await world.settle()
    run_id = (await issue.run()).id
    [skipped] = (await Caller(world, "mia")("GET", f"/runs/{run_id}")).data["skipped"]
    assert (skipped["nodeId"], skipped["after"]) == ("gate", 3)
    [page] = await pages(world, "mia", f"/runs/{run_id}")
    assert "Skipped, because" in page

    await issue.say("/nax approve")
    assert "is complete" in issue.card
    assert "gate: skipped" in issue.card


async def test_a_run_whose_every_step_is_skipped_completes(world):
    issue = await world.waiting("steps: [{id: gate, type: human, if: '${run.issue} == 0'}]")

    run = await issue.run()
    assert (run.status, run.unrecorded, issue.cards) == ("completed", False, [])
    assert (await Caller(world, "mia")("GET", f"/runs/{run.id}")).data["skipped"]


async def test_a_loop_of_skipped_steps_fails_at_once(world):
    issue = await world.waiting("steps: [{id: gate, type: human, if: '${run.issue} == 0', next: gate}]")

    assert await issue.status() == "failed"
    assert "every step of the loop skipped" in issue.notices[-1]
    assert len((await issue.run()).skips) == 1


async def test_a_gate_is_not_skipped_for_a_value_that_a_skipped_step_never_gave(world):
    issue = await world.waiting(f"""
        steps:
          - {{id: first, type: human, if: '${{run.issue}} == 0'}}
          - {{id: gate, type: human, if: '${{steps.first.comment}}'}}
          - {SHIP}
    """)

    assert (await issue.status(), world.dispatches) == ("failed", [])
    assert "cannot be decided" in issue.notices[-1]


@pytest.mark.parametrize("second", ["", ", {id: other, type: human}"])
async def test_a_gated_job_passes_only_if_someone_approved(world, second):
    world.add_flow(f"steps: [{{id: gate, type: human, if: '${{run.sha}} == none'}}{second}]")
    pipeline = await Pipeline(world, {"deploy": []}, {"deploy": {"name": "production", "flow": "deploy"}}).play()
    assert pipeline.did == []

    if second:
        await pipeline.thread("deploy").say("/nax approve", by="noor")
        assert (await pipeline.play()).did == ["deploy"]
    else:
        [issue] = world.repo.issues.values()
        assert "Skipped: `gate`." in issue.comments[-1].body
        assert issue.state == "closed"


async def plan(world, outputs):
    job = world.dispatches[-1]
    await call(world, job, "claim")
    turn = {"agent": "echo", "status": "succeeded", "result": "Done.", "outputs": outputs}
    assert (await call(world, job, "report", {"turns": [turn]}))[0] == 200
    await world.finish()


@pytest.mark.parametrize(
    ("outputs", "status"), [({"destroys": "0"}, "completed"), ({"destroys": ""}, "awaiting_human"), ({}, "failed")]
)
async def test_only_an_output_that_was_set_skips_a_gate(world, outputs, status):
    gate = "{id: gate, type: human, if: '${steps.plan.outputs.destroys} != 0'}"
    add_agent_flow(world, f"steps: [{{id: plan, prompt: task.md, agents: [echo]}}, {gate}]", {"echo": ECHO})
    issue = await world.waiting()
    await plan(world, outputs)

    assert await issue.status() == status


async def test_a_skipped_step_does_not_pass_on_the_outputs_of_an_earlier_round(world):
    flow = """
        steps:
          - {id: scope, type: human, approval: {mode: choose, options: [plan, skip]}}
          - {id: plan, prompt: task.md, agents: [echo], if: '${steps.scope.selectedOption} == plan'}
          - {id: again, prompt: task.md, agents: [echo], if: '${steps.plan.outputs.more}', next: scope}
    """
    add_agent_flow(world, flow, {"echo": ECHO})
    issue = await world.waiting()
    await issue.say("/nax choose plan")
    await plan(world, {"more": "false"})
    await issue.say("/nax choose skip")

    assert await issue.status() == "failed"
    assert "was skipped" in issue.notices[-1]
