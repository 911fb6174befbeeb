"""Comparing what people type with what they meant."""

from collections.abc import Iterable
from unicodedata import normalize

from rapidfuzz import fuzz, process

# Phones, word processors and input methods swap these in. Each maps to one character, so positions hold.
_PLAIN = {
    **str.maketrans("“”„«»「」‘’‐‑‒–—−\u00a0\u202f\u3000、،。؟", '"""""""\'\'------   ,,.?'),
    **{ord("！") + offset: ord("!") + offset for offset in range(94)},  # full-width ASCII
    **{ord(zero) + digit: ord("0") + digit for zero in "٠۰०" for digit in range(10)},
}


def plain(text: str) -> str:
    return text.translate(_PLAIN)


def composed(text: str) -> str:
    """Join each letter with its combining marks, so that both ways to type `ü` compare as equal."""
    # No name is this long, and normalizing a long run of marks takes quadratic time.
    return normalize("NFC", text) if len(text) <= 1000 else text


def spellings_of(word: str) -> list[str]:
    """Return the word with its accents joined to their letters, and with them as combining marks."""
    return [normalize("NFC", word), normalize("NFD", word)]


def fold(text: str) -> str:
    return text.lower() if text.isascii() else plain(composed(text)).casefold()


def closest(typed: str, known: Iterable[str]) -> str | None:
    by_folded = {fold(word): word for word in known}
    # difflib takes minutes over the thousands of long names that a flow can hold.
    match = process.extractOne(fold(typed[:100]), list(by_folded), scorer=fuzz.ratio, score_cutoff=60)
    return by_folded[match[0]] if match else None


def suggest(typed: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest word, or that lists all the valid words."""
    words = list(known)
    if match := closest(typed, words):
        return f"Did you mean `{match}`?"
    return f"Use one of: {', '.join(f'`{word}`' for word in words)}." if words else ""
