"""GitHub's log of the webhooks that it sent to the App. It never sends one again by itself."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import AwareDatetime, BaseModel

from nax_app.github.app import AppClient
from nax_app.github.errors import Ambiguous
from nax_app.github.transport import Reply

_TRIES = 5


class Attempt(BaseModel):
    id: int
    guid: str
    event: str
    action: str | None = None
    delivered_at: AwareDatetime
    status_code: int | None = None

    @property
    def arrived(self) -> bool:
        return 200 <= (self.status_code or 0) < 300


@dataclass(frozen=True)
class HookLog:
    app: AppClient

    async def missed_since(self, since: datetime | None) -> list[Attempt]:
        """Oldest first. The log's `status` filter leaves out time-outs, so the attempts are grouped here."""
        attempts: list[Attempt] = []
        url: str | None = self.app.transport.url("/app/hook/deliveries?per_page=100")
        while url:
            reply = await self._get(url)
            page = [Attempt.model_validate(attempt) for attempt in reply.json()]
            attempts += (attempt for attempt in page if since is None or attempt.delivered_at >= since)
            url = reply.next_page if page and (since is None or page[-1].delivered_at >= since) else None
        arrived = {attempt.guid for attempt in attempts if attempt.arrived}
        first_tries = {attempt.guid: attempt for attempt in attempts if attempt.guid not in arrived}
        return sorted(first_tries.values(), key=lambda attempt: (attempt.delivered_at, attempt.id))

    async def payload(self, attempt: Attempt) -> Any:
        reply = await self._get(self.app.transport.url("/app/hook/deliveries/{id}", id=attempt.id))
        return reply.json()["request"]["payload"]

    async def redeliver(self, attempt: Attempt) -> None:
        await self.app.request("POST", "/app/hook/deliveries/{id}/attempts", id=attempt.id)

    async def _get(self, url: str, tries: int = _TRIES) -> Reply:
        """One bad answer must not throw away all the pages before it."""
        try:
            return await self.app.send("GET", url)
        except Ambiguous:
            if tries == 1:
                raise
            return await self._get(url, tries - 1)
