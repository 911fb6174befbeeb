"""Bounds what clients can hold: connections, time and memory. It sits below the routes, so it covers them all.

A client over a bound is disconnected. That loses nothing: its request was not acknowledged, a job tries again, and a
webhook is fetched from GitHub's log. A request that has arrived whole is never cut off while its handler runs.
"""

import asyncio
import mmap
import resource
from collections import Counter
from typing import Any, cast

import structlog
from aiohttp import web

from nax_app.core import limits

log = structlog.get_logger()

MAX_CONNECTIONS = 1024
IDLE_SECONDS = 75  # longer than the Caddyfile's `keepalive`, so the proxy never reuses a connection as it closes
READ_SECONDS = 20
SLOWEST_BYTES_PER_SECOND = 8 * 1024  # low, because a job on a slower link would fail at every try
SMALL_BYTES = 64 * 1024  # a request up to this size is bounded by the number of connections alone
BYTES_IN_FLIGHT = 128 * 1024 * 1024  # of all larger requests together; a job's largest report fits
_OPEN_FILES = 8192


def raise_open_file_limit() -> None:
    """The usual soft limit is 1,024, or 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


async def read_up_to(request: web.Request, limit: int) -> bytes:
    """Read a body that may be larger than the usual limit, or raise `HTTPRequestEntityTooLarge`."""
    length = request.content_length
    if length is not None and length > limit:
        raise web.HTTPRequestEntityTooLarge(limit)
    if limit <= limits.REQUEST_BYTES or (length is not None and length <= SMALL_BYTES):
        return await request.read()
    # Mapped pages cost nothing until written, and go back to the system. Growing buffers fragment the heap instead,
    # to three times their size.
    with mmap.mmap(-1, length or limit) as body:
        async for chunk in request.content.iter_any():
            if body.tell() + len(chunk) > limit:
                raise web.HTTPRequestEntityTooLarge(limit)
            body.write(chunk)
        return body[: body.tell()]


class Connections:
    def __init__(self) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        # The other half of the files is for GitHub and the database.
        self.limit = files // 2 if 0 <= files < 2 * MAX_CONNECTIONS else MAX_CONNECTIONS
        self.open: dict[Connection, None] = {}  # in the order of arrival
        self.large: dict[Connection, int] = {}
        self.bytes_in_flight = 0
        # Counted in ticks, so that a request needs no timer, and a pause of this process is not blamed on clients.
        self.seconds = 0
        self._dropped: Counter[str] = Counter()
        self._listener: asyncio.Server | None = None

    async def listen(self, server: web.Server, **where: Any) -> None:
        """`where` is `host` and `port`, or `sock`."""
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(lambda: Connection(self, server, loop), backlog=1024, **where)
        self._ticking = loop.create_task(self._tick_every_second())

    def stop_listening(self) -> None:
        if self._listener:
            self._listener.close()
            self._ticking.cancel()

    async def _tick_every_second(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.tick()

    def tick(self) -> None:
        self.seconds += 1
        for connection in self.open:
            connection.allow_for_download()
        for connection in [each for each in self.open if each.is_overdue]:
            self._drop(connection, "too_slow" if connection.received else None)
        if self._dropped:
            log.warning("clients were disconnected", **self._dropped)
            self._dropped.clear()

    def add(self, connection: "Connection") -> None:
        self.open[connection] = None
        if len(self.open) > self.limit:
            waiting = (each for each in self.open if not each.is_being_served)
            self._drop(min(waiting, key=lambda each: each.since), "too_many_connections")

    def count_large(self, connection: "Connection") -> None:
        self.bytes_in_flight += connection.received - self.large.get(connection, 0)
        self.large[connection] = connection.received
        while self.bytes_in_flight > BYTES_IN_FLIGHT and connection in self.large:
            # By size and age together, so that stalled uploads of any size give way to one that is moving.
            waiting = (each for each in self.large if each is connection or not each.is_being_served)
            costliest = max(waiting, key=lambda each: each.received * (self.seconds - each.since + 1))
            self._drop(costliest, "too_many_bytes")

    def release(self, connection: "Connection") -> None:
        self.bytes_in_flight -= self.large.pop(connection, 0)

    def _drop(self, connection: "Connection", reason: str | None) -> None:
        if reason:
            self._dropped[reason] += 1
        self.open.pop(connection, None)
        self.release(connection)
        connection.abort()


class Connection(web.RequestHandler):
    """aiohttp's HTTP protocol, which also keeps count of what the current request has cost."""

    __slots__ = ("_all", "_heard", "_socket", "_unsent", "received", "request", "since")

    def __init__(self, connections: Connections, server: web.Server, loop: asyncio.AbstractEventLoop) -> None:
        # No access log: addresses can hold the setup token. Bodies are signed as sent, so they are never inflated.
        options: dict[str, Any] = {"access_log": None, "auto_decompress": False, "read_bufsize": SMALL_BYTES}
        super().__init__(server, loop=loop, **options)
        self._all = connections
        self.request: web.BaseRequest | None = None  # set by the route, while its handler runs
        self.received = self._unsent = 0
        self.since = self._heard = connections.seconds

    @property
    def is_being_served(self) -> bool:
        return self.request is not None and self.request.content.is_eof()

    @property
    def is_overdue(self) -> bool:
        now = self._all.seconds
        if self.is_being_served:
            return False
        if not self.received:
            return now - self.since > IDLE_SECONDS
        allowed = READ_SECONDS + self.received / SLOWEST_BYTES_PER_SECOND
        return now - self._heard > READ_SECONDS or now - self.since > allowed

    def allow_for_download(self) -> None:
        """A client that is still reading a large response is not idle. It earns time as an upload does."""
        unsent = self._socket.get_write_buffer_size()
        if unsent < self._unsent:
            self._heard = self._all.seconds
            self.since = min(self._heard, self.since + (self._unsent - unsent) // SLOWEST_BYTES_PER_SECOND)
        self._unsent = unsent

    def abort(self) -> None:
        """Unlike closing, this does not wait for a client that is not reading its response."""
        self._socket.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._socket = cast(asyncio.Transport, transport)
        self._all.add(self)

    def data_received(self, data: bytes) -> None:
        if data:  # aiohttp also calls this with nothing, to resume its parser
            self._heard = self._all.seconds
            if not self.received:
                self.since = self._heard
            self.received += len(data)
            if self.received > SMALL_BYTES:
                self._all.count_large(self)
        super().data_received(data)

    async def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> tuple[web.StreamResponse, bool]:
        self.request = None
        self.since = self._heard = self._all.seconds
        if self.received <= SMALL_BYTES:
            self.received = 0
        elif self in self._all.open:
            resp.force_close()  # aiohttp keeps a connection's last request, and so its body, until the next one
        else:
            self._all.release(self)
        if isinstance(resp, web.HTTPException):
            resp.__traceback__ = None  # a reference cycle, which would keep the body until the collector runs
        return await super().finish_response(request, resp, start_time)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._all.open.pop(self, None)
        if not self.is_being_served:
            self._all.release(self)
        super().connection_lost(exc)
