"""Prints to the terminal. Control characters are removed from all text, since users and agents write much of it."""

import json
import os
import re
from collections.abc import Iterable, Mapping

import typer
from pydantic import BaseModel
from rich.console import Console, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from nax_app.cli.errors import USAGE, CliError
from nax_app.core.flows.names import ID_PATTERN
from nax_app.core.rules.answers import are_numbered
from nax_app.text.markdown import FORMATTING_BUDGET, for_a_terminal, formatting_cost, plain_text, printable

_WIDEST = 100


def typed(text: str) -> str:
    """Replace the undecodable bytes in an argument or a line of input, since they could not be saved."""
    return os.fsencode(text).decode(errors="replace")


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def say(text: str | None, style: str = "") -> None:
    """Lines are left for the terminal to wrap, so that a command can be copied whole."""
    if text:
        line = plain(text, style)
        line.highlight_regex(r"`[^`\n]+`|nax-app resume .*", "cyan")
        Console().print(line, soft_wrap=True)


def log(line: str) -> None:
    Console(stderr=True).print(plain(f"  {line}", "dim"), soft_wrap=True)


def rows(cells: Iterable[tuple[str, ...]]) -> None:
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(style="cyan", overflow="fold")
    for row in cells:
        while len(table.columns) < len(row):
            table.add_column(overflow="fold")
        table.add_row(*map(plain, row))
    if table.row_count:
        Console().print(table)


def framed(title: str, text: str | None) -> None:
    if text and text.strip():
        _print_panel(plain(text.strip("\n")), title, "blue")


def show_markdown(markdown: str, title: str | None = None, color: str = "blue") -> None:
    """Render Markdown as GitHub would, in a frame if it has a title. What would take too long is printed as it is."""
    from rich.markdown import Markdown

    text = for_a_terminal(markdown)
    if formatting_cost(text) > FORMATTING_BUDGET:
        say(title, f"bold {color}")
        typer.echo(plain_text(text))
        return
    rendered = Markdown(text)
    if title:
        _print_panel(rendered, title, color)
    else:
        Console().print(rendered)


def _print_panel(body: RenderableType, title: str, color: str) -> None:
    console = Console()
    width = min(console.width, _WIDEST)
    console.print(Panel(body, title=plain(title), title_align="left", border_style=color, width=width))


def show_origin(context: str | None, inputs: Mapping[str, str]) -> None:
    framed("Context", context)
    # A value's further lines are indented, so that none can pass for another input.
    framed("Inputs", "\n".join("\n    ".join(f"{key}: {value}".splitlines()) for key, value in inputs.items()))


def show_result(title: str, text: str, where_whole: str | None) -> None:
    """Show a text that is up for approval. It is not rendered as Markdown, which could hide part of it."""
    framed(title, text or "(empty)")
    say(where_whole and f"This is shortened. All of it is {where_whole}", "yellow")


def show_options(options: list[tuple[str, str]]) -> None:
    """Each option is a value and its label."""
    numbered = are_numbered([value for value, _ in options])
    rows((str(number) if numbered else "-", *option) for number, option in enumerate(options, start=1))


def show_checklist(items: Iterable[tuple[int, bool, str]]) -> None:
    rows((str(number), "[x]" if checked else "[ ]", text) for number, checked, text in items)


def print_json(body: BaseModel) -> None:
    # Unlike pydantic's encoder, this one escapes every terminal control character.
    typer.echo(json.dumps(body.model_dump(mode="json"), indent=2))


def inputs_in(pairs: list[str]) -> dict[str, str]:
    """Read the values of `--input`."""
    inputs: dict[str, str] = {}
    for pair in map(typed, pairs):
        key, equals, value = pair.partition("=")
        if not equals or not re.fullmatch(ID_PATTERN, key):
            raise CliError(f"`--input {pair}` is not KEY=VALUE with a key of letters, digits, `-` and `_`.", USAGE)
        if key in inputs:
            raise CliError(f"The input `{key}` is given twice. Keep one.", USAGE)
        inputs[key] = value
    return inputs
