"""Reads flows, prompts and settings from the head of a repository's default branch, and from nowhere else."""

import asyncio
from dataclasses import dataclass

from nax_app.core import limits
from nax_app.core.flows import loading
from nax_app.core.flows.flow import Flow
from nax_app.core.flows.problems import InvalidFile, Problem
from nax_app.core.flows.settings import FLOW_FILE_NAMES, SETTINGS_PATH, RepoSettings
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.run import Source
from nax_app.core.spelling import closest, fold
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
        """Each flow's folder, by name. The first of `flowsDirs` to have a name wins."""
        parents = [parent.rstrip("/") for parent in reversed(self.settings.flows_dirs)]
        listings = await asyncio.gather(*(contents.entries(self.api, parent, self.commit) for parent in parents))
        return {
            entry["name"]: f"{parent}/{entry['name']}"
            for parent, listing in zip(parents, listings, strict=True)
            for entry in listing
            if entry["type"] == "dir"
        }

    async def source(self, folder: str) -> Source:
        files = [
            entry for entry in await contents.entries(self.api, folder, self.commit) if entry["name"] in FLOW_FILE_NAMES
        ]
        if len(files) != 1:
            advice = f"The folder needs exactly one of {', '.join(FLOW_FILE_NAMES)}, and has {len(files)}."
            raise InvalidFile(Problem(folder, 1, advice))
        path = f"{folder}/{files[0]['name']}"
        if files[0]["size"] > limits.FLOW_BYTES:
            raise InvalidFile(Problem(path, 1, f"The file is over {limits.FLOW_BYTES // 1024} KB. Shorten it."))
        content = await contents.read(self.api, path, self.commit) or b""
        return await self.source_with(folder, await asyncio.to_thread(loading.load_flow, path, content, self.settings))

    async def source_with(self, folder: str, flow: Flow) -> Source:
        """A missing prompt is left out: it fails its own step, where a retry can mend it."""
        paths = flow.prompt_paths
        found = await asyncio.gather(*(contents.read(self.api, f"{folder}/{path}", self.commit) for path in paths))
        prompts = {
            path: loading.load_prompt(f"{folder}/{path}", content)
            for path, content in zip(paths, found, strict=True)
            if content is not None
        }
        return Source(folder=folder, default_branch=self.branch, flow=flow, settings=self.settings, prompts=prompts)


async def check_out(api: RepoClient) -> Checkout | None:
    """None for an empty repository."""
    branch = await contents.default_branch(api)
    commit = await contents.head_of(api, branch)
    if commit is None:
        return None
    settings = await asyncio.to_thread(loading.load_settings, await contents.read(api, SETTINGS_PATH, commit))
    return Checkout(api, branch, commit, settings)


async def load(api: RepoClient, name: str) -> tuple[Source, str]:
    """The flow that someone asked for, and the commit that it was read at. Raises a refusal."""
    try:
        checkout = await check_out(api)
        folders = await checkout.folders() if checkout else {}
        folder = folders.get(name) or next((path for known, path in folders.items() if fold(known) == fold(name)), None)
        if checkout is None or folder is None:
            raise Refusal(Reason.UNKNOWN_FLOW, typed=name, flows=sorted(folders), suggestion=closest(name, folders))
        return await checkout.source(folder), checkout.commit
    except InvalidFile as invalid:
        raise Refusal(Reason.INVALID_FLOW, problems=invalid.problems) from None


async def flow_names(api: RepoClient) -> list[str] | None:
    try:
        checkout = await check_out(api)
    except InvalidFile:
        return None
    return sorted(await checkout.folders()) if checkout else []


async def refreshed(api: RepoClient, source: Source) -> Source | None:
    """Today's settings and prompts for a run's own flow, unless they are broken."""
    try:
        checkout = await check_out(api)
        return await checkout.source_with(source.folder, source.flow) if checkout else None
    except InvalidFile:
        return None
