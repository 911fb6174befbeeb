"""`nax-app validate` and `nax-app graph`, which read a folder as it is on disk."""

from pathlib import Path

import typer

from nax_app.cli.errors import FAILED
from nax_app.cli.local import sources
from nax_app.core.flows.repo_check import check_repo
from nax_app.text import reports


def validate_folder(root: Path) -> None:
    found = check_repo(sources.Disk(root))
    for line in reports.check_lines(found, root):
        print(line, flush=True)
    typer.echo(reports.check_summary(found), err=True)
    raise typer.Exit(FAILED if found.errors else 0)


def print_graph(name: str) -> None:
    print(reports.mermaid(sources.load(Path.cwd(), name).flow))
