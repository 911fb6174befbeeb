"""Plays an Actions job: as the real `nax-app work`, or one request at a time."""

import asyncio
import json
import os
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

NAX_WORKFLOW = "on: {workflow_dispatch: {inputs: {ticket: {required: true}}}}\njobs: {}\n"


def python(code):
    """An agent's command line. `prompt`, `ask(...)`, `output(...)`, `os` and `sys` are ready for `code`."""
    prelude = (
        "import json, os, sys; prompt = sys.stdin.read(); "
        "ask = lambda **asked: open(os.environ['NAX_ASK_FILE'], 'w').write(json.dumps(asked)); "
        "output = lambda **given: open(os.environ['NAX_OUTPUT_FILE'], 'w').write(json.dumps(given))\n"
    )
    return shlex.join([sys.executable, "-I", "-c", prelude + code])


ECHO = "cat"


def add_agent_flow(world, flow, agents, hitl=True, prompts=("task.md",)):
    files = {f".github/nax-flows/deploy/{name}": f"---\ntitle: x\n---\nDo {name}." for name in prompts}
    settings = json.dumps({"agents": agents, "hitl": {"enabled": hitl}})
    world.add_flow(flow, settings=settings, files=files | {".github/workflows/nax.yml": NAX_WORKFLOW})


@dataclass
class Ended:
    status: int
    log: str
    summary: str
    outputs: str


async def nax_app(world, *arguments, env=None, folder=None, program=("-m", "nax_app")):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, *program, *arguments),
        cwd=folder or world.folder,
        env=os.environ | {"COLUMNS": "200"} | (env or {}),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    return process.returncode, output.decode()


async def run_in_job(world, run, *arguments, env=None, files=None, program=("-S", "-m", "nax_app.runner")):
    """Runs a job's command, with no installed package in reach, as a step of the Actions run `run`."""
    folder = Path(tempfile.mkdtemp(dir=world.folder))
    summary, outputs, workspace = folder / "summary", folder / "outputs", folder / "workspace"
    workspace.mkdir()
    for name, content in {"../summary": b"", "../outputs": b"", **(files or {})}.items():
        (workspace / name).write_bytes(content)
    env = run.job_env() | {"GITHUB_STEP_SUMMARY": str(summary), "GITHUB_OUTPUT": str(outputs)} | (env or {})
    defaults = {"NAX_SERVER": world.url, "PYTHONPATH": str(Path(__file__).parents[1])}
    status, log = await nax_app(world, *arguments, env=defaults | env, folder=workspace, program=program)
    return Ended(status, log, summary.read_text(), outputs.read_text())


async def work(world, run=None, **options):
    """Runs the newest dispatch to its end."""
    run = run or world.dispatches[-1]
    ended = await run_in_job(world, run, "work", "--ticket", run.inputs["ticket"], **options)
    if run.status != "completed":
        run.finish("failure" if ended.status else "success")
    await world.settle()
    return ended


async def call(world, run, verb, body=None, token=None, ticket=None, **claims):
    headers = {"Authorization": f"Bearer {token or run.oidc_token(world.url, **claims)}"}
    path = f"/api/v1/tickets/{ticket or run.inputs['ticket']}/{verb}"
    async with world.http.post(path, json=body, headers=headers) as response:
        answer = response.status, await response.json()
    await world.settle()
    return answer


def result(agent, text="Done."):
    return {"turns": [{"agent": agent, "status": "succeeded", "result": text}]}


def host_env(world):
    """The server's settings, for a command on its host."""
    settings = world.server.services.settings
    return {
        "NAX_APP_ID": settings.app_id,
        "NAX_PRIVATE_KEY": world.app.pem,
        "NAX_WEBHOOK_SECRET": world.app.webhook_secret,
        "NAX_DATABASE_URL": settings.database,
        "NAX_DATA_DIR": str(settings.data_dir),
        "NAX_GITHUB_URL": world.github.url,
        "NAX_GITHUB_API_URL": world.github.api_url,
        "NAX_PUBLIC_URL": world.url,
    }


async def report(world, attach=None, run=None, **outputs):
    """The newest dispatch verifies its ticket, and reports outputs and files (text by name). It does not end."""
    run = run or world.dispatches[-1]
    for verb, body in (("claim", None), ("outputs", {"outputs": outputs, "attachments": attach or {}})):
        status, answer = await call(world, run, verb, body)
        assert status == 200, answer


async def agents_return(world, text="Done.", **outputs):
    """Each agent of the newest dispatch returns this result and these outputs, and the job ends."""
    run = world.dispatches[-1]
    _, claimed = await call(world, run, "claim")
    as_text = {key: value if isinstance(value, str) else json.dumps(value) for key, value in outputs.items()}
    turns = [
        {"agent": turn["agent"], "status": "succeeded", "result": text, "outputs": as_text}
        for turn in claimed["work"]["turns"]
    ]
    status, answer = await call(world, run, "report", {"turns": turns})
    assert status == 200, answer
    run.finish("success")
    await world.settle()
    return claimed["work"]
