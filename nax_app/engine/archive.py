"""Reads runs back from a state branch. Anyone who can push can write there, so each must prove itself."""

import asyncio
from dataclasses import dataclass
from typing import Self

from nax_app.core import record
from nax_app.core.flows import loading
from nax_app.core.flows.problems import InvalidFile
from nax_app.core.flows.settings import SETTINGS_PATH, RepoSettings
from nax_app.core.record import BadRecord
from nax_app.core.run import Run
from nax_app.github import contents
from nax_app.github.repo import RepoClient


async def configured_branch(api: RepoClient) -> str:
    try:
        settings = await asyncio.to_thread(loading.load_settings, await contents.read(api, SETTINGS_PATH, None))
    except InvalidFile:
        settings = RepoSettings()
    return settings.state_branch


@dataclass(frozen=True)
class Archive:
    """A state branch at one commit."""

    api: RepoClient
    head: str
    keys: tuple[bytes, ...]

    @classmethod
    async def open(cls, api: RepoClient, branch: str, keys: tuple[bytes, ...]) -> Self | None:
        head = await contents.head_of(api, branch)
        return cls(api, head, keys) if head else None

    async def active_ids(self) -> list[str]:
        return list(await contents.tree(self.api, record.ACTIVE_FOLDER, self.head))

    async def folders(self, commit: str | None = None) -> dict[str, str]:
        """By run id, a hash that changes when anything in the run's folder does."""
        return await contents.tree(self.api, record.RUNS_FOLDER, commit or self.head)

    async def run_file(self, run_id: str) -> bytes:
        content = await contents.read(self.api, record.run_file_of(run_id), self.head)
        if content is None:
            raise BadRecord(f"{record.RUN_FILE} is missing")
        return content

    def key_of(self, run_file: bytes) -> bytes:
        """The key that vouches for it, or else the current one, with which reading it will say what is wrong."""
        return next((key for key in self.keys if record.is_authentic(run_file, self.api.id, key)), self.keys[0])

    async def read(self, run_id: str, run_file: bytes) -> tuple[Run, dict[str, str]]:
        """The run, and its long texts by digest. Raises `BadRecord`."""
        key = self.key_of(run_file)
        paths = list(record.listed_files(run_file, self.api.id, key))
        folder = record.folder_of(run_id)
        found = await asyncio.gather(*(contents.read(self.api, f"{folder}/{path}", self.head) for path in paths))
        files = {path: content for path, content in zip(paths, found, strict=True) if content is not None}
        run, texts = record.read(files | {record.RUN_FILE: run_file}, self.api.id, key)
        if run.id != run_id:
            raise BadRecord(f"it is a copy of the run {run.id}")
        return run, texts
