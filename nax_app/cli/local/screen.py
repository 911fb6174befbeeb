"""What a local run puts on the terminal. All of it goes through `plain`, so no one's text can drive it."""

import os
from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from nax_app.core.flows.flow import HumanStep
from nax_app.core.rules import answers
from nax_app.core.state import record, results
from nax_app.core.state.run import Run, Status
from nax_app.core.state.visits import Ask
from nax_app.text import local, outcomes, usage
from nax_app.text.markdown import printable

_SHOWN_CHARACTERS = 20_000
_WIDEST = 100
_COLORS = {Status.AWAITING_HUMAN: "yellow", Status.FAILED: "red", Status.COMPLETED: "green"}


def typed(text: str) -> str:
    """An argument or a line of input, without the bytes that are not text and could not be saved."""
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


def show_standing(run: Run, *, driven: bool = False) -> None:
    say(f"\n{run.flow.name}: {local.standing(run, driven=driven)}", f"bold {_COLORS.get(run.status, '')}".strip())
    say(run.failure.cause if run.failure else None)
    say(f"Saved in {record.folder_of(run.id)}")
    say(None if driven else local.what_next(run))


def show_subject(run: Run, ask: Ask, texts: Mapping[str, str]) -> None:
    """All that there is to judge. Results are not rendered as Markdown, which could hide part of one."""
    say(f"\n{outcomes.title_of(run, ask)}", "bold yellow")
    step = run.step_of(ask)
    if isinstance(step, HumanStep):
        say(step.description)
        framed("Context", run.origin.context)
        framed("Inputs", "\n".join(f"{key}: {value}" for key, value in run.origin.inputs.items()))
        for earlier in filter(None, (results.latest_decision(run, wanted.step) for wanted in step.input)):
            framed(run.step_of(earlier).name, _decision(earlier))
    for item in ask.shown:
        text = texts[item.text.digest]
        framed(item.title, text[:_SHOWN_CHARACTERS] if text.strip() else "(empty)")
        if len(text) > _SHOWN_CHARACTERS:
            say(f"Cut to fit. All of it is in {record.folder_of(run.id)}/{item.path}", "yellow")
    if ask.question:
        framed(ask.question.agent, ask.question.text)
    say(ask.instructions and ask.instructions.strip())
    say(local.deadline(ask))
    show_choices(ask)


def show_choices(ask: Ask) -> None:
    approval = ask.approval
    options = [(option.value, option.label or "") for option in approval.options or ()]
    options += [(option, "") for option in (ask.question.options if ask.question else ())]
    numbered = answers.are_numbered([value for value, _ in options])
    rows((str(number) if numbered else "-", *option) for number, option in enumerate(options, start=1))
    items = enumerate(approval.required or (), start=1)
    rows((str(number), "[x]" if number in ask.checked else "[ ]", item) for number, item in items)
    rows((field.key, usage.describe_field(field)) for field in approval.fields or ())


def show_replies(run: Run, ask: Ask) -> None:
    say(f'\nAnswer with:  nax-app resume {run.id} --reply "…"')
    rows(local.replies_for(ask))


def _decision(ask: Ask) -> str:
    values = (ask.artifact.values if ask.artifact else None) or {}
    lines = (f"{key}: {results.as_text(value)}" for key, value in values.items())
    return "\n".join([local.outcome_of(ask), *lines, results.passed_on_note(ask) or ""])


def framed(title: str, text: str | None) -> None:
    if text and text.strip():
        console = Console()
        width = min(console.width, _WIDEST)
        body = plain(text.strip("\n"))
        console.print(Panel(body, title=plain(title), title_align="left", border_style="blue", width=width))
