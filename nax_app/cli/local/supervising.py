"""Runs a step's agents so that none outlives this process and goes on changing the working tree."""

import asyncio
import os
import shlex
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nax_app.cli.local.errors import LocalError
from nax_app.core.job_protocol import JobReport, Work
from nax_app.runner.agents import Log, run_agents


def run_step(work: Work, folder: Path, log: Log) -> JobReport:
    with _tethered(work) as tethered:
        return asyncio.run(_until_signalled(tethered, folder, log))


async def _until_signalled(work: Work, folder: Path, log: Log) -> JobReport:
    agents = asyncio.create_task(run_agents(work, folder, log))
    received: list[int] = []

    def interrupt(number: int) -> None:
        if not received:  # a second cancellation would cut short the killing of the agents
            agents.cancel()
        received.append(number)

    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *(() if under_nohup else (signal.SIGHUP,))):
        asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
    try:
        return JobReport(turns=await agents)
    except asyncio.CancelledError:
        said = f"Interrupted. Finished steps are saved. To run `{work.step_id}` again:  nax-app resume {work.run_id}"
        raise LocalError(said, 128 + received[0]) from None


@contextmanager
def _tethered(work: Work) -> Iterator[Work]:
    """No handler sees `kill -9`. So a watcher in each agent's own process group reads a pipe that only this
    process writes to, and kills that group when the pipe closes."""
    with tempfile.TemporaryDirectory(prefix="nax-") as scratch:
        path = f"{scratch}/tether"
        os.mkfifo(path)
        pipe = shlex.quote(path)
        # Being a writer for a moment keeps the watcher from blocking in `open` if this process is already gone.
        watcher = f"(exec 4<>{pipe} 3<{pipe} 4>&-; {{ read -r _ <&3; kill -s KILL 0; }} &) >/dev/null 2>&1"
        turns = [turn.model_copy(update={"command": f"{watcher}; {turn.command}"}) for turn in work.turns]
        with open(path, "r+b", buffering=0):
            yield work.model_copy(update={"turns": turns})
