"""Everything that is made to go wrong: GitHub's API, its webhooks and the server processes."""

import asyncio
import itertools
import random
import signal
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from bench.harness import ServerProcess
from nax_app.sandbox import Fault, Sandbox

_LEASE_SECONDS, _SETTLE_SECONDS = 5, 8
SETTINGS = {
    "NAX_LEASE_SECONDS": str(_LEASE_SECONDS),
    "NAX_DISPATCH_SETTLE_SECONDS": str(_SETTLE_SECONDS),
    "NAX_SWEEP_SECONDS": "2",
    "NAX_GITHUB_TIMEOUT_SECONDS": "3",
}
# Long enough for a dispatch or a comment that was given up for lost to be sent again.
AFTERMATH_SECONDS = _SETTLE_SECONDS

# A limit pauses a whole installation, so with more of them the App would mostly stand still, out of harm's way.
_FAULTS = Counter(
    {
        **dict.fromkeys((Fault.ERROR_BEFORE, Fault.ERROR_AFTER, Fault.DROP_BEFORE, Fault.DROP_AFTER), 23),
        **dict.fromkeys((Fault.HANG_BEFORE, Fault.HANG_AFTER), 2),
        **dict.fromkeys((Fault.PRIMARY_LIMIT, Fault.PRIMARY_LIMIT_429), 1),
        **dict.fromkeys((Fault.SECONDARY_LIMIT, Fault.SECONDARY_LIMIT_429), 1),
    }
)
_WRITES = ("/dispatches$", "/rerun$", "^/graphql$", "/comments$", "/labels$")


class FaultInjector:
    def __init__(self, github: Sandbox, servers: list[ServerProcess], seed: int) -> None:
        self._github, self._servers, self._seed = github, servers, seed
        self._calm = asyncio.Event()
        self.signals: Counter[signal.Signals] = Counter()

    @asynccontextmanager
    async def raging(self) -> AsyncIterator[None]:
        """Afterwards GitHub is well, and every replica is running."""
        github = self._github
        github.limit_seconds, github.read_lag, github.delay = 1, 0.5, 0.02
        github.fail_randomly(0.1, self._seed, _FAULTS.elements())
        github.webhooks.shake(self._seed, drop=0.1, duplicate=0.1, max_delay=1)
        async with asyncio.TaskGroup() as tormentors:
            for number, server in enumerate(self._servers):
                tormentors.create_task(self._torment(server, number))
            yield
            self._calm.set()
            github.heal()
            github.webhooks.calm()

    async def _torment(self, server: ServerProcess, number: int) -> None:
        dice, alone = random.Random(f"{self._seed}:{number}"), len(self._servers) == 1
        blows = [signal.SIGKILL] if alone else [signal.SIGKILL, signal.SIGSTOP]
        for turn, blow in enumerate(itertools.islice(itertools.cycle(blows), number, None)):
            # The first comes early, so that even a short round has it.
            peace = dice.uniform(2, 20) * len(self._servers) if turn else dice.uniform(1, 3)
            if await _is_set_within(self._calm, peace):
                return
            server.require_alive()
            await self._strike(server, blow, dice)
            self.signals[blow] += 1
            if blow == signal.SIGKILL:
                await server.kill()
                await server.start()
            else:
                await asyncio.sleep(dice.uniform(_LEASE_SECONDS + 1, _SETTLE_SECONDS + 4))
                server.send(signal.SIGCONT)

    async def _strike(self, server: ServerProcess, blow: signal.Signals, dice: random.Random) -> None:
        """Half of the blows wait for the worst moment: a write has had its effect, and is not answered yet."""
        struck = asyncio.Event()

        def strike() -> None:
            if not struck.is_set():
                struck.set()
                server.send(blow)

        if dice.random() < 0.5:
            self._github.after("POST", dice.choice(_WRITES), strike)
            await _is_set_within(struck, 2)
        strike()


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()
