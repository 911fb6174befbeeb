"""What a gate in a job costs in time and in GitHub's requests."""

import asyncio
import time
from collections.abc import AsyncIterator
from statistics import median
from typing import Any

import aiohttp
from gidgethub.aiohttp import GitHubAPI

from bench.speed import baselines
from bench.speed.decisions import OVER_THE_FLOOR, ROUND_TRIP, apart_from_sweeps, floor_client, writes_among
from bench.speed.results import Result, at_most, paired_ratio
from bench.speed.scene import Scene, scene, until
from nax_app.sandbox import Issue, Job, Request, WorkflowRun

_SAMPLES = 21


def _start_deploy(stage: Scene) -> Job:
    run = stage.repos[0].run_workflow("deploy.yml", event="release")
    build, deploy = run.add_job("build"), run.add_job("deploy", needs=["build"])
    build.finish()
    return deploy


async def _call_gate(stage: Scene, job: Job) -> Any:
    job.start()
    url, request = stage.cluster.url, {"name": "production", "approvers": ["noor"]}
    headers = {"Authorization": f"Bearer {job.oidc_token(url)}"}
    async with aiohttp.request("POST", f"{url}/api/v1/gates", json=request, headers=headers) as response:
        assert response.ok, await response.text()
        return await response.json()


async def _waiting(stage: Scene) -> tuple[WorkflowRun, Issue]:
    job = _start_deploy(stage)
    answer = await _call_gate(stage, job)
    job.finish("failure")
    issue = stage.repos[0].issues[int(answer["url"].rpartition("/")[2])]
    await until(lambda: issue.comments)
    return job.run, issue


async def _seconds_to_rerun(stage: Scene, issue: Issue) -> float:
    """From the comment to the moment that the re-run's answer is back."""
    await stage.quiet()
    rerun_at: list[float] = []
    stage.github.on_rerun = lambda _: rerun_at.append(time.monotonic())
    started = time.monotonic()
    issue.comment("/nax approve", by="noor")
    await until(lambda: rerun_at)
    return rerun_at[0] + stage.github.delay / 2 - started


async def _floor(stage: Scene, gh: GitHubAPI) -> float:
    """The three round trips alone: the access check, the commit and the re-run. The job is looked up beside them."""
    repo, job = stage.repos[0], _start_deploy(stage)
    job.finish("failure")
    await stage.quiet()
    head, started = repo.head(baselines.STATE_BRANCH), time.monotonic()
    _, listed = await asyncio.gather(
        baselines.check_and_commit(gh, repo.full_name, "noor", head, f"floor-{head}"),
        gh.getitem(f"{job.run.api_url}/jobs"),
    )
    await gh.post(f"{listed['jobs'][-1]['url']}/rerun", data={})
    return time.monotonic() - started


async def _requests(stage: Scene) -> dict[str, list[Request]]:
    """The requests of each part of one gate's life."""
    made, parts = stage.github.requests, {}
    counted = len(made)

    async def count(part: str) -> None:
        nonlocal counted
        await asyncio.sleep(1.1)
        await stage.quiet()
        parts[part], counted = apart_from_sweeps(made[counted:]), len(made)

    run, issue = await _waiting(stage)
    await count("asking, up to the card")
    await _seconds_to_rerun(stage, issue)
    await count("the approval and the re-run")
    assert (await _call_gate(stage, run.job("deploy"))).get("passed")
    await count("passing")
    run.job("deploy").finish()
    await until(lambda: issue.state == "closed")
    await count("the end of the job")
    return parts


async def gate() -> AsyncIterator[Result]:
    async with scene() as stage:
        issues = [(await _waiting(stage))[1] for _ in range(_SAMPLES)]
        await asyncio.sleep(1.1)
        await stage.quiet()
        parts = await _requests(stage)
        stage.github.delay = ROUND_TRIP
        async with floor_client(stage) as gh:
            pairs = [(await _seconds_to_rerun(stage, issue), await _floor(stage, gh)) for issue in issues]
    ours, floors = zip(*pairs, strict=True)
    beside = f"{median(ours) * 1000:.0f} ms; floor {median(floors) * 1000:.0f} ms"
    yield at_most("Comment to the re-run of a gated job", paired_ratio(ours, floors), OVER_THE_FLOOR, "×", beside)
    whole = [request for made in parts.values() for request in made]
    yield Result("GitHub requests for a gate, from start to end", str(len(whole)), beside=writes_among(whole))
    for part, made in parts.items():
        yield Result(f"… for {part}", str(len(made)), beside=writes_among(made))
