"""Gets the token with which a job proves to the server who it is."""

import json
import os
from pathlib import Path
from urllib.parse import urlencode

from nax_app.runner.errors import JobError
from nax_app.runner.network import Network, Unavailable, is_address

_FOR_A_FORK = (
    "GitHub gives no OIDC token to a job for a pull request from a fork, whatever its `permissions` say. "
    "Push the commits to a branch of this repository, or skip the job for forks with "
    "`if: github.event.pull_request.head.repo.full_name == github.repository`."
)


def request_token(network: Network, audience: str) -> str:
    url, key = (os.environ.get(f"ACTIONS_ID_TOKEN_REQUEST_{part}", "") for part in ("URL", "TOKEN"))
    if not is_address(url) or not key:
        raise _no_token("The job has no OIDC token. Add `id-token: write` to its `permissions`.")
    try:
        status, body = network.send("GET", f"{url}{'&' if '?' in url else '?'}{urlencode({'audience': audience})}", key)
    except Unavailable as error:
        raise type(error)(f"GitHub gave no OIDC token: {error}") from None
    if 400 <= status < 500 and status != 429:
        raise _no_token(f"GitHub gave no OIDC token (HTTP {status}). The job needs `id-token: write`.")
    try:
        return str(json.loads(body)["value"])
    except (ValueError, KeyError, TypeError):
        raise Unavailable(f"GitHub gave no OIDC token: HTTP {status}") from None


def _no_token(usual_advice: str) -> JobError:
    return JobError(_FOR_A_FORK if _is_for_a_fork() else usual_advice)


def _is_for_a_fork() -> bool:
    if os.environ.get("GITHUB_EVENT_NAME") == "pull_request_target":  # it runs with the base repository's rights
        return False
    try:
        pull = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]
        head = pull["head"]["repo"]  # null once the fork is deleted
        return not head or head["full_name"] != pull["base"]["repo"]["full_name"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
