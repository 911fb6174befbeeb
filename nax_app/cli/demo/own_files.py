"""Reads someone's own folder for the demo: its files, and the jobs in it that start flows."""

import os
import stat
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from nax_app.cli.console import fail
from nax_app.core.flows.flow import Flow
from nax_app.sandbox import Repo
from nax_app.sandbox.model.git import Entry

_MOST_BYTES = 200 * 1024 * 1024


@dataclass(frozen=True)
class StartingJob:
    workflow: str
    branch: str
    given: dict[str, Any] = field(default_factory=dict)  # the `with` of its step

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in str(self.given.get(name, "")).splitlines() if line.strip()]


def copy_into(repo: Repo, root: Path) -> None:
    """Commits the files as they are on disk, with their modes, since an agent may be a script among them."""
    entries, size = {}, 0
    for name in _not_ignored(root):
        path = root / name
        if path.is_symlink():
            entries[name] = Entry(name, stat.S_IFLNK, repo.git.write_blob(os.readlink(path)))
        elif path.is_file():
            facts = path.stat()
            if (size := size + facts.st_size) > _MOST_BYTES:
                fail(f"The folder holds over {_MOST_BYTES >> 20} MB. Copy .github to an empty folder, and play that.")
            mode = 0o100755 if facts.st_mode & stat.S_IXUSR else 0o100644
            entries[name] = Entry(name, mode, repo.git.write_blob(path.read_bytes()))
    tree, github = repo.git.write_tree(None, entries), repo.github
    repo.set_branch("main", repo.git.write_commit(tree, [], "Your files", github.user("mia"), github.clock.stamp()))


def _not_ignored(root: Path) -> list[str]:
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--exclude=.venv", "--exclude=.nax")
    with TemporaryDirectory() as empty:
        options: tuple[str, ...] = ()
        if not (root / ".git").exists():  # an empty repository elsewhere lets git read the .gitignore files
            subprocess.run(["git", "init", "--quiet", "--bare", empty], check=True)
            options = (f"--git-dir={empty}", "--work-tree=.")
        listed = subprocess.run(["git", *options, *listing], cwd=root, capture_output=True, check=False)
    if listed.returncode:
        fail(f"git cannot list the files: {listed.stderr.decode(errors='replace').strip()}")
    return [name for name in listed.stdout.decode(errors="replace").split("\0") if name]


def starting_job(root: Path, name: str, flow: Flow) -> StartingJob | None:
    """The job that starts the flow, or None if a comment does."""
    branches = dict(entry.partition("@")[::2] for entry in flow.started_by or ())
    for path in sorted((root / ".github" / "workflows").glob("*.y*ml")):
        if not branches or path.name in branches:
            for given in _inputs_of_steps(path):
                if given.get("start") == name and "server" in given:
                    return StartingJob(path.name, branches.get(path.name) or "main", given)
    return next((StartingJob(workflow, branch or "main") for workflow, branch in branches.items()), None)


def _inputs_of_steps(path: Path) -> list[dict[str, Any]]:
    try:
        jobs = yaml.load(path.read_bytes(), yaml.BaseLoader)["jobs"].values()
        return [dict(step["with"]) for job in jobs for step in job.get("steps", ()) if "with" in step]
    except (yaml.YAMLError, OSError, AttributeError, KeyError, TypeError, ValueError):  # GitHub would not run it either
        return []
