"""How commands speak to the terminal."""

from typing import NoReturn

import typer


def fail(message: str, code: int = 1) -> NoReturn:
    typer.echo(f"nax-app: {message}", err=True)
    raise typer.Exit(code)
