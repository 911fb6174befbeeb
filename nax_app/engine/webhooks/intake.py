"""Stores the webhook deliveries that may be relevant, each in the queue that will handle it in order."""

import secrets
from datetime import datetime, timedelta

from nax_app.core import commands, large_json
from nax_app.core.spelling import fold
from nax_app.engine.context import Engine
from nax_app.engine.webhooks.routing import ROUTES, route_of
from nax_app.github.payloads import CommentPreview, Marker, Webhook
from nax_app.store import deliveries
from nax_app.store.batching import Batcher
from nax_app.store.database import within_deadline
from nax_app.store.deliveries import Delivery

_CHECK_HOLDS_FOR = timedelta(seconds=1)


def read(event: str, payload: bytes) -> Webhook | None:
    """Parse a delivery, or return None if it is irrelevant, like most comments. A bad one raises `ValueError`."""
    if event not in ROUTES:
        large_json.parse(Marker, payload)
        return None
    if event == "issue_comment":
        preview = large_json.skim(CommentPreview, payload)
        if preview.action == "created" and preview.comment and not commands.may_be_in(preview.comment.body):
            return None
    return large_json.parse(Webhook, payload)


class Intake:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._arrivals: Batcher[Delivery, None] = Batcher(self._store)
        self._checks: Batcher[None, None] = Batcher(self._check)
        self._checked_at: datetime | None = None

    async def accept(self, guid: str, event: str, hook: Webhook) -> bool:
        """Return whether the delivery is relevant. If it is, it is on disk when this returns."""
        route = route_of(event, hook.action)
        queue = route.queue_for(hook) if route and hook.installation else None
        if queue is None or (hook.repository and self._engine.serves(hook.repository.owner) is False):
            return False
        if route and route.is_awaited and not await within_deadline(route.is_awaited(self._engine, hook)):
            return False
        if hook.thread and not _may_start_a_run(hook):
            hook.thread.body = None  # often most of the payload, and only a start reads it
        payload = hook.model_dump_json(exclude_none=True)
        installation_id, repo_id = (part.id if part else 0 for part in (hook.installation, hook.repository))
        with self._engine.intake_load:
            delivery = Delivery(guid, queue, event, payload, self._engine.now(), installation_id, repo_id)
            await within_deadline(self._arrivals.add(delivery))
        return True

    async def check_storage(self) -> None:
        """Raise what storing a delivery would raise now. Anyone can ask, so callers share one trial write."""
        await within_deadline(self._checks.add(None))

    async def _check(self, callers: list[None]) -> list[None]:
        now = self._engine.now()
        if not (self._checked_at and self._checked_at <= now < self._checked_at + _CHECK_HOLDS_FOR):
            # Large and random, because a row that fits in a page's spare room can be written to a full disk.
            trial = Delivery(secrets.token_hex(16), "trial", "trial", secrets.token_urlsafe(24_000), now)
            await self._engine.db.write(deliveries.add_and_remove, trial)
            self._checked_at = now
        return callers

    async def _store(self, arrived: list[Delivery]) -> list[None]:
        await self._engine.db.write(deliveries.add, arrived)
        self._engine.new_work.set()
        return [None] * len(arrived)


def _may_start_a_run(hook: Webhook) -> bool:
    """Return True when in doubt."""
    return hook.comment is None or "run" in fold(hook.comment.body)
