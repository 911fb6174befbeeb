"""Builds an answer to an ask by prompting. Each part is checked as it is typed, and asked again if refused."""

from collections.abc import Callable
from typing import TypeVar

from rich.console import Console

from nax_app.cli import console
from nax_app.core import forms
from nax_app.core.commands import Command, Verb
from nax_app.core.flows.approval import FormField
from nax_app.core.refusals import Refusal
from nax_app.core.rules import answers
from nax_app.core.rules.events import ACTION_OF_VERB, Answer
from nax_app.core.state.results import as_text
from nax_app.core.state.visits import Ask
from nax_app.text import local, usage
from nax_app.text.markdown import listed

T = TypeVar("T")

LATER = "later"
_VERB_OF_ACTION = {action: verb for verb, action in ACTION_OF_VERB.items()}
_LABELS: dict[Verb, str] = {
    "approve": "Note (optional)",
    "submit": "Note (optional)",
    "check": "Items to tick (numbers with commas, or all)",
    "answer": "Your answer",
    "changes": "What should change",
    "reject": "Why",
    "stop": "Why (optional)",
}


def answer_for(ask: Ask) -> Answer | None:
    """Return None if the person chooses to answer later."""
    verbs = [_VERB_OF_ACTION[action] for action in answers.offered_actions(ask)]
    if len(ask.checked) == len(ask.approval.required or ()) and "check" in verbs:
        verbs.remove("check")
    # Enter alone may lead to further questions, but never lets a step pass.
    leads_on = verbs[0] in ("choose", "check", "answer") or ask.approval.fields
    picked = pick([*verbs, LATER], verbs[0] if leads_on else None)
    verb = next((verb for verb in verbs if verb == picked), None)
    if verb is None:
        return None
    if verb == "choose":
        return _choice(ask)
    if verb == "submit" and ask.approval.fields:
        return _form(ask.approval.fields)
    withheld = verb == "approve" and ask.approval.mode == "approve"
    return _prompt_for_answer("Note (optional; later steps do not get it)" if withheld else _LABELS[verb], verb, ask)


def pick(words: list[str], default: str | None = None) -> str:
    """Prompt for one of the words. Any unambiguous prefix is accepted."""
    while True:
        typed = _line(f"\nWhat now? {' / '.join(words)}", default).lower() or default or ""
        matches = [word for word in words if word.startswith(typed)]
        if len(matches) == 1:
            return matches[0]
        console.say(f"Type {listed(words, 'or')}.", "red")


def _choice(ask: Ask) -> Answer:
    chosen = _prompt_for_answer("Options (with commas)" if ask.approval.multiple else "Option", "choose", ask)
    if chosen.note:
        return chosen
    return _until_accepted(
        "Note (optional)", lambda note: answers.understand(Answer("select", chosen.value, note), ask)
    )


def _form(fields: list[FormField]) -> Answer:
    while True:
        values = {field.key: _value(field) for field in fields}
        console.rows((key, as_text(value)) for key, value in values.items())
        if pick(["submit", "redo"]) == "submit":
            return Answer("submit", values)


def _value(field: FormField) -> forms.FieldValue:
    label = usage.describe_field(field) if field.label else f"{field.key}: {usage.describe_field(field)}"
    while True:
        try:
            return forms.check({field.key: _line(label, as_text(field.default))}, [field])[field.key]
        except Refusal as refusal:
            console.say(refusal.details["problems"][field.key], "red")


def _prompt_for_answer(label: str, verb: Verb, ask: Ask) -> Answer:
    def accept(text: str) -> Answer:
        answer = answers.understand(Command(verb, text), ask)
        if verb == "check":  # the core takes items by number, and gives them back by name
            items = enumerate(ask.approval.required or (), start=1)
            return Answer("check", [number for number, item in items if item in answer.value])
        # The core turns a number into an option, and must not do that twice.
        return Answer("answer", note=text) if verb == "answer" else answer

    return _until_accepted(label, accept)


def _until_accepted(label: str, accept: Callable[[str], T]) -> T:
    while True:
        try:
            return accept(_line(label))
        except Refusal as refusal:
            console.say(local.explain(refusal), "red")


def _line(label: str, default: str | None = None) -> str:
    prompt = console.plain(label, "bold") + console.plain(f" [{default}]" if default else "", "cyan") + " > "
    return console.typed(Console(soft_wrap=True).input(prompt)).strip()
