"""Commands that run inside an Actions job."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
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


@commands.command(rich_help_panel=PANEL)
def start(
    flow: Annotated[str, typer.Argument(help="The flow's folder name.")],
    server: Server,
    issue: Annotated[str, typer.Option(help="The issue or pull request to wait on. By default, a new issue.")] = "",
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="KEY=VALUE", help="Shown on the card. May be repeated.")
    ] = None,
    attach: Annotated[list[Path] | None, typer.Option(help="A text file to show and commit. May be repeated.")] = None,
    key: Annotated[str, typer.Option(help="Cancel the older runs that have the same flow and key.")] = "",
) -> None:
    """Start a flow from this job, and end the job without waiting."""
    from nax_app.runner import gate

    with _failing_in_one_line():
        gate.start(server, flow, issue, inputs or [], attach or [], key)


@commands.command(rich_help_panel=PANEL)
def verify(server: Server, ticket: Ticket) -> None:
    """Fail unless the App dispatched this job after its gate, and output what was approved."""
    from nax_app.runner import gate

    with _failing_in_one_line():
        gate.verify(server, ticket)


@contextmanager
def _failing_in_one_line() -> Iterator[None]:
    from nax_app.runner import actions
    from nax_app.runner.client import JobError

    try:
        yield
    except JobError as error:
        actions.annotate("error", str(error))
        raise typer.Exit(1) from None
