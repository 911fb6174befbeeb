"""A job's calls to the server. Each is safe to repeat, so it is retried through a restart or a lost answer."""

import os
import time
from typing import TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from nax_app.runner import actions

M = TypeVar("M", bound=BaseModel)


class JobError(Exception):
    """The job cannot go on. The message is one line that says what to change."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class _Passing(Exception):
    pass


class ServerClient:
    def __init__(self, server: str) -> None:
        if not server.startswith(("http://", "https://")):
            raise JobError("Set `server` to the App's NAX_PUBLIC_URL, starting with https://.")
        self._server = server.rstrip("/")

    def ticket(self, ticket: str, verb: str, body: BaseModel | None, answer: type[M], patience: float) -> M:
        return self.post(f"/api/v1/tickets/{quote(ticket, safe='')}/{verb}", body, answer, patience)

    def post(self, path: str, body: BaseModel | None, answer: type[M], patience: float) -> M:
        """Keeps trying for `patience` seconds."""
        give_up_at, pause = time.monotonic() + float(os.environ.get("NAX_PATIENCE_SECONDS") or patience), 0.5
        while True:
            try:
                return self._post_once(path, body, answer)
            except (_Passing, httpx.TransportError) as error:
                cause = " ".join(str(error).split()) or type(error).__name__
                if time.monotonic() + pause > give_up_at:
                    advice = "Check that `server` is the App's NAX_PUBLIC_URL, and that it is running."
                    raise JobError(f"{self._server} does not answer ({cause}). {advice}") from None
                actions.log(f"The server is not answering. Trying again in {pause:g} s.")
                time.sleep(pause)
                pause = min(pause * 2, 30)
            except httpx.InvalidURL as error:
                raise JobError(f"`server` is not an address: {error}") from None

    def _post_once(self, path: str, body: BaseModel | None, answer: type[M]) -> M:
        headers = {"Authorization": f"Bearer {self._oidc_token()}", "Content-Type": "application/json"}
        content = body.model_dump_json() if body else None
        response = httpx.post(self._server + path, content=content, headers=headers, timeout=60)
        if response.is_server_error or response.status_code == 429:
            raise _Passing(f"HTTP {response.status_code}")
        try:
            if response.is_success:
                return answer.model_validate_json(response.content)
            error = response.json()["error"]
            raise JobError(error["message"], error["code"])
        except (ValidationError, ValueError, KeyError, TypeError):
            advice = "Set `server` to the App's NAX_PUBLIC_URL."
            raise JobError(
                f"{self._server} does not answer as nax-app (HTTP {response.status_code}). {advice}"
            ) from None

    def _oidc_token(self) -> str:
        """Request a new token each time, because a token lasts only minutes."""
        url, key = (os.environ.get(f"ACTIONS_ID_TOKEN_REQUEST_{part}") for part in ("URL", "TOKEN"))
        if not url or not key:
            raise JobError("The job has no OIDC token. Add `id-token: write` to its `permissions`.")
        address = httpx.URL(url).copy_add_param("audience", self._server)
        response = httpx.get(address, headers={"Authorization": f"Bearer {key}"}, timeout=30)
        if response.is_client_error:
            raise JobError(f"GitHub gave no OIDC token (HTTP {response.status_code}). The job needs `id-token: write`.")
        if not response.is_success:
            raise _Passing(f"GitHub gave no OIDC token: HTTP {response.status_code}")
        return str(response.json()["value"])
