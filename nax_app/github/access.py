"""Asks GitHub what access a person has to a repository. Nothing is cached, and a failure never counts as a "no"."""

import asyncio
from typing import Any

from nax_app.core.flows.approval import Approval
from nax_app.core.state.values import Access, Person, Role
from nax_app.core.state.visits import ApproverLookup
from nax_app.github.errors import Rejected
from nax_app.github.payloads import User
from nax_app.github.repo import RepoClient


async def user_and_role(api: RepoClient, login: str) -> tuple[Person | None, Role]:
    reply = await api.find("/collaborators/{login}/permission", login=login)
    found = reply.json() if reply else {}
    if not found.get("user") or not (user := User.model_validate(found["user"])).is_person:
        return None, Role.NONE
    # `role_name` is exact but may be a custom role, which counts as the role that it builds on.
    name = found["role_name"].upper() if found["role_name"] in ("triage", "maintain") else found["permission"].upper()
    return user.person, Role.__members__.get(name, Role.NONE)


async def access_of(api: RepoClient, person: Person, teams: list[str]) -> Access:
    (user, role), memberships = await asyncio.gather(
        user_and_role(api, person.login),
        asyncio.gather(*(is_member(api, team, person.login) for team in teams)),
    )
    if user is None or user.id != person.id:  # the login now belongs to someone else
        return Access()
    return Access(role, frozenset(team.lower() for team, member in zip(teams, memberships, strict=True) if member))


async def look_up_approvers(api: RepoClient, approval: Approval) -> ApproverLookup:
    users, sizes = await asyncio.gather(
        asyncio.gather(*(user_and_role(api, login) for login in approval.named_users)),
        asyncio.gather(*(team_size(api, team) for team in approval.named_teams)),
    )
    return ApproverLookup(
        user_ids={user.login.lower(): user.id for user, role in users if user and role >= Role.READ},
        team_sizes={
            team.lower(): size for team, size in zip(approval.named_teams, sizes, strict=True) if size is not None
        },
    )


async def is_member(api: RepoClient, team: str, login: str) -> bool:
    return (await _about_team(api, team, "/memberships/{login}", login)).get("state") == "active"


async def team_size(api: RepoClient, team: str) -> int | None:
    return (await _about_team(api, team)).get("members_count")


async def _about_team(api: RepoClient, team: str, rest: str = "", login: str = "") -> dict[str, Any]:
    """Return nothing for a team that the App may not see, so that the team admits nobody."""
    org, slug = team.lower().split("/")
    try:
        return dict(await api.get("/orgs/{org}/teams/{slug}" + rest, org=org, slug=slug, login=login))
    except Rejected as error:
        if error.gone or error.status == 403:
            return {}
        raise
