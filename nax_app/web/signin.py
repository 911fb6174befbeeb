"""Signing in to the pages with GitHub, and guarding their forms."""

import hmac
import re
import secrets
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web

from nax_app.engine.requests.accounts import SESSION_LENGTH, SESSION_PREFIX
from nax_app.engine.requests.inbox import Inbox
from nax_app.github.errors import GitHubError
from nax_app.github.users import SignInFailed
from nax_app.web.api.errors import ApiError
from nax_app.web.pages import page
from nax_app.web.services import accounts_of, services_of

routes = web.RouteTableDef()

HOME = "/approvals"
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]{0,1000}")  # three times this must fit in a cookie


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


def sign_in_url(then: str) -> str:
    return f"/auth/login?next={quote(then, safe='')}"


@routes.get("/auth/login")
async def begin(request: web.Request) -> web.Response:
    state, then = secrets.token_urlsafe(24), _local(request.query.get("next", HOME))
    response = _redirect(accounts_of(request).users.authorize_url(_callback_url(request), state))
    response.set_cookie(_cookie(request, "state"), f"{state}.{quote(then, safe='')}", max_age=600, **_flags(request))
    return response


@routes.get("/auth/callback")
async def finish(request: web.Request) -> web.Response:
    accounts = accounts_of(request)
    state, _, then = request.cookies.get(_cookie(request, "state"), "").partition(".")
    try:
        if not state or not secrets.compare_digest(ascii(state), ascii(request.query.get("state"))):
            raise SignInFailed("This sign-in was not started in this browser, or took over ten minutes.")
        if "code" not in request.query:
            raise SignInFailed("GitHub did not authorize it.")
        grant = await accounts.users.grant_for(code=request.query["code"], redirect_uri=_callback_url(request))
        key, _ = await accounts.open_session(grant)
    except (SignInFailed, GitHubError) as error:
        status = 400 if isinstance(error, SignInFailed) else 503
        return page(
            "message.html", status, title="You are not signed in", text=str(error), link=("Try again", "/auth/login")
        )
    response = _redirect(_local(unquote(then)))
    response.set_cookie(
        _cookie(request, "session"), key, max_age=int(SESSION_LENGTH.total_seconds()), **_flags(request)
    )
    response.del_cookie(_cookie(request, "state"), **_flags(request))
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
