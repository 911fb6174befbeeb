"""The interface that every notification channel implements."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import aiohttp
from yarl import URL

from nax_app.network.sessions import cause_of
from nax_app.text.notifications import Notification

TIMEOUT = aiohttp.ClientTimeout(total=15)


class ChannelError(Exception):
    """Its message reaches logs and pages, so it never holds an address or a token."""

    def __init__(
        self, message: str, *, lasting: bool = False, retry_after: float | None = None, receipt: str | None = None
    ) -> None:
        """A `receipt` is handed back on the next try."""
        super().__init__(message)
        self.receipt = receipt
        self.lasting, self.retry_after = lasting, retry_after


@dataclass(frozen=True)
class Earlier:
    """What the channel returned when the wait began."""

    receipt: str | None = None
    amend: bool = False  # edit the earlier message, and send nothing new


class Channel(Protocol):
    async def send(self, told: Notification, earlier: Earlier) -> str | None:
        """Send the message, and return a receipt if a follow-up will need one. Raises `ChannelError`."""


def address_in(environ: Mapping[str, str], name: str) -> URL:
    if not environ.get(name, "").strip():
        raise ChannelError(f"`{name}` is not set on the server.", lasting=True)
    try:
        url = URL(environ[name].strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ChannelError(f"`{name}` does not hold an https:// address.", lasting=True)
    return url


async def post(session: aiohttp.ClientSession, url: URL, body: str, headers: Mapping[str, str]) -> None:
    try:
        sent = {"Content-Type": "application/json", **headers}
        async with session.post(
            url, data=body.encode(), headers=sent, timeout=TIMEOUT, allow_redirects=False
        ) as response:
            status, wait = response.status, response.headers.get("Retry-After", "")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ChannelError(f"It did not answer ({cause_of(error)}).") from None
    if status >= 300:
        raise ChannelError(
            f"It answered HTTP {status}.", lasting=status < 500 and status not in (408, 429), retry_after=seconds(wait)
        )


def seconds(retry_after: str) -> float | None:
    return min(float(retry_after), 3600) if retry_after.replace(".", "", 1).isdecimal() else None
