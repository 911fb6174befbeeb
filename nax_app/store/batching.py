"""Work that arrives while one batch is under way is done together in the next batch, as in a group commit."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGEST_BATCH = 256


class Batcher(Generic[Item, Result]):
    def __init__(self, flush: Callable[[list[Item]], Awaitable[Sequence[Result]]]) -> None:
        self._flush = flush
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None

    def add(self, item: Item) -> "asyncio.Future[Result]":
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return future

    async def finish(self) -> None:
        if self._draining:
            await self._draining

    async def _drain(self) -> None:
        while batch := self._waiting[:_LARGEST_BATCH]:
            del self._waiting[:_LARGEST_BATCH]
            await self._settle(batch)

    async def _settle(self, batch: list[tuple[Item, "asyncio.Future[Result]"]]) -> None:
        batch = [(item, future) for item, future in batch if not future.done()]  # the others have given up
        if not batch:
            return
        try:
            results = await self._flush([item for item, _ in batch])
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, ConnectionError):
                # One at a time, so that the error reaches only whoever caused it.
                for single in batch:
                    await self._settle([single])
            else:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
