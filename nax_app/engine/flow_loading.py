"""Reads flows, prompts and settings from the head of a repository's default branch, and from nowhere else."""

import asyncio
from dataclasses import dataclass

from nax_app.core.flows import loading
from nax_app.core.flows.documents import require_small
from nax_app.core.flows.flow import Flow
from nax_app.core.flows.problems import InvalidFile
from nax_app.core.flows.settings import SETTINGS_PATH, RepoSettings
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.state.values import FlowSnapshot
from nax_app.github import contents
from nax_app.github.repo import RepoClient


@dataclass(frozen=True)
class Checkout:
    """The default branch at one commit."""

    api: RepoClient
    branch: str
    commit: str
    settings: RepoSettings

    async def folders(self) -> dict[str, str]:
        parents = self.settings.flows_dirs
        listings = await asyncio.gather(*(contents.entries(self.api, parent, self.commit) for parent in parents))
        subfolders = ([entry["name"] for entry in listing if entry["type"] == "dir"] for listing in listings)
        return loading.flow_folders(dict(zip(parents, subfolders, strict=True)))

    async def source(self, folder: str) -> FlowSnapshot:
        listing = await contents.entries(self.api, folder, self.commit)
        path = loading.flow_file(folder, (entry["name"] for entry in listing))
        require_small(path, next(entry["size"] for entry in listing if path == f"{folder}/{entry['name']}"))
        content = await contents.read(self.api, path, self.commit) or b""
        return await self.source_with(folder, await asyncio.to_thread(loading.load_flow, path, content, self.settings))

    async def source_with(self, folder: str, flow: Flow) -> FlowSnapshot:
        paths = flow.prompt_paths
        found = await asyncio.gather(*(contents.read(self.api, f"{folder}/{path}", self.commit) for path in paths))
        prompts = loading.load_prompts(folder, dict(zip(paths, found, strict=True)))
        return FlowSnapshot(
            folder=folder, default_branch=self.branch, flow=flow, settings=self.settings, prompts=prompts
        )


async def check_out(api: RepoClient) -> Checkout | None:
    """None for an empty repository."""
    branch = await contents.default_branch(api)
    commit = await contents.head_of(api, branch)
    if commit is None:
        return None
    settings = await asyncio.to_thread(loading.load_settings, await contents.read(api, SETTINGS_PATH, commit))
    return Checkout(api, branch, commit, settings)


async def load(api: RepoClient, name: str) -> tuple[FlowSnapshot, str]:
    """The flow that someone asked for, and the commit that it was read at. Raises a refusal."""
    try:
        checkout = await check_out(api)
        folder = loading.folder_named(name, await checkout.folders() if checkout else {})
        assert checkout
        return await checkout.source(folder), checkout.commit
    except InvalidFile as invalid:
        raise Refusal(Reason.INVALID_FLOW, problems=invalid.problems) from None


async def flow_names(api: RepoClient) -> list[str] | None:
    try:
        checkout = await check_out(api)
    except InvalidFile:
        return None
    return sorted(await checkout.folders()) if checkout else []


async def refreshed(api: RepoClient, source: FlowSnapshot) -> FlowSnapshot | None:
    """Today's settings and prompts for a run's own flow, unless they are broken."""
    try:
        checkout = await check_out(api)
        return await checkout.source_with(source.folder, source.flow) if checkout else None
    except InvalidFile:
        return None
