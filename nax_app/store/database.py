"""Runs functions in transactions. They are not async, so no transaction can span a network call."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, exc

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[[Connection], T]

DATABASE_TROUBLE = (exc.TimeoutError, exc.OperationalError, ConnectionError)  # busy or away: no fault of the work


class Database(ABC):
    shared: bool  # whether other servers may be using it too

    async def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._read(lambda conn: query(conn, *args, **kwargs))

    async def write(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Return once the change is on disk. The function may run twice, so it must touch only the database."""
        return await self._write(lambda conn: change(conn, *args, **kwargs))

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _read(self, work: Work[T]) -> T: ...

    @abstractmethod
    async def _write(self, work: Work[T]) -> T: ...
