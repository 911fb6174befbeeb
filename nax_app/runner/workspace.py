"""The job's git checkout: moving it to the run's commit, and publishing what an agent changed."""

import base64
import os
import subprocess
from pathlib import Path

from nax_app.core.excerpts import shortened

_NAME, _EMAIL = "github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com"


class GitError(Exception):
    pass


class Workspace:
    def __init__(self, folder: Path, remote: str, token: str) -> None:
        self._folder, self._remote = folder, remote
        # Only git's environment gets the token, so it is on no command line and in no file that an agent reads.
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        header = f"http.{remote}.extraHeader"
        config = [
            (header, ""),  # drops the one that actions/checkout may have left
            *([(header, f"Authorization: Basic {basic}")] if token else []),
            ("core.hooksPath", os.devnull),
            ("core.fsmonitor", "false"),
            ("user.name", _NAME),
            ("user.email", _EMAIL),
        ]
        self._env = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(len(config))}
        for index, (key, value) in enumerate(config):
            self._env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        self._there_before: list[str] = []

    def check_out(self, sha: str) -> None:
        self._git("init", "--quiet")
        self._fetch(sha)
        self._git("checkout", "--quiet", "--force", "--detach", sha)
        # What the workflow's earlier steps left here is not the agent's work.
        untracked = self._git("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
        self._there_before = [path for path in untracked.split("\0") if path]

    def publish(self, base: str, branch: str, message: str, run_id: str) -> str | None:
        """Push all changes since `base` as one commit. Return None if there are no changes."""
        trailer = f"Nax-Run: {run_id}"
        self._git("reset", "--quiet", "--soft", base)
        self._git("add", "--all", "--", ".", *(f":(exclude,literal){path}" for path in self._there_before))
        if not self._git("diff", "--cached", "--name-only"):
            return None
        self._git("commit", "--quiet", "--no-gpg-sign", "--message", message, "--message", trailer)
        ref = f"refs/heads/{branch}"
        tip = self._git("ls-remote", self._remote, ref).partition("\t")[0]
        if tip and tip != base:
            self._fetch(tip)
            # An earlier attempt whose report was lost may be replaced; a person's commit may not.
            if self._git("log", "-1", "--format=%ce", tip) != _EMAIL or trailer not in self._git(
                "cat-file", "commit", tip
            ):
                raise GitError(f"Someone has pushed to `{branch}` since {base[:7]}. Move their commits off it.")
        self._git("push", "--quiet", f"--force-with-lease={ref}:{tip}", self._remote, f"HEAD:{ref}")
        return self._git("rev-parse", "HEAD")

    def _fetch(self, sha: str) -> None:
        # A checkout that has its history keeps it.
        is_whole = self._git("rev-parse", "--is-shallow-repository") == "false" and self._git(
            "for-each-ref", "--count=1"
        )
        self._git("fetch", "--quiet", "--no-tags", *([] if is_whole else ["--depth=1"]), self._remote, sha)

    def _git(self, *arguments: str) -> str:
        done = subprocess.run(
            ["git", *arguments],
            cwd=self._folder,
            env=os.environ | self._env,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            check=False,
        )
        if done.returncode:
            said = " ".join(shortened(done.stderr.encode(errors="replace").decode(), 1000).split())
            advice = " The job needs `contents: write`." if arguments[0] == "push" else ""
            raise GitError(f"`git {arguments[0]}` failed: {said}{advice}")
        return done.stdout.rstrip("\n")
