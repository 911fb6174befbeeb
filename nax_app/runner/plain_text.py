"""Makes what an agent or git printed fit for one line of a log."""

import re

_TERMINAL_CODE = re.compile(r"(?:\x1b\[|\x9b)[0-?]*[ -/]?[@-~]\x0f?|\x1b(?:[()][0-2AB]|[78=>DEMc])")
_LINK_OR_TITLE = re.compile(r"\x1b\](?:8;;|\d+;)?([^\x07\x1b\n]*)(?:\x07|\x1b\\)")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: str) -> str:
    """Remove line breaks, colours and control characters, which can control a terminal or reorder what is shown."""
    text = _LINK_OR_TITLE.sub(lambda code: f"({code[1]}) " if code[1] else "", _TERMINAL_CODE.sub("", text))
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"\r{0,2}\n|\r", " ", text))


def shortened(text: str, limit: int) -> str:
    """Keep about `limit` characters, half from each end, since an error's cause often comes last."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} [… {len(text) - 2 * half:,} characters left out …] {text[-half:]}"
