"""Commands for the server's host."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

commands = typer.Typer()

PANEL = "On the server"


@commands.command(rich_help_panel=PANEL)
def serve() -> None:
    """Run the App. With no credentials, print a link that creates it on GitHub."""
    import uvloop

    from nax_app.cli.host import explained_errors
    from nax_app.web import logs, server
    from nax_app.web.settings import load_settings

    with explained_errors():
        settings = load_settings()
        logs.configure(settings.log_level)
        uvloop.run(server.serve(settings, typer.echo))


@commands.command(rich_help_panel="Getting started")
def demo(
    once: Annotated[bool, typer.Option("--once", help="Play the story without asking, then exit.")] = False,
    repo: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Play this folder's flows. Its agents run for real."),
    ] = None,
) -> None:
    """Try the App in the terminal, against a stand-in for GitHub. No account is needed."""
    import asyncio

    from nax_app.cli.demo.own import play_folder
    from nax_app.cli.demo.play import play

    once = once or not sys.stdin.isatty()
    asyncio.run(play_folder(repo.resolve(), once) if repo else play(once))


@commands.command(rich_help_panel=PANEL)
def restore(
    repo: Annotated[str | None, typer.Argument(help="owner/name; by default, every repository.")] = None,
) -> None:
    """Rebuild unfinished runs from the state branch. It starts nothing."""
    from nax_app.cli import records

    records.restore(repo)


@commands.command(rich_help_panel=PANEL)
def audit(
    repo: Annotated[str, typer.Argument(help="owner/name")],
    shape: Annotated[Literal["table", "json", "csv"], typer.Option("--format", help="How to print it.")] = "table",
    branch: Annotated[str | None, typer.Option(help="By default, the repository's state branch.")] = None,
    run: Annotated[str | None, typer.Option(help="Only the run with this id.")] = None,
) -> None:
    """Check the records on a state branch, and print who decided what."""
    from nax_app.cli import records

    records.audit(repo, branch, run, shape)


@commands.command(rich_help_panel=PANEL)
def record_key() -> None:
    """Print the key that signs records and cards, to keep it as NAX_RECORD_KEY."""
    from nax_app.cli.host import configured_settings

    typer.echo(configured_settings().signing_key)
