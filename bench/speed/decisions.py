"""What a decision costs in time and in GitHub's requests."""

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import timedelta
from statistics import median

import aiohttp
from gidgethub.aiohttp import GitHubAPI

from bench.speed import baselines
from bench.speed.results import Result, at_most
from bench.speed.scene import Scene, scene, until
from nax_app.sandbox import Issue, Request

ROUND_TRIP = 0.1
OVER_THE_FLOOR = 1.12
_SAMPLES = 15


async def median_decision(stage: Scene, issues: list[Issue], text: str = "/nax approve") -> float:
    times = []
    for issue in issues:
        await stage.quiet()
        times.append(await stage.seconds_to_dispatch([issue], text))
    return median(times)


async def latency() -> AsyncIterator[Result]:
    async with scene() as stage:
        issues = await stage.waiting(_SAMPLES + 7)
        stage.repos[0].push({"README.md": "x"}, branch=baselines.STATE_BRANCH)
        stage.github.delay = ROUND_TRIP
        floor = await _floor(stage)
        ours = await median_decision(stage, issues[:_SAMPLES])
        without_token = await _median_without_a_token(stage, issues[_SAMPLES:])
        async with stage.baseline("plain") as handler:
            stage.app.webhook_url = f"{handler.url}/webhook"
            plain = await median_decision(stage, issues[:7], "/plain approve")
    beside = f"{ours * 1000:.0f} ms; floor {floor * 1000:.0f} ms; a plain gidgethub handler {plain / floor:.2f}×"
    yield at_most("Comment to dispatch, token in hand", ours / floor, OVER_THE_FLOOR, "×", beside)
    less_a_trip = without_token - floor / 3
    yield at_most(
        "… with no token, less its one trip", less_a_trip / floor, OVER_THE_FLOOR, "×", f"{without_token * 1000:.0f} ms"
    )


async def _median_without_a_token(stage: Scene, issues: list[Issue]) -> float:
    """The App renews a token five minutes early, so one that lasts little longer is soon of no use to it."""
    github, times = stage.github, []
    github.token_lifetime = timedelta(minutes=5, seconds=3)
    github.expire_tokens()
    await stage.seconds_to_dispatch(issues[:1])
    for issue in issues[1:]:
        await stage.quiet()
        await asyncio.sleep(3)
        before = len(github.requests)
        seconds = await stage.seconds_to_dispatch([issue])
        # Other work may have fetched a token meanwhile, and then the sample does not count.
        if github.requests[before].path.endswith("/access_tokens"):
            times.append(seconds)
    github.token_lifetime = timedelta(hours=1)
    return median(times)


async def _floor(stage: Scene) -> float:
    """The three requests alone, from a client that needs no webhook to know of the comment."""
    repo, times = stage.repos[0], []
    head = repo.head(baselines.STATE_BRANCH)
    async with aiohttp.ClientSession() as session:
        gh = GitHubAPI(
            session, "floor", oauth_token=stage.installation.issue_token().value, base_url=stage.github.api_url
        )
        for number in range(_SAMPLES):
            started = time.monotonic()
            head = await baselines.check_commit_dispatch(gh, repo.full_name, "mia", head, f"floor-{number}")
            times.append(time.monotonic() - started)
    return median(times)


async def requests() -> AsyncIterator[Result]:
    async with scene(settings={"NAX_SWEEP_SECONDS": "4"}) as stage:
        issue, _ = await stage.waiting(2, "timed")
        made = stage.github.requests

        before = len(made)
        await asyncio.sleep(10)
        while_waiting = len(apart_from_sweeps(made[before:]))
        sweeps = len(made[before:]) - while_waiting

        before = len(made)
        await stage.seconds_to_dispatch([issue])
        await until(lambda: not issue.assignees)
        await stage.quiet()
        decision = apart_from_sweeps(made[before:])

        before = len(made)
        stage.repos[0].workflow_runs[-1].finish("success")
        await asyncio.sleep(1)
        await stage.quiet()
        ending = apart_from_sweeps(made[before:])

        before = len(made)
        await stage.waiting(1, "timed")
        start = apart_from_sweeps(made[before:])
    whole = [*start, *decision, *ending]
    yield at_most("GitHub requests for a run with one gate", len(whole), 18)
    yield at_most("… that create content", sum(request.creates_content for request in whole), 4)
    for name, counted in (("its start", start), ("its decision", decision), ("its end", ending)):
        yield Result(f"… for {name}", str(len(counted)), beside=writes_among(counted))
    beside = f"through {sweeps} sweeps; manual-approval polls every 10 s, on a runner"
    yield at_most("… for waiting runs with a timeout, in 10 s", while_waiting, 0, beside=beside)


def writes_among(made: list[Request]) -> str:
    writes, content = (sum(getattr(request, kind) for request in made) for kind in ("is_write", "creates_content"))
    return f"{writes} write, of which {content} create content"


def apart_from_sweeps(made: list[Request]) -> list[Request]:
    """The App's log is read once a sweep whatever waits, and from no installation's quota."""
    return [request for request in made if not request.path.startswith("/app/hook")]


async def burst() -> AsyncIterator[Result]:
    for flow in ("ticketed", "plain"):
        async with scene() as stage:
            issues = await stage.waiting(100, flow)
            commits = len(stage.repos[0].commits("nax/workflows"))
            stage.github.delay, stage.github.most_concurrent_requests = ROUND_TRIP, 0
            seconds = await stage.seconds_to_dispatch(issues)
            commits = len(stage.repos[0].commits("nax/workflows")) - commits
            await stage.quiet()
            at_once = stage.github.most_concurrent_requests
            floor = None if flow == "ticketed" else await _serial_floor(stage, len(issues))
        if floor is None:
            yield at_most("100 approvals at once, with ${ticket}", seconds, 5, " s")
        else:
            beside = f"{seconds:.1f} s; floor {floor:.1f} s, as such dispatches go one at a time"
            yield at_most("100 approvals at once, with no ticket, for one workflow", seconds / floor, 1.3, "×", beside)
        yield at_most("… commits", commits, 10)
        yield at_most("… requests at once", at_once, 100)


async def _serial_floor(stage: Scene, dispatches: int) -> float:
    """One access check, one commit, and then each dispatch after the answer to the one before."""
    repo = stage.repos[0]
    head = repo.push({"README.md": "x"}, branch=baselines.STATE_BRANCH)
    await stage.quiet()
    async with aiohttp.ClientSession() as session:
        gh = GitHubAPI(
            session, "floor", oauth_token=stage.installation.issue_token().value, base_url=stage.github.api_url
        )
        started = time.monotonic()
        await baselines.check_and_commit(gh, repo.full_name, "mia", head, "floor")
        for _ in range(dispatches):
            await baselines.dispatch(gh, repo.full_name)
        return time.monotonic() - started
