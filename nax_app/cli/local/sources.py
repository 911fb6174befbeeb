"""Reads flows, prompts and settings from a folder, as they are on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nax_app.core import limits
from nax_app.core.flows import loading
from nax_app.core.flows.flow import Flow
from nax_app.core.flows.problems import InvalidFile, Problem
from nax_app.core.flows.settings import FLOW_FILE_NAMES, SETTINGS_PATH, RepoSettings
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.run import Source
from nax_app.core.spelling import closest, fold


@dataclass(frozen=True)
class Project:
    """A repository's files. Paths are relative to `root`, and a mistake in a file raises `InvalidFile`."""

    root: Path
    settings: RepoSettings

    @classmethod
    def at(cls, root: Path) -> Self:
        return cls(root, loading.load_settings(_read(root / SETTINGS_PATH)))

    def folders(self) -> dict[str, str]:
        """Each flow's folder, by name. The first of `flowsDirs` to have a name wins."""
        return {
            child.name: f"{parent}/{child.name}"
            for parent in reversed(self.settings.flows_dirs)
            for child in (self.root / parent).glob("*")
            if child.is_dir()
        }

    def folder_of(self, name: str) -> str:
        folders = self.folders()
        folder = folders.get(name) or next((path for known, path in folders.items() if fold(known) == fold(name)), None)
        if folder is None:
            raise Refusal(Reason.UNKNOWN_FLOW, typed=name, flows=sorted(folders), suggestion=closest(name, folders))
        return folder

    def source(self, folder: str) -> Source:
        paths = [f"{folder}/{name}" for name in FLOW_FILE_NAMES if (self.root / folder / name).is_file()]
        if len(paths) != 1:
            advice = f"The folder needs exactly one of {', '.join(FLOW_FILE_NAMES)}, and has {len(paths)}."
            raise InvalidFile(Problem(folder, 1, advice))
        return self.source_with(folder, loading.load_flow(paths[0], _read(self.root / paths[0]) or b"", self.settings))

    def source_with(self, folder: str, flow: Flow) -> Source:
        """A missing prompt is left out: it fails its own step, where a retry can mend it."""
        prompts = {
            path: loading.load_prompt(f"{folder}/{path}", content)
            for path in flow.prompt_paths
            if (content := _read(self.root / folder / path)) is not None
        }
        return Source(folder=folder, default_branch="HEAD", flow=flow, settings=self.settings, prompts=prompts)


def load(root: Path, name: str) -> Source:
    """The flow that someone asked for. Raises a refusal."""
    try:
        project = Project.at(root)
        return project.source(project.folder_of(name))
    except InvalidFile as invalid:
        raise Refusal(Reason.INVALID_FLOW, problems=invalid.problems) from None


def _read(path: Path) -> bytes | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(limits.FLOW_BYTES + 1)  # enough for the loader to see that it is too long
