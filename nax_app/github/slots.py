"""Limits an installation's concurrent requests, and shares them between its repositories."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_HELD_FOR_EACH_FREE = 3  # so a repository that is alone gets three quarters of the slots


class Slots:
    """A semaphore on which no repository can take the last slots, and the one that holds the fewest goes first."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._held = Counter[str | None]()
        self._waiting: dict[str | None, deque[asyncio.Future[None]]] = {}

    @asynccontextmanager
    async def one_for(self, repo: str | None) -> AsyncIterator[None]:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(repo, deque()).append(turn)
        self._admit()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():  # a task can also be cancelled just after it was given its slot
                self._free += 1
                self._held -= Counter([repo])
                self._admit()

    def _admit(self) -> None:
        while self._waiting:
            repo = min(self._waiting, key=self._held.__getitem__)
            if self._held[repo] >= _HELD_FOR_EACH_FREE * self._free:
                return
            turns = self._waiting.pop(repo)
            turn = turns.popleft()
            if turns:
                self._waiting[repo] = turns  # now last among those that hold as many
            if not turn.cancelled():
                self._free -= 1
                self._held[repo] += 1
                turn.set_result(None)
