"""One repository: its flows, the channels that they name, and its state branch."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

from nax_app.core import health
from nax_app.core.flows.notify import Project, Target
from nax_app.core.flows.survey import survey
from nax_app.core.health import Finding
from nax_app.engine import auditing, boards
from nax_app.engine.archive import Archive
from nax_app.engine.context import Engine
from nax_app.github import contents, projects
from nax_app.github.repo import RepoClient

T = TypeVar("T")

_MOST_RECORDS = 50  # each takes several requests of the quota that the server lives on


async def examine(engine: Engine, installation_id: int, name: str) -> AsyncIterator[Finding]:
    installation = engine.installation(installation_id)
    repo = next((each for each in await installation.repositories() if each.full_name.lower() == name.lower()), None)
    if repo is None:
        yield Finding("problem", "Repository", f"The installation does not list {name}.", "Use its current name.")
        return
    if repo.archived:
        yield Finding("problem", "Repository", f"{name} is archived, so nothing runs in it.", "Unarchive it.")
    api = RepoClient(installation, repo.id)
    branch = await contents.default_branch(api)
    if (commit := await contents.head_of(api, branch)) is None:
        yield Finding("problem", "Repository", f"{name} is empty.", "Run `nax-app init` in a clone, and push.")
        return
    found = await asyncio.to_thread(survey, _Commit(api, commit))
    for finding in (*health.of_flows(found, branch), *await _of_channels(engine, api, found.targets)):
        yield finding
    if found.settings:
        for finding in await _of_state_branch(engine, api, found.settings.state_branch, name):
            yield finding


async def _of_channels(engine: Engine, api: RepoClient, targets: list[Target]) -> list[Finding]:
    fix = "Set it in the server's environment and restart the server, or remove the channel from `notify`."
    missing = dict.fromkeys(filter(None, map(engine.outlets.what_is_missing, targets)))
    findings = [Finding("problem", "Channels", what, fix) for what in missing]
    if any(isinstance(target, Project) for target in targets) and not await projects.may_write(api):
        findings.append(Finding("problem", "Channels", boards.NO_PERMISSION))
    if targets and not findings:
        return [Finding("ok", "Channels", "They are set up. `nax-app notify test` sends to each.")]
    return findings


async def _of_state_branch(engine: Engine, api: RepoClient, branch: str, repo_name: str) -> list[Finding]:
    area = "State branch"
    archive = await Archive.open(api, branch, engine.options.record_keys)
    if archive is None:
        parts = branch.split("/")
        for parent in ("/".join(parts[:length]) for length in range(1, len(parts))):
            if await contents.head_of(api, parent):
                fix = f"Rename the branch `{parent}`, or set `stateBranch` in `.github/nax.yml`."
                return [Finding("problem", area, f"Git cannot hold both `{parent}` and `{branch}`.", fix)]
        return [Finding("ok", area, f"`{branch}` is not there yet. The first run creates it.")]
    runs, active = await archive.folders(), set(await archive.active_ids())
    chosen = sorted(runs, key=lambda run_id: run_id not in active)[:_MOST_RECORDS]
    bad = [line for run_id in chosen for line in await auditing.audit(archive, run_id) if line.problem]
    fix = (
        "If the record key or the webhook secret has changed, add the old record key to NAX_EARLIER_RECORD_KEYS. "
        f"Otherwise, find the edit in the history of `{branch}`, and revert it."
    )
    rest = f" `nax-app audit {repo_name}` checks them all." if len(chosen) < len(runs) else ""
    return [
        Finding("problem", area, f"The record of {line.run} does not hold: {line.problem}.", fix) for line in bad
    ] or [Finding("ok", area, f"The records on `{branch}` hold: {len(chosen)} of {len(runs)} checked.{rest}")]


class _Commit:
    """A commit's files, for the survey's thread. The requests are made on the event loop."""

    def __init__(self, api: RepoClient, commit: str) -> None:
        self._api, self._commit, self._loop = api, commit, asyncio.get_running_loop()
        self._files: dict[str, bytes | None] = {}
        self._folders: dict[str, dict[str, bool]] = {}

    def read(self, path: str) -> bytes | None:
        if path not in self._files:
            self._files[path] = self._wait_for(contents.read(self._api, path, self._commit))
        return self._files[path]

    def entries(self, folder: str) -> dict[str, bool]:
        if folder not in self._folders:
            listing = self._wait_for(contents.entries(self._api, folder, self._commit))
            self._folders[folder] = {entry["name"]: entry["type"] == "dir" for entry in listing}
        return self._folders[folder]

    def _wait_for(self, request: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(request, self._loop).result()
