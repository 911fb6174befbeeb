"""Writes commands and outputs for GitHub Actions. All text is escaped or delimited, so none can become a command."""

import os
import secrets
from collections.abc import Mapping


def log(line: str) -> None:
    print(line, flush=True)


def annotate(level: str, message: str, title: str = "nax-app") -> None:
    """Print one line, which Actions also shows on the run's page."""
    escaped = " ".join(message.split()).replace("%", "%25").replace("##[", "## [")
    log(f"::{level} title={title}::{escaped}")


def write_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", f"{markdown}\n")


def set_outputs(outputs: Mapping[str, str]) -> None:
    for name, value in outputs.items():
        delimiter = f"nax-{secrets.token_hex(16)}"
        _append("GITHUB_OUTPUT", f"{name}<<{delimiter}\n{value}\n{delimiter}\n")


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8", newline="\n") as file:
            file.write(text)
