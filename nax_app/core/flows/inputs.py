"""The inputs that a flow declares: their keys, and the check of the values that a start gives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import re2  # type: ignore[import-untyped]
from pydantic import Field

from nax_app.core import forms, limits
from nax_app.core.flows.approval import FormField, OneLine
from nax_app.core.refusals import Refusal
from nax_app.core.spelling import fold


class FlowInput(FormField):
    pattern: Annotated[str, Field(min_length=1, max_length=limits.PATTERN_CHARACTERS)] | None = None
    example: OneLine | None = None

    @property
    def must_be_given(self) -> bool:
        return self.required and not self.default


@dataclass(frozen=True)
class Given:
    """What a start gives: values by key, and the text that a person typed after the flow's name."""

    values: Mapping[str, str] = field(default_factory=dict)
    typed: str = ""
    trailer: str = ""  # what was cut from `typed` as a mail client's


def read(declared: list[FlowInput], given: Given) -> tuple[dict[str, str], dict[str, str]]:
    """Return each input's value as a workflow gets it, and by key what is wrong. Values count only if nothing is."""
    values, problems = forms.parse(given.typed, declared, given.trailer)
    for key, value in given.values.items():
        if values.setdefault(fold(key), value) != value:
            problems[key] = "It is given twice. Keep one."
    by_key = {fold(one.key): one for one in declared}
    for key, value in values.items():
        if key in by_key and value.strip():
            try:
                _check_value(by_key[key], value)
            except ValueError as error:
                problems[by_key[key].key] = str(error)
    try:
        checked = forms.check(values, declared, problems)
    except Refusal as refusal:
        return {}, refusal.details["problems"]
    return {key: forms.as_text(value) for key, value in checked.items()}, {}


def mistakes(declared: FlowInput) -> Iterator[tuple[tuple[str], str]]:
    """Check what an input has beyond a form's field."""
    if declared.pattern:
        if declared.type not in ("text", "number"):
            yield ("pattern",), f"`pattern` does nothing for a `{declared.type}`. Remove it."
            return
        try:
            _compiled(declared.pattern)
        except ValueError as error:
            yield ("pattern",), str(error)
            return
    for key, value in {"default": declared.default, "example": declared.example}.items():
        try:
            if value and isinstance(value, str):
                _check_value(declared, value)
        except ValueError as error:
            yield (key,), f"The {key} does not fit: {error}"


def _check_value(declared: FlowInput, value: str) -> None:
    if len(value) > limits.INPUT_CHARACTERS:
        raise ValueError(f"It is over the limit of {limits.INPUT_CHARACTERS:,} characters.")
    if value.splitlines() != [value] or "\x00" in value:
        raise ValueError("It must be one line of text.")
    text = forms.as_text(forms.convert(declared, value))
    if declared.pattern and not _compiled(declared.pattern).fullmatch(text):
        raise ValueError(f"It must match the pattern `{declared.pattern}`.")


def _compiled(pattern: str) -> Any:
    """RE2 never backtracks, so a match takes at most the program's size times the value's length."""
    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 256 * 1024
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        why = error.args[0].decode(errors="replace")
        raise ValueError(
            f"`pattern` cannot be used: {why}. Write it in RE2's syntax, which has no lookaround or backreferences."
        ) from None
    if compiled.programsize > limits.PATTERN_INSTRUCTIONS:
        raise ValueError("`pattern` repeats too much to be checked quickly. Write `+` or `*` for a large count.")
    return compiled
