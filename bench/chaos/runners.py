"""Plays the Actions jobs that the App dispatches, and notes which of them did the step's work."""

import asyncio
import random
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import aiohttp

from bench.chaos.scenarios import SCRIPTED_PREFIX
from nax_app.sandbox import Job, WorkflowRun

_TIMEOUT = aiohttp.ClientTimeout(total=10)


class Runners:
    def __init__(self, server_url: str, dice: random.Random) -> None:
        self._server_url, self._dice = server_url, dice
        self._playing: set[asyncio.Task[None]] = set()
        self._watchers: dict[WorkflowRun, Callable[[WorkflowRun], None]] = {}
        self.worked: list[WorkflowRun] = []
        self.refused: list[WorkflowRun] = []

    def start(self, job: WorkflowRun) -> None:
        if job.workflow.startswith(SCRIPTED_PREFIX):
            return
        # Now and then a job queues for longer than the App waits before it sends a ticket again.
        queued = 12 if "ticket" in job.inputs and self._dice.random() < 0.2 else self._dice.uniform(0, 1)
        self.play(self._play(job, queued, self._dice.uniform(0, 3)))

    def play(self, job: Coroutine[None, None, None]) -> None:
        self._playing.add(asyncio.create_task(job))

    def watch(self, run: WorkflowRun, on_rerun: Callable[[WorkflowRun], None]) -> None:
        self._watchers[run] = on_rerun

    def restart(self, run: WorkflowRun) -> None:
        self._watchers[run](run)

    @property
    def is_idle(self) -> bool:
        return all(task.done() for task in self._playing)

    async def close(self) -> None:
        for task in self._playing:
            task.cancel()
        for outcome in await asyncio.gather(*self._playing, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    async def _play(self, job: WorkflowRun, queued: float, working: float) -> None:
        await asyncio.sleep(queued)
        job.start()
        if "ticket" in job.inputs and not await self._claim(job):
            self.refused.append(job)
            job.finish("failure")
            return
        self.worked.append(job)
        await asyncio.sleep(working)
        job.finish()

    async def _claim(self, job: WorkflowRun) -> bool:
        status, _ = await post_as_job(job, self._server_url, f"/tickets/{job.inputs['ticket']}/claim")
        return status < 400


async def post_as_job(job: WorkflowRun | Job, server_url: str, path: str, body: object = None) -> tuple[int, Any]:
    """Like the real job, it asks until it gets a definite answer."""
    url = f"{server_url}/api/v1{path}"
    while True:
        headers = {"Authorization": f"Bearer {job.oidc_token(server_url)}"}
        with suppress(aiohttp.ClientError, TimeoutError):
            async with aiohttp.request("POST", url, json=body, headers=headers, timeout=_TIMEOUT) as answer:
                if answer.status < 500:
                    return answer.status, await answer.json()
        await asyncio.sleep(0.5)
