"""Reads flows, prompts and settings from the head of a repository's default branch, and from nowhere else.

Only a workflow is read from another ref, when its step runs it there.
"""

import asyncio
from dataclasses import dataclass
from typing import Any

from nax_app.core import limits
from nax_app.core.flows import inputs, loading
from nax_app.core.flows.documents import InvalidFile, require_small
from nax_app.core.flows.flow import SETTINGS_PATH, Flow
from nax_app.core.flows.start_check import Copy, StartCheck, copies_needed
from nax_app.core.flows.workflows import WORKFLOWS_FOLDER
from nax_app.core.state.values import FlowSnapshot
from nax_app.github import contents
from nax_app.github.repo import RepoClient

_LARGEST_FILE = max(limits.FLOW_BYTES, limits.WORKFLOW_BYTES)  # no reader accepts more


class CommitFiles:
    """The files of a commit that have been fetched so far. The loader reads them without waiting for GitHub."""

    def __init__(self, api: RepoClient, commit: str) -> None:
        self.api, self.commit = api, commit
        self.contents: dict[str, bytes | None] = {}
        self.listings: dict[str, list[dict[str, Any]]] = {}

    async def fetch_files(self, *paths: str) -> None:
        found = await asyncio.gather(*(contents.read(self.api, path, self.commit, _LARGEST_FILE) for path in paths))
        self.contents.update(zip(paths, found, strict=True))

    async def fetch_folders(self, *folders: str) -> None:
        found = await asyncio.gather(*(contents.entries(self.api, folder, self.commit) for folder in folders))
        self.listings.update(zip(folders, found, strict=True))

    def read(self, path: str) -> bytes | None:
        return self.contents[path]

    def entries(self, folder: str) -> dict[str, bool]:
        return {entry["name"]: entry["type"] == "dir" for entry in self.listings[folder]}


@dataclass(frozen=True)
class Checkout:
    """The default branch at one commit. Each method fetches what the loader will read, then calls the loader."""

    files: CommitFiles
    loader: loading.FlowLoader

    async def folders(self) -> dict[str, str]:
        await self.files.fetch_folders(*self.loader.settings.flows_dirs)
        return self.loader.folders()

    async def flow(self, folder: str) -> Flow:
        await self.files.fetch_folders(folder)
        path = self.loader.flow_path(folder)
        sizes = {f"{folder}/{entry['name']}": entry["size"] for entry in self.files.listings[folder]}
        require_small(path, sizes[path])
        await self.files.fetch_files(path)
        return await asyncio.to_thread(self.loader.flow, folder)

    async def snapshot(self, folder: str, flow: Flow | None = None) -> FlowSnapshot:
        flow = flow or await self.flow(folder)
        await self.files.fetch_files(*(f"{folder}/{path}" for path in flow.prompt_paths))
        return self.loader.snapshot(folder, flow)

    async def snapshot_to_start(self, folder: str, given: inputs.Given) -> FlowSnapshot:
        """Also read the flow's workflows, each once and beside the prompts, and refuse what they would refuse."""
        flow = await self.flow(folder)
        if flow.disabled:  # the start is refused for that
            return await self.snapshot(folder, flow)
        source, workflows = await asyncio.gather(self.snapshot(folder, flow), self._workflows(copies_needed(flow)))
        check = await asyncio.to_thread(StartCheck, source, workflows)
        path = self.loader.flow_path(folder)
        # Inputs that do not fit the flow give no values here, and the start is refused for them.
        run_inputs = inputs.read(flow.inputs, given)[0] if flow.inputs else given.values
        await asyncio.to_thread(check.require_fit, path, self.files.read(path) or b"", run_inputs)
        return check.snapshot()

    async def _workflows(self, copies: list[Copy]) -> dict[Copy, bytes | None]:
        api, commit = self.files.api, self.files.commit
        reads = (contents.read(api, f"{WORKFLOWS_FOLDER}/{name}", ref or commit, _LARGEST_FILE) for name, ref in copies)
        return dict(zip(copies, await asyncio.gather(*reads), strict=True))


async def check_out(api: RepoClient) -> Checkout | None:
    """Return None if the repository is empty."""
    branch = await contents.default_branch(api)
    commit = await contents.head_of(api, branch)
    if commit is None:
        return None
    files = CommitFiles(api, commit)
    await files.fetch_files(SETTINGS_PATH)
    return Checkout(files, await asyncio.to_thread(loading.FlowLoader.open, files, branch))


async def load(
    api: RepoClient, name: str, given: inputs.Given, checkout: Checkout | None = None
) -> tuple[FlowSnapshot, Checkout]:
    """Return the flow with this name and where it was read, or raise a `Refusal`."""
    with loading.refusing_invalid_files():
        checkout = checkout or await check_out(api)
        folder = loading.folder_named(name, await checkout.folders() if checkout else {})
        assert checkout
        return await checkout.snapshot_to_start(folder, given), checkout


async def flow_names(api: RepoClient) -> list[str] | None:
    try:
        checkout = await check_out(api)
    except InvalidFile:
        return None
    return sorted(await checkout.folders()) if checkout else []


async def refreshed(api: RepoClient, source: FlowSnapshot) -> FlowSnapshot | None:
    """Return a run's own flow with the current settings and prompts, or None if those are invalid."""
    try:
        checkout = await check_out(api)
        return await checkout.snapshot(source.folder, source.flow) if checkout else None
    except InvalidFile:
        return None
