"""Who is calling, and whether they may see the repository that they name."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING, Any

import jwt
from aiohttp import web

from nax_app.sandbox.api.call import Call, Refusal, found, not_found
from nax_app.sandbox.api.routing import Route
from nax_app.sandbox.model.apps import App, Token

if TYPE_CHECKING:
    from nax_app.sandbox.github import Sandbox

MAX_JWT_SECONDS = 600


def credential(request: web.Request) -> str:
    """A bearer token, or the password of Basic authentication."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            user, _, password = base64.b64decode(value).decode().partition(":")
        except ValueError:
            return ""
        return password or user
    return value if scheme.lower() in ("bearer", "token") else ""


def live_token(github: Sandbox, request: web.Request) -> Token:
    value = credential(request)
    token = github.tokens.get(value)
    if token is None or not token.is_live(github.clock.now()):
        raise Refusal(401, "Bad credentials" if value else "Requires authentication")
    if token.installation and token.installation.suspended_at:
        raise Refusal(403, "This installation has been suspended")
    return token


def _signed_in_app(github: Sandbox, request: web.Request) -> App:
    encoded = credential(request)
    try:
        claims = jwt.decode(encoded, options={"verify_signature": False})
        issuer = str(claims.get("iss"))
        app = next((app for app in github.apps if issuer in (str(app.id), app.client_id)), None)
        if app is None:
            raise Refusal(404, "Integration not found")
        # Only the signature is left to PyJWT, which would check the times against the wrong clock.
        jwt.PyJWS().decode(encoded, app.key.public_key(), algorithms=["RS256"])
    except jwt.PyJWTError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
    _check_times(claims, github.clock.epoch())
    return app


def _check_times(claims: dict[str, Any], now: float) -> None:
    issued, expires = claims.get("iat"), claims.get("exp")
    if not isinstance(issued, int) or issued > now:
        raise Refusal(
            401,
            "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued",
        )
    if not isinstance(expires, int) or expires <= now:
        raise Refusal(
            401,
            "'Expiration time' claim ('exp') must be a numeric value representing the future time at which "
            "the assertion expires",
        )
    if expires > now + MAX_JWT_SECONDS:
        raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")


def authenticate(call: Call, route: Route) -> None:
    if route.caller == "app":
        call.app = _signed_in_app(call.github, call.http)
    elif route.caller == "token":
        call.token = live_token(call.github, call.http)


def enter_repo(call: Call, route: Route) -> None:
    """Find the path's repository, then redirect or refuse as GitHub would."""
    github, name = call.github, call.args.get("full_name")
    repo = call.repo = found(github.find_repo(name) if name else github.repos.get(int(call.args["repo_id"])))
    if route.caller == "token" and repo.private and not call.token.reaches(repo):
        raise not_found()
    if name and name.lower() != repo.full_name.lower():
        old_prefix = f"/api/v3{call.args['repo_path']}"
        rest = str(call.http.rel_url).removeprefix(old_prefix)
        raise moved(call, f"{github.api_url}/repositories/{repo.id}{rest}")
    if route.needs:
        call.require(*route.needs)
    if route.is_write and repo.archived:
        raise Refusal(403, "Repository was archived so is read-only.")


def moved(call: Call, url: str) -> Refusal:
    return Refusal(301 if call.http.method == "GET" else 307, "Moved Permanently", {"Location": url}, url=url)
