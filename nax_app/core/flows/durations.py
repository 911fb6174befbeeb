"""Lengths of time as flows write them: `30m`, `1.5h`, `2 hours`, `7d`."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema

_UNITS = {
    "seconds": "s|secs?|seconds?",
    "minutes": "m|mins?|minutes?",
    "hours": "h|hrs?|hours?",
    "days": "d|days?",
    "weeks": "w|weeks?",
}
_DURATION = re.compile(r"([0-9]{1,7}(?:\.[0-9]+)?)\s*([A-Za-z]+)")
_LONGEST = timedelta(days=3650)


def span(text: str) -> timedelta:
    # A capital M could be months, so it is not read as minutes.
    if (match := _DURATION.fullmatch(text.strip())) and match[2] != "M":
        for unit, spellings in _UNITS.items():
            if re.fullmatch(spellings, match[2].lower()):
                length = timedelta(**{unit: float(match[1])})
                if timedelta(seconds=1) <= length <= _LONGEST:
                    return length
                raise ValueError(f"`{text}` must be between one second and ten years.")
    raise ValueError(f"`{text}` is not a length of time. Write a number and a unit: `30m`, `1.5h` or `7d`.")


def _checked(text: str) -> str:
    span(text)
    return text


Duration = Annotated[
    str,
    AfterValidator(_checked),
    WithJsonSchema({"type": "string", "pattern": f"^{_DURATION.pattern}$", "examples": ["30m", "24h", "7d"]}),
]
