"""People, bots, organizations and teams."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from nax_app.sandbox.github import Sandbox

SOMEONE = "mia"
"""Who acts when a verb is not told."""


@dataclass(eq=False)
class User:
    github: Sandbox = field(repr=False)
    id: int
    login: str
    type: Literal["User", "Bot", "Organization"]
    members: set[User] = field(default_factory=set, repr=False)
    """An organization's members, who may sign in to its private Apps."""

    @property
    def email(self) -> str:
        return f"{self.id}+{self.login}@users.noreply.github.com"


@dataclass(eq=False)
class Team:
    id: int
    organization: User
    slug: str
    members: set[str]
    pending: set[str]

    def state_of(self, login: str) -> str | None:
        for state, logins in (("active", self.members), ("pending", self.pending)):
            if login.lower() in map(str.lower, logins):
                return state
        return None
