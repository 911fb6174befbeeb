"""100,000 waiting runs against 100, and what the command line loads."""

import asyncio
import sqlite3
import sys
import time
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path
from statistics import median

import aiohttp

from bench.speed.decisions import seconds_to_decide
from bench.speed.results import Result, at_most, paired_ratio
from bench.speed.scene import Scene, scene
from nax_app.sandbox import Issue

_SERVER_STACK = {"aiohttp", "alembic", "gidgethub", "jinja2", "psycopg", "slack_sdk", "sqlalchemy"}
_DECISIONS, _STARTS = 41, 5
_LISTS = {
    "/runs": "the first page of runs",
    "/runs?flow=plain&status=AWAITING_HUMAN&repository=shop-0": "runs, by filters that all of them meet",
    "/runs?q=pla": "runs, by a word that all of them have",
    "/runs?q=%231001": "one old run, by its issue",
    "/approvals?flow=plain&q=pla": "the inbox, by filters that all steps meet",
    "/approvals?sort=due": "the inbox, by deadline",
    "/approvals?q=%231001": "one old step, by its issue",
}


async def many_runs() -> AsyncIterator[Result]:
    async with scene() as few, scene() as many:
        few_issues, few_ready = await _fill(few, 100)
        many_issues, many_ready = await _fill(many, 100_000)
        decisions = [
            (await seconds_to_decide(few, one), await seconds_to_decide(many, other))
            for one, other in zip(few_issues, many_issues, strict=True)
        ]
        yield _ratio("100,000 waiting runs against 100: a decision", decisions, target=1.2)
        yield _ratio("… the first inbox page", await _times_of_page("/approvals", few, many), target=1.2)
        for path, name in _LISTS.items():
            yield _ratio(f"… {name}", await _times_of_page(path, few, many), target=1.5)
        beside = f"against {few.server.peak_megabytes():.0f} MB"
        yield at_most("… peak memory", many.server.peak_megabytes(), 150, " MB", beside)
        yield at_most("… ready after", many_ready, 2, " s", f"against {few_ready:.2f} s")


def _ratio(measure: str, pairs: list[tuple[float, float]], target: float) -> Result:
    """The two servers were asked in turn, so that other work on the machine slowed both alike."""
    few, many = zip(*pairs, strict=True)
    beside = f"{median(many) * 1000:.0f} ms against {median(few) * 1000:.0f} ms, no delay"
    return at_most(measure, paired_ratio(many, few), target, "×", beside)


async def _fill(stage: Scene, waiting: int) -> tuple[list[Issue], float]:
    """Return the issues of the runs that were really started, and the seconds that the server then takes to start."""
    issues = await stage.waiting(_DECISIONS)
    await stage.server.kill()
    await asyncio.to_thread(_copy_a_waiting_run, stage.folder / "data" / "nax.db", waiting - _DECISIONS)
    starts = [await _seconds_to_start(stage) for _ in range(_STARTS)]
    stage.app.webhook_url = f"{stage.server.url}/webhook"
    return issues, median(starts)


async def _seconds_to_start(stage: Scene) -> float:
    await stage.server.kill()
    started = time.monotonic()
    await stage.server.start()
    return time.monotonic() - started


def _copy_a_waiting_run(database: Path, copies: int) -> None:
    """Starting them by comment would take hours, so one run's rows are copied under new ids and issues."""
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 999 + :copies)"
    lane, new_id = "repo_id || '#' || i", "id || '-' || i"
    statements = [
        f"""INSERT INTO runs (id, repo_id, lane, held_lane, status, version, drawn_version, state)
            SELECT {new_id}, repo_id, {lane}, {lane}, status, version, drawn_version,
                   json_set(state, '$.id', {new_id}, '$.origin.issue', i) FROM n, runs WHERE id = :run""",
        """INSERT INTO asks (id, run_id, repo_id, pending, opened_at, least_role)
           SELECT :run || '-' || i || '.1', :run || '-' || i, repo_id, pending, opened_at - :copies - 1000 + i,
                  least_role FROM n, asks WHERE id = :run || '.1'""",
        f"""INSERT INTO threads (lane, repo_id, issue, version, marks)
            SELECT {lane}, repo_id, i, version, marks FROM n, threads WHERE issue = 1""",
        """INSERT INTO posts (name, lane, kind, content)
           SELECT name || i, lane || '0000' || i, kind, content FROM n, posts WHERE name = 'card:' || :run || '.1'""",
    ]
    with closing(sqlite3.connect(database)) as db, db:
        [run_id] = db.execute("SELECT id FROM runs LIMIT 1").fetchone()
        for statement in statements:
            db.execute(f"{numbers} {statement}", {"copies": copies, "run": run_id})
            if (made := db.execute("SELECT changes()").fetchone()[0]) != copies:
                raise RuntimeError(f"{made} rows instead of {copies} came from: {statement}")
        terms = """INSERT INTO run_terms (run_id, term, repo_id, started_at)
            SELECT run_id || '-' || i, iif(term LIKE 'issue:%', 'issue:' || i, term), repo_id,
                   started_at - :copies - 1000 + i FROM n, run_terms WHERE run_id = :run"""
        db.execute(f"{numbers} {terms}", {"copies": copies, "run": run_id})


async def _times_of_page(path: str, few: Scene, many: Scene) -> list[tuple[float, float]]:
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        cookies = {stage.server.url: await _sign_in(http, stage) for stage in (few, many)}
        times: dict[str, list[float]] = {url: [] for url in cookies}
        for url in [*cookies] * 60:
            started = time.monotonic()
            page = await (await http.get(url + path, headers={"Cookie": cookies[url]})).text()
            times[url].append(time.monotonic() - started)
            if "acme/shop-0#" not in page:
                raise RuntimeError(f"{path} lists nothing")
    return list(zip(times[few.server.url], times[many.server.url], strict=True))


async def _sign_in(http: aiohttp.ClientSession, stage: Scene) -> str:
    bearer = {"Authorization": f"Bearer {stage.github.user_token('mia')}"}
    session = await (await http.post(f"{stage.server.url}/api/v1/sessions", headers=bearer)).json()
    return f"nax_session={session['token']}"


async def imports() -> AsyncIterator[Result]:
    for arguments, own in (
        (["--help"], "nax_app.cli.main"),
        (["work", "--server", "none", "--ticket", "none"], "nax_app.runner"),
    ):
        command = (sys.executable, "-X", "importtime", "-m", "nax_app", *arguments)
        process = await asyncio.create_subprocess_exec(
            *command, stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE
        )
        loaded = {line.rpartition("|")[2].strip() for line in (await process.communicate())[1].decode().splitlines()}
        if own not in loaded:
            raise RuntimeError(f"`nax-app {arguments[0]}` ended before it had loaded {own}")
        heavy = sorted(loaded & _SERVER_STACK)
        yield at_most(f"Server libraries loaded by `nax-app {arguments[0]}`", len(heavy), 0, beside=", ".join(heavy))
