"""The options that `optionsFrom` makes of a step's output, and which of them were chosen.

The items are an agent's words, so each option's value is its number. No item can then spell a command, hold a comma
between choices, or be taken for the option `stop`.
"""

import json
from typing import Any

from nax_app.core import limits
from nax_app.core.flows import references
from nax_app.core.flows.approval import Option
from nax_app.core.flows.flow import HumanStep
from nax_app.core.state import results
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask, Offered

_LABEL_CHARACTERS = 200
_LABEL_KEYS = ("label", "title", "value", "id")
_VALUE_KEYS = ("value", "id", "label", "title")


def read(run: Run, reference: str) -> list[Offered]:
    """Return the items of the list, or raise `Unresolved` if nobody could choose from it."""

    def unfit(problem: str) -> results.Unresolved:
        return results.Unresolved(f"`optionsFrom: {reference}` {problem}")

    try:
        items = json.loads(results.fill(reference, run))
    except (ValueError, RecursionError):
        items = None
    if not isinstance(items, list):
        raise unfit('is not a JSON list. Have the step write one, such as `["a", "b"]`.')
    if not items:
        raise unfit(f"is an empty list. To skip this step then, add `if: {reference} != []`.")
    if len(items) > limits.OPTIONS:
        raise unfit(f"has {len(items)} items, and the limit is {limits.OPTIONS}. Have the step write fewer.")
    offered = []
    for number, item in enumerate(items, start=1):
        if (value := _named(item, _VALUE_KEYS)) is None:
            raise unfit(f"cannot show item {number}. Each must be text, or an object with a `title` or a `value`.")
        whole = json.dumps(item, ensure_ascii=False)
        if len(whole) > limits.OPTION_CHARACTERS:
            raise unfit(f"has over {limits.OPTION_CHARACTERS} characters in item {number}. Have the step shorten it.")
        offered.append(Offered(value=_encodable(value), whole=_encodable(whole)))
    return offered


def options_for(offered: list[Offered]) -> list[Option]:
    return [Option(value=str(number), label=_label(item)) for number, item in enumerate(offered, start=1)]


def details(offered: list[Offered]) -> str | None:
    """Return what the labels leave out, because a person must be able to read all that a choice passes on."""
    described = []
    for number, item in enumerate(offered, start=1):
        content, label = json.loads(item.whole), _label(item)
        if isinstance(content, dict):
            lines = [f"- {_one_line(key)}: {_one_line(value)}" for key, value in content.items() if value != label]
        else:
            lines = [f"- {text}"] if (text := _one_line(content)) != label else []
        if lines:
            described.append("\n".join([f"Option {number}: {label}", *lines]))
    return "\n\n".join(described) or None


def numbered(ask: Ask, numbers: list[str]) -> list[Offered]:
    return [ask.offered[int(number) - 1] for number in numbers]


def chosen(ask: Ask) -> list[str]:
    """Return the numbers that were chosen, which are none if the ask ended in another way."""
    picks = ask.responses[-1].value if ask.artifact and ask.artifact.status == "approved" else None
    return picks if ask.offered and isinstance(picks, list) else []


def steps_choosing_from(run: Run, step_id: str) -> list[HumanStep]:
    return [
        step
        for step in run.flow.steps
        if isinstance(step, HumanStep) and references.step_of_output(step.approval.options_from or "") == step_id
    ]


def choice_from(run: Run, step_id: str, chooser: HumanStep) -> Ask | None:
    """Return the decision about the step's latest list. One about an earlier list says nothing of this one."""
    ask = None if run.was_skipped(chooser.id) else results.latest_decision(run, chooser.id)
    listed_in = max((job.number for job in run.jobs if job.step_id == step_id), default=0)
    return ask if ask and ask.number > listed_in else None


def _named(item: Any, keys: tuple[str, ...]) -> str | None:
    names = [item.get(key) for key in keys] if isinstance(item, dict) else [item]
    return next((str(name) for name in names if type(name) in (str, int) and str(name).strip()), None)


def _label(item: Offered) -> str:
    label = _one_line(_named(json.loads(item.whole), _LABEL_KEYS))
    return label if len(label) <= _LABEL_CHARACTERS else f"{label[: _LABEL_CHARACTERS - 1]}…"


def _one_line(value: Any) -> str:
    """A line break would let one item pass for the start of another."""
    return " ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split())


def _encodable(text: str) -> str:
    """JSON can hold half of a character, which nothing could store."""
    return text.encode(errors="replace").decode()
