"""Puts text from users and agents into GitHub Markdown so that it stays text."""

import re
from datetime import UTC, datetime

_BREAK = "\u200b"
# A zero-width space after each of these disables it, inside or outside code, and is invisible to the reader.
_ACTIVE = re.compile(
    r"""
      @(?=-*\w)           # a mention
    | <(?=[A-Za-z/!?])    # HTML, and so the App's markers
    | &(?=\#|\w{1,32};)   # an entity that could spell either
    | \[(?=[ xX]\]|!)     # a checkbox, or an alert like the App's own
    | (?:``|~~)(?=[`~](?![\w+\#-]{0,20}[ ]*(?:\n|$))[^`~])  # a code fence, when it would hide the rest of its line
    | \](?=[(:])          # an image, a link that hides its address, or a definition that hides text
    | \#(?=\d)            # a cross-reference
    """,
    re.VERBOSE,
)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
ELLIPSIS = "…"


def printable(text: str) -> str:
    """Remove control characters, which can control a terminal or reorder what is shown."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


def inert(text: str) -> str:
    return _ACTIVE.sub(rf"\g<0>{_BREAK}", printable(text))


def plain_text(markdown: str) -> str:
    """Prepare text for places that render no Markdown, where the zero-width spaces would only get in the way."""
    return markdown.replace(_BREAK, "")


def for_a_terminal(markdown: str) -> str:
    """Remove the App's own HTML, which a terminal cannot show. HTML from anyone else stays escaped."""
    return printable(re.sub(r"<!-- nax.*?-->|<summary>.*?</summary>|</?(details|sub)>", "", markdown)).strip()


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + ELLIPSIS


def inline(text: str, limit: int = 500) -> str:
    return clip(inert(" ".join(text.split())), limit)


def quote(text: str, limit: int) -> str:
    """A block quote. Whatever the text leaves open, such as a code fence, ends with the quote."""
    lines = inert(text[: limit + 1]).strip("\n").split("\n")
    return clip("\n".join(f"> {line}".rstrip() for line in lines), limit)


def code(text: str) -> str:
    text = printable(" ".join(text.split()))
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str) -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}\n{printable(text)}\n{ticks}"


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def listed(words: list[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def mentions(names: list[str]) -> list[str]:
    """Mention logins and teams, which the flow loader or GitHub has already checked."""
    return [f"@{name}" for name in {name.lower(): name for name in names}.values()]


def moment(at: datetime) -> str:
    return at.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
