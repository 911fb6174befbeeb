"""A decision in one installation while another has hundreds of commands waiting on a slow GitHub."""

import asyncio
import math
from collections.abc import AsyncIterator
from statistics import median

from bench.speed.results import Result, at_most
from bench.speed.scene import Scene, create_repos, scene, until
from nax_app.sandbox import Installation, Issue
from nax_app.sandbox.faults import Match

_DELAY_SECONDS, _SLOW_REPOS = 15, 10
_PATIENCE_SECONDS = 10


async def isolation(commands: int = 400, samples: int = 11, pause: float = 1.5) -> AsyncIterator[Result]:
    """The samples span more than the delay, so some meet the first slow answers as they come back."""
    async with scene(settings={"NAX_ALLOWED_OWNERS": "acme,globex"}) as stage:
        # GitHub counts requests at once for each installation, and the sandbox for all of them together.
        stage.github.concurrency_limit = 10**6
        repos = create_repos(stage.github, "globex", _SLOW_REPOS)
        slow = stage.github.install("globex", repos)
        await stage.waiting(len(repos), repos=repos)
        first, *issues = await stage.waiting(1 + 2 * samples)
        await stage.seconds_to_dispatch([first])
        usual = await _decisions(stage, issues[:samples], pause)

        _delay_answers(stage, slow)
        pending = [repos[n % len(repos)].open_issue("Ship") for n in range(commands)]
        await _store_commands(stage, pending)
        loaded = await _decisions(stage, issues[samples:], pause)
        if any(issue.assignees for issue in pending):
            raise RuntimeError("A slow command was finished during the measurement, so the delay did not hold")

    measure = f"A decision beside {commands} slow commands of another installation"
    if math.inf in usual:
        raise RuntimeError(f"With nothing pending, an approval was not dispatched in {_PATIENCE_SECONDS} s")
    against = f"against {median(usual) * 1000:.0f} ms"
    if math.inf in loaded:
        yield Result(measure, f"over {_PATIENCE_SECONDS} s", "≤ 2×", met=False, beside=against)
    else:
        beside = f"{median(loaded) * 1000:.0f} ms {against}; the slowest {max(loaded) * 1000:.0f} ms"
        yield at_most(measure, median(loaded) / median(usual), 2, "×", beside)


def _delay_answers(stage: Scene, installation: Installation) -> None:
    async def hold() -> None:
        _delay_answers(stage, installation)  # a hook runs only once
        await asyncio.sleep(_DELAY_SECONDS)

    stage.github.hooks_after.add(Match("*", "", installation), hold)


async def _store_commands(stage: Scene, issues: list[Issue]) -> None:
    webhooks = stage.github.webhooks
    await webhooks.idle()
    before = len(webhooks.deliveries)
    for issue in issues:
        issue.comment("/nax run plain")
    await until(lambda: webhooks.is_idle)
    stored = sum(delivery.status_code == 202 for delivery in webhooks.deliveries[before:])
    if stored < len(issues):
        raise RuntimeError(f"The server stored {stored} of {len(issues)} commands")


async def _decisions(stage: Scene, issues: list[Issue], pause: float) -> list[float]:
    """Seconds from comment to dispatch. It ends with infinity at the first approval that is kept waiting."""
    times = []
    for issue in issues:
        await asyncio.sleep(pause)
        try:
            times.append(await asyncio.wait_for(stage.seconds_to_dispatch([issue]), _PATIENCE_SECONDS))
        except TimeoutError:
            return [*times, math.inf]
    return times
