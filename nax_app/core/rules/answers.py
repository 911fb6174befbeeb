"""What may be answered to an ask, and what a typed command means for it."""

import re
from typing import Any

from nax_app.core import forms, limits
from nax_app.core.commands import Command
from nax_app.core.flows.approval import STOP, Approval, Mode
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules.events import ACTION_OF_VERB, Answer, action_of
from nax_app.core.spelling import composed, fold, plain, spellings_of
from nax_app.core.state.visits import Action, Ask

_ACTIONS_OF_MODE: dict[Mode, tuple[Action, ...]] = {
    "approve": ("approve",),
    "approve-or-edit": ("approve",),
    "choose": ("select",),
    "checklist": ("check", "approve"),
    "input": ("submit",),
    "review": ("submit",),
}
_COMMA = re.compile(" *,")
_JOINER = re.compile(r"\s*(?:and|or|&|\+)\s", re.IGNORECASE)


def offered_actions(ask: Ask) -> tuple[Action, ...]:
    if ask.question:
        return ("answer", "stop")
    changes: tuple[Action, ...] = ("request_changes",) if ask.approval.on_request_changes else ()
    return (*_ACTIONS_OF_MODE[ask.approval.mode], *changes, "reject", "stop")


def are_numbered(options: list[str]) -> bool:
    """Options can be picked by position unless a number could also be, or start, one of them."""
    return not any(option.partition(" ")[0].isdecimal() for option in options)


def understand(given: Answer | Command, ask: Ask) -> Answer:
    """Check the answer's value and return the answer in its stored form, or raise a refusal."""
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
        return _read_choice(_with_commas(command.text) if ask.offered else command.text, ask.approval)
    if action == "check":
        line, _, note = command.text.partition("\n")
        typed = fold(line).rstrip(" .!")
        numbers = re.findall(r"[^\s,]+", typed.replace(" and ", ","))
        return Answer(action, "all" if typed == "all" else numbers, note)
    if action == "submit" and ask.approval.fields:
        return Answer(action, forms.read(command.text, ask.approval.fields, command.trailer))
    return Answer(action, note=command.text)


def _with_commas(text: str) -> str:
    """A first line with nothing but numbers is a list of them, whatever stands between them."""
    line, newline, rest = text.partition("\n")
    words = [word.removeprefix("#") for word in plain(line).rstrip(" .!\r").replace(",", " ").split()]
    numbers = [word for word in words if word.lower() not in ("and", "&", "+")]
    return ",".join(numbers) + newline + rest if numbers and all(map(str.isdecimal, numbers)) else text


class _OptionReader:
    """Finds options in a text by position, so that a long text is not copied for each one."""

    def __init__(self, text: str, options: list[str]) -> None:
        self.text = plain(text)
        spellings = {plain(spelling): option for option in options for spelling in spellings_of(option)}
        spellings |= {plain(option): option for option in options}
        if are_numbered(options):
            spellings |= {str(number): option for number, option in enumerate(options, start=1)}
        longest_first = sorted(spellings, key=len, reverse=True)
        self._options = [spellings[spelling] for spelling in longest_first]
        groups = "|".join(f"({re.escape(spelling)})" for spelling in longest_first) or "(?!)"
        self._pattern = re.compile(rf"""\s*+["'`]?(?:{groups})["'`]?[.!:;]?(?=[\s,]|$)""", re.IGNORECASE)

    def at(self, position: int) -> tuple[str, int] | None:
        """The option that starts there, and where it ends."""
        match = self._pattern.match(self.text, position)
        return (self._options[match.lastindex - 1], match.end()) if match and match.lastindex else None

    def hides_another(self, position: int, *, multiple: bool) -> bool:
        """Return whether the text that would become the note is more likely another option, as in "a or b"."""
        joiner = _JOINER.match(self.text, position)
        found = self.at(joiner.end() if joiner else position)
        if not found:
            return False
        end = found[1]
        on_this_line = "\n" not in self.text[position:end]
        alone = not self.text[end:].partition("\n")[0].strip()
        return alone or (on_this_line and bool(multiple or joiner or self.at(end)))


def _read_choice(text: str, approval: Approval) -> Answer:
    reader = _OptionReader(text, [option.value for option in approval.options or ()])
    chosen: list[str] = []
    position = 0
    while found := reader.at(position):
        chosen.append(found[0])
        comma = _COMMA.match(reader.text, found[1])
        position = comma.end() if comma else found[1]
        if not comma:
            break
    if chosen and reader.hides_another(position, multiple=approval.multiple):
        raise _invalid("That names more than one option. Put only commas between options.")
    rest = text[position:]
    list_goes_on = approval.multiple and reader.text.endswith(",", 0, position) and rest.partition("\n")[0].strip()
    if chosen and not list_goes_on:
        return Answer("select", chosen, rest)
    return Answer("select", [*chosen, *rest.split()[:1]])  # checking it names the unknown option


def _checked_options(value: Any, approval: Approval) -> list[str]:
    options = [option.value for option in approval.options or ()]
    chosen = [value] if isinstance(value, str) else _expect(value or [], list, "an option, or a list of them")
    listed = ", ".join(f"`{option}`" for option in options)
    if not chosen:
        raise _invalid(f"Name an option: {listed}.")
    same = {composed(option): option for option in options}
    chosen = [
        typed if typed in options or not isinstance(typed, str) else same.get(composed(typed), typed)
        for typed in chosen
    ]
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
    found = _OptionReader(text, ask.question.options).at(0)
    return found[0] if found and found[1] == len(text) else text
