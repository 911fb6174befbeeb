"""`nax-app login` and `logout`. The GitHub token goes straight to the server, and only its session key is saved."""

import os
from contextlib import suppress

import httpx

from nax_app.cli.local.errors import USAGE
from nax_app.cli.local.screen import say
from nax_app.cli.remote import device_flow, saved
from nax_app.cli.remote.client import Client, server_address
from nax_app.cli.remote.errors import NOT_SIGNED_IN, RemoteError
from nax_app.text.api_models import SessionRequest


def login(given_server: str | None) -> None:
    if not (given_server or saved.load().server):
        raise RemoteError(USAGE, "USAGE", "Name the server: `nax-app login --server https://nax.example.com`.")
    server = server_address(given_server)
    url = httpx.URL(server)
    if url.scheme == "http" and url.host not in ("localhost", "127.0.0.1", "::1"):
        say(f"{server} is not encrypted: anyone on the way can read your sign-in.", "yellow")
    app = Client(server).login_info()
    code = device_flow.request_code(app)
    say(f"To sign in to {server}, open {code.verification_uri} and enter this code:")
    say(f"\n    {code.user_code}\n", "bold")
    say("Waiting for GitHub. Ctrl-C cancels.", "dim")
    token = device_flow.wait_for_token(app, code)
    renewal = SessionRequest(refresh_token=token.refresh_token, expires_in=token.expires_in)
    session = Client(server, token.access_token).open_session(renewal)
    replaced = saved.load().sessions.get(server)
    saved.remember(server, session.token)
    if replaced:
        with suppress(RemoteError):  # it has most often ended already
            Client(server, replaced).close_session()
    say(f"Signed in as {session.login}. `nax-app inbox` lists what is waiting on you.")
    _mention_the_override()


def logout(given_server: str | None) -> None:
    remembered = saved.load()
    server = server_address(given_server) if given_server else remembered.server
    if server is None or server not in remembered.sessions:
        say(f"You are not signed in to {server or 'any server'}.")
    else:
        saved.forget(server)  # first, so that signing out of a server that is gone still works
        try:
            Client(server, remembered.sessions[server]).close_session()
        except RemoteError as error:
            if error.exit_status != NOT_SIGNED_IN:
                raise error.reworded(f"The key is deleted here, but its session was not ended. {error}") from None
        say(f"Signed out of {server}.")
    _mention_the_override()


def _mention_the_override() -> None:
    if os.environ.get("NAX_TOKEN"):
        say("NAX_TOKEN is set, and is used in place of any saved sign-in.", "yellow")
