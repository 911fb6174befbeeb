"""Commands for answering what waits."""

from typing import Annotated

import typer

from nax_app.cli.console import fail

commands = typer.Typer()

PANEL = "Answering"


@commands.command(rich_help_panel=PANEL)
def respond(
    step: Annotated[str, typer.Argument(help="The id of a run, or of its waiting step.")],
    reply: Annotated[
        list[str] | None, typer.Argument(help="A command as in a comment: approve Only the README")
    ] = None,
    operator: Annotated[bool, typer.Option("--operator", help="Answer on the server's host, with no sign-in.")] = False,
) -> None:
    """Answer a waiting step."""
    if not operator:
        fail("Add --operator, and run this on the server's host.", 2)
    from nax_app.cli.operator import respond as respond_as_operator

    respond_as_operator(step, " ".join(reply or ()))
