"""Shares a task's places between installations and repositories."""

from collections import Counter
from typing import NamedTuple


class Source(NamedTuple):
    """Where a piece of work comes from. An id is 0 if the work belongs to no installation, or to no repository."""

    installation_id: int
    repo_id: int


class Places:
    """The more places someone holds, the more they must leave free, so there is room for whoever comes next.

    Alone, a repository gets a third of the places and an installation half. Several busy ones tend to equal shares.
    """

    def __init__(self, count: int) -> None:
        self.free = count
        self._by_installation = Counter[int]()
        self._by_repo = Counter[Source]()

    def held_by(self, installation_id: int) -> int:
        return self._by_installation[installation_id]

    def has_room_for(self, source: Source) -> bool:
        return self.held_by(source.installation_id) + self._by_repo[source] < self.free

    def take(self, source: Source) -> None:
        self.free -= 1
        self._by_installation[source.installation_id] += 1
        self._by_repo[source] += 1

    def full_installations(self) -> list[int]:
        return [installation_id for installation_id, held in self._by_installation.items() if held >= self.free]
