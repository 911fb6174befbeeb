"""The App's own check runs on a commit."""

from typing import Any

from pydantic import BaseModel

from nax_app.github.repo import RepoClient


class CheckRun(BaseModel):
    id: int
    status: str
    external_id: str | None = None


async def may_write(api: RepoClient) -> bool:
    if (await api.installation.token(api.id)).permissions.get("checks") != "write":
        api.installation.forget_token(api.id)  # it may have been granted since this token was made
    return (await api.installation.token(api.id)).permissions.get("checks") == "write"


async def latest(api: RepoClient, sha: str, name: str) -> CheckRun | None:
    app_id = (await api.installation.app.identity()).id
    found = await api.get("/commits/{sha}/check-runs{?check_name,app_id}", sha=sha, check_name=name, app_id=app_id)
    return max(map(CheckRun.model_validate, found["check_runs"]), key=lambda run: run.id, default=None)


async def write(api: RepoClient, sha: str, name: str, existing: CheckRun | None, fields: dict[str, Any]) -> None:
    """GitHub does not reopen a check run that has completed, so a new one takes its place."""
    if existing and existing.status != "completed":
        await api.request("PATCH", "/check-runs/{id}", fields, id=existing.id)
    else:
        await api.request("POST", "/check-runs", {"name": name, "head_sha": sha, **fields})
