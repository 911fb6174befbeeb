"""Stand-ins, on loopback, for Slack, Discord and a webhook's receiver. They hold callers to the documented limits."""

import asyncio
import itertools
import json
import re
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.test_utils import TestServer
from slack_sdk.signature import SignatureVerifier

SLACK_TOKEN, SLACK_SECRET = "xoxb-1-stand-in", "slack-signing-secret"
SECRET_PATH = "t0p-s3cret"
HANG = "hang"


@dataclass
class Received:
    headers: dict
    query: dict
    raw: str

    @property
    def body(self):
        return json.loads(self.raw)


class Outside:
    def __init__(self):
        self.webhook, self.discord = [], []
        self.faults = {"webhook": [], "discord": [], "slack": []}
        """The next answers of each: a status, a status with a Retry-After, a Slack error's name, or HANG."""
        self.messages, self.modals, self.whispers = {}, {}, []
        self.hanging, self.released = asyncio.Event(), asyncio.Event()
        self._ids = itertools.count(1)

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/{service}/{name}", self._receive)
        self._server = TestServer(app, host="127.0.0.1")
        await self._server.start_server()
        self.url = str(self._server.make_url("")).rstrip("/")
        return self

    async def __aexit__(self, *_):
        self.released.set()
        await self._server.close()

    @property
    def env(self):
        return {
            "NAX_NOTIFY_HOOK": f"{self.url}/webhook/{SECRET_PATH}",
            "NAX_NOTIFY_DISCORD": f"{self.url}/discord/{SECRET_PATH}",
            "NAX_SLACK_API_URL": f"{self.url}/slack",
            "NAX_SLACK_BOT_TOKEN": SLACK_TOKEN,
            "NAX_SLACK_SIGNING_SECRET": SLACK_SECRET,
        }

    async def _receive(self, request):
        service = request.match_info["service"]
        received = Received(dict(request.headers), dict(request.query), await request.text())
        match self.faults[service].pop(0) if self.faults[service] else None:
            case "hang":
                self.hanging.set()
                await self.released.wait()
                return web.Response(status=504)
            case int(status):
                return web.Response(status=status, text="<html>No.</html>", content_type="text/html")
            case (status, wait):
                return web.json_response(
                    {"ok": False, "error": "ratelimited"}, status=status, headers={"Retry-After": str(wait)}
                )
            case str(error):
                return web.json_response({"ok": False, "error": error})
        if service == "slack":
            return web.json_response(self._slack(request.match_info["name"], received))
        if service == "discord" and not _fits_discord(received.body):
            return web.Response(status=400)
        getattr(self, service).append(received)
        return web.json_response({})

    def _slack(self, method, received):
        body = received.body if received.raw.startswith("{") else received.query
        if received.headers.get("Authorization") != f"Bearer {SLACK_TOKEN}":
            return {"ok": False, "error": "invalid_auth"}
        if not _fits_slack(body.get("blocks") or body.get("view", {}).get("blocks", [])):
            return {"ok": False, "error": "invalid_blocks"}
        match method:
            case "chat.postMessage":
                ts = f"1700000000.{next(self._ids):06}"
                self.messages[ts] = body
                return {"ok": True, "channel": "C1", "ts": ts}
            case "chat.update" if body["channel"] == "C1" and body["ts"] in self.messages:
                self.messages[body["ts"]] |= body
            case "chat.postEphemeral":
                self.whispers.append((body["user"], body["text"]))
            case "views.open":
                self.modals[f"V{next(self._ids)}"] = body["view"]
            case "views.update" if body["view_id"] in self.modals:
                self.modals[body["view_id"]] = body["view"]
            case _:
                return {"ok": False, "error": "not_found"}
        return {"ok": True}

    @property
    def announcement(self):
        return next(iter(self.messages.values()))

    @property
    def buttons(self):
        rows = (block["elements"] for block in self.announcement["blocks"] if block["type"] == "actions")
        return {button["text"]["text"]: button for row in rows for button in row}

    @property
    def modal(self):
        return list(self.modals.values())[-1]

    @property
    def link(self):
        """The address in the modal that asks a person to link their account."""
        return re.search(r"<(.*?)\|", words(self.modal))[1]

    async def interact(self, world, payload, secret=SLACK_SECRET, age=0):
        body = urlencode(
            {
                "payload": json.dumps(
                    {"trigger_id": f"t{next(self._ids)}", "team": {"id": "T1", "domain": "acme"}, **payload}
                )
            }
        )
        stamp = str(int(world.github.clock.now().timestamp() - age))
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": stamp,
            "X-Slack-Signature": SignatureVerifier(secret).generate_signature(timestamp=stamp, body=body),
        }
        # As Slack does, this gives up after three seconds.
        async with asyncio.timeout(3), world.http.post("/slack/interactions", data=body, headers=headers) as response:
            return await response.json() if response.content_type == "application/json" else response.status

    async def click(self, world, user, button, **options):
        button = self.buttons[button] if isinstance(button, str) else button
        payload = {"type": "block_actions", "user": _user(user), "channel": {"id": "C1"}, "actions": [button]}
        return await self.interact(world, payload, **options)

    async def submit(self, world, user, typed, **changes):
        """Submits the newest modal. Returns the error shown in it, what replaced it, or None if it closed."""
        view_id, modal = list(self.modals.items())[-1]
        [field] = [block for block in modal["blocks"] if block["type"] == "input"]
        state = {"values": {field["block_id"]: {field["element"]["action_id"]: {"value": typed or None}}}}
        view = {**modal, "id": view_id, "state": state, **changes}
        answer = await self.interact(world, {"type": "view_submission", "user": _user(user), "view": view})
        if answer == 200:
            return None
        if answer["response_action"] == "errors":
            return answer["errors"][field["block_id"]]
        self.modals[view_id] = answer["view"]
        return words(answer["view"])


def _user(name):
    return {"id": name, "username": f"{name}.slack", "team_id": "T1"}


def words(surface):
    """All the text of a Slack message or modal."""
    parts = (part for block in surface["blocks"] for part in (block.get("text"), *block.get("elements", ())) if part)
    return "\n".join(part["text"] for part in parts if isinstance(part["text"], str))


def _fits_slack(blocks):
    limits = {"header": 150, "section": 3000}
    buttons = [button for block in blocks if block["type"] == "actions" for button in block["elements"]]
    return (
        all(0 < len(block["text"]["text"]) <= limits[block["type"]] for block in blocks if block["type"] in limits)
        and all(len(button["text"]["text"]) <= 75 for button in buttons)
        and len({button["action_id"] for button in buttons}) == len(buttons) <= 25
    )


def _fits_discord(body):
    def units(text):
        return len(text.encode("utf-16-le")) // 2

    [embed] = body["embeds"]
    fields = [units(field["value"]) for field in embed["fields"]]
    sizes = [units(embed["title"]), units(embed.get("description", "")), *fields]
    return sizes[0] <= 256 and sizes[1] <= 4096 and max(fields, default=0) <= 1024 and sum(sizes) <= 6000
