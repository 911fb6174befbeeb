"""Commands that run a flow in the working directory, with no server and no GitHub."""

from typing import Annotated

import typer

commands = typer.Typer()

PANEL = "On your machine"


@commands.command(rich_help_panel=PANEL)
def run(
    flow: Annotated[str, typer.Argument(help="The flow's folder name. Leave it out to list the flows.")] = "",
    context: Annotated[list[str] | None, typer.Argument(help="Text that every agent of the run gets.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="KEY=VALUE", help="An input of the run. May be repeated.")
    ] = None,
) -> None:
    """Run a flow here, until it ends or needs a person."""
    from nax_app.cli.local import errors, starting

    with errors.explained():
        starting.start(flow, " ".join(context or ()), inputs or [])


@commands.command(rich_help_panel=PANEL)
def resume(
    run: Annotated[str | None, typer.Argument(help="A run's id. By default, the only unfinished run.")] = None,
    reply: Annotated[
        list[str] | None,
        typer.Option(help='Answer without a prompt, as in a comment: "approve Only the README". May be repeated.'),
    ] = None,
) -> None:
    """Answer a local run that waits, or go on with one that was interrupted or failed."""
    from nax_app.cli.local import errors, resuming

    with errors.explained():
        resuming.resume(run, reply or [])


@commands.command(rich_help_panel=PANEL)
def status(
    run: Annotated[str | None, typer.Argument(help="A run's id. By default, all runs are listed.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show where local runs stand."""
    from nax_app.cli.local import errors, listing

    with errors.explained():
        listing.status(run, as_json)
