"""One server with 512 MB is given every costly input, while approvals keep arriving."""

import asyncio
import math
import resource
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from statistics import median

import aiohttp

from bench.harness import SERVE, ServerDied
from bench.speed import costly_inputs as inputs
from bench.speed.results import Result, at_least, at_most
from bench.speed.scene import Scene, scene, until
from nax_app.sandbox import Issue

_CAP_MEGABYTES = 512
_APPROVAL_SECONDS = 5
_IN_A_CGROUP = f"systemd-run --user --scope --quiet -p MemoryMax={_CAP_MEGABYTES}M -p MemorySwapMax=0".split()


@dataclass(frozen=True)
class Sizes:
    uploads: int = 40
    upload_bytes: int = 24 << 20
    idle_connections: int = 1000
    rounds: int = 20
    result_bytes: int = 5_000_000
    page_characters: int = 200_000
    flow_bytes: int = 240_000
    hold_seconds: float = 5
    approvals: int = 40  # one a second, for longer than the inputs take


async def memory(sizes: Sizes | None = None) -> AsyncIterator[Result]:
    sizes, is_capped = sizes or Sizes(), await _can_cap()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # 1,024 is a common default
    async with scene(command=(*_IN_A_CGROUP, *SERVE) if is_capped else SERVE) as stage:
        stage.repos[0].push(inputs.FILES)
        try:
            async for result in _under_load(stage, sizes):
                yield result
            stage.server.require_alive()
        except (ServerDied, OSError, aiohttp.ClientError) as error:
            found = f"{type(error).__name__}: {error}"[:200]
            yield Result("The server keeps answering", "no", "yes", met=False, beside=found)
            return
        how = "in a cgroup of that size" if is_capped else "VmHWM; no cgroup was to be had, so no cap was enforced"
        yield at_most("… peak memory", stage.server.peak_megabytes(), _CAP_MEGABYTES, " MB", how)


async def _can_cap() -> bool:
    """Without the memory controller, systemd accepts the limit and does not apply it, so it is read back."""
    read_back = 'cat "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/memory.max"'
    try:
        probe = await asyncio.create_subprocess_exec(
            *_IN_A_CGROUP, "sh", "-c", read_back, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL
        )
    except FileNotFoundError:
        return False
    return (await probe.communicate())[0].strip() == b"%d" % (_CAP_MEGABYTES << 20)


async def _under_load(stage: Scene, sizes: Sizes) -> AsyncIterator[Result]:
    async with _signed_in(stage) as http:
        ordinary = [await inputs.run_with_attachment(stage, f"# Plan {n}\n\n{inputs.ORDINARY_TEXT}") for n in range(6)]
        costly = {
            "tables": await inputs.run_with_attachment(stage, inputs.TABLES[: sizes.page_characters]),
            "brackets": await inputs.run_with_attachment(stage, inputs.BRACKETS[: sizes.page_characters]),
            "rounds": await inputs.run_with_rounds(stage, http, sizes.rounds, sizes.result_bytes),
        }
        bad_flows = inputs.push_bad_flows(stage, sizes.flow_bytes)
        issues = await stage.waiting(sizes.approvals, "numbered")
        # Rendered text is cached, so each page is opened once. The very first also compiles the templates.
        usual = median([await inputs.seconds_to_open(http, run_id) for run_id in ordinary][1:])
        if usual == math.inf:
            raise RuntimeError("An ordinary run's page does not open")

        async with _approving(stage, issues) as waits:
            pages = {name: await inputs.seconds_to_open(http, run_id) for name, run_id in costly.items()}
            beside = f"{_listed(pages)}; ordinary {usual * 1000:.0f} ms"
            yield at_most(
                "Costly inputs: slowest page over an ordinary one", max(pages.values()) / usual, 10, "×", beside
            )
            refusals = {name: await inputs.seconds_to_refuse_flow(stage, name) for name in bad_flows}
            refusals["empty objects"] = await inputs.seconds_to_answer_empty_objects(stage, sizes.upload_bytes)
            yield at_most("… slowest refusal", max(refusals.values()), 1, " s", _listed(refusals))
            healthy = await _is_healthy_among_connections(stage, sizes)
            yield Result("… /healthz answers among idle connections", "yes" if healthy else "no", "yes", healthy)

    through = sum(wait <= _APPROVAL_SECONDS for wait in waits)
    measure = f"… approvals dispatched within {_APPROVAL_SECONDS} s"
    yield at_least(measure, through, len(waits), beside=_listed({"the slowest": max(waits)}))


def _listed(seconds: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {'no answer' if took == math.inf else f'{took * 1000:.0f} ms'}" for name, took in seconds.items()
    )


@asynccontextmanager
async def _signed_in(stage: Scene) -> AsyncIterator[aiohttp.ClientSession]:
    bearer = {"Authorization": f"Bearer {stage.github.user_token('mia')}"}
    async with aiohttp.ClientSession(stage.server.url, headers=bearer) as http:
        async with http.post("/api/v1/sessions", raise_for_status=True) as answer:
            http.headers["Cookie"] = f"nax_session={(await answer.json())['token']}"
        yield http


@asynccontextmanager
async def _approving(stage: Scene, issues: list[Issue]) -> AsyncIterator[list[float]]:
    """Approves one issue a second. Afterwards the list holds how long each waited for its dispatch."""
    sent: dict[str, float] = {}
    dispatched: dict[str, float] = {}
    waits: list[float] = []
    stage.github.on_dispatch = lambda job: dispatched.setdefault(job.inputs.get("sha", ""), time.monotonic())

    async def approve() -> None:
        for issue in issues:
            sent[str(issue.number)] = time.monotonic()
            issue.comment("/nax approve")
            await asyncio.sleep(1)

    approving = asyncio.create_task(approve())
    try:
        yield waits
        ran_out = approving.done()
    finally:
        approving.cancel()
    with suppress(TimeoutError):
        await until(lambda: sent.keys() <= dispatched.keys(), _APPROVAL_SECONDS)
    waits += [dispatched.get(number, math.inf) - at for number, at in sent.items()]
    if ran_out:  # the last inputs met no approval, which must not pass for success
        waits.append(math.inf)


async def _is_healthy_among_connections(stage: Scene, sizes: Sizes) -> bool:
    for _ in range(sizes.uploads):
        async with inputs.unfinished_upload(stage, sizes.upload_bytes, patience=0.25):
            pass
    async with AsyncExitStack() as held:
        stalled = [inputs.unfinished_upload(stage, sizes.upload_bytes, patience=4) for _ in range(sizes.uploads)]
        await asyncio.gather(*map(held.enter_async_context, stalled))

        async def stay_idle() -> None:
            with suppress(ConnectionResetError, TimeoutError):  # the server may turn some away
                await asyncio.wait_for(held.enter_async_context(inputs.connection(stage)), 4)

        await asyncio.gather(*(stay_idle() for _ in range(sizes.idle_connections)))
        await asyncio.sleep(sizes.hold_seconds)
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(2), aiohttp.request("GET", f"{stage.server.url}/healthz") as answer:
                return answer.ok
    return False
