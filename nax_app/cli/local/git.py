"""What git knows of the working directory. A local run works without git too."""

import getpass
import os
import subprocess
from pathlib import Path

from nax_app.core.people import Person


def user(root: Path) -> Person:
    return Person(id=0, login=_ask(root, "config", "user.name") or _ask(root, "config", "user.email") or _account())


def head(root: Path) -> str:
    return _ask(root, "rev-parse", "--verify", "--quiet", "HEAD")


def _account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return f"uid {os.getuid()}"


def _ask(root: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=root, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
    except FileNotFoundError:
        return ""
    return "" if done.returncode else done.stdout.strip()
