"""Commands for the server's host."""

import sys
from typing import Annotated

import typer

commands = typer.Typer()

PANEL = "On the server"


@commands.command(rich_help_panel=PANEL)
def serve() -> None:
    """Run the App. With no credentials, print a link that creates it on GitHub."""
    import asyncio

    from nax_app.cli.host import explained_errors
    from nax_app.web import logs, server
    from nax_app.web.settings import load_settings

    with explained_errors():
        settings = load_settings()
        logs.configure(settings.log_level)
        asyncio.run(server.serve(settings, typer.echo))


@commands.command(rich_help_panel="Getting started")
def demo(
    once: Annotated[bool, typer.Option("--once", help="Play the story without asking, then exit.")] = False,
) -> None:
    """Try the App in the terminal, against a stand-in for GitHub. No account is needed."""
    import asyncio

    from nax_app.cli.demo.play import play

    asyncio.run(play(once or not sys.stdin.isatty()))
