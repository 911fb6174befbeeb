"""How commands speak to the terminal."""

import json

import typer
from pydantic import BaseModel


def show_markdown(markdown: str, title: str | None = None, color: str = "blue") -> None:
    """As GitHub would show it, in a frame if it has a title."""
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.panel import Panel
    from rich.text import Text

    from nax_app.text.markdown import for_a_terminal

    rendered = Markdown(for_a_terminal(markdown))
    console = Console()
    width = min(console.width, 100)
    console.print(
        Panel(rendered, title=Text(title), title_align="left", border_style=color, width=width) if title else rendered
    )


def print_json(body: BaseModel) -> None:
    # Unlike pydantic's encoder, this one escapes every terminal control character.
    typer.echo(json.dumps(body.model_dump(mode="json"), indent=2))
