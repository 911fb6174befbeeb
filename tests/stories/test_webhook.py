"""The door: what is let in, what is turned away, and what is stored."""

import hmac
import io
import json
import uuid
from urllib.parse import urlencode

import pytest
from sqlalchemy import func, select

from nax_app.core import limits
from nax_app.store.tables import deliveries


async def stored(world):
    return await world.db.read(lambda conn: conn.scalar(select(func.count()).select_from(deliveries)))


async def post(world, body, event="issue_comment", **headers):
    signature = "sha256=" + hmac.new(world.app.webhook_secret.encode(), body, "sha256").hexdigest()
    sent = {
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": signature,
    } | {name.replace("_", "-"): value for name, value in headers.items()}
    present = {name: value for name, value in sent.items() if value is not None}
    async with world.http.post("/webhook", data=io.BytesIO(body), headers=present) as response:
        return response.status


async def undelivered(world, issue, text):
    """The body of a comment's webhook, which the App has not been sent."""
    world.github.webhooks.dropping = True
    await issue.say(text)
    world.github.webhooks.dropping = False
    return json.dumps(world.github.webhooks.deliveries[-1].payload).encode()


async def test_bad_requests_are_turned_away_and_nothing_is_stored(world):
    issue = await world.waiting()
    good = await undelivered(world, issue, "/nax approve")
    sha1 = "sha1=" + hmac.new(world.app.webhook_secret.encode(), good, "sha1").hexdigest()
    before = await stored(world)

    for signature in (None, "", "sha256=" + "0" * 64, "sha256=é", sha1):
        assert await post(world, good, X_Hub_Signature_256=signature) == 401
    for body in (b"", b"{", b"[]", b"\xff\xfe", b'{"comment": 7}', b"[" * 100_000):
        assert await post(world, body) == 400
    assert await post(world, good, X_GitHub_Delivery=None) == 400
    assert await post(world, good, Content_Type="application/x-www-form-urlencoded") == 400
    assert await post(world, b" " * (limits.WEBHOOK_BYTES + 1)) == 413
    assert await post(world, b'{"zen": "Keep it simple."}', event="ping") == 204
    assert await post(world, good, event="star") == 204
    assert await post(world, await undelivered(world, issue, "Just talking")) == 204

    assert await stored(world) == before


@pytest.mark.parametrize("as_form", [False, True])
async def test_an_acknowledged_command_survives_a_crash_and_counts_once_under_any_guid(world, as_form):
    issue = await world.waiting()
    body = await undelivered(world, issue, "/nax approve")
    await world.server.services.worker.stop(0)

    for _ in range(2):
        if as_form:
            status = await post(
                world, urlencode({"payload": body}).encode(), Content_Type="application/x-www-form-urlencoded"
            )
        else:
            status = await post(world, body)
        assert status == 202
    assert (await world.http.get("/readyz")).status == 503
    await world.restart()

    assert (len(world.dispatches), len(issue.answers)) == (1, 1)
    assert [(await world.http.get(path)).status for path in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize("action", ["assigned", "reopened", "pinned"])
async def test_an_action_that_has_no_route_is_not_stored_and_leaves_the_run_waiting(world, action):
    issue = await world.waiting()
    payload = json.loads(await undelivered(world, issue, "Hello")) | {"action": action}

    assert await post(world, json.dumps(payload).encode(), "issues") == 204

    await world.settle()
    assert await issue.status() == "awaiting_human"


async def test_the_apps_own_removal_of_the_waiting_label_is_not_stored(world):
    issue = await world.waiting()
    before = await stored(world)

    await issue.say("/nax approve")

    assert "unlabeled" in [delivery.payload.get("action") for delivery in world.github.webhooks.deliveries]
    assert await stored(world) == before + 1
