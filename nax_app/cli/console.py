"""How commands speak to the terminal."""

from typing import NoReturn

import typer


def fail(message: str, code: int = 1) -> NoReturn:
    typer.echo(f"nax-app: {message}", err=True)
    raise typer.Exit(code)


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
