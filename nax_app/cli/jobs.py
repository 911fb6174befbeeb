"""Commands that run inside an Actions job."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

commands = typer.Typer()

PANEL = "In an Actions job"
Server = Annotated[str, typer.Option(envvar="NAX_SERVER", help="The App's NAX_PUBLIC_URL.")]
Ticket = Annotated[str, typer.Option(help="The ticket that the App dispatched this job with.")]


@commands.command(rich_help_panel=PANEL)
def work(server: Server, ticket: Ticket) -> None:
    """Claim a ticket, run its agents, and report what they did."""
    from nax_app.runner import job

    with _failing_in_one_line():
        job.work_on(server, ticket)


@contextmanager
def _failing_in_one_line() -> Iterator[None]:
    from nax_app.runner import actions
    from nax_app.runner.client import JobError

    try:
        yield
    except JobError as error:
        actions.annotate("error", str(error))
        raise typer.Exit(1) from None
