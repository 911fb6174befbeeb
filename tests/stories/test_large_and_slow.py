"""Legal work that is large or slow gets through the limits, and an oversized file is never downloaded whole."""

import asyncio
import json

import pytest
from jobs import ECHO, add_agent_flow, call, result
from rest import Caller
from test_request_limits import KB, MB, caught_up, pass_seconds, until, upload

from nax_app.github.transport import Transport
from nax_app.store import database
from nax_app.web import connections

FLOW = json.dumps(
    {
        "steps": [
            {"id": "plan", "prompt": "task.md", "agents": ["a"]},
            {"id": "build", "prompt": "task.md", "agents": ["a"], "input": [{"step": "plan"}]},
            {"id": "ship", "type": "workflow", "workflow": "deploy.yml"},
        ]
    }
)


async def test_an_upload_on_a_slow_link_is_answered(world):
    reader, writer = await asyncio.open_connection("127.0.0.1", world.port)
    writer.write(upload(0, of=1000 * KB))
    for _ in range(10):
        await pass_seconds(world, 10)
        writer.write(b" " * 100 * KB)
        await caught_up(world)

    assert b"401" in await reader.readline()
    writer.close()


@pytest.mark.parametrize("reads", [True, False])
async def test_a_download_is_cut_off_only_if_it_stalls(world, reads):
    reader, writer = await asyncio.open_connection("127.0.0.1", world.port)
    await caught_up(world)
    address, held = writer.get_extra_info("sockname"), world.server.connections.open
    [served] = [each for each in held if each.transport.get_extra_info("peername") == address]
    served.transport.write(b" " * 48 * MB)  # far more than the system's buffers take

    for _ in range(3):
        await pass_seconds(world, connections.IDLE_SECONDS // 2)
        if reads:
            await reader.readexactly(8 * MB)

    assert (served in held) == reads
    writer.transport.abort()
    await until(lambda: served not in held)


def slow_to_commit(patch, world):
    """Each write is kept, but times out as if it had taken ten seconds."""
    write = world.db._write

    async def slowly(work):
        done = await write(work)
        if (database._deadline.get() or 10) < 10:
            raise TimeoutError
        return done

    patch.setattr(world.db, "_write", slowly)


async def test_a_report_that_is_slow_to_store_is_accepted(world, monkeypatch):
    add_agent_flow(world, FLOW, {"a": ECHO})
    await world.waiting()
    job = world.dispatches[-1]
    await call(world, job, "claim")
    await world.settle()

    with monkeypatch.context() as patch:
        slow_to_commit(patch, world)
        assert (await call(world, job, "report", result("a", "A plan.")))[0] == 200


async def test_an_answer_that_timed_out_but_was_saved_says_so_and_runs_once(world, monkeypatch):
    world.expects_errors = True
    await world.waiting()
    noor = Caller(world, "noor")
    [step] = await noor.ids()
    answer = {"json": {"action": "approve"}, "headers": {"Authorization": f"Bearer {noor.token}"}}

    with monkeypatch.context() as patch:
        slow_to_commit(patch, world)
        late = await world.http.post(f"/api/v1/human-steps/{step}/respond", **answer)
    assert late.status == 503
    assert "may still be saved" in await late.text()
    await world.settle()
    assert len(world.dispatches) == 1

    await noor.respond(step)
    assert len(world.dispatches) == 1


@pytest.mark.parametrize(
    "path", [".github/nax.yml", ".github/nax-flows/deploy/task.md", ".github/workflows/deploy.yml"]
)
async def test_an_oversized_file_is_not_downloaded_whole(world, monkeypatch, path):
    sizes, send = [], Transport.send

    async def measured(*arguments):
        reply = await send(*arguments)
        sizes.append(len(reply.body))
        return reply

    monkeypatch.setattr(Transport, "send", measured)
    add_agent_flow(world, FLOW, {"a": ECHO})
    world.repo.push({path: "#" * 2 * MB})

    reply = await world.issue().say("/nax run deploy")

    assert "KB. Shorten" in reply
    assert 256 * KB < max(sizes) < 600 * KB
