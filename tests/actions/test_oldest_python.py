"""The job's side on a real Python 3.9, from a bare checkout, with no packages."""

import asyncio
import os

from act import ROOT, tool
from jobs import add_agent_flow
from world import Thread

FLOW = """
steps:
  - {id: plan, prompt: task.md, agents: [planner]}
  - {id: gate, type: human, input: [{step: plan}]}
  - {id: ship, type: workflow, workflow: deploy.yml, inputs: {ticket: "${ticket}"}}
"""


async def job(world, run, *arguments):
    """Returns what the command set as its outputs."""
    workspace, outputs = world.folder / f"workspace-{run.id}", world.folder / f"outputs-{run.id}"
    workspace.mkdir()
    outputs.touch()
    places = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "GITHUB_OUTPUT": str(outputs)}
    process = await asyncio.create_subprocess_exec(
        *(tool("python3.9"), "-S", "-B", "-m", "nax_app.runner", *arguments),
        cwd=workspace,
        env=run.job_env() | places | {"NAX_SERVER": world.url},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    log, _ = await process.communicate()
    assert process.returncode == 0, log.decode()
    run.finish()
    await world.settle()
    return outputs.read_text().splitlines()


async def test_start_work_and_verify_carry_a_run_to_its_end(world):
    add_agent_flow(world, FLOW, {"planner": "echo Ship the café."})

    await job(world, world.repo.run_workflow("deploy.yml", by="mia"), "start", "deploy", "--input", "env=prod")
    issue = Thread(world, world.repo, world.repo.issues[max(world.repo.issues)])

    planning = world.dispatches[-1]
    await job(world, planning, "work", "--ticket", planning.inputs["ticket"])
    assert "Ship the café." in issue.card

    await issue.say("/nax approve", by="noor")
    shipping = world.dispatches[-1]
    outputs = await job(world, shipping, "verify", "--ticket", shipping.inputs["ticket"], "--require-approval")
    assert {world.repo.head("main"), "noor", '{"env": "prod"}'} <= set(outputs)
    assert await issue.status() == "completed"
