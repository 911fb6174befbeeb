"""Signing in to an App: the web flow, the device flow and renewal. Nobody here has a password."""

import json
from collections.abc import Mapping
from html import escape
from urllib.parse import parse_qsl

from aiohttp import web
from yarl import URL

from nax_app.sandbox.api.call import Call, found, reply
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.accounts import User
from nax_app.sandbox.model.apps import App
from nax_app.sandbox.model.oauth import DEVICE_CODE_LIFETIME, REFRESH_TOKEN_LIFETIME, USER_TOKEN_LIFETIME

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
SLOW_DOWN_SECONDS = 5

_ERRORS = {
    "access_denied": "The user has denied your application access.",
    "authorization_pending": "The authorization request is still pending.",
    "bad_refresh_token": "The refresh token passed is incorrect or expired.",
    "bad_verification_code": "The code passed is incorrect or expired.",
    "device_flow_disabled": "Device Flow must be explicitly enabled for this App",
    "expired_token": "The device_code has expired.",
    "incorrect_client_credentials": "The client_id and/or client_secret passed are incorrect.",
    "incorrect_device_code": "The device_code provided is not valid.",
    "redirect_uri_mismatch": "The redirect_uri MUST match the registered callback URL for this application.",
    "slow_down": "Too many requests have been made in the same timeframe.",
    "unsupported_grant_type": "The grant type is not supported.",
}
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
main { max-width: 22rem; margin: 8vh auto; padding: 0 1rem }
h1 { font-size: 1.4rem; margin: 0 }
form, label { display: grid; gap: .5rem }
button, input { font: inherit; padding: .5rem .8rem; border: 1px solid #8888; border-radius: .4rem }
button { cursor: pointer }
"""

routes = Routes()


class _Declined(Exception):
    def __init__(self, error: str, **details: int) -> None:
        self.fields: dict[str, str | int] = {"error": error, "error_description": _ERRORS[error], **details}


def _fields(call: Call) -> dict[str, str]:
    try:
        text = call.raw_body.decode()
        sent = json.loads(text) if call.http.content_type == "application/json" else dict(parse_qsl(text))
    except ValueError:
        sent = None
    return {**call.query, **({name: str(value) for name, value in sent.items()} if isinstance(sent, dict) else {})}


def _answer(call: Call, fields: Mapping[str, str | int]) -> web.Response:
    """Errors too are 200, and JSON has to be asked for."""
    if "application/json" in call.http.headers.get("Accept", ""):
        return reply(fields)
    form = URL.build(query=fields).raw_query_string
    return web.Response(text=form, content_type="application/x-www-form-urlencoded")


def _app(call: Call, fields: Mapping[str, str]) -> App:
    return found(next((app for app in call.github.apps if app.client_id == fields.get("client_id")), None))


def _page(text: str, form: str = "", status: int = 200) -> web.Response:
    html = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>GitHub sandbox</title><style>{_STYLE}</style>"
        f"<main><h1>GitHub sandbox</h1><p>{escape(text)}</p>{form}</main></html>"
    )
    return web.Response(text=html, status=status, content_type="text/html")


def _not_a_member() -> web.Response:
    """GitHub documents the refusal but not its form. It hides what is private behind 404, so that is assumed here."""
    return _page("Page not found. Only members of its owner can sign in to a private App.", status=404)


def _buttons(call: Call) -> str:
    logins = sorted(escape(user.login) for user in call.github.accounts.values() if user.type == "User")
    return "".join(f'<button name="login" value="{login}">Sign in as {login}</button>' for login in logins)


def _person(call: Call, fields: Mapping[str, str]) -> User | None:
    user = call.github.accounts.get(fields.get("login", "").lower())
    return user if user and user.type == "User" else None


@routes.on("GET", "/login/oauth/authorize", caller="anyone")
def authorize(call: Call) -> web.Response:
    query, app = call.query, _app(call, call.query)
    redirect_uri = query.get("redirect_uri") or next(iter(app.callback_urls), None)
    if not redirect_uri or (app.callback_urls and redirect_uri not in app.callback_urls):
        return _page("The redirect_uri is not associated with this application.", status=400)
    user = _person(call, query)
    if user is None:
        kept = (name for name in ("client_id", "redirect_uri", "state") if name in query)
        hidden = "".join(f'<input type="hidden" name="{name}" value="{escape(query[name])}">' for name in kept)
        return _page(f"Choose who signs in to {app.name}.", f"<form>{hidden}{_buttons(call)}</form>")
    if not app.admits(user):
        return _not_a_member()
    code = call.github.oauth.issue_code(app, user, redirect_uri)
    state = {"state": query["state"]} if "state" in query else {}
    return web.Response(status=302, headers={"Location": str(URL(redirect_uri).update_query(code=code, **state))})


@routes.on("POST", "/login/device/code", caller="anyone", harmless=True)
def start_device_flow(call: Call) -> web.Response:
    app, oauth = _app(call, _fields(call)), call.github.oauth
    if not app.device_flow:
        return _answer(call, _Declined("device_flow_disabled").fields)
    code = oauth.issue_device_code(app)
    return _answer(
        call,
        {
            "device_code": code,
            "user_code": oauth.devices[code].user_code,
            "verification_uri": f"{call.github.url}/login/device",
            "expires_in": int(DEVICE_CODE_LIFETIME.total_seconds()),
            "interval": oauth.devices[code].interval,
        },
    )


@routes.on("GET", "/login/device", caller="anyone")
def device_page(call: Call, text: str = "Enter the code that your device shows.", status: int = 200) -> web.Response:
    code = '<label>Code <input name="user_code" placeholder="XXXX-XXXX" autocomplete="off" required autofocus></label>'
    return _page(text, f'<form method="post">{code}{_buttons(call)}<button>Cancel</button></form>', status)


@routes.on("POST", "/login/device", caller="anyone", harmless=True)
def decide_on_device(call: Call) -> web.Response:
    fields = _fields(call)
    try:
        device = call.github.oauth.waiting_device(fields.get("user_code", ""))
    except LookupError as error:
        return device_page(call, str(error), 404)
    user = _person(call, fields)
    if user and not device.app.admits(user):
        return _not_a_member()
    device.user = user
    device.denied = device.user is None
    return _page(f"Your device is signed in as {device.user.login}." if device.user else "The sign-in is cancelled.")


@routes.on("POST", "/login/oauth/access_token", caller="anyone", harmless=True)
def grant_token(call: Call) -> web.Response:
    fields = _fields(call)
    app = _app(call, fields)
    grants = {"authorization_code": _redeem_code, "refresh_token": _redeem_refresh_token, DEVICE_GRANT: _redeem_device}
    try:
        redeem = grants.get(fields.get("grant_type", "authorization_code"))
        if redeem is None:
            raise _Declined("unsupported_grant_type")
        if redeem is not _redeem_device and fields.get("client_secret") != app.client_secret:
            raise _Declined("incorrect_client_credentials")
        token = call.github.oauth.issue_token(redeem(call, app, fields), app)
    except _Declined as declined:
        return _answer(call, declined.fields)
    return _answer(
        call,
        {
            "access_token": token.value,
            "expires_in": int(USER_TOKEN_LIFETIME.total_seconds()),
            "refresh_token": token.refresh_token,
            "refresh_token_expires_in": int(REFRESH_TOKEN_LIFETIME.total_seconds()),
            "scope": "",
            "token_type": "bearer",
        },
    )


def _redeem_code(call: Call, app: App, fields: Mapping[str, str]) -> User:
    code = call.github.oauth.codes.pop(fields.get("code", ""), None)
    if code is None or code.app is not app or code.expires_at <= call.github.clock.now():
        raise _Declined("bad_verification_code")
    if fields.get("redirect_uri", code.redirect_uri) != code.redirect_uri:
        raise _Declined("redirect_uri_mismatch")
    return code.user


def _redeem_refresh_token(call: Call, app: App, fields: Mapping[str, str]) -> User:
    old = call.github.oauth.renewable.get(fields.get("refresh_token", ""))
    if old is None or old.app is not app or old.created_at + REFRESH_TOKEN_LIFETIME <= call.github.clock.now():
        raise _Declined("bad_refresh_token")
    call.github.oauth.revoke(old)
    return old.actor


def _redeem_device(call: Call, app: App, fields: Mapping[str, str]) -> User:
    devices, now = call.github.oauth.devices, call.github.clock.now()
    device = devices.get(fields.get("device_code", ""))
    if not app.device_flow:
        raise _Declined("device_flow_disabled")
    if device is None or device.app is not app:
        raise _Declined("incorrect_device_code")
    if device.expires_at <= now:
        raise _Declined("expired_token")
    last, device.polled_at = device.polled_at, now
    if last and (now - last).total_seconds() < device.interval:
        device.interval += SLOW_DOWN_SECONDS
        raise _Declined("slow_down", interval=device.interval)
    if device.user is None:
        raise _Declined("access_denied" if device.denied else "authorization_pending")
    del devices[fields["device_code"]]
    return device.user
