"""Runs the benchmarks and prints one table. It exits 1 if a target is missed."""

import argparse
import asyncio
import gc
import os
import platform
import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.speed import decisions, deliveries, gates, isolation, job_start, memory, scale, throughput
from bench.speed.results import Result

_PARTS = {
    "latency": decisions.latency,
    "requests": decisions.requests,
    "gate": gates.gate,
    "intake": deliveries.intake,
    "burst": decisions.burst,
    "scale": scale.many_runs,
    "imports": scale.imports,
    "action": job_start.first_request,
    "throughput": throughput.against_the_release,
    "replicas": throughput.on_postgresql,
    "isolation": isolation.isolation,
    "memory": memory.memory,
}


async def _measure(parts: list[str]) -> list[Result]:
    results: list[Result] = []
    for name in parts:
        print(f"Measuring {name}…", file=sys.stderr)
        results += [result async for result in _PARTS[name]()]
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(_PARTS), default=list(_PARTS))
    gc.set_threshold(
        50_000
    )  # the sandbox keeps every request and webhook, and collecting among them delays its answers
    results = asyncio.run(_measure(parser.parse_args().only))
    table = Table("Measure", "Found", "Target", "", "Beside it", box=None)
    for result in results:
        verdict = {True: "met", False: "MISSED", None: ""}[result.met]
        table.add_row(*map(Text, (result.measure, result.found, result.target, verdict, result.beside)))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    Console(width=170).print(table)
    return int(any(result.met is False for result in results))


if __name__ == "__main__":
    sys.exit(main())
