"""Signing in to the pages with GitHub, and guarding their forms."""

import base64
import hashlib
import hmac
import re
import secrets
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from aiohttp import web

from nax_app.core.state.values import Person
from nax_app.engine.requests.accounts import SESSION_LENGTH, SESSION_PREFIX, key_hash
from nax_app.engine.requests.inbox import Inbox
from nax_app.github.errors import GitHubError
from nax_app.github.users import SignInFailed
from nax_app.web.api.errors import ApiError
from nax_app.web.pages import page
from nax_app.web.services import accounts_of, services_of

routes = web.RouteTableDef()

HOME = "/approvals"
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]{0,2000}")  # it travels to GitHub and back in an address
_SIGN_INS_AT_ONCE = 20


async def inbox_of(request: web.Request) -> Inbox:
    """The signed-in person's inbox. Raises `SignInFailed`, or for a forged form `ApiError`."""
    accounts, key = accounts_of(request), _session_key(request)
    if not key:
        raise SignInFailed("You are not signed in.")
    changes_something = request.method not in ("GET", "HEAD")
    if changes_something:
        await _require_own_form(request)
    return Inbox(services_of(request).engine, accounts, await accounts.account(key, fresh=changes_something), "inbox")


def csrf_token(request: web.Request) -> str:
    """Return the token that every form sends in the field `csrf`."""
    return hmac.new(_session_key(request).encode(), b"csrf", "sha256").hexdigest()


def session_id(request: web.Request) -> str:
    return key_hash(_session_key(request))


def sign_in_url(then: str) -> str:
    return f"/auth/login?next={quote(then, safe='')}"


@routes.get("/auth/login")
async def begin(request: web.Request) -> web.Response:
    """The state carries the page to return to, so that page is known even when the cookie has expired."""
    then = base64.urlsafe_b64encode(_local(request.query.get("next", HOME)).encode()).decode().rstrip("=")
    state = f"{secrets.token_urlsafe(24)}.{then}"
    response = _redirect(accounts_of(request).users.authorize_url(_callback_url(request), state))
    unfinished = [name for name in request.cookies if name.startswith(_cookie(request, "state_"))]
    for oldest in unfinished[: 1 - _SIGN_INS_AT_ONCE]:
        response.del_cookie(oldest, **_flags(request))
    response.set_cookie(*_state_cookie(request, state), max_age=600, **_flags(request))
    return response


@routes.get("/auth/callback")
async def finish(request: web.Request) -> web.Response:
    accounts, state = accounts_of(request), request.query.get("state", "")
    then, (cookie, digest) = _return_path(state), _state_cookie(request, state)
    signed_in, response = await _signed_in_person(request), _redirect(then)
    response.del_cookie(cookie, **_flags(request))
    try:
        if not secrets.compare_digest(ascii(digest), ascii(request.cookies.get(cookie))):
            raise SignInFailed("This sign-in was not started in this browser, or took over ten minutes.")
        if "code" not in request.query:
            raise SignInFailed("GitHub did not authorize it.")
        grant = await accounts.users.grant_for(code=request.query["code"], redirect_uri=_callback_url(request))
        key, person = await accounts.open_session(grant)
    except (SignInFailed, GitHubError) as error:
        if signed_in:  # in another tab, or before pressing Back
            return response
        status, again = 400 if isinstance(error, SignInFailed) else 503, ("Try again", sign_in_url(then))
        return page("message.html", status, title="You are not signed in", text=str(error), link=again)
    if signed_in and signed_in.id == person.id:  # a new session would void the forms in the other tabs
        with suppress(GitHubError):
            await accounts.close_session(key)
    else:
        response.set_cookie(
            _cookie(request, "session"), key, max_age=int(SESSION_LENGTH.total_seconds()), **_flags(request)
        )
    return response


@routes.post("/auth/logout")
async def sign_out(request: web.Request) -> web.Response:
    response = _redirect(HOME)
    if key := _session_key(request):
        await _require_own_form(request)
        await accounts_of(request).close_session(key)
        response.del_cookie(_cookie(request, "session"), **_flags(request))
    return response


async def _require_own_form(request: web.Request) -> None:
    sent = (await request.post()).get("csrf")
    if not secrets.compare_digest(ascii(sent), ascii(csrf_token(request))):
        raise ApiError(403, "FORGED_FORM", "The form is not from this sign-in. Reload the page, and try again.")


async def _signed_in_person(request: web.Request) -> Person | None:
    if key := _session_key(request):
        with suppress(SignInFailed, GitHubError):
            return (await accounts_of(request).account(key, fresh=True)).person
    return None


def _state_cookie(request: web.Request, state: str) -> tuple[str, str]:
    """Return its name and value. Each sign-in has a cookie of its own, so that tabs do not overwrite each other's."""
    digest = hashlib.sha256(ascii(state).encode()).hexdigest()
    return _cookie(request, f"state_{digest[:8]}"), digest


def _return_path(state: str) -> str:
    try:
        return _local(base64.urlsafe_b64decode(state.partition(".")[2] + "==").decode())
    except ValueError:
        return HOME


def _local(path: str) -> str:
    return path if _LOCAL_PATH.fullmatch(path) else HOME


def _session_key(request: web.Request) -> str:
    key = request.cookies.get(_cookie(request, "session"), "")
    return key if key.startswith(SESSION_PREFIX) and key.isascii() else ""


def _is_https(request: web.Request) -> bool:
    return services_of(request).settings.address.startswith("https://")


def _cookie(request: web.Request, name: str) -> str:
    # Browsers let no other host, not even a sibling, set a cookie with this prefix.
    return f"{'__Host-' if _is_https(request) else ''}nax_{name}"


def _flags(request: web.Request) -> dict[str, Any]:
    return {"httponly": True, "samesite": "Lax", "secure": _is_https(request), "path": "/"}


def _callback_url(request: web.Request) -> str:
    return f"{services_of(request).settings.address}/auth/callback"


def _redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location, "Cache-Control": "no-store"})
