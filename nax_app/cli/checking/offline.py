"""`nax-app validate` and `nax-app graph`, which read a folder as it is on disk."""

from dataclasses import dataclass
from pathlib import Path

import typer

from nax_app.cli.local import errors, sources
from nax_app.core import limits
from nax_app.core.flows.survey import survey
from nax_app.text import findings, graphs


@dataclass(frozen=True)
class _Folder:
    root: Path

    def read(self, path: str) -> bytes | None:
        if not (self.root / path).is_file():
            return None
        with (self.root / path).open("rb") as file:
            return file.read(limits.FLOW_BYTES + 1)  # enough for the loader to see that it is too long

    def entries(self, folder: str) -> dict[str, bool]:
        return {child.name: child.is_dir() for child in sorted((self.root / folder).glob("*"))}


def validate(root: Path) -> None:
    with errors.explained():
        found = survey(_Folder(root))
    for line in findings.survey_lines(found, root):
        print(line, flush=True)
    typer.echo(findings.survey_summary(found), err=True)
    raise typer.Exit(errors.FAILED if found.errors else 0)


def graph(name: str) -> None:
    with errors.explained():
        print(graphs.mermaid(sources.load(Path.cwd(), name).flow))
