"""Gives each of a step's agents a working tree, and turns what it changed there into a patch."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nax_app.runner.masking import mask_staged
from nax_app.runner.protocol import RESULT_BYTES, TurnOutcome, Work
from nax_app.runner.workspace import GitError, git, git_settings

_LOCAL_RECORDS = (".nax/workflows", ".nax/active")


class WorkingTree:
    """An agent runs in `folder`. Its changes are counted from the commit `start`, or else from the files as they are.

    Changes in `left_out` do not count.
    """

    def __init__(self, folder: Path, start: str | None = None, left_out: Sequence[str] = ()) -> None:
        self.folder, self._left_out = folder, left_out
        self._top = _top_of(folder) or folder
        self._commit = start or self._git("rev-parse", "HEAD").strip()
        self._start = start or self._snapshot()

    def with_changes(self, outcome: TurnOutcome) -> TurnOutcome:
        """Add the patch to the outcome, or fail the turn if its changes cannot be kept."""
        try:
            return {**outcome, "patch": self._patch()}
        except (GitError, OSError) as error:
            cause = f"{outcome.get('error', '')} Its changes could not be kept. {error}".strip()
            return {**outcome, "status": "failed", "error": cause}

    @contextmanager
    def copy(self) -> Iterator[WorkingTree]:
        """Yield another working tree with the same files, uncommitted ones included."""
        with tempfile.TemporaryDirectory(prefix="nax-") as scratch:
            top = Path(scratch).resolve() / self._top.name
            self._git("worktree", "add", "--quiet", "--detach", "--no-checkout", str(top), "HEAD")
            try:
                _git_in(top, "read-tree", "--reset", "-u", self._start)
                _git_in(top, "reset", "--quiet")
                # Installed dependencies are ignored files, and too large to copy for each agent.
                ignored = self._git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
                for path in filter(None, ignored.split("\0")):
                    if not os.path.lexists(top / path):
                        (top / path).parent.mkdir(parents=True, exist_ok=True)
                        (top / path).symlink_to(self._top / path)
                folder = top / self.folder.relative_to(self._top)
                folder.mkdir(parents=True, exist_ok=True)
                yield WorkingTree(folder, left_out=self._left_out)
            finally:
                with suppress(GitError):  # a tree that an agent has broken must not cost the others their results
                    self._git("worktree", "remove", "--force", str(top))

    def _snapshot(self) -> str:
        """Store the files as a git tree. This uses a copy of the index, so what a person has staged stays as it is."""
        with tempfile.TemporaryDirectory(prefix="nax-") as scratch:
            index = shutil.copy2(self._top / self._git("rev-parse", "--git-path", "index").strip(), scratch)
            self._git("add", "--all", GIT_INDEX_FILE=index)
            return self._git("write-tree", GIT_INDEX_FILE=index).strip()

    def _masked(self, tree: str, other: str) -> str:
        """Return `tree` with the secrets masked in the files that differ from `other`."""
        with tempfile.TemporaryDirectory(prefix="nax-") as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._git("read-tree", tree, **index)
            mask_staged(self._top, _git_env(self._top) | index, other, self._commit)
            return self._git("write-tree", **index).strip()

    def _patch(self) -> str:
        # A patch also shows old lines, and a file that was never committed may have held a secret from the start.
        now = self._snapshot()
        start, end = self._masked(self._start, now), self._masked(now, self._start)
        patch = self._diff(start, end, "!diff")
        if not _is_text(patch):
            # The record holds UTF-8, so a file in another encoding is written in git's binary form.
            by_file = (re.split(r"(?m)^(?=diff --git )", one) for one in (patch, self._diff(start, end, "-diff")))
            patch = "".join(text if _is_text(text) else binary for text, binary in zip(*by_file))
        if (size := len(patch.encode())) > RESULT_BYTES:
            raise GitError(
                f"The patch is {size / 2**20:.1f} MB, over the limit of {RESULT_BYTES >> 20} MB. Add generated files "
                "to `.gitignore`, or give the step `publish: pull-request`, which has no such limit."
            )
        return patch

    def _diff(self, start: str, end: str, attribute: str) -> str:
        records = (str(self.folder.relative_to(self._top) / path) for path in _LOCAL_RECORDS)
        paths = [f":(top,exclude,literal){path}" for path in (*self._left_out, *records)]
        # Git runs in an empty folder with no index, so that no `.gitattributes` can hide a change as binary.
        with tempfile.TemporaryDirectory(prefix="nax-") as scratch:
            (attributes := Path(scratch, "attributes")).write_text(f"* {attribute}\n")
            env = git_settings([("core.attributesFile", str(attributes)), ("core.quotePath", "true")])
            env |= {"GIT_DIR": str(self._top / ".git"), "GIT_WORK_TREE": scratch, "GIT_INDEX_FILE": f"{scratch}/index"}
            return git(Path(scratch), env, "diff-tree", "--patch", "--binary", "-M", start, end, "--", *paths)

    def _git(self, *arguments: str, **env: str) -> str:
        return _git_in(self._top, *arguments, **env)


@contextmanager
def for_agents(work: Work, folder: Path, left_out: Sequence[str]) -> Iterator[list[WorkingTree] | None]:
    """Yield a working tree for each turn, or None for a local run in a folder that git does not track."""
    if not (work["sha"] and _top_of(folder)):
        yield None
        return
    checkout = WorkingTree(folder, left_out=left_out)
    with ExitStack() as copies:
        is_one_of_several = work.get("separateTrees") or len(work["turns"]) > 1
        yield [copies.enter_context(checkout.copy()) if is_one_of_several else checkout for _ in work["turns"]]


def _top_of(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)


def _git_in(top: Path, *arguments: str, **env: str) -> str:
    return git(top, _git_env(top) | env, *arguments)


def _git_env(top: Path) -> dict[str, str]:
    settings = git_settings([("core.hooksPath", os.devnull), ("core.fsmonitor", "false")])
    return {"GIT_DIR": str(top / ".git"), **settings}


def _is_text(patch: str) -> bool:
    return not re.search("[\0\udc80-\udcff]", patch)
