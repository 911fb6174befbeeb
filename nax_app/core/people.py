"""People, and what GitHub says they may do."""

from dataclasses import dataclass
from enum import IntEnum

from nax_app.core.model import Value


class Person(Value):
    id: int  # what identifies a person; logins change
    login: str


class Role(IntEnum):
    NONE = 0
    READ = 1
    TRIAGE = 2
    WRITE = 3
    MAINTAIN = 4
    ADMIN = 5


@dataclass(frozen=True)
class Access:
    role: Role = Role.NONE
    teams: frozenset[str] = frozenset()  # of the teams that the ask names, in lower case
