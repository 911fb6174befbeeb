"""Shows a local run, and what it asks, in the terminal."""

from collections.abc import Mapping

from nax_app.cli.console import framed, rows, say, show_checklist, show_options, show_origin, show_result
from nax_app.core.excerpts import Excerpt
from nax_app.core.flows.flow import HumanStep
from nax_app.core.state import record, results
from nax_app.core.state.run import Run, Status
from nax_app.core.state.visits import Ask
from nax_app.text import local, outcomes, usage

_SHOWN_CHARACTERS = 20_000
_COLORS = {Status.AWAITING_HUMAN: "yellow", Status.FAILED: "red", Status.COMPLETED: "green"}


def show_status(run: Run, *, in_use: bool = False) -> None:
    say(
        f"\n{results.flow_title(run)}: {local.status_text(run, in_use=in_use)}",
        f"bold {_COLORS.get(run.status, '')}".strip(),
    )
    say(run.failure.cause if run.failure else None)
    say(f"Saved in {record.folder_of(run.id)}")
    say(None if in_use else local.what_next(run))


def show_subject(run: Run, ask: Ask, texts: Mapping[str, str]) -> None:
    """Show everything that the person needs in order to answer."""
    say(f"\n{outcomes.title_of(run, ask)}", "bold yellow")
    step = run.step_of(ask)
    if isinstance(step, HumanStep):
        say(step.description)
        show_origin(run.origin.context, run.origin.inputs)
        for earlier in filter(None, (results.latest_decision(run, wanted.step) for wanted in step.input)):
            framed(results.visit_title(run, earlier), _decision(earlier))
    for item in ask.shown:
        text, was_cut = Excerpt(texts[item.text.digest]).fit(_SHOWN_CHARACTERS)
        rest = f"in {record.folder_of(run.id)}/{item.path}" if was_cut else None
        show_result(item.title, text if text.strip() else "", rest)
    if ask.question:
        framed(ask.question.agent, ask.question.text)
    say(ask.instructions and ask.instructions.strip())
    say(local.deadline(ask))
    show_choices(ask)


def show_choices(ask: Ask) -> None:
    approval = ask.approval
    options = [(option.value, option.label or "") for option in approval.options or ()]
    options += [(option, "") for option in (ask.question.options if ask.question else ())]
    show_options(options)
    show_checklist((number, number in ask.checked, item) for number, item in enumerate(approval.required or (), 1))
    rows((field.key, usage.describe_field(field)) for field in approval.fields or ())


def show_replies(run: Run, ask: Ask) -> None:
    say(f'\nAnswer with:  nax-app resume {run.id} --reply "…"')
    rows(local.replies_for(ask))


def _decision(ask: Ask) -> str:
    values = ask.artifact.values_as_typed if ask.artifact else {}
    lines = (f"{key}: {results.as_text(value)}" for key, value in values.items())
    return "\n".join([local.outcome_of(ask), *lines, results.passed_on_note(ask) or ""])
