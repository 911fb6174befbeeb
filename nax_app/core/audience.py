"""Whom an open ask is waiting on, in terms that a database can search. It lists; only `policy` admits."""

from collections.abc import Mapping
from dataclasses import dataclass

from nax_app.core.people import Person, Role
from nax_app.core.run import Run, Status
from nax_app.core.visits import Ask, Survey


@dataclass(frozen=True)
class Viewer:
    """Someone who is signed in, with their access as it was at most a minute ago."""

    person: Person
    roles: Mapping[int, Role]  # by repository id
    teams: frozenset[str] = frozenset()

    @property
    def names(self) -> frozenset[str]:
        return frozenset((user_name(self.person.id), f"login:{self.person.login.lower()}", *self.teams))


@dataclass(frozen=True)
class Audience:
    least_role: Role | None = None  # where a role is enough
    seated: frozenset[str] = frozenset()
    barred: frozenset[str] = frozenset()  # they have voted, delegated, or may not approve their own work

    def includes(self, viewer: Viewer, repo_id: int) -> bool:
        role = viewer.roles.get(repo_id, Role.NONE)
        has_seat = bool(self.seated & viewer.names) or (self.least_role is not None and role >= self.least_role)
        return has_seat and not self.barred & viewer.names


def user_name(user_id: int) -> str:
    return f"user:{user_id}"


def audience_of(run: Run, ask: Ask) -> Audience:
    if ask.artifact or run.status != Status.AWAITING_HUMAN:
        return Audience()
    approval, user_ids = ask.approval, (ask.survey or Survey()).user_ids
    logins = map(str.lower, approval.named_users)
    seated = {
        *(user_name(user_ids[login]) if login in user_ids else f"login:{login}" for login in logins),
        *map(str.lower, approval.named_teams),
        *(user_name(given.taker.id) for given in ask.delegations),
    }
    authors = run.origin.authors if approval.prevent_self_approval else []
    barred = [*(vote.person for vote in ask.votes), *(given.giver for given in ask.delegations), *authors]
    least_role = None if approval.approvers else Role[approval.permission.upper()]
    return Audience(least_role, frozenset(seated), frozenset(user_name(person.id) for person in barred))
