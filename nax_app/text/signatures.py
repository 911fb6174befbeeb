"""The hidden first line of the App's comments. It names the comment, and proves that nobody changed it."""

import hmac
import re

STILL_WAITING = "<!-- nax:waiting -->"


def sign(name: str, body: str, key: bytes) -> str:
    return f"{_opening(name)}{_mac(name, body, key)} -->\n{body}"


def is_named(comment: str, name: str) -> bool:
    return comment.startswith(_opening(name))


def is_intact(comment: str, name: str, key: bytes) -> bool:
    comment = comment.replace("\r\n", "\n")
    return hmac.compare_digest(comment.encode(), sign(name, comment.partition("\n")[2], key).encode())


def is_still_waiting(card: str) -> bool:
    """Only the card's end counts, because code that the card quotes can hold the same words."""
    return card.rstrip().endswith(STILL_WAITING)


def card_name(ask_id: str) -> str:
    return f"card:{ask_id}"


def reply_name(message_name: str) -> str:
    return f"reply:{message_name}"


def replying_to(message_name: str) -> str:
    """Return the hidden end of a card that stands in for a reply."""
    return f"<!-- nax:reply {message_name} -->"


def name_of(comment: str) -> str:
    match = re.match(r"<!-- nax (\S+) ", comment)
    return match[1] if match else ""


def answered_by(comment: str) -> str | None:
    """The name of the message that this comment of the App's replies to. Of a card, only the end counts."""
    kind, _, name = name_of(comment).partition(":")
    if kind == "card" and (match := re.search(r"<!-- nax:reply (\S+) -->\s*\Z", comment[-300:])):
        return match[1]
    return name if kind == "reply" else None


def _opening(name: str) -> str:
    return f"<!-- nax {name} "


def _mac(name: str, body: str, key: bytes) -> str:
    return hmac.new(key, f"comment\n{name}\n{body.strip()}".encode(), "sha256").hexdigest()[:32]


def tells_of_later(body: str, run_id: str, entries: int) -> bool:
    """Return whether this is a notice of something that came after the first `entries` of the run's history."""
    named = re.match(rf"<!-- nax notice:{re.escape(run_id)}:([0-9]+) ", body)
    return named is not None and int(named[1]) >= entries
