"""The server: its routes, and starting and stopping it."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import structlog
from aiohttp import web

from nax_app import __version__
from nax_app.core import limits
from nax_app.web import connections, error_pages, inbox, monitoring, setup, signin, slack, webhook
from nax_app.web.api import errors
from nax_app.web.api import routes as api_routes
from nax_app.web.services import SERVICES, Services, system_clock
from nax_app.web.settings import Settings

log = structlog.get_logger()

_GRACE_SECONDS = 8  # container runtimes kill after ten


class Server:
    def __init__(self, settings: Settings, now: Callable[[], datetime] = system_clock) -> None:
        self.services = Services(settings, now)
        app = web.Application(client_max_size=limits.REQUEST_BYTES)  # a route that needs more asks for it
        app[SERVICES] = self.services
        self._setup = setup.Setup(self.services)
        if not settings.has_credentials:  # aiohttp's chain of middlewares slows every webhook
            app.middlewares.append(self._setup.notice_credentials)
        for part in (webhook, monitoring, api_routes, slack, signin, inbox, self._setup):
            app.add_routes(map(errors.with_errors_as_json, part.routes))
        app.router.add_static("/static", Path(__file__).parent / "static")
        self._runner = web.AppRunner(app, shutdown_timeout=1)
        self.connections = connections.Connections()

    @property
    def setup_link(self) -> str | None:
        return None if self.services.configured else f"{self.services.settings.address}/setup?token={self._setup.token}"

    async def start(self, listener: socket.socket | None = None) -> None:
        """A caller that had the system choose the port passes its socket, so that nothing else can take the port."""
        services = self.services
        await self._runner.setup()
        try:
            self._setup.open()
            await services.open()
            server = self._runner.server
            assert server
            server.request_handler = error_pages.explaining_wrong_addresses(server.request_handler)
            where = {"sock": listener} if listener else {"host": services.settings.host, "port": services.settings.port}
            await self.connections.listen(server, **where)
            if services.configured:
                await services.start_working()
        except BaseException:
            await self.stop(0)
            raise

    async def stop(self, grace_seconds: float = _GRACE_SECONDS) -> None:
        self.connections.stop_listening()
        await self._runner.cleanup()
        await self.services.close(grace_seconds)


async def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Runs until SIGINT or SIGTERM."""
    stopping = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    connections.raise_open_file_limit()
    server = Server(settings)
    await server.start()
    gc.freeze()  # what is loaded by now stays for good, so the collector need not walk it again
    log.info("listening", version=__version__, host=settings.host, port=settings.port, public_url=settings.address)
    if link := server.setup_link:
        announce(f"nax-app has no GitHub App yet. To create one, open:\n\n    {link}\n")
    await stopping.wait()
    await server.stop()
    log.info("stopped")
