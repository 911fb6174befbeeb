"""Reads flows, prompts and settings from a folder as it is on disk, for local runs, `validate` and `graph`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import typer

from nax_app.cli.errors import FAILED
from nax_app.core import limits
from nax_app.core.flows import loading
from nax_app.core.flows.loading import FlowLoader
from nax_app.core.flows.repo_check import RepoCheck, check_repo
from nax_app.core.flows.start_check import StartCheck, copies_needed
from nax_app.core.flows.workflows import WORKFLOWS_FOLDER
from nax_app.core.state.values import FlowSnapshot
from nax_app.text import reports


@dataclass(frozen=True)
class Disk:
    root: Path

    def read(self, path: str) -> bytes | None:
        if not (self.root / path).is_file():
            return None
        with (self.root / path).open("rb") as file:
            return file.read(limits.WORKFLOW_BYTES + 1)  # enough to see that any kind of file is too long

    def entries(self, folder: str) -> dict[str, bool]:
        return {child.name: child.is_dir() for child in sorted((self.root / folder).glob("*"))}


def loader_at(root: Path) -> FlowLoader:
    return FlowLoader.open(Disk(root))


def load(root: Path, name: str) -> FlowSnapshot:
    """Return the flow with this name, or raise a `Refusal`."""
    with loading.refusing_invalid_files():
        loader = loader_at(root)
        source = loader.snapshot(loading.folder_named(name, loader.folders()))
    # A local run only prints a dispatch, so it leaves out the same inputs but refuses nothing.
    workflows = {copy: loader.files.read(f"{WORKFLOWS_FOLDER}/{copy[0]}") for copy in copies_needed(source.flow)}
    return StartCheck(source, workflows).snapshot()


def validate_folder(root: Path, policy_root: Path | None = None, shared: Sequence[str] = ()) -> None:
    found = RepoCheck()
    with found.collecting():
        policy = None
        if policy_root and not policy_root.samefile(root):
            policy = loading.load_policy(Disk(policy_root), os.path.relpath(policy_root, root))
        found = check_repo(Disk(root), policy=policy, unseen=shared)
    for line in reports.check_lines(found, root):
        print(line, flush=True)
    for name, file in found.environments.items():
        typer.echo(f"Environment {reports.rules_of(name, file)}", err=True)
    if found.names_unknown_environments and not policy_root:
        typer.echo("If a policy repository defines it, pass `--policy FOLDER` or `--environment NAME`.", err=True)
    typer.echo(reports.check_summary(found), err=True)
    raise typer.Exit(FAILED if found.errors else 0)


def print_graph(name: str) -> None:
    print(reports.mermaid(load(Path.cwd(), name).flow))
