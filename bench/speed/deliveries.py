"""Signed deliveries a second, from wrk, beside servers that store nothing."""

import asyncio
import hmac
import json
import re
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path
from statistics import median

from bench.speed.results import Result, at_least, at_most, paired_ratio
from bench.speed.scene import Scene, scene

_BYTES, _SECONDS, _ROUNDS, _DISTINCT = 12 * 1024, 3, 9, 500

# Each request has a GUID of its own, so each is a new row. Like GitHub's, they are of version 1: time comes first.
_SCRIPT = """
local bodies, signatures, sent = {}, {}, 0
for line in io.lines(os.getenv("DELIVERIES")) do
  signatures[#signatures + 1], bodies[#bodies + 1] = line:sub(1, 71), line:sub(73)
end
request = function()
  sent = sent + 1
  local which = sent % #bodies + 1
  return wrk.format("POST", "/webhook", {
    ["Content-Type"] = "application/json", ["X-GitHub-Event"] = "issue_comment",
    ["X-GitHub-Delivery"] = string.format("%08x-cc78-11e3-81ab-%012x", sent * 1700, os.time()),
    ["X-Hub-Signature-256"] = signatures[which],
  }, bodies[which])
end
"""


async def intake() -> AsyncIterator[Result]:
    for measure, text, target in (
        ("Command deliveries a second", "/nax status", 0.6),
        ("… with no command", "Looks fine.", 1.3),
    ):
        ours, nothing, on_uvloop, bare = zip(*[await _round(text) for _ in range(_ROUNDS)], strict=True)
        beside = (
            f"{median(ours):,.0f}/s; doing nothing {median(nothing):,.0f}/s, "
            f"on uvloop {paired_ratio(on_uvloop, nothing):.2f}×; bare aiohttp {paired_ratio(bare, nothing):.1f}×"
        )
        yield at_least(measure, paired_ratio(ours, nothing), target, "×", beside)
    acknowledged, lost = await _killed_in_a_flood()
    yield at_most("… lost to kill -9 in the flood", lost, 0, beside=f"of {acknowledged:,} acknowledged")


async def _round(text: str) -> tuple[float, ...]:
    """A shared machine's speed changes within seconds, so the baseline is measured just before and just after."""
    async with scene() as stage, stage.baseline("does-nothing") as nothing:
        await stage.waiting(1)
        deliveries = await _write_deliveries(stage, text)
        await _rate(stage, nothing.url, deliveries, 1)  # to warm it up
        before = await _rate(stage, nothing.url, deliveries, 1)
        ours = await _rate(stage, stage.server.url, deliveries, _SECONDS)
        await stage.server.kill()  # or it would work through what it has stored
        rates = [ours, (before + await _rate(stage, nothing.url, deliveries, 1)) / 2]
        for name in ("does-nothing+uvloop", "bare"):
            async with stage.baseline(name) as other:
                rates.append(await _rate(stage, other.url, deliveries, 1))
        return tuple(rates)


async def _killed_in_a_flood() -> tuple[int, int]:
    async with scene() as stage:
        await stage.waiting(1)
        deliveries, before = await _write_deliveries(stage, "/nax status"), _stored(stage)
        flood = asyncio.create_task(_wrk(stage, stage.server.url, deliveries, _SECONDS))
        await asyncio.sleep(_SECONDS / 2)
        await stage.server.kill()
        acknowledged = int(re.search(r"(\d+) requests in", await flood)[1])
        return acknowledged, max(acknowledged - (_stored(stage) - before), 0)


def _stored(stage: Scene) -> int:
    with closing(sqlite3.connect(stage.folder / "data" / "nax.db")) as db:
        return db.execute("SELECT count(*) FROM deliveries").fetchone()[0]


async def _write_deliveries(stage: Scene, text: str) -> Path:
    """The sandbox's own payloads, for comments on many issues, with the issue's text filling them out."""
    webhooks, lines = stage.github.webhooks, []
    webhooks.dropping = True
    for _ in range(_DISTINCT):
        stage.repos[0].open_issue("Ship").comment(text)
    await webhooks.idle()
    for delivery in [delivery for delivery in webhooks.deliveries if delivery.event == "issue_comment"][-_DISTINCT:]:
        delivery.payload["issue"]["body"] = "word " * max((_BYTES - len(delivery.body)) // 5, 0)
        body = json.dumps(delivery.payload, separators=(",", ":"))
        lines.append(
            f"sha256={hmac.new(stage.app.webhook_secret.encode(), body.encode(), 'sha256').hexdigest()} {body}\n"
        )
    path = stage.folder / "deliveries.txt"
    path.write_text("".join(lines))
    return path


async def _rate(stage: Scene, url: str, deliveries: Path, seconds: int) -> float:
    report = await _wrk(stage, url, deliveries, seconds)
    found = re.search(r"Requests/sec:\s*([\d.]+)", report)
    if found is None or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"wrk did not get a 2xx for everything:\n{report}")
    return float(found[1])


async def _wrk(stage: Scene, url: str, deliveries: Path, seconds: int) -> str:
    script = stage.folder / "wrk.lua"
    script.write_text(_SCRIPT)
    command = ("env", f"DELIVERIES={deliveries}", "wrk", "-t1", "-c32", f"-d{seconds}s", "-s", str(script), url)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0].decode()
