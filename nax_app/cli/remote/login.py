"""`nax-app login` and `logout`.

In GitHub's device flow, the person enters a code in a browser while the command polls for their token. The token is
sent to the server, and only the server's session key is saved.
"""

import os
import time
from contextlib import suppress
from typing import TypeVar

import httpx
from pydantic import BaseModel, Field, ValidationError

from nax_app.cli.console import say
from nax_app.cli.errors import FAILED, NOT_SIGNED_IN, UNREACHABLE, USAGE, CliError
from nax_app.cli.remote import client
from nax_app.cli.remote.client import Client, cause_of, server_address
from nax_app.network.settings import LOOPBACK
from nax_app.text.api_models import LoginInfo, SessionRequest

M = TypeVar("M", bound=BaseModel)

_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:device_code"
_SLOW_DOWN_SECONDS = 5
_LOST_POLLS = 3  # Sign-in fails only after this many polls in a row get no answer.
_REFUSALS = {
    "access_denied": "The sign-in was cancelled on GitHub.",
    "expired_token": "The code has expired. Run the command again for a new one.",
    "device_flow_disabled": (
        "The App does not allow signing in from a terminal. Its owner can turn that on: on GitHub, open "
        "Settings > Developer settings > GitHub Apps, edit the App, tick “Enable Device Flow” and save."
    ),
}


class Code(BaseModel):
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: float = Field(ge=0, le=86_400)
    interval: float = Field(5, ge=0, le=3600)


class Token(BaseModel):
    access_token: str
    refresh_token: str | None = None
    expires_in: int | None = None


class _Refusal(BaseModel):
    error: str
    error_description: str | None = None
    interval: float = Field(0, ge=0, le=3600)

    def as_error(self) -> CliError:
        message = _REFUSALS.get(self.error) or f"GitHub refused the sign-in: {self.error_description or self.error}"
        return CliError(message, NOT_SIGNED_IN if self.error in _REFUSALS else FAILED, self.error.upper())


def request_code(app: LoginInfo) -> Code:
    answer = _post(app, "/login/device/code", Code)
    if isinstance(answer, _Refusal):
        raise answer.as_error()
    return answer


def wait_for_token(app: LoginInfo, code: Code) -> Token:
    interval, expires_at, lost = code.interval, time.monotonic() + code.expires_in, 0
    while time.monotonic() < expires_at:
        time.sleep(interval)
        try:
            answer = _post(
                app, "/login/oauth/access_token", Token, device_code=code.device_code, grant_type=_GRANT_TYPE
            )
        except CliError:
            if (lost := lost + 1) == _LOST_POLLS:
                raise
            continue
        lost = 0
        if isinstance(answer, Token):
            return answer
        if answer.error == "slow_down":
            interval = max(answer.interval, interval + _SLOW_DOWN_SECONDS)
        elif answer.error != "authorization_pending":
            raise answer.as_error()
    raise _Refusal(error="expired_token").as_error()


def _post(app: LoginInfo, path: str, model: type[M], **form: str) -> M | _Refusal:
    try:
        response = client.request(
            "POST", app.github_url + path, {"Accept": "application/json"}, data={"client_id": app.client_id, **form}
        )
    except (httpx.RequestError, httpx.InvalidURL) as error:
        raise CliError(f"{app.github_url} does not answer ({cause_of(error)}).", UNREACHABLE, "UNREACHABLE") from None
    with suppress(ValidationError):  # the status tells nothing: most refusals come as 200
        return _Refusal.model_validate_json(response.content)
    with suppress(ValidationError):
        return model.model_validate_json(response.content)
    message = f"{app.github_url} does not answer as GitHub (HTTP {response.status_code})."
    raise CliError(message, UNREACHABLE, "UNREACHABLE")


def sign_in(given_server: str | None) -> None:
    if not (given_server or client.load_sessions().server):
        raise CliError("Name the server: `nax-app login --server https://nax.example.com`.", USAGE, "USAGE")
    server = server_address(given_server)
    url = httpx.URL(server)
    if url.scheme == "http" and url.host not in LOOPBACK:
        say(f"{server} is not encrypted: anyone on the way can read your sign-in.", "yellow")
    app = Client(server).login_info()
    code = request_code(app)
    say(f"To sign in to {server}, open {code.verification_uri} and enter this code:")
    say(f"\n    {code.user_code}\n", "bold")
    say("Waiting for GitHub. Ctrl-C cancels.", "dim")
    token = wait_for_token(app, code)
    renewal = SessionRequest(refresh_token=token.refresh_token, expires_in=token.expires_in)
    session = Client(server, token.access_token).open_session(renewal)
    replaced = client.load_sessions().sessions.get(server)
    client.save_session(server, session.token)
    if replaced:
        with suppress(CliError):  # it has most often ended already
            Client(server, replaced).close_session()
    say(f"Signed in as {session.login}. `nax-app inbox` lists what is waiting on you.")
    _warn_if_token_is_set()


def sign_out(given_server: str | None) -> None:
    remembered = client.load_sessions()
    server = server_address(given_server) if given_server else remembered.server
    if server is None or server not in remembered.sessions:
        say(f"You are not signed in to {server or 'any server'}.")
    else:
        client.forget_session(server)  # first, so that signing out of a server that is gone still works
        try:
            Client(server, remembered.sessions[server]).close_session()
        except CliError as error:
            if error.exit_status != NOT_SIGNED_IN:
                raise error.reworded(
                    f"You are signed out on this machine, but the session on the server was not ended. {error}"
                ) from None
        say(f"Signed out of {server}.")
    _warn_if_token_is_set()


def _warn_if_token_is_set() -> None:
    if os.environ.get("NAX_TOKEN"):
        say("NAX_TOKEN is set, and is used in place of any saved sign-in.", "yellow")
