"""Reads flows, prompts and settings from the head of a repository's default branch, and from nowhere else.

Only a workflow is read from another ref, when its step runs it there.
"""

import asyncio
from dataclasses import dataclass
from posixpath import basename, dirname, normpath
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
_USUAL_FOLDER = ".github"


class CommitFiles:
    """The files of a commit that have been fetched so far. The loader reads them without waiting for GitHub."""

    def __init__(self, api: RepoClient, commit: str) -> None:
        self.api, self.commit = api, commit
        self.contents: dict[str, bytes | None] = {}
        self.listings: dict[str, list[dict[str, Any]]] = {}
        self._tree: dict[str, dict[str, Any]] | None = None

    async def fetch_tree(self) -> None:
        """List all of `.github` in one request. Its folders then need none, and nor do files that were read before."""
        self._tree = await contents.all_below(self.api, _USUAL_FOLDER, self.commit)

    async def fetch(self, path: str) -> bytes | None:
        if self._tree and _is_in_the_tree(path):
            if (entry := self._tree.get(path)) is None:
                return None
            return await contents.read_listed(self.api, path, self.commit, entry["sha"], _LARGEST_FILE)
        return await contents.read(self.api, path, self.commit, _LARGEST_FILE)

    async def _list(self, folder: str) -> list[dict[str, Any]]:
        if not (self._tree and _is_in_the_tree(folder)):
            return await contents.entries(self.api, folder, self.commit)
        return [
            {"name": basename(path), "type": "dir" if entry["type"] == "tree" else "file", "size": entry.get("size", 0)}
            for path, entry in self._tree.items()
            if dirname(path) == folder
        ]

    async def fetch_files(self, *paths: str) -> None:
        found = await asyncio.gather(*map(self.fetch, paths))
        self.contents.update(zip(paths, found, strict=True))

    async def fetch_folders(self, *folders: str) -> None:
        found = await asyncio.gather(*map(self._list, folders))
        self.listings.update(zip(folders, found, strict=True))

    def read(self, path: str) -> bytes | None:
        return self.contents[path]

    def entries(self, folder: str) -> dict[str, bool]:
        return {entry["name"]: entry["type"] == "dir" for entry in self.listings[folder]}


def _is_in_the_tree(path: str) -> bool:
    return path.startswith(f"{_USUAL_FOLDER}/") and path == normpath(path)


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
        files, paths = self.files, ((f"{WORKFLOWS_FOLDER}/{name}", ref) for name, ref in copies)
        reads = (
            contents.read(files.api, path, ref, _LARGEST_FILE) if ref else files.fetch(path) for path, ref in paths
        )
        return dict(zip(copies, await asyncio.gather(*reads), strict=True))


async def check_out(api: RepoClient, *, for_a_flow: bool = False) -> Checkout | None:
    """Return None if the repository is empty."""
    branch = await contents.default_branch(api)
    commit = await contents.head_of(api, branch)
    if commit is None:
        return None
    files = CommitFiles(api, commit)
    if for_a_flow:  # for the settings alone, the listing would cost more than it saves
        await files.fetch_tree()
    await files.fetch_files(SETTINGS_PATH)
    return Checkout(files, await asyncio.to_thread(loading.FlowLoader.open, files, branch))


async def load(
    api: RepoClient, name: str, given: inputs.Given, checkout: Checkout | None = None
) -> tuple[FlowSnapshot, Checkout]:
    """Return the flow with this name and where it was read, or raise a `Refusal`."""
    with loading.refusing_invalid_files():
        checkout = checkout or await check_out(api, for_a_flow=True)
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
