"""Reads the outputs that an agent wrote to `NAX_OUTPUT_FILE`.

The server holds keys and values to the same rules, but would refuse the whole report, with the other agents' results.
"""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from nax_app.runner.plain_text import one_line
from nax_app.runner.protocol import OUTPUT_KEY

_FILE_BYTES = 256 * 1024
_EXAMPLE = 'Write one JSON object, such as `{"risk": "low"}`'


class InvalidOutputFile(Exception):
    pass


def read(path: Path) -> dict[str, str]:
    """Return each value as text: a string as it is, and anything else as its JSON."""
    if not os.path.lexists(path):
        return {}
    if not path.is_file() or path.stat().st_size > _FILE_BYTES:
        raise InvalidOutputFile(f"Its output file is not a plain file of at most {_FILE_BYTES // 1024} KB.")
    try:
        content = path.read_bytes()  # `json` tells UTF-8 from UTF-16, and drops a byte order mark
        written = json.loads(content, parse_constant=_refuse)
        if not isinstance(written, dict):
            raise _invalid(f"It holds JSON that is not an object. {_EXAMPLE}")
        digits = json.loads(content, parse_float=str)  # so that 1.10 stays 1.10
        return {key: _text(key, digits[key] if isinstance(value, float) else value) for key, value in written.items()}
    except (ValueError, RecursionError) as error:
        raise _invalid(f"Invalid JSON: {error}. {_EXAMPLE}") from None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number that JSON allows")


def _text(key: str, value: object) -> str:
    if not re.fullmatch(OUTPUT_KEY, key):
        shown = one_line(key[:70].encode(errors="replace").decode())
        raise _invalid(f"The key `{shown}` may hold only letters, digits, `-` and `_`, 64 at most")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if "\0" in text:
        raise _invalid(f"`{key}` must not hold a NUL character")
    return text.encode(errors="replace").decode()  # JSON can hold half of a character, and UTF-8 cannot


def _invalid(why: str) -> InvalidOutputFile:
    return InvalidOutputFile(f"Its output file is invalid. {why}.")
