"""What costs a server memory or time. All of it goes to the scene's own server, on loopback."""

import asyncio
import hmac
import io
import math
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp

from bench.chaos.runners import post_as_job
from bench.harness import HOST
from bench.speed.scene import Scene, until
from nax_app.sandbox.model.actions import WorkflowRun

PATIENCE_SECONDS = 10
_PARAGRAPH = "The **plan** changes `shop.py`, and keeps [the cart](https://example.com/cart) as it is.\n\n"
ORDINARY_TEXT = _PARAGRAPH * 100
TABLES = (("|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "a\n" * 250 + "\n") * 130)[:30000]
BRACKETS = "[" * 200_000

_ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(15))
FILES = {
    ".github/nax.yml": "agents: {planner: cat}\n",
    ".github/workflows/nax.yml": "on: {workflow_dispatch: {inputs: {ticket: {}}}}\njobs: {}\n",
    ".github/nax-flows/rounds/task.md": "Write a plan.\n",
    ".github/nax-flows/rounds/flow.yml": """\
steps:
  - {id: plan, prompt: task.md, agents: [planner]}
  - {id: gate, type: human, input: [{step: plan}], approval: {onRequestChanges: plan}}
""",
}


def push_bad_flows(stage: Scene, size: int) -> list[str]:
    """Returns their names. The long ones are about `size` bytes, which must be under the limit for a flow."""
    flows = {
        "deep": "steps: " + "[" * (size // 2) + "]" * (size // 2),
        "nested-aliases": _ALIASES + "steps: *a15\n",
        "many-aliases": "a: &a [x, x]\nsteps: [" + "*a," * (size // 3) + "]\n",
    }
    stage.repos[0].push({f".github/nax-flows/{name}/flow.yml": text for name, text in flows.items()})
    return list(flows)


async def run_with_attachment(stage: Scene, text: str) -> str:
    job = stage.repos[0].run_workflow("deploy.yml", by="mia", event="push")
    started = await _as_job(stage, job, "/runs", {"flow": "plain", "attachments": {"plan.md": text}})
    await until(lambda: stage.repos[0].issues[started["issue"]].assignees)
    return str(started["runId"])


async def run_with_rounds(stage: Scene, http: aiohttp.ClientSession, rounds: int, result_bytes: int) -> str:
    """An agent reports a long result, and a person asks for changes, until the last round waits."""
    repo = stage.repos[0]

    def queued() -> list[WorkflowRun]:
        return [job for job in repo.workflow_runs if job.workflow == "nax.yml" and job.status == "queued"]

    repo.open_issue("Plan").comment("/nax run rounds")
    for number in range(1, rounds + 1):
        await until(queued)
        job = queued()[0]
        job.start()
        ticket = f"/tickets/{job.inputs['ticket']}"
        run_id = (await _as_job(stage, job, f"{ticket}/claim"))["runId"]
        result = f"# Round {number}\n\n{_PARAGRAPH * (result_bytes // len(_PARAGRAPH))}"
        turn = {"agent": "planner", "status": "succeeded", "result": result}
        await _as_job(stage, job, f"{ticket}/report", {"turns": [turn]})
        job.finish()
        if number < rounds:  # the job and the gate are each a visit, and visits are numbered
            changes = {"action": "request_changes", "comment": "Make it shorter."}
            async with http.post(f"/api/v1/human-steps/{run_id}.{2 * number}/respond", json=changes) as answer:
                answer.raise_for_status()
    return str(run_id)


async def _as_job(stage: Scene, job: WorkflowRun, path: str, body: object = None) -> Any:
    async with asyncio.timeout(3 * PATIENCE_SECONDS):
        status, answer = await post_as_job(job, stage.cluster.url, path, body)
    if status >= 300:
        raise RuntimeError(f"{path} was refused with {status}: {answer}")
    return answer


async def seconds_to_open(http: aiohttp.ClientSession, run_id: str) -> float:
    """Infinity if the page fails or does not come."""
    started = time.monotonic()
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(PATIENCE_SECONDS), http.get(f"/runs/{run_id}") as answer:
            # The sign-in page is a 200 too, but it has no form to answer with.
            if answer.ok and b'name="csrf"' in await answer.read():
                return time.monotonic() - started
    return math.inf


async def seconds_to_refuse_flow(stage: Scene, name: str) -> float:
    issue = stage.repos[0].open_issue("Ship")
    started = time.monotonic()
    issue.comment(f"/nax run {name}")
    try:
        await until(lambda: any(f"{name}/flow.yml" in comment.body for comment in issue.comments), PATIENCE_SECONDS)
    except TimeoutError:
        return math.inf
    return time.monotonic() - started


async def seconds_to_answer_empty_objects(stage: Scene, size: int) -> float:
    """The objects are the issue's labels, a list that the server reads, in an event that it handles."""
    body = b'{"action":"labeled","issue":{"labels":[' + b"{}," * (size // 3) + b"{}]}}"
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Event": "issues",
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": f"sha256={hmac.new(stage.app.webhook_secret.encode(), body, 'sha256').hexdigest()}",
    }

    url, started = f"{stage.server.url}/webhook", time.monotonic()
    with suppress(TimeoutError, aiohttp.ClientError):
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            aiohttp.request("POST", url, data=io.BytesIO(body), headers=headers) as answer,
        ):
            if answer.status == 401:
                raise RuntimeError("The server did not accept the payload's signature")
            if answer.status < 500:
                return time.monotonic() - started
    return math.inf


@asynccontextmanager
async def unfinished_upload(stage: Scene, size: int, patience: float) -> AsyncIterator[None]:
    """Sends all but the last byte with a wrong signature, or as much as the server takes, and hangs up on leaving."""
    head = (
        f"POST /webhook HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {size + 1}\r\n"
        f"X-GitHub-Event: issues\r\nX-GitHub-Delivery: {uuid.uuid4()}\r\nX-Hub-Signature-256: sha256={'0' * 64}\r\n\r\n"
    )
    chunk = b" " * (1 << 18)
    async with connection(stage) as writer:
        with suppress(OSError):  # the server may close the connection, or stop reading
            async with asyncio.timeout(patience):
                writer.write(head.encode())
                for sent in range(0, size, len(chunk)):
                    writer.write(chunk[: size - sent])
                    await writer.drain()
        yield


@asynccontextmanager
async def connection(stage: Scene) -> AsyncIterator[asyncio.StreamWriter]:
    _, writer = await asyncio.open_connection(HOST, stage.server.port)
    try:
        yield writer
    finally:
        writer.transport.abort()
