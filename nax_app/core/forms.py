"""Reads and checks the values of an `input` form. Every mistake is reported at once, by field."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from nax_app.core.flows.approval import FormField
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.spelling import fold, plain, suggest

FieldValue = str | bool | int | float | list[str] | None

_YES, _NO = ("true", "yes", "y", "on"), ("false", "no", "n", "off")
_MOST_STRAYS = 10  # so that the reply to a pasted log stays short
_RUN_ON = re.compile(r"(?<=[\s,;])([\w-]++)\s*+[:=]")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`""")
_LINE = re.compile(r"(?:[-*] )?([\w-]+)\s*:\s*(.*)")
_PAIR_START = re.compile(r"""(?:^|(?<=[\s,]))([\w-]+) ?= ?("[^"]*"|'[^']*')?""")
_NUMBER = re.compile(r"(?:\+|(-))?([0-9]{1,18})?+(\.[0-9]{1,30})?(?<=[0-9])")
_NOT_A_NUMBER = "It must be a number such as `12` or `0.5`, with no commas or units."


class TypedFloat(float):
    """A number that remembers its digits until the answer is stored."""

    def __init__(self, digits: str) -> None:
        self.digits = digits


class _TypedInt(int):
    def __init__(self, digits: str) -> None:
        self.digits = digits


def read(text: str, fields: list[FormField], trailer: str = "") -> dict[str, FieldValue]:
    given, problems = parse(text, fields, trailer)
    return check(given, fields, problems)


def parse(text: str, fields: Sequence[FormField], trailer: str = "") -> tuple[dict[str, str], dict[str, str]]:
    """Return the values of `key: value` lines or `key=value` pairs, and the problems with how they are written.

    `trailer` is what was cut from the text as a mail client's.
    """
    keys = {fold(field.key) for field in fields}
    given: dict[str, str] = {}
    problems: dict[str, str] = {}
    for line in filter(None, map(str.strip, [*text.split("\n"), *_cut_by_mistake(trailer, text, keys)])):
        if line.startswith(("```", "~~~")):
            continue
        pairs = list(_pairs(line))
        if not pairs and len(problems) < _MOST_STRAYS:
            problems[line[:60]] = "This is not `key: value` or `key=value`."
        for key, value in pairs:
            if _unquoted(given.setdefault(fold(key), value)) != _unquoted(value):
                problems[key[:60]] = "It is given twice. Keep one."
    for key, value in given.items():
        # In `version: 2, notes: none`, the second field would become part of the first one's text.
        if not _QUOTED.fullmatch(plain(value)) and (
            swallowed := keys.intersection(_RUN_ON.findall(fold(value))) - given.keys()
        ):
            problems[key[:60]] = f"Put `{min(swallowed)}` on a line of its own, or quote the value if it is all one."
    return {key: _unquoted(value) for key, value in given.items()}, problems


def _cut_by_mistake(trailer: str, text: str, keys: set[str]) -> Iterator[str]:
    """Yield the pairs of each paragraph that gives a field which the text lacks, such as `From:` or `Date:`."""
    missing = keys - _keys_in(text)
    for paragraph in re.split(r"\n\s*\n", trailer):
        if found := missing & _keys_in(paragraph):
            missing -= found
            yield from filter(_keys_in, paragraph.split("\n"))


def _keys_in(text: str) -> set[str]:
    return {fold(key) for line in text.split("\n") for key, _ in _pairs(line.strip())}


def check(
    given: Mapping[str, Any], fields: Sequence[FormField], earlier: Mapping[str, str] | None = None
) -> dict[str, FieldValue]:
    problems = dict(earlier or {})
    unclaimed = {fold(key): value for key, value in given.items()}
    values: dict[str, FieldValue] = {}
    for field in fields:
        value = unclaimed.pop(fold(field.key), None)
        value = field.default if _is_blank(value) else value
        try:
            values[field.key] = None if _is_blank(value) else convert(field, value)
        except ValueError as error:
            problems[field.key] = str(error)
        if field.required and _is_blank(value):
            problems[field.key] = "It is required."
    for key in islice(unclaimed, _MOST_STRAYS):
        problems[key[:60]] = f"There is no such field. {suggest(key, (field.key for field in fields))}"
    if problems:
        raise Refusal(Reason.INVALID_VALUE, problems=problems)
    return values


def convert(field: FormField, value: Any) -> FieldValue:
    match field.type, value:
        case "text", str():
            return value
        case "number", str() | int() | float():
            return _number(plain(value).strip() if isinstance(value, str) else digits_of(value))
        case "number", _:
            raise ValueError(_NOT_A_NUMBER)
        case "boolean", str() | bool() if (word := fold(str(value)).strip().rstrip(".")) in _YES + _NO:
            return word in _YES
        case "boolean", _:
            raise ValueError("It must be `yes` or `no`.")
        case "select", str():
            return _option(field, value)
        case "multiselect", str() | list():
            items = value if isinstance(value, list) else plain(value).strip("[]").split(",")
            chosen = {_option(field, _unquoted(str(item).strip())) for item in items if not _is_blank(item)}
            if chosen:
                return [option for option in field.options or () if option in chosen]
            raise ValueError("It names no option.")
    raise ValueError("It must be text.")


def _number(typed: str) -> int | float:
    if not (match := _NUMBER.fullmatch(typed)):
        raise ValueError(_NOT_A_NUMBER)
    sign, whole, fraction = match.groups("")
    digits = f"{sign}{whole or 0}{fraction}"  # `+5` and `.5` are not numbers to a workflow's `fromJSON`
    return TypedFloat(digits) if fraction else _TypedInt(digits)


def as_text(value: FieldValue) -> str:
    if isinstance(value, list):
        return ",".join(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return digits_of(value)
    return value or "" if value is None or isinstance(value, str) else json.dumps(value)


def digits_of(number: int | float) -> str:
    """Return the number as it was typed if that is known, and without an exponent."""
    text = number.digits if isinstance(number, TypedFloat | _TypedInt) else repr(number)
    # A longer exponent is out of any field's range, and could expand to gigabytes.
    return f"{Decimal(text):f}" if re.search(r"[0-9][eE][+-]?[0-9]{1,2}$", text) else text


def digits_to_store(values: object) -> dict[str, str] | None:
    """Return the typed digits of those values that JSON would write differently, such as `1.10`."""
    items = values.items() if isinstance(values, dict) else ()
    typed = {key: value for key, value in items if isinstance(value, TypedFloat | _TypedInt)}
    return {key: value.digits for key, value in typed.items() if value.digits != repr(value)} or None


def _is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def _option(field: FormField, typed: str) -> str:
    for option in field.options or ():
        if fold(option) == fold(typed).strip():
            return option
    raise ValueError(f"`{typed.strip()[:60]}` is not an option. {suggest(typed, field.options or ())}")


def _pairs(line: str) -> Iterator[tuple[str, str]]:
    """Matches on plain punctuation, but cuts the values from the line as typed."""
    typed = plain(line)
    if match := _LINE.fullmatch(typed):
        yield match[1], line[match.start(2) :]
        return
    starts = list(_PAIR_START.finditer(typed))
    if starts and starts[0].start() == 0:
        for start, end in zip(starts, [*(later.start() for later in starts[1:]), None], strict=True):
            value = line[typed.index("=", start.end(1)) + 1 : end].strip()
            yield start[1], value[:-1] if end and plain(value[-1:]) == "," else value


def _unquoted(value: str) -> str:
    ends = plain(value[:1] + value[-1:])
    return value[1:-1] if len(value) > 1 and ends in ('""', "''", "``") else value
