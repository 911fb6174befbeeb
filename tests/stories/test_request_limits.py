"""Clients that stall, hang up or send too much hold a bounded share of the server, and approvals go through."""

import asyncio
import gc
import io
import json
import mmap
import tracemalloc

import pytest
from test_webhook import post, undelivered

from nax_app.core import large_json, limits
from nax_app.core.job_protocol import JobReport
from nax_app.web import connections

KB, MB = 1024, 1024 * 1024
EMPTY_OBJECTS = b"[" + b"{}," * (8 * MB) + b"{}]"


def upload(sent, of=24 * MB, path="/webhook"):
    headers = f"Host: nax\r\nX-Hub-Signature-256: sha256=0\r\nContent-Length: {of}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + b" " * sent


class Client(asyncio.Protocol):
    def __init__(self):
        self.closed = asyncio.Event()

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        self.closed.set()


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.001)


async def caught_up(world):
    for _ in range(3):
        async with world.http.get("/healthz") as answer:
            assert answer.status == 200


@pytest.fixture
async def connect(world):
    clients = []

    async def connect(data=b""):
        _, client = await asyncio.get_running_loop().create_connection(Client, "127.0.0.1", world.port)
        clients.append(client)
        client.transport.write(data)
        await until(lambda: not client.transport.get_write_buffer_size())
        await caught_up(world)
        return client

    yield connect
    for client in clients:
        client.transport.abort()
        await client.closed.wait()


async def pass_seconds(world, seconds):
    for _ in range(seconds):
        world.server.connections.tick()
    await caught_up(world)


async def test_stalled_requests_and_then_idle_connections_are_closed(world, connect):
    idle = [await connect(), await connect(b"GET /nowhere HTTP/1.1\r\nHost: nax\r\n\r\n")]
    stalled = [await connect(data) for data in (b"GET /healthz HTTP/1.1\r\nHo", upload(10), upload(2 * MB))]

    await pass_seconds(world, connections.READ_SECONDS + 1)
    await until(lambda: all(client.closed.is_set() for client in stalled))
    assert not any(client.closed.is_set() for client in idle)

    await pass_seconds(world, connections.IDLE_SECONDS - connections.READ_SECONDS)
    await until(lambda: all(client.closed.is_set() for client in idle))


async def test_a_trickle_is_cut_off_and_a_steady_upload_is_not(world, connect):
    trickle, steady = await connect(upload(1)), await connect(upload(1))
    for _ in range(3):
        trickle.transport.write(b" ")
        steady.transport.write(b" " * MB)
        await until(lambda: not steady.transport.get_write_buffer_size())
        await caught_up(world)
        await pass_seconds(world, 8)

    await until(trickle.closed.is_set)
    assert not steady.closed.is_set()


@pytest.mark.parametrize("size", [30 * KB, 100 * KB, 900 * KB])
async def test_stalled_uploads_give_way_to_health_checks_and_webhooks(world, connect, monkeypatch, size):
    monkeypatch.setattr(connections, "BYTES_IN_FLIGHT", MB)
    world.server.connections.limit = 20
    small, large = await world.waiting(), await world.waiting()
    body = await undelivered(world, large, "/nax approve")

    clients = [await connect(upload(size)) for _ in range(30)]
    await pass_seconds(world, 10)

    held = sum(not client.closed.is_set() for client in clients)
    assert 0 < held <= min(20, MB // size)
    assert "Approved" in await small.say("/nax approve")
    assert await post(world, body + b" " * 300 * KB) == 202


@pytest.mark.parametrize("hangs_up", [True, False], ids=["hanging up", "refused and staying"])
async def test_a_body_is_freed_at_once_and_the_database_is_not_blamed(world, connect, monkeypatch, hangs_up):
    maps, new_map = [], mmap.mmap
    monkeypatch.setattr(mmap, "mmap", lambda *size: maps.append(new_map(*size)) or maps[-1])
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(5):
            client = await connect(upload(4 * MB, of=5 * MB if hangs_up else 4 * MB))
            if hangs_up:
                client.transport.close()
            await until(lambda: client.closed.is_set() and not world.server.connections.large)  # noqa: B023
        await caught_up(world)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()

    assert kept < 3 * MB
    assert [each.closed for each in maps] == [True] * 5
    assert not [entry for entry in world.log if "database" in entry["event"]]


async def test_a_huge_delivery_counts_unless_its_bulk_is_in_a_field_that_is_read(world):
    issue = await world.waiting()
    body = await undelivered(world, issue, "/nax approve")
    padded = body.replace(b'"comment": {', b'"comment": {"padding": ' + EMPTY_OBJECTS + b", ", 1)
    assert len(padded) > 24 * MB

    assert await post(world, b'{"action": ' + EMPTY_OBJECTS + b"}") == 400
    assert await post(world, b'{"deep": ' + b"[" * MB) == 400
    assert await post(world, padded) == 202
    await world.settle()

    assert len(world.dispatches) == 1


async def test_a_large_missed_delivery_is_fetched(world):
    issue = await world.waiting()
    await undelivered(world, issue, "/nax approve")
    world.github.webhooks.deliveries[-1].payload["padding"] = [{}] * 100_000

    await world.restart()

    assert len(world.dispatches) == 1


@pytest.mark.parametrize("shift", range(5))
def test_json_inside_a_string_is_one_value_and_hides_none_after_it(shift):
    result = " " * shift + '\\",{' * 300_000 + "\\"
    report = {"turns": [{"agent": "a", "status": "succeeded", "result": result}]}

    assert large_json.parse(JobReport, json.dumps(report).encode()).turns[0].result == result
    report["turns"] += [{}] * limits.JSON_VALUES
    with pytest.raises(large_json.TooManyValues):
        large_json.check_count(json.dumps(report).encode())


async def test_a_job_that_sends_millions_of_values_is_refused(world):
    await (await world.waiting()).say("/nax approve")
    token = world.dispatches[-1].oidc_token(world.server.services.settings.address)
    body = io.BytesIO(b'{"turns": ' + EMPTY_OBJECTS + b"}")

    answer = await world.http.post("/api/v1/tickets/t/report", data=body, headers={"Authorization": f"Bearer {token}"})

    assert answer.status == 413
    assert "20,000 JSON values" in await answer.text()
