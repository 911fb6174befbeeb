"""Reads flows, prompts and settings from a folder, as they are on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nax_app.core import limits
from nax_app.core.flows import loading
from nax_app.core.flows.flow import Flow
from nax_app.core.flows.problems import InvalidFile
from nax_app.core.flows.repo_check import flow_folders_in
from nax_app.core.flows.settings import SETTINGS_PATH, RepoSettings
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.state.values import FlowSnapshot


@dataclass(frozen=True)
class Disk:
    root: Path

    def read(self, path: str) -> bytes | None:
        if not (self.root / path).is_file():
            return None
        with (self.root / path).open("rb") as file:
            return file.read(limits.FLOW_BYTES + 1)  # enough for the loader to see that it is too long

    def entries(self, folder: str) -> dict[str, bool]:
        return {child.name: child.is_dir() for child in sorted((self.root / folder).glob("*"))}


@dataclass(frozen=True)
class Project:
    """A repository's files. A mistake in one raises `InvalidFile`."""

    files: Disk
    settings: RepoSettings

    @classmethod
    def at(cls, root: Path) -> Self:
        return cls(Disk(root), loading.load_settings(Disk(root).read(SETTINGS_PATH)))

    def folders(self) -> dict[str, str]:
        return flow_folders_in(self.files, self.settings)

    def source(self, folder: str) -> FlowSnapshot:
        path = loading.flow_file(folder, self.files.entries(folder))
        return self.source_with(folder, loading.load_flow(path, self.files.read(path) or b"", self.settings))

    def source_with(self, folder: str, flow: Flow) -> FlowSnapshot:
        prompts = loading.load_prompts(
            folder, {path: self.files.read(f"{folder}/{path}") for path in flow.prompt_paths}
        )
        return FlowSnapshot(folder=folder, default_branch="HEAD", flow=flow, settings=self.settings, prompts=prompts)


def load(root: Path, name: str) -> FlowSnapshot:
    """The flow that someone asked for. Raises a refusal."""
    try:
        project = Project.at(root)
        return project.source(loading.folder_named(name, project.folders()))
    except InvalidFile as invalid:
        raise Refusal(Reason.INVALID_FLOW, problems=invalid.problems) from None
