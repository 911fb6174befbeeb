"""The job's git checkout: moving it to the run's commit, and publishing what an agent changed."""

from __future__ import annotations

import base64
import os
import re
import subprocess
import tempfile
from pathlib import Path

from nax_app.runner.masking import mask_staged
from nax_app.runner.plain_text import one_line, shortened

_NAME, _EMAIL = "github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com"


class GitError(Exception):
    pass


def git_settings(settings: list[tuple[str, str]]) -> dict[str, str]:
    """Return the variables that give git these settings, after any that the job's environment gives it."""
    given = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for index, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables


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
        if certificates := os.environ.get("SSL_CERT_FILE"):
            config.append(("http.sslCAInfo", certificates))
        # Git before 2.38 ignores `safe.directory` in the environment, but accepts a repository that GIT_DIR names.
        self._env = {"GIT_TERMINAL_PROMPT": "0", "GIT_DIR": str(folder / ".git"), **git_settings(config)}
        self.there_before: list[str] = []

    def check_out(self, sha: str) -> None:
        self._git("init", "--quiet")
        self._fetch(sha)
        self._git("checkout", "--quiet", "--force", "--detach", sha)
        # What the workflow's earlier steps left here is not the agent's work.
        untracked = self._git("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
        self.there_before = [path for path in untracked.split("\0") if path]

    def publish(self, base: str, branch: str, message: str, run_id: str) -> str | None:
        """Push all changes since `base` as one commit. Return None if there are no changes."""
        self._git("reset", "--quiet", "--soft", base)
        self._git("add", "--all", "--", ".", *(f":(exclude,literal){path}" for path in self.there_before))
        mask_staged(self._folder, self._env, base, commit=base)
        return (
            self._push_staged(base, branch, message, run_id) if self._git("diff", "--cached", "--name-only") else None
        )

    def publish_patch(self, patch: str, base: str, branch: str, message: str, run_id: str) -> str:
        """Push exactly this patch as one commit on `base`. It goes to the index alone, so no other file joins it."""
        with tempfile.NamedTemporaryFile(prefix="nax-") as file:
            Path(file.name).write_bytes(patch.encode())
            try:
                self._git("apply", "--cached", "--whitespace=nowarn", file.name)
            except GitError as error:
                raise GitError(
                    f"The patch no longer applies to {base[:7]}, so nothing was pushed. {error}. "
                    "Start a new run, so that the agent works on the files as they are now."
                ) from None
        return self._push_staged(base, branch, message, run_id)

    def _push_staged(self, base: str, branch: str, message: str, run_id: str) -> str:
        trailer = f"Nax-Run: {run_id}"
        self._git("commit", "--quiet", "--no-gpg-sign", "--message", message, "--message", trailer)
        ref = f"refs/heads/{branch}"
        tip = self._git("ls-remote", self._remote, ref).partition("\t")[0]
        if tip and tip != base:
            self._fetch(tip)
            # An earlier attempt whose report was lost may be replaced; a person's commit may not.
            if self._git("log", "-1", "--format=%ce", tip) != _EMAIL or trailer not in self._git(
                "cat-file", "commit", tip
            ):
                raise GitError(
                    f"Someone has pushed to `{branch}` since {base[:7]}. A retry builds on their commits, "
                    "unless this step carries out an approval. In that case, move them off the branch."
                )
        self._git("push", "--quiet", f"--force-with-lease={ref}:{tip}", self._remote, f"HEAD:{ref}")
        return self._git("rev-parse", "HEAD")

    def _fetch(self, sha: str) -> None:
        # A checkout that has its history keeps it.
        is_whole = self._git("rev-parse", "--is-shallow-repository") == "false" and self._git(
            "for-each-ref", "--count=1"
        )
        self._git("fetch", "--quiet", "--no-tags", *([] if is_whole else ["--depth=1"]), self._remote, sha)

    def _git(self, *arguments: str) -> str:
        return git(self._folder, self._env, *arguments).rstrip("\n")


def git(folder: Path, env: dict[str, str], *arguments: str) -> str:
    # Read as bytes, because text mode would turn a patch's CRLF into LF.
    done = subprocess.run(["git", *arguments], cwd=folder, env=os.environ | env, capture_output=True, check=False)
    if done.returncode:
        said = " ".join(one_line(done.stderr.decode(errors="replace")).split())
        advice = _push_advice(said) if arguments[0] == "push" else ""
        raise GitError(f"`git {arguments[0]}` failed: {shortened(said, 1000)} {advice}".rstrip())
    return done.stdout.decode(errors="surrogateescape")


def _push_advice(said: str) -> str:
    if re.search("refusing to allow .{1,40} to create or update workflow", said):
        return (
            "The commit changes a file in `.github/workflows`, which the job's own token may never do, whatever its "
            "`permissions` say. Tell the agent to leave those files alone, or set the action's `github-token` to a "
            "token that may write workflows."
        )
    if "[remote rejected]" in said:  # the token may push, or GitHub would have refused it earlier
        return "Check the repository's rules for this branch."
    return "The job needs `contents: write`."
