"""Signed webhook deliveries, their log, and the ways in which they go astray."""

from __future__ import annotations

import asyncio
import hmac
import json
import random
import time
import uuid
from collections.abc import Coroutine
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import aiohttp

if TYPE_CHECKING:
    from nax_app.sandbox.clock import Clock
    from nax_app.sandbox.model.apps import App

# As large as GitHub's, so that a column or a parser that is too narrow for them shows.
FIRST_DELIVERY_ID = 3_700_000_000_000_000_001
CONCURRENT_DELIVERIES = 64
NO_ANSWER = 0


@dataclass(eq=False)
class Delivery:
    """One attempt. `id`, `status_code` and `delivered_at` are None until it has ended."""

    app: App = field(repr=False)
    guid: str
    event: str
    payload: dict[str, Any] = field(repr=False)
    redelivery: bool = False
    id: int | None = None
    status_code: int | None = None
    status: str = "pending"
    delivered_at: datetime | None = None
    duration: float = 0.0
    listed_after: timedelta = timedelta()

    @property
    def action(self) -> str | None:
        return self.payload.get("action")

    @property
    def body(self) -> bytes:
        return json.dumps(self.payload, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")

    def headers(self, body: bytes) -> dict[str, str]:
        secret = self.app.webhook_secret.encode()
        return {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/sandbox",
            "X-GitHub-Delivery": self.guid,
            "X-GitHub-Event": self.event,
            "X-GitHub-Hook-ID": str(self.app.id),
            "X-GitHub-Hook-Installation-Target-ID": str(self.app.id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature": "sha1=" + hmac.digest(secret, body, "sha1").hex(),
            "X-Hub-Signature-256": "sha256=" + hmac.digest(secret, body, "sha256").hex(),
        }


@dataclass(frozen=True)
class _Shaking:
    dice: random.Random
    drop: float = 0.0
    duplicate: float = 0.0
    max_delay: float = 0.0


class Webhooks:
    def __init__(self, clock: Clock) -> None:
        self.deliveries: list[Delivery] = []
        """Every attempt, in order of queueing."""
        self.log: list[Delivery] = []
        """The attempts that have ended, in order of ending: what the API lists."""
        self.dropping = False
        self.log_lag = 0.0
        """How many seconds pass before the API lists an attempt that ends now."""
        self.stale_heads = False
        """Whether the webhook of a push shows the pull request with the head that it had before."""
        self.timeout = 10.0
        self._clock = clock
        self._held: list[Delivery] | None = None
        self._shaking: _Shaking | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._slots = asyncio.Semaphore(CONCURRENT_DELIVERIES)
        self._session: aiohttp.ClientSession | None = None

    def open(self) -> None:
        # A fresh connection each time, as from GitHub: a kept one would fail after the App restarts.
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))

    async def close(self) -> None:
        session, self._session = self._session, None
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if session:
            await session.close()

    @property
    def is_idle(self) -> bool:
        """Whether nothing is on its way. Held deliveries do not count."""
        return all(task.done() for task in self._tasks)

    async def idle(self) -> None:
        while not self.is_idle:
            await asyncio.wait(self._tasks)

    def hold(self) -> None:
        if self._held is None:
            self._held = []

    def release(self, reverse: bool = False) -> None:
        """Send what was held, one at a time so that the order of arrival is certain."""
        held, self._held = self._held or [], None
        self._start(self._send_in_turn(held[::-1] if reverse else held))

    def shake(self, seed: int, drop: float = 0.05, duplicate: float = 0.05, max_delay: float = 0.2) -> None:
        self._shaking = _Shaking(random.Random(seed), drop, duplicate, max_delay)

    def calm(self) -> None:
        """Undo `shake`."""
        self._shaking = None

    def queue(self, app: App, event: str, payload: dict[str, Any]) -> None:
        self._queue(Delivery(app, str(uuid.uuid4()), event, payload))

    def redeliver(self, delivery: Delivery) -> Delivery:
        again = Delivery(delivery.app, delivery.guid, delivery.event, delivery.payload, redelivery=True)
        self._queue(again)
        return again

    def _queue(self, delivery: Delivery) -> None:
        self.deliveries.append(delivery)
        shaking = self._shaking
        if self.dropping or not delivery.app.webhook_url or (shaking and shaking.dice.random() < shaking.drop):
            self._end(delivery, NO_ANSWER, "failed to connect to host")
        elif self._held is not None:
            self._held.append(delivery)
        elif shaking:
            self._start(self._send(delivery, shaking.dice.uniform(0, shaking.max_delay)))
            if shaking.dice.random() < shaking.duplicate:
                twin = Delivery(delivery.app, delivery.guid, delivery.event, delivery.payload)
                self.deliveries.append(twin)
                self._start(self._send(twin, shaking.dice.uniform(0, shaking.max_delay)))
        else:
            self._start(self._send(delivery))

    def _start(self, sending: Coroutine[None, None, None]) -> None:
        if self._session is None:
            sending.close()
            return
        task = asyncio.create_task(sending)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _send_in_turn(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            await self._send(delivery)

    async def _send(self, delivery: Delivery, delay: float = 0.0) -> None:
        if delay:
            await asyncio.sleep(delay)
        async with self._slots:
            started = time.monotonic()
            outcome = await self._post(delivery)
            delivery.duration = time.monotonic() - started
        self._end(delivery, *outcome)

    async def _post(self, delivery: Delivery) -> tuple[int, str]:
        if self._session is None or not delivery.app.webhook_url:
            return NO_ANSWER, "failed to connect to host"
        body = delivery.body
        try:
            async with self._session.post(
                delivery.app.webhook_url,
                data=body,
                headers=delivery.headers(body),
                timeout=aiohttp.ClientTimeout(total=self.timeout),
                allow_redirects=False,
            ) as response:
                await response.read()
        except TimeoutError:
            return NO_ANSWER, "timed out"
        except aiohttp.ClientError:
            return NO_ANSWER, "failed to connect to host"
        return response.status, "OK" if response.status < 300 else f"Invalid HTTP Response: {response.status}"

    def _end(self, delivery: Delivery, status_code: int, status: str) -> None:
        delivery.id = FIRST_DELIVERY_ID + len(self.log)
        delivery.status_code, delivery.status = status_code, status
        delivery.delivered_at = self._clock.stamp()
        delivery.listed_after = timedelta(seconds=self.log_lag)
        self.log.append(delivery)
