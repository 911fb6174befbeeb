"""The client of the server's REST API, and its saved sessions. Every failure is raised as a `CliError`."""

import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import platformdirs
from pydantic import BaseModel, ValidationError

from nax_app.cli.errors import (
    CONFLICT,
    FAILED,
    FORBIDDEN,
    INVALID,
    NOT_FOUND,
    NOT_SIGNED_IN,
    UNREACHABLE,
    USAGE,
    CliError,
)
from nax_app.core.model import Model
from nax_app.network.settings import CERTIFICATE_ADVICE, PROXY_ADVICE, USER_AGENT, NetworkSettingError, read_network
from nax_app.text import api_models as api


class SavedSessions(Model):
    """What `login` stores on this machine: a session key for each server, and the server that was used last."""

    server: str | None = None
    sessions: dict[str, str] = {}


def _sessions_path() -> Path:
    return platformdirs.user_config_path("nax-app", appauthor=False) / "sessions.json"


def load_sessions() -> SavedSessions:
    try:
        return SavedSessions.model_validate_json(_sessions_path().read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):  # signing in again replaces a damaged file
        return SavedSessions()
    except OSError as error:
        raise CliError(f"Cannot read {_sessions_path()}: {error.strerror}.", FAILED, "CONFIG_UNUSABLE") from None


def save_session(server: str, key: str) -> None:
    _write_sessions(SavedSessions(server=server, sessions=load_sessions().sessions | {server: key}))


def forget_session(server: str) -> None:
    saved = load_sessions()
    saved.sessions.pop(server, None)
    _write_sessions(saved)


def _write_sessions(saved: SavedSessions) -> None:
    try:
        _sessions_path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A temporary file has mode 0600 from the start, and the rename leaves no half-written one.
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=_sessions_path().parent, delete=False) as file:
            file.write(saved.model_dump_json(indent=2))
        Path(file.name).replace(_sessions_path())
    except OSError as error:
        raise CliError(f"Cannot write {_sessions_path()}: {error.strerror}.", FAILED, "CONFIG_UNUSABLE") from None


M = TypeVar("M", bound=BaseModel)

_EXIT_STATUS = {400: INVALID, 403: FORBIDDEN, 404: NOT_FOUND, 409: CONFLICT, 413: INVALID}
TIMEOUT = httpx.Timeout(60, connect=10)


def server_address(given: str | None) -> str:
    """Return the server's address in a normal form, since session keys are saved under it."""
    typed = (given or load_sessions().server or "").strip()
    if not typed:
        raise CliError("No server is known. Run `nax-app login --server URL`.", NOT_SIGNED_IN, "UNAUTHENTICATED")
    try:
        url = httpx.URL(typed if "://" in typed else f"https://{typed}")
        if url.scheme in ("http", "https") and url.host and not (url.userinfo or url.query or url.fragment):
            return str(url).rstrip("/")
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise CliError("The server must be an address such as https://nax.example.com.", USAGE, "USAGE")


def request(method: str, address: str, headers: dict[str, str], **content: Any) -> httpx.Response:
    """Send one request, with the same proxy and certificate settings as the server's own calls."""
    try:
        network = read_network()
    except NetworkSettingError as error:
        raise CliError(str(error), USAGE, "USAGE") from None
    url, through = httpx.URL(address), None
    if proxy := network.proxy_for(url.scheme, url.host, url.port):
        tls = network.tls if proxy.url.startswith("https:") else None
        through = httpx.Proxy(proxy.url, headers=proxy.headers, ssl_context=tls)
    with httpx.Client(proxy=through, verify=network.tls or True, trust_env=False, timeout=TIMEOUT) as http:
        try:
            return http.request(method, url, headers={"User-Agent": USER_AGENT, **headers}, **content)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise httpx.ConnectError(f"it is not trusted. {CERTIFICATE_ADVICE}") from None
            if proxy:
                raise httpx.ConnectError(f"through the proxy: {cause_of(error)}. {PROXY_ADVICE}") from None
            raise


def cause_of(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__


@dataclass(frozen=True)
class Client:
    server: str
    token: str | None = field(default=None, repr=False)

    @classmethod
    def signed_in(cls, given_server: str | None) -> "Client":
        server = server_address(given_server)
        token = os.environ.get("NAX_TOKEN", "").strip() or load_sessions().sessions.get(server)
        if not token:
            message = f"You are not signed in to {server}. Run `nax-app login --server {server}`."
            raise CliError(message, NOT_SIGNED_IN, "UNAUTHENTICATED")
        return cls(server, token)

    def login_info(self) -> api.LoginInfo:
        return self._read(api.LoginInfo, self._send("GET", "/login"))

    def open_session(self, body: api.SessionRequest) -> api.Session:
        return self._read(api.Session, self._send("POST", "/sessions", body))

    def close_session(self) -> None:
        self._send("DELETE", "/sessions/current")

    def steps(self, wanted: api.StepFilter) -> api.StepList:
        query = httpx.QueryParams(wanted.model_dump(exclude_defaults=True))
        return self._read(api.StepList, self._send("GET", f"/human-steps?{query}"))

    def step(self, step_id: str) -> api.OneStep:
        return self._read(api.OneStep, self._send("GET", f"/human-steps/{_segment(step_id)}"))

    def run(self, run_id: str) -> api.OneRun:
        return self._read(api.OneRun, self._send("GET", f"/runs/{_segment(run_id)}"))

    def respond(self, step_id: str, reply: str) -> api.OneAccepted:
        path = f"/human-steps/{_segment(step_id)}/respond"
        return self._read(api.OneAccepted, self._send("POST", path, api.StepResponse(reply=reply)))

    def start(self, body: api.PersonsStart) -> api.OneRun:
        return self._read(api.OneRun, self._send("POST", "/runs", body))

    def stop(self, run_id: str, reason: str) -> api.OneRun:
        body = api.StopRequest(comment=reason or None)
        return self._read(api.OneRun, self._send("POST", f"/runs/{_segment(run_id)}/stop", body))

    def retry(self, run_id: str, failure_id: str | None) -> api.OneRun:
        body = api.RetryRequest(failure_id=failure_id) if failure_id else None
        return self._read(api.OneRun, self._send("POST", f"/runs/{_segment(run_id)}/retry", body))

    def override(self, run_id: str, reason: str) -> api.OneRun:
        body = api.OverrideRequest(comment=reason)
        return self._read(api.OneRun, self._send("POST", f"/runs/{_segment(run_id)}/override", body))

    def _send(self, method: str, path: str, body: BaseModel | None = None) -> httpx.Response:
        # httpx would refuse such a header with an error that quotes the token.
        if self.token and not re.fullmatch(r"[!-~]+", self.token):
            raise self._not_accepted()
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        content = body.model_dump(mode="json", exclude_none=True) if body else None
        try:
            response = request(method, f"{self.server}/api/v1{path}", headers, json=content)
        except (httpx.RequestError, UnicodeError) as error:
            unsure = method == "POST" and not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            advice = (
                ("The server may have carried out the request, so check before you try again.")
                if unsure
                else "Is it running at that address?"
            )
            message = f"{self.server} does not answer ({cause_of(error)}). {advice}"
            raise CliError(message, UNREACHABLE, "UNREACHABLE") from None
        if response.is_success:
            return response
        detail = self._read(api.ErrorBody, response).error
        if response.status_code == 401:
            raise self._not_accepted()
        status = UNREACHABLE if response.status_code >= 500 else _EXIT_STATUS.get(response.status_code, FAILED)
        raise CliError(detail.message, status, detail.code, detail.fields)

    def _read(self, model: type[M], response: httpx.Response) -> M:
        try:
            return model.model_validate_json(response.content)
        except ValidationError:
            advice = "Check the address, and that the server and this command are of the same version."
            if response.has_redirect_location:  # not followed, as the key is for this address alone
                advice = f"It redirects to {response.headers['Location']}."
            elif response.is_server_error:
                advice = "Try again later."
            message = f"{self.server} does not answer as nax-app (HTTP {response.status_code}). {advice}"
            raise CliError(message, UNREACHABLE, "UNREACHABLE") from None

    def _not_accepted(self) -> CliError:
        message = f"Your sign-in to {self.server} has ended. Run `nax-app login --server {self.server}`."
        if self.token == os.environ.get("NAX_TOKEN", "").strip():
            message = f"{self.server} does not accept NAX_TOKEN. Replace it, or unset it to use the saved sign-in."
        return CliError(message, NOT_SIGNED_IN, "UNAUTHENTICATED")


def _segment(id_: str) -> str:
    # Dots alone, or a slash, would lead to another route.
    if not id_.strip(".") or "/" in id_ or not id_.isprintable():
        raise CliError("That is not the id of a run or step. `nax-app inbox` lists ids.", NOT_FOUND, "NOT_FOUND")
    return quote(id_, safe="")
