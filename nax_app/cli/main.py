"""Gathers the commands. Each imports what it needs when it runs, so that `--help` and jobs start quickly."""

import typer

from nax_app.cli import answering, checking, init, jobs, local, notify, server

app = typer.Typer(
    help="Let a workflow wait for a person without holding a runner.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(init.commands)
app.add_typer(server.commands)
app.add_typer(checking.commands)
app.add_typer(local.commands)
app.add_typer(answering.commands)
app.add_typer(jobs.commands)
app.add_typer(notify.commands, name="notify", rich_help_panel=server.PANEL)
