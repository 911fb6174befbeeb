"""A job's calls to the server. Each is safe to repeat, so it is retried through a restart or a lost answer."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Mapping
from typing import Any, TypeVar, cast
from urllib.parse import quote, urlsplit

from nax_app.runner import actions, oidc
from nax_app.runner.errors import JobError
from nax_app.runner.network import Network, Unavailable, Untrusted, is_address

Answer = TypeVar("Answer", bound=Mapping[str, object])

_PATIENCE_SECONDS = 120


class ServerClient:
    def __init__(self, server: str) -> None:
        self._server = server.strip().rstrip("/")
        if not self._server.startswith(("http://", "https://")):
            raise JobError("Set `server` to the App's NAX_PUBLIC_URL, starting with https://.")
        if not is_address(self._server) or re.search("[?#]", self._server) or "@" in urlsplit(self._server).netloc:
            raise JobError("`server` is not an address like https://nax.example.com. Set it to NAX_PUBLIC_URL.")
        self._network = Network()
        self._has_answered = False

    def ticket(
        self, ticket: str, verb: str, body: object, answer: type[Answer], patience: float = _PATIENCE_SECONDS
    ) -> Answer:
        return self.post(f"/api/v1/tickets/{quote(ticket, safe='', errors='replace')}/{verb}", body, answer, patience)

    def post(self, path: str, body: object, answer: type[Answer], patience: float = _PATIENCE_SECONDS) -> Answer:
        """Keep trying for `patience` seconds. `answer` is one of the classes in `protocol`."""
        content = b"" if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        give_up_at, pause = time.monotonic() + _patience(patience), 0.5
        while True:
            try:
                return cast(Answer, self._post_once(path, content, answer))
            except Unavailable as error:
                # A certificate that worked earlier in this job may work again, and giving up would lose a report.
                if isinstance(error, Untrusted) and not self._has_answered:
                    raise JobError(str(error)) from None
                if time.monotonic() + pause > give_up_at:
                    advice = "Check that `server` is the App's NAX_PUBLIC_URL, and that it is running."
                    raise JobError(f"{self._server} does not answer ({error}). {advice}") from None
                actions.log(f"The server is not answering. Trying again in {pause:g} s.")
                time.sleep(pause)
                pause = min(pause * 2, 30)

    def _post_once(self, path: str, content: bytes, answer: Any) -> object:
        token = oidc.request_token(self._network, self._server)  # a new one each time, as it lasts only minutes
        status, body = self._network.send("POST", self._server + path, token, content)
        if status >= 500 or status == 429:
            raise Unavailable(f"HTTP {status}")
        self._has_answered = True
        try:
            said = json.loads(body)
            if 200 <= status < 300 and said.keys() >= answer.__required_keys__:
                return said
            raise JobError(said["error"]["message"], said["error"]["code"], said["error"].get("fields"))
        except (ValueError, KeyError, TypeError, AttributeError):
            advice = "Set `server` to the App's NAX_PUBLIC_URL."
            if status == 404:
                advice += " If it is right, upgrade the server, which is older than this action."
            raise JobError(f"{self._server} does not answer as nax-app (HTTP {status}). {advice}") from None


def _patience(usual: float) -> float:
    try:
        return float(os.environ.get("NAX_PATIENCE_SECONDS") or usual)
    except ValueError:
        raise JobError("NAX_PATIENCE_SECONDS is not a number. Set it to a number of seconds, such as 120.") from None
