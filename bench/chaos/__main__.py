"""Drives real servers through crashes and faults. The exit status is 1 if any promise was broken."""

import argparse
import asyncio
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from bench.chaos import rounds
from bench.chaos.sabotage import BREAKS

_DATABASES = ("sqlite", "postgresql")
_CASES_SHOWN = 5


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.chaos", description=__doc__)
    add = parser.add_argument
    add("--database", choices=_DATABASES, help="by default, one round on each")
    add("--decisions", type=int, default=1000, help="in each round (default: %(default)s)")
    add("--seed", type=int, default=1)
    add("--break", dest="broken", choices=BREAKS, help="switch this safeguard off")
    add("--patience", type=float, default=300, help="seconds that a person waits for the App (default: %(default)s)")
    add("--time-limit", type=float, default=1800, help="seconds of faults in a round, at most (default: %(default)s)")
    add("--logs", type=Path, help="keep the servers' logs and data in this folder")
    add("--json", action="store_true", help="print one JSON object a round")
    arguments = parser.parse_args()
    if arguments.decisions < 1:
        parser.error("--decisions must be at least 1")
    if arguments.database != "sqlite" and not os.environ.get("TEST_DATABASE_URL"):
        parser.error(
            "no PostgreSQL: set TEST_DATABASE_URL, install Debian's for `make chaos`, or use --database sqlite"
        )
    return arguments


def _report(database: str, result: rounds.Result, as_json: bool) -> str:
    counts = {breach.value: len(cases) for breach, cases in result.breaches.items()}
    cases = [f"{breach}: {case}" for breach, cases in result.breaches.items() for case in cases[:_CASES_SHOWN]]
    if as_json:
        return json.dumps({"database": database, "breaches": counts, "cases": cases, "figures": result.figures})
    tables = ("\n".join(f"{count:>9,}  {name}" for name, count in table.items()) for table in (counts, result.figures))
    return "\n\n".join([*tables, "\n".join([*cases, f"{database}: {'FAILED' if cases else 'passed'}\n"])])


async def _main(arguments: argparse.Namespace, folder: Path) -> int:
    # Cancelling unwinds the round, which kills its servers and drops its database.
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    plan = rounds.Plan(arguments.decisions, arguments.seed, arguments.patience, arguments.time_limit, arguments.broken)
    failed = False
    for database in [arguments.database] if arguments.database else _DATABASES:
        print(f"{database}: {plan.decisions:,} decisions, seed {plan.seed}", file=sys.stderr)
        server_url = os.environ["TEST_DATABASE_URL"] if database == "postgresql" else None
        result = await rounds.play(plan, Path(tempfile.mkdtemp(prefix=f"{database}-", dir=folder)), server_url)
        print(_report(database, result, arguments.json), flush=True)
        failed |= any(result.breaches.values())
    return int(failed)


if __name__ == "__main__":
    given = _arguments()
    with tempfile.TemporaryDirectory(prefix="nax-chaos-") as scratch:
        kept = (given.logs or Path(scratch)).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        try:
            sys.exit(asyncio.run(_main(given, kept)))
        except (KeyboardInterrupt, asyncio.CancelledError):
            sys.exit("Interrupted.")
