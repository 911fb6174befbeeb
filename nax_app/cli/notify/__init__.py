"""`nax-app notify`."""

from typing import Annotated

import typer

commands = typer.Typer(help="Work with the channels that tell people.", no_args_is_help=True)


@commands.command("test")
def send_samples(
    repo: Annotated[
        str | None,
        typer.Argument(help="owner/name, read through the App on the server's host. By default, the current folder."),
    ] = None,
) -> None:
    """Send a sample to each channel that the flows and settings name."""
    from nax_app.cli.notify import samples

    samples.send(repo)
