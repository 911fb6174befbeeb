"""Deployments that wait for the App as a protection rule."""

from datetime import datetime
from typing import Literal

from nax_app.github.errors import Rejected, unless_gone
from nax_app.github.repo import RepoClient

_COMMENT_CHARACTERS = 1024


async def is_pending(api: RepoClient, run_id: int, environment: str) -> bool:
    """Return whether a job of the Actions run waits for the environment, for this App's answer or for another rule."""
    pending = await unless_gone(api.get("/actions/runs/{id}/pending_deployments", id=run_id)) or []
    return any(each["environment"]["name"].lower() == environment.lower() for each in pending)


async def review(
    api: RepoClient,
    run_id: int,
    environment: str,
    state: Literal["approved", "rejected"] | None,
    comment: str,
    send_by: datetime | None = None,
) -> bool:
    """Answer for the jobs that wait for the environment, or only comment. Return False if none waits for this App."""
    data = {"environment_name": environment, "comment": comment[:_COMMENT_CHARACTERS]}
    data |= {"state": state} if state else {}
    try:
        await api.request("POST", "/actions/runs/{id}/deployment_protection_rule", data, id=run_id, send_by=send_by)
    except Rejected as error:
        if error.status == 422 and any(words in str(error).lower() for words in ("no pending", "already")):
            return False
        raise
    return True
