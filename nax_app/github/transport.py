"""Sends one HTTP request to GitHub, and returns the response or raises one of `errors`."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

import aiohttp
from gidgethub import sansio
from uritemplate import URITemplate
from yarl import URL

from nax_app.github.errors import Ambiguous, Redirected, Rejected, Unavailable
from nax_app.network.sessions import cause_of, open_session
from nax_app.network.settings import USER_AGENT

API_VERSION = "2022-11-28"
JSON = "application/vnd.github+json"
RAW = "application/vnd.github.raw+json"
_SECONDARY_LIMIT_WAIT = timedelta(seconds=60)
_DATE_IS_FRESH = timedelta(seconds=5)
_NEVER_OPENED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class RateLimited(Unavailable):
    def __init__(self, retry_at: datetime, *, quota_is_spent: bool) -> None:
        super().__init__("GitHub's rate limit was reached", retry_at)
        self.quota_is_spent = quota_is_spent  # the primary limit, as against a secondary one


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes
    next_page: str | None

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            raise Ambiguous(f"GitHub answered {self.status} with something other than JSON") from None


class Transport:
    def __init__(self, api_url: str, now: Callable[[], datetime], timeout: float) -> None:
        self.api_url = api_url.rstrip("/")
        self.graphql_url = f"{self.api_url.removesuffix('/v3')}/graphql"
        self.now = now
        self._dated: tuple[datetime, datetime] | None = None  # the latest response's date, and `now` when it came
        self.session = open_session(
            aiohttp.ClientTimeout(total=timeout, sock_connect=timeout / 2),
            most_connections=0,  # no limit here, as each installation has its own
        )

    def github_time(self) -> datetime | None:
        """Return the date of a response that came a moment ago, if one did. Our own clock may be wrong."""
        if self._dated and timedelta() <= self.now() - self._dated[1] <= _DATE_IS_FRESH:
            return self._dated[0]
        return None

    def url(self, template: str, **variables: Any) -> str:
        given: dict[str, Any] = {
            name: value if isinstance(value, list) else str(value)
            for name, value in variables.items()
            if value is not None
        }
        return self.api_url + _template(template).expand(given)

    async def send(
        self,
        method: str,
        url: str,
        token: str | tuple[str, str] | None,
        data: Any = None,
        accept: str = JSON,
        most_bytes: int | None = None,
    ) -> Reply:
        """`token` is a bearer token, or a name and a password. A body is read to one byte past `most_bytes`."""
        headers = sansio.create_headers(USER_AGENT, accept=accept) | {"x-github-api-version": API_VERSION}
        if token:
            headers["authorization"] = (
                f"Bearer {token}" if isinstance(token, str) else aiohttp.encode_basic_auth(*token)
            )
        try:
            # A redirect would turn a POST into a GET, or follow an issue into another repository.
            async with self.session.request(
                method, URL(url, encoded=True), headers=headers, json=data, allow_redirects=False
            ) as response:
                with suppress(ValueError):
                    self._dated = parsedate_to_datetime(response.headers.get("date", "")).astimezone(UTC), self.now()
                next_page = str(response.links["next"]["url"]) if "next" in response.links else None
                reply = Reply(response.status, response.headers, await _body(response, most_bytes), next_page)
        except _NEVER_OPENED as error:
            raise Unavailable(f"GitHub cannot be reached ({cause_of(error)})") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Ambiguous(f"GitHub did not answer ({cause_of(error)})") from None
        if reply.status >= 500:
            raise Ambiguous(f"GitHub answered {reply.status}")
        if reply.status == 302 and "location" in reply.headers:
            raise Redirected(reply.headers["location"])
        if reply.status >= 300:
            message = _message(reply)
            if reply.status in (403, 429) and (retry_at := self._limited_until(reply, message)):
                raise RateLimited(retry_at, quota_is_spent=reply.headers.get("x-ratelimit-remaining") == "0")
            if reply.status == 403 and "suspended" in message:
                raise Unavailable(message)
            raise Rejected(reply.status, message)
        return reply

    async def download_end(self, url: str, most_bytes: int) -> bytes:
        """Return the last bytes at an address that GitHub redirected to. It is another host, so it gets no token."""
        end = bytearray()
        try:
            async with self.session.get(URL(url, encoded=True), allow_redirects=False) as response:
                if response.status != 200:
                    raise Rejected(response.status, f"GitHub's storage answered {response.status}")
                async for chunk in response.content.iter_any():
                    end += chunk
                    del end[:-most_bytes]
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"GitHub's storage did not answer ({cause_of(error)})") from None
        return bytes(end)

    def wait_after_limit(self, headers: Mapping[str, str]) -> datetime:
        if headers.get("retry-after", "").isdecimal():
            return self.now() + timedelta(seconds=max(int(headers["retry-after"]), 1))
        if headers.get("x-ratelimit-remaining") == "0" and "x-ratelimit-reset" in headers:
            reset = datetime.fromtimestamp(int(headers["x-ratelimit-reset"]), UTC)
            return max(reset, self.now() + timedelta(seconds=1))
        return self.now() + _SECONDARY_LIMIT_WAIT

    def _limited_until(self, reply: Reply, message: str) -> datetime | None:
        is_limit = (
            reply.status == 429
            or "retry-after" in reply.headers
            or reply.headers.get("x-ratelimit-remaining") == "0"
            or "rate limit" in message.lower()
        )
        return self.wait_after_limit(reply.headers) if is_limit else None


@lru_cache(256)
def _template(text: str) -> URITemplate:
    """Parsing a template costs more than filling it in."""
    return URITemplate(text)


async def _body(response: aiohttp.ClientResponse, most_bytes: int | None) -> bytes:
    if most_bytes is None:
        return await response.read()
    try:
        return await response.content.readexactly(most_bytes + 1)
    except asyncio.IncompleteReadError as shorter:  # a broken connection raises aiohttp's own error instead
        return shorter.partial


def _message(reply: Reply) -> str:
    try:
        content = json.loads(reply.body)
        errors = content.get("errors")
        listed = errors if isinstance(errors, list) else [errors]  # some routes give one sentence
        details = (error.get("message") if isinstance(error, dict) else error for error in listed)
        return " ".join(filter(None, (content.get("message"), *details))) or f"HTTP {reply.status}"
    except (ValueError, KeyError, TypeError, AttributeError):
        return f"HTTP {reply.status}"
