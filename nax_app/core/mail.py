"""Recognises what a mail client adds below a reply: the quoted message's header, and default signatures.

`mailparser_reply` knows the headers in many languages. Only that part of it is used, and only on short text. Its whole
parser also drops lists and warnings that a person typed, and can take seconds on one long line.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from mailparser_reply.constants import MAIL_LANGUAGES
from mailparser_reply.parser import EmailMessage

_KNOWN_HEADER: re.Pattern[str] = EmailMessage("", languages=list(MAIL_LANGUAGES)).HEADER_REGEX
_LINE_CHARACTERS = 200
_FULL_HEADER_LINES = 4  # sender, date, recipient and subject
LOOK_AHEAD = 6

# GitHub masks the addresses in a mailed reply.
_GITHUB = r"(?:notifications@github\.com|\*{3}@\*{3}\.\*{3})"
_FROM_GITHUB = re.compile(rf"[^\s:：] <?{_GITHUB}")
_ABOUT_MAIL = re.compile(rf"{_GITHUB}|\[bot\]|\bnax\b|\w@\w|\bRe: |\[[\w.-]+/[\w.-]+\]", re.IGNORECASE)
_FIELD = re.compile(r"\*{0,2}(\w[\w ]{0,14}?)\s?[:：]")
_DATE = re.compile(r"20[0-9]{2}|[0-9]:[0-9]{2}|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),")
_SEPARATOR = re.compile(r"-- $|_{20}|-{2,20} ?Original Message ?-{2,20}")
_DASHED_TITLE = re.compile(r"-{3,20} ?\w[\w ']{5,40}-{3,20}\s*$")

# The library lacks the default signatures of most phones, such as the German and French iPhone's.
_SENT_FROM = (
    "sent (?:from|via|with|using)|gesendet (?:von|mit)|envoyé (?:de|depuis|à partir)|enviado (?:desde|do|de)"
    "|inviato da|(?:verstuurd|verzonden) (?:vanaf|vanuit|met)|skickat från|sendt fra|wysłan[eo] z|odesláno z"
    "|lähetetty|отправлено (?:с|из)|发自|從我的|从我的"
)
_PRODUCT = (
    "iphone|ipad|android|galaxy|samsung|pixel|blackberry|huawei|xiaomi|xperia|phone|mobile|outlook|mail|ios|手机|邮箱"
)
# Only more of the product's name may follow it, so that "Sent from the mail queue twice" stays in a note.
_REST_OF_NAME = rf"(?-i:[A-Z0-9&+])[\w&+-]*+|{_PRODUCT}|smartphone|tablet|device|app|for|on|with|für|pour|para|per|voor"
_SIGNATURE = re.compile(
    rf"(?:{_SENT_FROM}).{{0,40}}(?:{_PRODUCT})[\w-]*+(?: (?:{_REST_OF_NAME})){{0,4}}"
    r"|sent from my \w+(?: \w+)?"
    rf"|(?:diese nachricht wurde )?von meinem.{{0,40}}(?:{_PRODUCT}).{{0,40}} gesendet"
    rf"|.{{0,12}}(?:{_PRODUCT}).{{0,12}}(?:から送信|에서 보냄|gönderildi)"
    r"|(?:(?:get|obtenir|télécharger|obtener|obter|scarica|hent|hämta) )?outlook \w+ (?:ios|android)"
    r"(?: (?:herunterladen|beziehen|downloaden))?",
    re.IGNORECASE,
)


def is_signature(line: str) -> bool:
    """Return whether the whole line is the default signature of a phone or a mail app."""
    words = line[:_LINE_CHARACTERS].partition("<http")[0].strip().rstrip(".")
    return _SIGNATURE.fullmatch(words) is not None


def names_github_as_sender(line: str) -> bool:
    return _FROM_GITHUB.search(line) is not None


class HeaderFinder:
    """Finds the start of the quoted mail or the signature block in one comment."""

    def __init__(self) -> None:
        self._attributions_left = 5  # checking one can take milliseconds, and real mail needs only the first

    def starts(self, lines: Sequence[str]) -> bool:
        """Return whether the first of these lines is where the mail client's own text starts."""
        first, *below = (line[:_LINE_CHARACTERS] for line in lines)
        if _DASHED_TITLE.match(first) and _is_header_block(below):
            return True
        return bool(_SEPARATOR.match(first)) or _is_header_block([first, *below]) or self._is_attribution(first, below)

    def _is_attribution(self, first: str, below: list[str]) -> bool:
        """Recognise a line such as "On 2 March 2026, nax-app wrote:", which may wrap once."""
        text = first.strip()
        is_whole = text.endswith((":", "："))
        if not _DATE.search(text) and not (is_whole and re.search(_GITHUB, text)):
            return False
        wrapped = "" if is_whole else "".join(below[:1]).strip()
        if not (whole := f"{text} {wrapped}".strip()).endswith((":", "：")) or _DATE.search(wrapped):
            return False
        if re.search(rf"{_GITHUB}|\[bot\]", text) or (len(wrapped) < 60 and re.search(_GITHUB, wrapped)):
            return True
        self._attributions_left -= 1
        return self._attributions_left >= 0 and _KNOWN_HEADER.match(whole[:_LINE_CHARACTERS]) is not None


def _is_header_block(lines: list[str]) -> bool:
    """Recognise `From:`, `Sent:` and so on. A note can use those words too, so the values must be about mail."""
    names = [match[1] for match in takewhile(bool, map(_FIELD.match, lines)) if match]
    if len(names) >= 3 and names_github_as_sender(lines[0]):
        return True  # in any language
    known = len(list(takewhile(_is_header_name, names)))
    return known >= _FULL_HEADER_LINES or (known >= 2 and any(map(_ABOUT_MAIL.search, lines[:known])))


@lru_cache(maxsize=256)
def _is_header_name(name: str) -> bool:
    return any(_KNOWN_HEADER.match(f"{name}{colon}\n{name}{colon}") for colon in (":", " :"))
