"""Reads the current user and commit from git. Every command also works without git."""

import getpass
import os
import subprocess
from pathlib import Path

from nax_app.core.state.values import Person


def user(root: Path) -> Person:
    return Person(id=0, login=ask(root, "config", "user.name") or ask(root, "config", "user.email") or account())


def head(root: Path) -> str:
    return ask(root, "rev-parse", "--verify", "--quiet", "HEAD")


def account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return f"uid {os.getuid()}"


def ask(root: Path, *arguments: str) -> str:
    """Return git's output, or an empty string if git is missing or fails."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=root, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
    except FileNotFoundError:
        return ""
    return "" if done.returncode else done.stdout.strip()
