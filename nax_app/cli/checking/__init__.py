"""Commands that find a mistake before a run does."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nax_app.cli import server

commands = typer.Typer()

PANEL = "Writing flows"


@commands.command(rich_help_panel=PANEL)
def validate(
    folder: Annotated[
        Path, typer.Argument(help="The top folder of a repository.", exists=True, file_okay=False)
    ] = Path(),
) -> None:
    """Check the settings and flows, and the workflows that they name. It needs no server."""
    from nax_app.cli.checking import offline

    offline.validate(folder)


@commands.command(rich_help_panel=PANEL)
def graph(flow: Annotated[str, typer.Argument(help="The flow's folder name.")]) -> None:
    """Print a flow of the current folder as a Mermaid diagram."""
    from nax_app.cli.checking import offline

    offline.graph(flow)


@commands.command(rich_help_panel=PANEL)
def schema(
    kind: Annotated[Literal["flow", "settings"], typer.Argument(help="A flow file, or .github/nax.yml.")],
) -> None:
    """Print a JSON Schema, with which an editor completes and checks a file."""
    import json

    from nax_app.core.flows.schemas import flow_schema, settings_schema

    print(json.dumps(flow_schema() if kind == "flow" else settings_schema(), indent=2))


@commands.command(rich_help_panel=server.PANEL)
def doctor(
    repo: Annotated[str | None, typer.Argument(help="owner/name, to check that repository too.")] = None,
) -> None:
    """Check the server's settings and the App on GitHub, and say how to fix what is wrong."""
    from nax_app.cli.checking import on_the_host

    on_the_host.doctor(repo)
