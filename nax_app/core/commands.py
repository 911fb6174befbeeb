"""Finds the `/nax` command in a comment, as people really send comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal, get_args

from nax_app.core import mail
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.spelling import closest, fold, plain

Verb = Literal[
    "run", "approve", "choose", "stop", "reject", "changes", "check", "submit", "answer", "delegate",
    "retry", "override", "status", "help",
]  # fmt: skip
VERBS: tuple[Verb, ...] = get_args(Verb)
ALL = "all"  # in place of a handle, it stands for every unfinished run on the issue

_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
_COMMAND = re.compile(rf"[\s{_INVISIBLE}]*[/／]nax(?:[\s{_INVISIBLE}]+|$)(\S*)\s*(.*)", re.IGNORECASE)
_SECOND_COMMAND = re.compile(r"(?:(?:or|and|then) )?/nax\s", re.IGNORECASE)
_DRESSED_UP = re.compile(r"\s*(`{1,2}|\*{1,2}|_{1,2})/nax\s[^`*]*\1\.?\s*", re.IGNORECASE)
# A verb after `nax` that is not quite the prefix, or after a prefix that has a bullet or a mention before it.
_NEAR_COMMAND = re.compile(
    r"(?:@[\w-]++|[0-9]++[.)]|\[(?:x|bot)\]|[\W_])*?"
    rf"nax(?:-app)?(?:\[bot\])?(?:[\s:,]*+|\s++/)({'|'.join(VERBS)})(?![\w-])"
)
_NEAR_COMMAND_CHARACTERS = 120
_LONGEST_MAILED_REPLY = 500  # in lines, which bounds the cost of looking for quoted mail
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_APPROVING = "lgtm|approved?|looks good( to me)?|ship it"
_BARE_APPROVAL = re.compile(rf"({_APPROVING})[\s.!👍🏻-🏿]*")
_TELLTALE = re.compile(f"nax|{_APPROVING}")


@dataclass(frozen=True)
class Command:
    verb: Verb
    text: str = ""  # all that follows the verb, as typed
    # Lines below the text that look like a mail client's. A form takes back those that are its own fields.
    trailer: str = field(default="", compare=False)
    handle: str | None = None  # the word before the verb, which names one of the runs, or `ALL`

    def split(self) -> tuple[str, str]:
        """Return the first word, without the quotes or full stop around it, and the rest of the text."""
        word, rest = [*self.text.split(maxsplit=1), "", ""][:2]
        return word.strip("\"'`“”‘’.,:;!"), rest


@dataclass(frozen=True)
class _Line:
    text: str
    speaks: bool  # not blank, quoted or in a code block
    fenced: bool = False

    @property
    def commands(self) -> bool:
        return self.speaks and _COMMAND.match(self.text) is not None


def may_be_in(body: str) -> bool:
    """Check cheaply whether the text may hold a command. If this returns False, `parse` would find nothing."""
    return _TELLTALE.search(fold(body)) is not None


def is_in(body: str) -> bool:
    """Return whether `parse` finds anything. The usual command needs no parsing for that."""
    return body.startswith("/nax ") or parse(body) is not None


def parse(body: str) -> Command | Refusal | None:
    """Return the command, a refusal if the comment is nearly a command, or None for an ordinary comment."""
    lines = list(_lines(body.replace("\r\n", "\n").replace("\r", "\n")))
    start = next((index for index, line in enumerate(lines) if line.speaks or line.fenced), None)
    if start is None:
        return None
    end = _trailer_start(lines, start)
    if end == start:
        return Refusal(Reason.COMMAND_NOT_FIRST) if _commands_below_a_quote(lines[start:]) else None
    first, rest = lines[start], lines[start + 1 : end]
    further = [line.text for line in rest if line.commands]
    if match := _COMMAND.match(first.text):
        if first.text.expandtabs(4).startswith("    "):  # Markdown shows it as code
            return Refusal(Reason.FORMATTED_COMMAND)
        words = fold(first.text).split()
        if _SECOND_COMMAND.match(match[2]) or any(fold(other).split() != words for other in further):
            return Refusal(Reason.TWO_COMMANDS)
        note = "\n".join([match[2], *(line.text for line in rest if not line.commands)])
        text, trailer = note.strip().strip(_INVISIBLE).strip(), _maybe_typed(lines[end:])
        named = _with_handle(match[1], text, trailer) if match[2].strip() else None
        return named or _command(match[1], text, trailer)
    if _DRESSED_UP.fullmatch(first.text):
        return Refusal(Reason.FORMATTED_COMMAND)
    if further:
        return Refusal(Reason.COMMAND_NOT_FIRST)
    if near := _NEAR_COMMAND.match(fold(first.text[:_NEAR_COMMAND_CHARACTERS])):
        return Refusal(Reason.NEAR_COMMAND, verb=near[1])
    if _BARE_APPROVAL.fullmatch(fold(first.text).strip()) and not any(line.speaks for line in rest):
        return Refusal(Reason.BARE_APPROVAL)
    return None


def parse_reply(reply: str) -> Command | Refusal:
    """A command typed at a terminal, where `/nax` may be left out."""
    parsed = parse(reply if _COMMAND.match(reply) else f"/nax {reply.strip()}")
    if isinstance(parsed, Command) and parsed.handle:  # such a reply is already for one run
        return unknown(parsed.handle)
    return parsed or Command("help")


def unknown(word: str) -> Refusal:
    return Refusal(Reason.UNKNOWN_COMMAND, typed=word[:50], suggestion=closest(_bare(word), VERBS))


def _bare(word: str) -> str:
    return fold(word).rstrip(f".,:;!?{_INVISIBLE}")


def _with_handle(handle: str, text: str, trailer: str) -> Command | Refusal | None:
    """Read `<handle> <verb> [text]`, or return None if the command does not have that shape."""
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    if _bare(handle) in ("", *VERBS) or "?" in plain(handle) or _bare(word) not in VERBS or _bare(word) == "run":
        return None
    command = _command(word, rest, trailer)
    return replace(command, handle=_bare(handle)) if isinstance(command, Command) else command


def _command(word: str, text: str, trailer: str) -> Command | Refusal:
    verb = _bare(word) or "help"
    if verb not in VERBS:
        return unknown(word)
    if verb not in ("help", "status") and "?" in plain(word + text[:1]):
        return Refusal(Reason.COMMAND_IS_QUESTION, verb=verb)
    return Command(verb, text, trailer)


def _trailer_start(lines: list[_Line], start: int) -> int:
    """Return where the text that a mail client added starts, or else the number of lines."""
    finder = mail.HeaderFinder()
    signature: int | None = None  # it counts only if the person typed nothing below it
    for index, line in enumerate(lines[start:], start):
        if index - start > _LONGEST_MAILED_REPLY:
            return len(lines)
        if not line.text.strip():
            continue
        if line.fenced:
            signature = None
        elif not line.commands and finder.starts([below.text for below in lines[index : index + mail.LOOK_AHEAD]]):
            return index if signature is None else signature
        elif signature is not None and (line.commands or not line.speaks):
            return signature
        else:
            signature = index if mail.is_signature(line.text) else None
    return len(lines) if signature is None else signature


def _maybe_typed(trailer: list[_Line]) -> str:
    """Return the start of the trailer, up to the first line that is surely from the quoted mail."""
    lines = takewhile(
        lambda line: not (line.commands or line.text.startswith(">") or mail.names_github_as_sender(line.text)), trailer
    )
    return "\n".join(line.text for line in lines)


def _commands_below_a_quote(lines: list[_Line]) -> bool:
    """Find the commands in a reply written under quoted mail. Without a quote, commands there are the card's own."""
    quoted = next((index for index, line in enumerate(lines) if line.text.startswith(">")), len(lines))
    return any(line.commands for line in lines[quoted:])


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
    """Return the line without HTML comments, and whether a comment is still open after it."""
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
