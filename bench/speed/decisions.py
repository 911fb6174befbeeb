"""What a decision costs in time and in GitHub's requests."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from statistics import median

import aiohttp
from gidgethub.aiohttp import GitHubAPI

from bench.speed import baselines
from bench.speed.results import Result, at_most, paired_ratio
from bench.speed.scene import Scene, scene, until
from nax_app.sandbox import Issue, Request

ROUND_TRIP = 0.1
OVER_THE_FLOOR = 1.12
_SAMPLES, _SAMPLES_WITH_NO_TOKEN = 21, 11


async def seconds_to_decide(stage: Scene, issue: Issue, text: str = "/nax approve") -> float:
    await stage.quiet()
    return await stage.seconds_to_dispatch([issue], text)


@asynccontextmanager
async def floor_client(stage: Scene) -> AsyncIterator[GitHubAPI]:
    """A client that needs no webhook to know of a comment, and has a branch of its own to commit to."""
    stage.repos[0].push({"README.md": "x"}, branch=baselines.STATE_BRANCH)
    async with aiohttp.ClientSession() as session:
        token = stage.installation.issue_token().value
        yield GitHubAPI(session, "floor", oauth_token=token, base_url=stage.github.api_url)


async def latency() -> AsyncIterator[Result]:
    async with scene() as stage:
        issues = await stage.waiting(_SAMPLES + _SAMPLES_WITH_NO_TOKEN + 1)
        stage.github.delay = ROUND_TRIP
        async with floor_client(stage) as gh:
            pairs = [(await seconds_to_decide(stage, one), await _floor(stage, gh)) for one in issues[:_SAMPLES]]
        with_no_token = await _pairs_with_no_token(stage, issues[_SAMPLES:])
        async with stage.baseline("plain") as handler:
            stage.app.webhook_url = f"{handler.url}/webhook"
            plain = median([await seconds_to_decide(stage, issue, "/plain approve") for issue in issues[:7]])
    ours, floors = zip(*pairs, strict=True)
    floor = median(floors)
    beside = (
        f"{median(ours) * 1000:.0f} ms; floor {floor * 1000:.0f} ms; a plain gidgethub handler {plain / floor:.2f}×"
    )
    yield at_most("Comment to dispatch, token in hand", paired_ratio(ours, floors), OVER_THE_FLOOR, "×", beside)
    ours, floors = zip(*with_no_token, strict=True)
    ratio = paired_ratio((seconds - floor / 3 for seconds, floor in with_no_token), floors)
    yield at_most("… with no token, less its one trip", ratio, OVER_THE_FLOOR, "×", f"{median(ours) * 1000:.0f} ms")


async def _pairs_with_no_token(stage: Scene, issues: list[Issue]) -> list[tuple[float, float]]:
    """The App renews a token five minutes early, so one that lasts little longer is soon of no use to it."""
    github, pairs = stage.github, []
    github.token_lifetime = timedelta(minutes=5, seconds=3)
    github.expire_tokens()
    await stage.seconds_to_dispatch(issues[:1])
    async with floor_client(stage) as gh:
        for issue in issues[1:]:
            await stage.quiet()
            await asyncio.sleep(3)
            before = len(github.requests)
            seconds = await stage.seconds_to_dispatch([issue])
            # Other work may have fetched a token meanwhile, and then the sample does not count.
            if github.requests[before].path.endswith("/access_tokens"):
                pairs.append((seconds, await _floor(stage, gh)))
    github.token_lifetime = timedelta(hours=1)
    return pairs


async def _floor(stage: Scene, gh: GitHubAPI) -> float:
    """The three requests alone."""
    await stage.quiet()
    repo = stage.repos[0]
    head, started = repo.head(baselines.STATE_BRANCH), time.monotonic()
    await baselines.check_commit_dispatch(gh, repo.full_name, "mia", head, f"floor-{head}")
    return time.monotonic() - started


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
    async with floor_client(stage) as gh:
        await stage.quiet()
        head, started = repo.head(baselines.STATE_BRANCH), time.monotonic()
        await baselines.check_and_commit(gh, repo.full_name, "mia", head, "floor")
        for _ in range(dispatches):
            await baselines.dispatch(gh, repo.full_name)
        return time.monotonic() - started
