"""Real `nax-app serve` processes, their database and the one address in front of them, all on loopback."""

import asyncio
import itertools
import os
import signal
import socket
import sys
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import psycopg
from yarl import URL

from nax_app.cli.demo.setup import app_settings
from nax_app.sandbox import Sandbox
from nax_app.sandbox.model.apps import App

HOST = "127.0.0.1"
ROOT = Path(__file__).parents[1]
SERVE = (sys.executable, "-m", "nax_app", "serve")
_START_SECONDS = 90


class ServerDied(Exception):
    pass


@asynccontextmanager
async def scratch_database(server_url: str) -> AsyncIterator[str]:
    """The address of a new database on that PostgreSQL server. It is dropped afterwards."""
    name = f"nax_bench_{uuid.uuid4().hex}"
    admin = await psycopg.AsyncConnection.connect(server_url, autocommit=True)
    try:
        await admin.execute(f"CREATE DATABASE {name}")
        yield str(URL(server_url).with_path(name, keep_query=True))
    finally:
        await admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        await admin.close()


class ServerProcess:
    """One replica, which can be started again after it is killed. Its log goes on in the same file."""

    def __init__(self, command: Sequence[str], settings: Mapping[str, str], log: Path) -> None:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("NAX_")}
        self._command, self._environment, self.log = command, inherited | dict(settings), log
        self._process: asyncio.subprocess.Process | None = None
        self.port = 0

    async def start(self) -> None:
        """Returns when it is ready."""
        while True:
            # A new port each time: while the server was down, any connection may have taken the old one.
            with socket.create_server((HOST, 0)) as probe:
                self.port = probe.getsockname()[1]
            with self.log.open("ab") as log:
                self._process = await asyncio.create_subprocess_exec(
                    *self._command,
                    env=self._environment | {"NAX_PORT": str(self.port)},
                    cwd=ROOT,
                    stdout=log,
                    stderr=log,
                )
            try:
                return await self._until_ready()
            except ServerDied as died:
                if "NAX_PORT" not in str(died).splitlines()[-1]:
                    raise

    async def _until_ready(self) -> None:
        async with asyncio.timeout(_START_SECONDS), aiohttp.ClientSession() as http:
            while True:
                self.require_alive()
                with suppress(aiohttp.ClientError):
                    async with http.get(f"http://{HOST}:{self.port}/readyz") as answer:
                        if answer.ok:
                            return
                await asyncio.sleep(0.02)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def peak_megabytes(self) -> float:
        assert self._process
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        assert self._process
        user, system = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def require_alive(self) -> None:
        if self._process and self._process.returncode is not None:
            raise ServerDied(f"The server ended with {self._process.returncode}:\n{self.log.read_text()[-2000:]}")

    def send(self, number: signal.Signals) -> None:
        # Not `send_signal`, which may reap the process behind the event loop's back.
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    async def kill(self) -> None:
        self.send(signal.SIGKILL)
        if self._process:
            await self._process.wait()


class Cluster:
    """Replicas behind a round-robin TCP proxy. It passes over a dead replica, but cannot tell a stalled one."""

    url: str

    def __init__(
        self,
        github: Sandbox,
        app: App,
        folder: Path,
        *,
        replicas: int = 1,
        database_url: str | None = None,
        settings: Mapping[str, str] | None = None,
        command: Sequence[str] = SERVE,
    ) -> None:
        self._app, self._folder, self._count, self._command = app, folder, replicas, command
        self._settings = {
            **{f"NAX_{name.upper()}": value for name, value in app_settings(github, app).items()},
            "NAX_DATA_DIR": str(folder / "data"),
            "NAX_DATABASE_URL": database_url or "",
            **(settings or {}),
        }
        self.servers: list[ServerProcess] = []
        self._turns = itertools.count()

    async def __aenter__(self) -> "Cluster":
        async with AsyncExitStack() as cleanup:
            proxy = await asyncio.start_server(self._forward, HOST, 0, backlog=1024)
            cleanup.callback(proxy.close)
            self.url = f"http://{HOST}:{proxy.sockets[0].getsockname()[1]}"
            settings = self._settings | {"NAX_PUBLIC_URL": self.url}
            for number in range(self._count):
                self.servers.append(ServerProcess(self._command, settings, self._folder / f"server-{number}.log"))
                cleanup.push_async_callback(self.servers[-1].kill)
            async with asyncio.TaskGroup() as starting:
                for server in self.servers:
                    starting.create_task(server.start())
            self._app.webhook_url = f"{self.url}/webhook"
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._cleanup.aclose()

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        first = next(self._turns) % len(self.servers)
        try:
            for server in self.servers[first:] + self.servers[:first]:
                with suppress(OSError):
                    answers, requests = await asyncio.open_connection(HOST, server.port)
                    await asyncio.gather(_pipe(reader, requests), _pipe(answers, writer))
                    return
        except asyncio.CancelledError:  # Python 3.11 prints a traceback for a cancelled connection handler
            pass
        finally:
            writer.close()


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)
                await writer.drain()
    finally:
        writer.close()
