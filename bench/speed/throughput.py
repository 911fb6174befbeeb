"""Decisions a second with no network delay, beside an earlier release that is taken from git's history."""

import os
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench.harness import ROOT, SERVE, scratch_database
from bench.speed.results import Result, at_least
from bench.speed.scene import Scene, scene, until

_RELEASE = "e5f0c61"
_REPOS, _APPROVALS, _ROUNDS = 10, 300, 3


class _Round(NamedTuple):
    rate: float
    cpu_seconds: float  # the first server's, for each decision


async def against_the_release() -> AsyncIterator[Result]:
    """The two take turns, so that other work on the machine slows both alike."""
    with tempfile.TemporaryDirectory(prefix="nax-release-") as folder:
        _unpack_release(folder)
        pairs = [(await _on_one_core(ROOT), await _on_one_core(Path(folder))) for _ in range(_ROUNDS)]
    ours, theirs = (_described(rounds) for rounds in zip(*pairs, strict=True))
    ratio = median(new.rate / old.rate for new, old in pairs)
    yield at_least(f"Decisions a second on one core, over {_RELEASE}", ratio, 1.5, "×", f"{ours}, against {theirs}")


async def on_postgresql() -> AsyncIterator[Result]:
    for replicas in (1, 2):
        async with scratch_database(os.environ["TEST_DATABASE_URL"]) as url, scene(_REPOS, replicas, url) as stage:
            rate = (await _approve_all(stage)).rate
        yield Result(f"Decisions a second on PostgreSQL, replicas: {replicas}", f"{rate:.0f}", beside="on all cores")


def _unpack_release(folder: str) -> None:
    archive = subprocess.run(["git", "archive", _RELEASE, "nax_app"], cwd=ROOT, stdout=subprocess.PIPE, check=False)
    if archive.returncode:
        raise SystemExit(f"The benchmark needs commit {_RELEASE}. In a shallow clone, run `git fetch --unshallow`.")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


async def _on_one_core(source: Path) -> _Round:
    """`python -m` takes the package from the working directory, before the one that is installed."""
    cores = os.sched_getaffinity(0)
    command = ("taskset", "--cpu-list", str(max(cores)), "env", f"--chdir={source}", *SERVE)
    os.sched_setaffinity(0, cores - {max(cores)} or cores)  # the sandbox must not take time on the server's core
    try:
        async with scene(_REPOS, command=command) as stage:
            return await _approve_all(stage)
    finally:
        os.sched_setaffinity(0, cores)


async def _approve_all(stage: Scene) -> _Round:
    """The clock stops when the last assignee has been removed, so the cards and labels count too."""
    issues = await stage.waiting(_APPROVALS)
    await stage.quiet()
    started, cpu = time.monotonic(), stage.server.cpu_seconds()
    await stage.seconds_to_dispatch(issues)
    await until(lambda: not any(issue.assignees for issue in issues))
    return _Round(_APPROVALS / (time.monotonic() - started), (stage.server.cpu_seconds() - cpu) / _APPROVALS)


def _described(rounds: tuple[_Round, ...]) -> str:
    rate, cpu_seconds = map(median, zip(*rounds, strict=True))
    return f"{rate:.0f}/s at {cpu_seconds * 1000:.1f} ms of CPU"
