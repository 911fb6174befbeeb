"""Reads the question that an agent wrote to `NAX_ASK_FILE`.

The server holds it to the same rules, but would refuse the whole report, with the other agents' results in it.
"""

import json
from pathlib import Path

from nax_app.runner.plain_text import one_line
from nax_app.runner.protocol import QUESTION_CHARACTERS, AskFile

_FILE_BYTES = 256 * 1024
_OPTIONS, _OPTION_CHARACTERS, _SESSION_CHARACTERS = 20, 200, 1000


class InvalidAskFile(Exception):
    pass


def read(path: Path) -> AskFile:
    if not path.is_file() or path.stat().st_size > _FILE_BYTES:
        raise InvalidAskFile(
            f"The agent's question file (NAX_ASK_FILE) is not a plain file of at most {_FILE_BYTES // 1024} KB."
        )
    try:
        asked = json.loads(path.read_text("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError) as error:
        raise _invalid(f"Invalid JSON: {error}") from None
    if not isinstance(asked, dict):
        raise _invalid("It must be a JSON object with a `question`")
    if unknown := sorted(asked.keys() - AskFile.__required_keys__):
        raise _invalid(f"`{one_line(unknown[0][:60])}`: The only keys are `question`, `options` and `session`")
    options, session = asked.get("options"), asked.get("session")
    if options is not None and (not isinstance(options, list) or len(options) > _OPTIONS):
        raise _invalid(f"`options`: It must be a list of at most {_OPTIONS} texts")
    if isinstance(session, str) and "\0" in session:
        raise _invalid("`session`: It must not hold a NUL character")
    return {
        "question": _text("question", asked.get("question"), 1, QUESTION_CHARACTERS),
        "options": options and [_text("options", option, 1, _OPTION_CHARACTERS) for option in options],
        "session": None if session is None else _text("session", session, 0, _SESSION_CHARACTERS),
    }


def _text(key: str, value: object, shortest: int, longest: int) -> str:
    if not isinstance(value, str) or not shortest <= len(value.strip()) <= longest:
        raise _invalid(f"`{key}`: A text of {shortest} to {longest:,} characters is needed")
    return value.strip().encode(errors="replace").decode()  # JSON can hold half of a character, and UTF-8 cannot


def _invalid(why: str) -> InvalidAskFile:
    return InvalidAskFile(f"The agent's question file (NAX_ASK_FILE) is invalid. {why}.")
