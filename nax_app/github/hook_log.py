"""Reads GitHub's log of the webhooks that it sent to the App. GitHub never resends one by itself."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import AwareDatetime, BaseModel
from yarl import URL

from nax_app.core import large_json
from nax_app.github.app import AppClient
from nax_app.github.errors import Ambiguous
from nax_app.github.payloads import Webhook
from nax_app.github.transport import Reply

_TRIES = 5


class Attempt(BaseModel):
    id: int
    guid: str
    event: str
    action: str | None = None
    delivered_at: AwareDatetime
    installation_id: int | None = None
    redelivery: bool = False
    status_code: int | None = None

    @property
    def arrived(self) -> bool:
        return 200 <= (self.status_code or 0) < 300


class _Request(BaseModel):
    payload: Webhook


class _Delivery(BaseModel):
    request: _Request


@dataclass(frozen=True)
class HookLog:
    app: AppClient

    async def page(
        self, cursor: str | None, since: datetime | None, turn_until: datetime | None
    ) -> tuple[list[Attempt], str | None]:
        """Return a page, newest first, and the next cursor. The `status` filter is unused, as it omits time-outs."""
        reply = await self._get(self.app.transport.url("/app/hook/deliveries?per_page=100{&cursor}", cursor=cursor))
        listed = [Attempt.model_validate(attempt) for attempt in reply.json()]
        recent = [attempt for attempt in listed if since is None or attempt.delivered_at >= since]
        goes_on = listed and (turn_until is None or listed[-1].delivered_at >= turn_until)
        return recent, URL(reply.next_page).query["cursor"] if goes_on and reply.next_page else None

    async def payload(self, attempt_id: int) -> Webhook:
        """Raise `ValueError` if the payload is not a webhook."""
        reply = await self._get(self.app.transport.url("/app/hook/deliveries/{id}", id=attempt_id))
        if not large_json.is_json(reply.body):
            raise Ambiguous(f"GitHub answered {reply.status} with something other than JSON")
        return large_json.parse(_Delivery, reply.body).request.payload

    async def redeliver(self, attempt_id: int) -> None:
        await self.app.request("POST", "/app/hook/deliveries/{id}/attempts", id=attempt_id)

    async def _get(self, url: str, tries: int = _TRIES) -> Reply:
        """Retry at once, because a delivery that waits for the next sweep is handled out of order."""
        try:
            return await self.app.send("GET", url)
        except Ambiguous:
            if tries == 1:
                raise
            return await self._get(url, tries - 1)
