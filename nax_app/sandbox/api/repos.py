"""Repositories, and who has access to them."""

from aiohttp import web

from nax_app.sandbox import shapes
from nax_app.sandbox.api.call import Call, Refusal, found, not_accessible, not_found, reply
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.accounts import Team
from nax_app.sandbox.model.oauth import UserToken

_LEGACY_PERMISSION = {"triage": "read", "maintain": "write"}

routes = Routes()


@routes.on("GET", "{repo}", "metadata")
def get_repo(call: Call) -> web.Response:
    own = {"permissions": call.repo.role_of(call.token.actor).flags} if isinstance(call.token, UserToken) else {}
    return reply({**shapes.repo(call.repo), **own, "network_count": 0, "subscribers_count": 0})


@routes.on("GET", "{repo}/collaborators/{login}/permission", "metadata")
def get_permission(call: Call) -> web.Response:
    if not call.token.reaches(call.repo):
        raise not_accessible()
    user = call.github.accounts.get(call.args["login"].lower())
    if user is None or user.type == "Organization":
        raise Refusal(404, f"{call.args['login']} is not a user")
    role = call.repo.role_of(user)
    role_name = "" if role.name == "none" else role.name
    return reply(
        {
            "permission": _LEGACY_PERMISSION.get(role.base, role.base),
            "role_name": role_name,
            "user": {**shapes.user(user), "role_name": role_name, "permissions": role.flags},
        }
    )


def _team(call: Call) -> Team:
    team = found(call.github.teams.get(f"{call.args['org']}/{call.args['slug']}".lower()))
    installation = call.token.installation
    if not (installation and installation.account is team.organization and call.token.may("members", "read")):
        raise not_found()
    return team


@routes.on("GET", "/orgs/{org}/teams/{slug}")
def get_team(call: Call) -> web.Response:
    return reply(shapes.team(_team(call)))


@routes.on("GET", "/orgs/{org}/teams/{slug}/members")
def list_team_members(call: Call) -> web.Response:
    return call.page([call.github.user(login) for login in sorted(_team(call).members)], shapes.user)


@routes.on("GET", "/orgs/{org}/teams/{slug}/memberships/{login}")
def get_team_membership(call: Call) -> web.Response:
    state = found(_team(call).state_of(call.args["login"]))
    return reply({"state": state, "role": "member", "url": call.github.url + call.http.path})
