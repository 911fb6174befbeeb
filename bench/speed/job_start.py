"""How long a job waits before the action makes its first request, which asks for an OIDC token."""

import asyncio
import os
import shutil
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from bench.harness import HOST
from bench.speed.results import Result, at_most

_ROOT = Path(__file__).parents[2]
_ROUNDS = 9


async def first_request() -> AsyncIterator[Result]:
    step = yaml.safe_load((_ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    arrivals: list[float] = []

    async def refuse(request: web.BaseRequest) -> web.Response:
        arrivals.append(time.monotonic())
        return web.Response(status=403)

    bare, action = [], []
    with tempfile.TemporaryDirectory() as folder:
        # A job gets a new copy of the action, so it has no compiled files.
        shutil.copytree(_ROOT / "nax_app", Path(folder, "nax_app"), ignore=shutil.ignore_patterns("__pycache__"))
        async with RawTestServer(refuse, host=HOST) as server:
            env = dict.fromkeys(step["env"], "") | {
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "GITHUB_ACTION_PATH": folder,
                "ACTIONS_ID_TOKEN_REQUEST_URL": str(server.make_url("/token?api-version=2.0")),
                "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "unused",
                "NAX_SERVER": str(server.make_url("")),
                "NAX_WITH_START": "deploy",
            }
            for _ in range(_ROUNDS):
                started = await _run(env, sys.executable, "-I", "-S", "-c", "")
                bare.append(time.monotonic() - started)
                arrivals.clear()
                started = await _run(env, "bash", "-eo", "pipefail", "-c", step["run"])
                if not arrivals:
                    raise RuntimeError("The action ended before it had made a request")
                action.append(arrivals[0] - started)
    beside = f"{median(action) / median(bare):.1f}× a bare interpreter's {median(bare) * 1000:.0f} ms"
    yield at_most("The action's `start`, up to its first request", median(action), 0.5, " s", beside)


async def _run(env: dict[str, str], *command: str) -> float:
    """Runs the command to its end, and returns the time at which it began."""
    started = time.monotonic()
    process = await asyncio.create_subprocess_exec(*command, env=env, stdout=asyncio.subprocess.DEVNULL)
    await process.wait()
    return started
