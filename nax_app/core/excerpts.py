"""Shortens a long text to its start and its end, since a plan's total and a log's error come last."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

_TERMINAL_CODE = re.compile(
    r"""
      (?:\x1b\[|\x9b) [0-?]* [ -/]? [@-~] \x0f?                       # a colour, or a move of the cursor
    | \x1b\] (?:8;;|\d+;)? (?P<words>[^\x07\x1b\n]*) (?:\x07|\x1b\\)  # a link's address, or a window's title
    | \x1b (?:[()][0-2AB]|[78=>DEMc])                                 # a character set, a saved cursor or a reset
    """,
    re.VERBOSE,
)


def without_terminal_codes(text: str) -> str:
    """Remove colours and the like. Words inside a code are kept, or a text could hide them from its approver."""
    if "\x1b" not in text and "\x9b" not in text:  # far quicker than the pattern
        return text
    return _TERMINAL_CODE.sub(lambda code: f"({code['words']}) " if code["words"] else "", text)


@dataclass(frozen=True)
class Excerpt:
    """A text that may lack its middle. If nothing is left out, `head` is all of it."""

    head: str
    tail: str = ""
    left_out: int = 0  # in bytes, which the database can count without reading the text
    source: "Excerpt | None" = field(default=None, compare=False, repr=False)  # what this was first cut from

    def __str__(self) -> str:
        return f"{self.head}\n\n{self.gap}\n\n{self.tail}" if self.left_out else self.head

    @property
    def gap(self) -> str:
        amount = f"{self.left_out:,} bytes" if self.left_out < 10_000 else f"{round(self.left_out / 1024):,} KB"
        return f"[… {amount} left out …]"

    def cut(self, room: int) -> "Excerpt":
        """Keep at most `room` characters, half from each end, in whole lines unless the lines are long."""
        if len(self.head) + len(self.tail) <= room:
            return self
        half, end = room // 2, self.tail if self.left_out else self.head
        head, tail = self.head[:half], end[max(len(end) - half, 0) :]
        if (last_break := head.rfind("\n")) > half // 2:
            head = head[:last_break]
        if 0 <= (first_break := tail.find("\n")) < half // 2:
            tail = tail[first_break + 1 :]
        left_out = self.left_out + _bytes(self.head + self.tail) - _bytes(head + tail)
        return Excerpt(head, tail, left_out, self.source or self)

    def fit(
        self, limit: int, render: Callable[["Excerpt"], str] = str, size: Callable[[str], int] = len
    ) -> tuple[str, bool]:
        """Render as much as fits in `limit`, without terminal codes. Also return whether anything is left out."""
        clean = Excerpt(without_terminal_codes(self.head), without_terminal_codes(self.tail), self.left_out)
        room = max(limit, 0)
        while size(rendered := render(kept := clean.cut(room))) > limit and room:
            # The room shrinks by a share each time, so all the tries together take linear time.
            room = min(room, len(kept.head) + len(kept.tail)) * limit // size(rendered) * 19 // 20 if limit > 0 else 0
        return rendered, kept.left_out > 0


def shortened(text: str, limit: int) -> str:
    return Excerpt(text).fit(limit)[0]


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
