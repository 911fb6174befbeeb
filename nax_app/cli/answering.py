"""Commands for answering what waits on a server."""

from typing import Annotated

import typer

from nax_app.cli.console import fail

commands = typer.Typer()

PANEL = "Answering"
Server = Annotated[
    str | None,
    typer.Option(envvar="NAX_SERVER", metavar="URL", help="The App's address. By default, that of the last login."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, also for an error.")]
Target = Annotated[str, typer.Argument(metavar="ID", help="The id of a step, or of a run.")]


@commands.command(rich_help_panel=PANEL)
def login(server: Server = None) -> None:
    """Sign in to a server with your GitHub account."""
    from nax_app.cli.remote import errors, signing_in

    with errors.explained():
        signing_in.login(server)


@commands.command(rich_help_panel=PANEL)
def logout(server: Server = None) -> None:
    """End the session, here and on the server."""
    from nax_app.cli.remote import errors, signing_in

    with errors.explained():
        signing_in.logout(server)


@commands.command(rich_help_panel=PANEL)
def inbox(
    everything: Annotated[bool, typer.Option("--all", help="Every step that you can read, waiting or ended.")] = False,
    answered: Annotated[bool, typer.Option("--answered", help="The steps that you have answered.")] = False,
    overdue: Annotated[bool, typer.Option("--overdue", help="Only steps that wait past their deadline.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=200, help="How many to list.")] = 20,
    offset: Annotated[int, typer.Option(min=0, help="How many to skip.")] = 0,
    as_json: AsJson = False,
    server: Server = None,
) -> None:
    """List what is waiting on you."""
    from nax_app.cli.remote import errors, listing

    with errors.explained(as_json):
        listing.inbox(server, listing.wanted(everything, answered, overdue, limit, offset), as_json)


@commands.command(rich_help_panel=PANEL)
def show(target: Target, as_json: AsJson = False, server: Server = None) -> None:
    """Show what a step asks and how to answer it, or a run's timeline."""
    from nax_app.cli.remote import errors, showing

    with errors.explained(as_json):
        showing.show(server, target, as_json)


@commands.command(rich_help_panel=PANEL)
def respond(
    target: Target,
    reply: Annotated[
        list[str] | None, typer.Argument(help="A command as in a comment: approve Only the README")
    ] = None,
    operator: Annotated[bool, typer.Option("--operator", help="Answer on the server's host, with no sign-in.")] = False,
    as_json: AsJson = False,
    server: Server = None,
) -> None:
    """Answer a waiting step, or stop or retry a run."""
    typed = " ".join(reply or ())
    if operator:
        if as_json:
            fail("--json does not go with --operator.", 2)
        from nax_app.cli.operator import respond as respond_as_operator

        respond_as_operator(target, typed)
        return
    from nax_app.cli.remote import errors, responding

    with errors.explained(as_json):
        responding.respond(server, target, typed, as_json)
