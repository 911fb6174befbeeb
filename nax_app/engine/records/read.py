"""Reads the records on a state branch. Anyone with push access can edit it, so each MAC is verified."""

import asyncio
import re
from dataclasses import dataclass
from typing import Self

from nax_app.core import limits
from nax_app.core.flows import loading
from nax_app.core.flows.documents import InvalidFile
from nax_app.core.flows.flow import SETTINGS_PATH, RepoSettings
from nax_app.core.state import record
from nax_app.core.state.record import BadRecord
from nax_app.core.state.run import Run
from nax_app.github import contents, git_objects
from nax_app.github.git_objects import Blob
from nax_app.github.repo import RepoClient

_BYTES_IN_MEMORY = 40_000_000


async def configured_branch(api: RepoClient) -> str:
    try:
        content = await contents.read(api, SETTINGS_PATH, None, limits.FLOW_BYTES)
        settings = await asyncio.to_thread(loading.load_settings, content)
    except InvalidFile:
        settings = RepoSettings()
    return settings.state_branch


@dataclass(frozen=True)
class StateBranchReader:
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

    async def keyed_ids(self) -> list[tuple[str, str]]:
        """Return the key's digest and the id of each run that has a key, oldest first."""
        names = await contents.tree(self.api, record.KEYS_FOLDER, self.head)
        markers = filter(None, (re.fullmatch(r"(\w+)\.([0-9]{1,20})\.(.+)", name) for name in names))
        return [(marker[1], marker[3]) for marker in sorted(markers, key=lambda marker: int(marker[2]))]

    async def folders(self) -> list[str]:
        """Return the id of every run."""
        return list(await contents.tree(self.api, record.RUNS_FOLDER, self.head))

    async def changed_since(self, commit: str | None, run_ids: list[str]) -> list[str]:
        """Return those of the runs whose folder is on the branch, and may differ from what it was at `commit`."""
        now = await contents.tree_if_whole(self.api, record.RUNS_FOLDER, self.head)
        if now is None:  # there are too many runs to list, so ask about these alone
            return [run_id for run_id in run_ids if await self.has(run_id)]
        before = (commit and await contents.tree_if_whole(self.api, record.RUNS_FOLDER, commit)) or {}
        return [run_id for run_id in run_ids if run_id in now and now[run_id] != before.get(run_id)]

    async def has(self, run_id: str) -> bool:
        return bool(await contents.tree(self.api, record.folder_of(run_id), self.head))

    async def run_file(self, run_id: str) -> bytes:
        content = await contents.read(self.api, record.run_file_of(run_id), self.head)
        if content is None:
            raise BadRecord(f"{record.RUN_FILE} is missing")
        return content

    def key_of(self, run_file: bytes) -> bytes:
        """Return the key that verifies the record. If none does, return the current key, so that `read` says why."""
        return next((key for key in self.keys if record.is_authentic(run_file, self.api.id, key)), self.keys[0])

    async def read(self, run_id: str, run_file: bytes) -> tuple[Run, dict[str, str]]:
        """Return the run and its long texts by digest, or raise `BadRecord`."""
        key = self.key_of(run_file)
        paths = list(record.listed_files(run_file, self.api.id, key))
        folder = record.folder_of(run_id)
        found = await asyncio.gather(*(contents.read(self.api, f"{folder}/{path}", self.head) for path in paths))
        files = {path: content for path, content in zip(paths, found, strict=True) if content is not None}
        return self._parse(run_id, files | {record.RUN_FILE: run_file}, key)

    async def check(self, only: list[str] | None = None) -> dict[str, Run | BadRecord]:
        """Read the records in bulk, and return by id each run, or why its record does not hold."""
        folders = await self._files_by_run(only)
        checked: dict[str, Run | BadRecord] = {}
        sizes = {run_id: sum(blob.size for blob in files.values()) for run_id, files in folders.items()}
        for batch in git_objects.batches(folders, sizes.__getitem__, _BYTES_IN_MEMORY):
            checked |= await self._check_batch({run_id: folders[run_id] for run_id in batch})
        return checked

    async def _files_by_run(self, only: list[str] | None) -> dict[str, dict[str, Blob]]:
        if only and len(only) == 1:
            files = await contents.files_below(self.api, record.folder_of(only[0]), self.head)
            return {only[0]: files} if files else {}
        folders: dict[str, dict[str, Blob]] = {}
        for path, blob in (await contents.files_below(self.api, record.RUNS_FOLDER, self.head)).items():
            run_id, _, name = path.partition("/")
            folders.setdefault(run_id, {})[name] = blob
        return folders if only is None else {run_id: folders[run_id] for run_id in only if run_id in folders}

    async def _check_batch(self, folders: dict[str, dict[str, Blob]]) -> dict[str, Run | BadRecord]:
        """`run.json` is verified first, so that no file is downloaded that a record does not list."""
        checked: dict[str, Run | BadRecord] = {}
        run_files = {run_id: files[record.RUN_FILE] for run_id, files in folders.items() if record.RUN_FILE in files}
        found = await git_objects.read_blobs(self.api, run_files.values())
        keys = {}
        for run_id, files in folders.items():
            try:
                if run_id not in run_files or (run_file := found.get(run_files[run_id].sha)) is None:
                    raise BadRecord(f"{record.RUN_FILE} is missing")
                key = self.key_of(run_file)
                if strays := files.keys() - {record.RUN_FILE, *record.listed_files(run_file, self.api.id, key)}:
                    raise BadRecord(f"{min(strays)} is not part of it")
                keys[run_id] = key
            except BadRecord as bad:
                checked[run_id] = bad
        rest = (blob for run_id in keys for blob in folders[run_id].values() if blob.sha not in found)
        found |= await git_objects.read_blobs(self.api, rest)
        for run_id, key in keys.items():
            content = {path: found[blob.sha] for path, blob in folders[run_id].items() if blob.sha in found}
            try:
                checked[run_id], _ = self._parse(run_id, content, key)
            except BadRecord as bad:
                checked[run_id] = bad
        return checked

    def _parse(self, run_id: str, files: dict[str, bytes], key: bytes) -> tuple[Run, dict[str, str]]:
        run, texts = record.read(files, self.api.id, key)
        if run.id != run_id:
            raise BadRecord(f"it is a copy of the run {run.id}")
        return run, texts
