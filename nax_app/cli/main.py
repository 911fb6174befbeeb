"""Declares every command. Each imports what it needs when it runs, so that `--help` and jobs start quickly."""

import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from nax_app import __version__
from nax_app.cli import init
from nax_app.cli.errors import USAGE, CliError, reporting_errors
from nax_app.runner import commands as job_commands

GETTING_STARTED, ON_SERVER, WRITING_FLOWS = "Getting started", "On the server", "Writing flows"
LOCAL, ANSWERING, IN_JOB = "On your machine", "Answering", "In an Actions job"

Server = Annotated[
    str | None,
    typer.Option(envvar="NAX_SERVER", metavar="URL", help="The App's address. By default, that of the last login."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, also for an error.")]
Target = Annotated[str, typer.Argument(metavar="ID", help="The id of a step, or of a run.")]

app = typer.Typer(
    help="Let a workflow wait for a person without holding a runner.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
notify_app = typer.Typer(help="Test the notification channels.", no_args_is_help=True)
app.add_typer(notify_app, name="notify", rich_help_panel=ON_SERVER)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"nax-app {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _command(panel: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Declare a command under `panel` in the help, with its expected errors reported as messages."""
    return lambda function: app.command(rich_help_panel=panel)(reporting_errors(function))


_command(GETTING_STARTED)(init.init)


@_command(ON_SERVER)
def serve() -> None:
    """Run the App. With no credentials, print a link that creates it on GitHub."""
    # At the default of 700 objects, the collector runs all through these imports, and then every few requests.
    gc.set_threshold(20_000)

    import uvloop

    from nax_app.cli.host import host_errors
    from nax_app.web import logs, server
    from nax_app.web.settings import load_settings

    with host_errors():
        settings = load_settings()
        logs.configure(settings.log_level)
        uvloop.run(server.serve(settings, typer.echo))


@_command(GETTING_STARTED)
def demo(
    once: Annotated[bool, typer.Option("--once", help="Run the whole demo without prompts, then exit.")] = False,
    repo: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Try this folder's flows and gates. Its agents run for real."),
    ] = None,
) -> None:
    """Try the App in the terminal, against a stand-in for GitHub. No account is needed."""
    import asyncio

    from nax_app.cli.demo.own_repo import play_folder
    from nax_app.cli.demo.play import play

    once = once or not sys.stdin.isatty()
    asyncio.run(play_folder(repo.resolve(), once) if repo else play(once))


@_command(ON_SERVER)
def restore(
    repo: Annotated[str | None, typer.Argument(help="owner/name; by default, every repository.")] = None,
) -> None:
    """Rebuild unfinished runs from the state branch. It starts nothing."""
    from nax_app.cli import host

    host.restore(repo)


@_command(ON_SERVER)
def audit(
    repo: Annotated[str | None, typer.Argument(help="owner/name")] = None,
    shape: Annotated[Literal["table", "json", "csv"], typer.Option("--format", help="How to print it.")] = "table",
    branch: Annotated[
        str | None, typer.Option(help=("The branch to read. By default, the repository's state branches."))
    ] = None,
    run: Annotated[str | None, typer.Option(help="Only the run with this id.")] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="List the deploys of every repository.")] = False,
    deploys: Annotated[bool, typer.Option("--deploys", help="List deploys instead of decisions.")] = False,
    environment: Annotated[
        str | None, typer.Option(metavar="NAME", help=("List the deploys to this environment."))
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="DATE", help=("Leave out anything before this time, which is in UTC unless you give an offset.")
        ),
    ] = None,
) -> None:
    """Check the records against the database, and print who decided what, or what was deployed."""
    from nax_app.cli import audit

    if everywhere == (repo is not None):
        raise CliError("Give either a repository, as owner/name, or `--all`.", USAGE)
    if everywhere and (branch or run):
        raise CliError("`--branch` and `--run` need a repository instead of `--all`.", USAGE)
    audit.audit(repo, branch, run, shape, since, environment, deploys=deploys or everywhere or environment is not None)


@_command(ON_SERVER)
def record_key() -> None:
    """Print the key that signs records and cards, to keep it as NAX_RECORD_KEY."""
    from nax_app.cli.host import configured_settings

    typer.echo(configured_settings().signing_key)


@_command(WRITING_FLOWS)
def validate(
    folder: Annotated[
        Path, typer.Argument(help="The top folder of a repository.", exists=True, file_okay=False)
    ] = Path(),
    policy: Annotated[
        Path | None, typer.Option(help="A clone of the policy repository.", exists=True, file_okay=False)
    ] = None,
    shared: Annotated[
        list[str] | None,
        typer.Option(
            "--environment",
            metavar="NAME",
            help=("An environment that the policy repository defines. May be repeated."),
        ),
    ] = None,
) -> None:
    """Check the settings, the flows and the gates in workflows. It needs no server."""
    from nax_app.cli.local.sources import validate_folder

    validate_folder(folder, policy, shared or ())


@_command(WRITING_FLOWS)
def graph(flow: Annotated[str, typer.Argument(help="The flow's folder name.")]) -> None:
    """Print a flow of the current folder as a Mermaid diagram."""
    from nax_app.cli.local.sources import print_graph

    print_graph(flow)


@_command(WRITING_FLOWS)
def schema(
    kind: Annotated[Literal["flow", "settings"], typer.Argument(help="A flow file, or .github/nax.yml.")],
) -> None:
    """Print a JSON Schema, with which an editor completes and checks a file."""
    import json

    from nax_app.core.flows.schemas import flow_schema, settings_schema

    print(json.dumps(flow_schema() if kind == "flow" else settings_schema(), indent=2))


@_command(ON_SERVER)
def doctor(
    repo: Annotated[str | None, typer.Argument(help="owner/name, to check that repository too.")] = None,
) -> None:
    """Check the server's settings and the App on GitHub, and say how to fix what is wrong."""
    from nax_app.cli import host

    host.doctor(repo)


@_command(ON_SERVER)
def self_test(
    repo: Annotated[str, typer.Argument(help="owner/name of a scratch repository on which the App is installed.")],
    wait: Annotated[float, typer.Option(min=0, metavar="MINUTES", help="How long to wait for each stage.")] = 10,
) -> None:
    """Prove a running server against GitHub. It says what to commit and type, and ticks off each stage."""
    from nax_app.cli import self_test

    self_test.self_test(repo, wait)


@notify_app.command("test")
@reporting_errors
def send_samples(
    repo: Annotated[
        str | None,
        typer.Argument(help="owner/name, read through the App on the server's host. By default, the current folder."),
    ] = None,
) -> None:
    """Send a sample to each channel that the flows and settings name."""
    from nax_app.cli import notify

    notify.send(repo)


@_command(LOCAL)
def run(
    flow: Annotated[str, typer.Argument(help="The flow's folder name. Leave it out to list the flows.")] = "",
    context: Annotated[
        list[str] | None, typer.Argument(help="Text for every agent, or the inputs that the flow declares.")
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="KEY=VALUE", help="An input of the run. May be repeated.")
    ] = None,
) -> None:
    """Run a flow here, until it ends or needs a person."""
    from nax_app.cli.local import commands

    commands.start(flow, " ".join(context or ()), inputs or [])


@_command(LOCAL)
def resume(
    run: Annotated[str | None, typer.Argument(help="A run's id. By default, the only unfinished run.")] = None,
    reply: Annotated[
        list[str] | None,
        typer.Option(help='Answer without a prompt, as in a comment: "approve Only the README". May be repeated.'),
    ] = None,
) -> None:
    """Answer a local run that waits, or go on with one that was interrupted or failed."""
    from nax_app.cli.local import commands

    commands.resume(run, reply or [])


@_command(LOCAL)
def status(
    run: Annotated[str | None, typer.Argument(help="A run's id. By default, all runs are listed.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the status of local runs."""
    from nax_app.cli.local import commands

    commands.status(run, as_json)


@_command(ANSWERING)
def login(server: Server = None) -> None:
    """Sign in to a server with your GitHub account."""
    from nax_app.cli.remote.login import sign_in

    sign_in(server)


@_command(ANSWERING)
def logout(server: Server = None) -> None:
    """End the session, here and on the server."""
    from nax_app.cli.remote.login import sign_out

    sign_out(server)


@_command(ANSWERING)
def inbox(
    everything: Annotated[
        bool, typer.Option("--all", help=("List every step that you can read, whether it is waiting or has ended."))
    ] = False,
    answered: Annotated[bool, typer.Option("--answered", help="List the steps that you have answered.")] = False,
    overdue: Annotated[
        bool, typer.Option("--overdue", help=("List only the steps that are past their deadline."))
    ] = False,
    limit: Annotated[int, typer.Option(min=1, max=200, help="How many to list.")] = 20,
    offset: Annotated[int, typer.Option(min=0, help="How many to skip.")] = 0,
    as_json: AsJson = False,
    server: Server = None,
) -> None:
    """List what is waiting on you."""
    from nax_app.cli.remote import commands

    commands.inbox(server, commands.wanted(everything, answered, overdue, limit, offset), as_json)


@_command(ANSWERING)
def show(target: Target, as_json: AsJson = False, server: Server = None) -> None:
    """Show what a step asks and how to answer it, or a run's timeline."""
    from nax_app.cli.remote import commands

    commands.show(server, target, as_json)


@_command(ANSWERING)
def respond(
    target: Target,
    reply: Annotated[
        list[str] | None, typer.Argument(help="A command as in a comment: approve Only the README")
    ] = None,
    operator: Annotated[bool, typer.Option("--operator", help="Answer on the server's host, with no sign-in.")] = False,
    as_json: AsJson = False,
    server: Server = None,
) -> None:
    """Answer a waiting step, stop or retry a run, or override its wait."""
    typed = " ".join(reply or ())
    if operator:
        if as_json:
            raise CliError("--json does not go with --operator.", USAGE)
        from nax_app.cli.host import respond as respond_as_operator

        respond_as_operator(target, typed)
        return
    from nax_app.cli.remote import commands

    commands.respond(server, target, typed, as_json)


class _JobCommand(TyperCommand):
    """Leaves the arguments, `--help` included, to the parser that the action uses."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        raise typer.Exit(job_commands.main([str(self.name), *args]))


class _StartCommand(_JobCommand):
    """In an Actions job, `start` speaks for the job unless it is given `--repo`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        in_a_job = os.environ.get("GITHUB_ACTIONS") or os.environ.get("ACTIONS_ID_TOKEN_REQUEST_URL")
        if in_a_job and not any(arg.partition("=")[0] == "--repo" for arg in args):
            return super().parse_args(ctx, args)
        return TyperCommand.parse_args(self, ctx, args)


@app.command(cls=_StartCommand, rich_help_panel=ANSWERING)
@reporting_errors
def start(
    flow: Annotated[str, typer.Argument(help="The flow's folder name.")],
    repo: Annotated[str, typer.Option(metavar="OWNER/NAME", help="The repository that has the flow.")],
    issue: Annotated[int, typer.Option(min=1, help="The issue or pull request to start it on.")],
    context: Annotated[
        list[str] | None, typer.Argument(help=("The text that would follow the flow's name in /nax run."))
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="KEY=VALUE", help="An input of the run. May be repeated.")
    ] = None,
    request_id: Annotated[
        str | None, typer.Option(help=("An id of your choice. Repeating the command with it starts no second run."))
    ] = None,
    as_json: AsJson = False,
    server: Server = None,
) -> None:
    """Start a flow as yourself. In an Actions job, leave out --repo to start it as the job."""
    from nax_app.cli.remote import commands

    commands.start(server, repo, issue, flow, " ".join(context or ()), inputs or [], request_id, as_json)


for _name, _job_command in job_commands.COMMANDS.items():
    if _name != "start":
        app.command(_name, cls=_JobCommand, help=_job_command.summary, rich_help_panel=IN_JOB)(lambda: None)
