"""What a person's token says of them, and what its App may ask about it."""

import base64

from aiohttp import web

from nax_app.sandbox import shapes
from nax_app.sandbox.api.call import Call, Refusal, found, not_accessible, not_found, reply, required
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.oauth import UserToken

routes = Routes()


def _own_token(call: Call) -> UserToken:
    if not isinstance(call.token, UserToken):
        raise not_accessible()
    return call.token


def _app_user_token(call: Call) -> UserToken:
    token = _own_token(call)
    if token.app is None:
        raise Refusal(403, "You must authenticate with an access token authorized to a GitHub App")
    return token


@routes.on("GET", "/user")
def get_user(call: Call) -> web.Response:
    return reply(shapes.profile(_own_token(call).actor))


@routes.on("GET", "/user/installations")
def list_installations(call: Call) -> web.Response:
    return call.page(_app_user_token(call).installations, shapes.installation, "installations")


@routes.on("GET", "/user/installations/{id#}/repositories")
def list_installation_repos(call: Call) -> web.Response:
    token = _app_user_token(call)
    installation = found(next((each for each in token.installations if each.id == int(call.args["id"])), None))
    if installation.suspended_at:
        raise Refusal(403, "This installation has been suspended")
    return call.page(
        token.repos_in(installation),
        lambda repo: {**shapes.repo(repo), "permissions": repo.role_of(token.actor).flags},
        "repositories",
    )


def _token_in_question(call: Call) -> UserToken:
    """Wrong credentials and another App's token look the same as no such token."""
    app = found(next((app for app in call.github.apps if app.client_id == call.args["client_id"]), None))
    scheme, _, sent = call.http.headers.get("Authorization", "").partition(" ")
    if (scheme.lower(), sent) != ("basic", base64.b64encode(f"{app.client_id}:{app.client_secret}".encode()).decode()):
        raise not_found()
    token = call.github.tokens.get(required(call.body, "access_token", str))
    if not (isinstance(token, UserToken) and token.app is app and token.is_live(call.github.clock.now())):
        raise not_found()
    return token


@routes.on("POST", "/applications/{client_id}/token", caller="anyone", harmless=True)
def check_token(call: Call) -> web.Response:
    return reply(shapes.authorization(_token_in_question(call)))


@routes.on("DELETE", "/applications/{client_id}/token", caller="anyone", harmless=True)
def delete_token(call: Call) -> web.Response:
    call.github.oauth.revoke(_token_in_question(call))
    return web.Response(status=204)
