"""What may be answered to an ask, and what a typed command means for it."""

import re
from typing import Any

from nax_app.core import forms, limits
from nax_app.core.commands import Command, Verb
from nax_app.core.events import Answer
from nax_app.core.flows.approval import STOP, Approval, Mode
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.run import Action, Ask
from nax_app.core.spelling import fold, plain

ACTION_OF_VERB: dict[Verb, Action] = {
    "approve": "approve",
    "choose": "select",
    "check": "check",
    "submit": "submit",
    "answer": "answer",
    "reject": "reject",
    "changes": "request_changes",
    "stop": "stop",
}
_ACTIONS_OF_MODE: dict[Mode, tuple[Action, ...]] = {
    "approve": ("approve",),
    "approve-or-edit": ("approve",),
    "choose": ("select",),
    "checklist": ("check", "approve"),
    "input": ("submit",),
    "review": ("submit",),
}


def offered_actions(ask: Ask) -> tuple[Action, ...]:
    if ask.question:
        return ("answer", "stop")
    changes: tuple[Action, ...] = ("request_changes",) if ask.approval.on_request_changes else ()
    return (*_ACTIONS_OF_MODE[ask.approval.mode], *changes, "reject", "stop")


def are_numbered(options: list[str]) -> bool:
    """Options can be picked by position unless a number could also be one of them."""
    return not any(option.isdecimal() for option in options)


def action_of(given: Answer | Command) -> Action:
    return ACTION_OF_VERB[given.verb] if isinstance(given, Command) else given.action


def understand(given: Answer | Command, ask: Ask) -> Answer:
    """The answer with its value checked and in its one stored form. Raises a refusal otherwise."""
    action = action_of(given)
    if action not in offered_actions(ask):
        raise Refusal(Reason.INVALID_ACTION)
    check_length(given.text if isinstance(given, Command) else f"{given.note or ''}{given.value or ''}")
    answer = _read(given, ask) if isinstance(given, Command) else given
    value, note = answer.value, (answer.note or "").strip() or None
    match action:
        case "select":
            value = _checked_options(value, ask.approval)
        case "check":
            value = _checked_items(value, ask.approval.required or [])
        case "submit" if ask.approval.fields:
            value = forms.check(_expect(value, dict, "an object with the form's fields"), ask.approval.fields)
        case "submit" | "answer":
            value, note = None, _free_text(value, note, ask)
        case "reject" | "request_changes" if len(note or "") < limits.REASON_MIN_CHARACTERS:
            raise Refusal(Reason.REASON_REQUIRED, action=action)
        case _:
            value = None
    return Answer(action, value, note)


def check_length(note: str | None) -> None:
    if len(note or "") > limits.NOTE_CHARACTERS:
        raise Refusal(Reason.NOTE_TOO_LONG)


def _invalid(problem: str) -> Refusal:
    return Refusal(Reason.INVALID_VALUE, problems={"value": problem})


def _expect(value: Any, kind: type, described: str) -> Any:
    if not isinstance(value, kind):
        raise _invalid(f"The value must be {described}.")
    return value


def _read(command: Command, ask: Ask) -> Answer:
    action = ACTION_OF_VERB[command.verb]
    if action == "select":
        return _read_choice(command.text, ask.approval)
    if action == "check":
        typed = fold(command.text.partition("\n")[0]).rstrip(" .!")
        return Answer(
            action, "all" if typed == "all" else re.findall(r"[^\s,]+", typed.replace(" and ", ","))
        )
    if action == "submit" and ask.approval.fields:
        return Answer(action, forms.read(command.text, ask.approval.fields))
    return Answer(action, note=command.text)


def _read_choice(text: str, approval: Approval) -> Answer:
    options = [option.value for option in approval.options or ()]
    chosen: list[str] = []
    while found := _leading_option(text, options):
        chosen.append(found[0])
        text = found[1]
        if not plain(text).lstrip(" ").startswith(","):
            # "a b" or "a or b" may mean two options, and a note would hide the second.
            extra = _leading_option(re.sub(r"^\s*(and|or|&)\s", "", text.partition("\n")[0]), options)
            if extra and not extra[1].strip():
                raise _invalid("That names more than one option without a comma between them.")
            return Answer("select", chosen, text)
        text = text.lstrip()[1:]
    if chosen and not (approval.multiple and text.partition("\n")[0].strip()):
        return Answer("select", chosen, text)
    return Answer("select", [*chosen, *text.split()[:1]])  # checking it names the unknown option


def _leading_option(text: str, options: list[str]) -> tuple[str, str] | None:
    """The option that `text` starts with, and what follows it."""
    spellings = {plain(option): option for option in options}
    if are_numbered(options):
        spellings |= {str(number): option for number, option in enumerate(options, start=1)}
    for spelling in sorted(spellings, key=len, reverse=True):
        pattern = rf"""\s*["'`]?{re.escape(spelling)}["'`]?[.!:;]?(?=[\s,]|$)"""
        if match := re.match(pattern, plain(text), re.IGNORECASE):
            return spellings[spelling], text[match.end() :]
    return None


def _checked_options(value: Any, approval: Approval) -> list[str]:
    options = [option.value for option in approval.options or ()]
    chosen = [value] if isinstance(value, str) else _expect(value or [], list, "an option, or a list of them")
    listed = ", ".join(f"`{option}`" for option in options)
    if not chosen:
        raise _invalid(f"Name an option: {listed}.")
    for option in chosen:
        if option not in options:
            raise _invalid(f"`{str(option)[:60]}` is not an option. The options are {listed}.")
    if len(set(chosen)) > 1 and not approval.multiple:
        raise _invalid("This step takes one option.")
    if len(set(chosen)) > 1 and STOP in map(fold, chosen):
        raise _invalid("`stop` cannot be chosen together with another option.")
    return [option for option in options if option in chosen]


def _checked_items(value: Any, items: list[str]) -> list[str]:
    """The items meant by `all`, or by numbers and ranges that count from 1."""
    if value == "all":
        return items
    chosen: set[int] = set()
    for part in _expect(value or ["none"], list, "`all`, or a list of item numbers"):
        match = re.fullmatch(r"#?([0-9]{1,3})(?:-([0-9]{1,3}))?", str(part))
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not numbers or numbers[0] < 1 or numbers[-1] > len(items):
            raise _invalid(f"Give item numbers from 1 to {len(items)}, or `all`.")
        chosen.update(numbers)
    return [items[number - 1] for number in sorted(chosen)]


def _free_text(value: Any, note: str | None, ask: Ask) -> str | None:
    text = "\n\n".join(filter(None, (_expect(value or "", str, "text").strip(), note)))
    if not ask.question:
        return text or None
    if not text:
        raise _invalid("The answer is empty.")
    found = _leading_option(text, ask.question.options)
    return found[0] if found and not found[1].strip() else text
