"""Finds the `/nax` command in a comment, as people really send comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from nax_app.core.refusals import Reason, Refusal
from nax_app.core.spelling import closest, fold

Verb = Literal[
    "run", "approve", "choose", "stop", "reject", "changes", "check", "submit", "answer", "delegate",
    "retry", "status", "help",
]  # fmt: skip
VERBS: tuple[Verb, ...] = get_args(Verb)

_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
_COMMAND = re.compile(rf"[\s{_INVISIBLE}]*/nax(?:[\s{_INVISIBLE}]+|$)(\S*)\s*(.*)", re.IGNORECASE)
_DRESSED_UP = re.compile(r"\s*(`{1,2}|\*{1,2}|_{1,2})/nax\s[^`*]*\1\.?\s*", re.IGNORECASE)
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_BARE_APPROVAL = re.compile(r"(lgtm|approved?|looks good( to me)?|ship it)[\s.!👍]*")
_MAIL_TRAILER = re.compile(
    r"^(?:On [^\n]{1,200}(?:\n[^\n]{0,200})?wrote:[ \t]*$"
    r"|[^\n>][^\n]{0,200}notifications@github\.com[^\n]{0,60}:[ \t]*$"
    r"|-{2,20} ?Original Message ?-{2,20}|_{20}"
    r"|\*?From:\*? [^\n]{1,200}\n\*?(?:Sent|Subject):"
    r"|-- $|Sent from my \w+$)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Command:
    verb: Verb
    text: str = ""  # all that follows the verb, as typed

    def split(self) -> tuple[str, str]:
        """The first word, without the quotes or full stop around it, and the rest."""
        word, rest = [*self.text.split(maxsplit=1), "", ""][:2]
        return word.strip("\"'`“”‘’.,:;!"), rest


@dataclass(frozen=True)
class _Line:
    text: str
    speaks: bool  # not blank, quoted or in a code block
    fenced: bool = False


def parse(body: str) -> Command | Refusal | None:
    """The command, or why a near miss is not one, or None for an ordinary comment."""
    body = _MAIL_TRAILER.split(body.replace("\r\n", "\n").replace("\r", "\n"), maxsplit=1)[0]
    lines = list(_lines(body))
    start = next((index for index, line in enumerate(lines) if line.speaks or line.fenced), None)
    if start is None:
        return None
    first, rest = lines[start], lines[start + 1 :]
    further = [line.text for line in rest if line.speaks and _COMMAND.match(line.text)]
    if match := _COMMAND.match(first.text):
        if any(fold(other).split() != fold(first.text).split() for other in further):
            return Refusal(Reason.TWO_COMMANDS)
        note = [line.text for line in rest if not (line.speaks and further and _COMMAND.match(line.text))]
        return _command(match[1], "\n".join([match[2], *note]).strip())
    if _DRESSED_UP.fullmatch(first.text):
        return Refusal(Reason.FORMATTED_COMMAND)
    if further:
        return Refusal(Reason.COMMAND_NOT_FIRST)
    if _BARE_APPROVAL.fullmatch(fold(first.text).strip()) and not any(line.speaks for line in rest):
        return Refusal(Reason.BARE_APPROVAL)
    return None


def parse_reply(reply: str) -> Command | Refusal:
    """A command typed at a terminal, where `/nax` may be left out."""
    parsed = parse(reply if _COMMAND.match(reply) else f"/nax {reply.strip()}")
    return parsed or Command("help")


def _command(word: str, text: str) -> Command | Refusal:
    verb = fold(word).rstrip(".,:;!?？") or "help"
    if verb not in VERBS:
        return Refusal(Reason.UNKNOWN_COMMAND, typed=word[:50], suggestion=closest(verb, VERBS))
    if verb not in ("help", "status") and (set(word) & set("?？") or text[:1] in ("?", "？")):
        return Refusal(Reason.COMMAND_IS_QUESTION, verb=verb)
    return Command(verb, text)


def _lines(body: str) -> Iterator[_Line]:
    """The lines that a reader sees: HTML comments are gone, unless they are shown as code."""
    fence, hidden = "", False
    for text in body.split("\n"):
        marker = None if hidden else _FENCE.match(text)
        if fence or marker:
            closes = fence and marker and marker[1].startswith(fence) and not text[marker.end() :].strip()
            fence = "" if closes else fence or (marker[1] if marker else "")
            yield _Line(text, speaks=False, fenced=True)
            continue
        shown, hidden = _without_html_comments(text, hidden)
        if shown.strip() or shown == text:
            said = shown.strip().strip(_INVISIBLE)
            yield _Line(shown, speaks=bool(said) and not said.startswith(">"))


def _without_html_comments(text: str, hidden: bool) -> tuple[str, bool]:
    """What is left of a line, and whether a comment is still open after it."""
    if hidden:
        _, closed, text = text.partition("-->")
        if not closed:
            return "", True
    while text.lstrip().startswith("<!--"):
        _, closed, text = text.partition("-->")
        if not closed:
            return "", True
    before, opened, trailer = text.rpartition("<!--")
    return (before.rstrip() if opened and trailer.rstrip().endswith("-->") else text), False
