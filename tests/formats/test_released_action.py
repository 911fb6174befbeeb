"""An action pinned to 0.1.0 must be able to read what today's server says about a new run.

test_format_1_in_progress.py replays that release's own requests, for the runs that it had started.
"""

import json
from pathlib import Path

import jsonschema
from jobs import add_agent_flow, call, result
from world import Thread

from nax_app.core.job_protocol import Claimed

ACCEPTED = json.loads((Path(__file__).parents[2] / "fixtures" / "format-1-job-responses.json").read_bytes())
FLOW = """
steps:
  - {id: plan, prompt: task.md, agents: [planner]}
  - {id: gate, type: human, input: [{step: plan}]}
  - {id: ship, type: workflow, workflow: deploy.yml, inputs: {ticket: "${ticket}"}}
"""


def read_as(name, status, body):
    assert status == 200, body
    jsonschema.validate(body, ACCEPTED[name])
    return body


async def test_the_released_action_accepts_every_response_of_a_new_run(world):
    add_agent_flow(world, FLOW, {"planner": "cat"})
    token = world.repo.run_workflow("deploy.yml", by="mia").oidc_token(world.url)
    request = {"flow": "deploy", "issue": None, "inputs": {}, "attachments": {}, "key": None}
    async with world.http.post("/api/v1/runs", json=request, headers={"Authorization": f"Bearer {token}"}) as response:
        started = read_as("Started", response.status, await response.json())
    await world.settle()

    assert read_as("Claimed", *await call(world, world.dispatches[-1], "claim"))["work"]
    read_as("Receipt", *await call(world, world.dispatches[-1], "report", result("planner")))
    await world.finish()

    await Thread(world, world.repo, world.repo.issues[started["issue"]]).say("/nax approve", by="noor")
    assert read_as("Claimed", *await call(world, world.dispatches[-1], "claim"))["answer"]["approvedBy"] == "noor"


def choices(schema):
    """The values that each field with a fixed set of them can have."""
    return {
        (model, field): set(declared["enum"])
        for model, definition in schema["$defs"].items()
        for field, declared in definition.get("properties", {}).items()
        if "enum" in declared
    }


def test_a_claim_holds_no_status_action_or_channel_that_the_released_action_refuses():
    """It would fail an approved job. Say something new in a new field, which that release ignores."""
    released, today = choices(ACCEPTED["Claimed"]), choices(Claimed.model_json_schema(mode="serialization"))
    assert len(released) == 3
    assert {field: today[field] - values for field, values in released.items() if today[field] - values} == {}
