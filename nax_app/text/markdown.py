"""Puts text from users and agents into GitHub Markdown so that it stays text.

Outside code, a zero-width space disables whatever is active. Code is left as it is, so that it can be copied, and so
GitHub must agree about what is code. Each block and span is therefore written again in a form with only one reading,
and every other backtick is escaped. A wrong guess about the author's meaning changes only how the text looks.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import groupby

from nax_app.core.excerpts import Excerpt, without_terminal_codes

_BREAK = "\u200b"
# A zero-width space after each of these disables it, and is invisible to the reader.
_ACTIVE = re.compile(
    r"""
      @(?=-*\w)           # a mention
    | <(?=[A-Za-z/!?])    # HTML, and so the App's markers
    | &(?=\#|\w{1,32};)   # an entity that could spell either
    | \[(?=[ xX]\]|!|\\?\^)  # a checkbox, an alert like the App's own, or a footnote
    | ~~(?=~)             # a code fence
    | \](?=[(:])          # an image, a link that hides its address, or a definition that hides text
    | \#(?=\d)            # a cross-reference
    """,
    re.VERBOSE,
)
# In a path, a pattern or a name such as `__init__`, these marks are not emphasis.
LITERAL_MARKS = re.compile(
    r"(?<=[/\\])[*_]++|[*_]{1,8}+(?=/|\.\w)|(?<=[A-Za-z0-9][-_.])\*(?!\*)(?=\S)|(?<=\w)\*(?=\w)|__+"
)
# GitHub links an address as it stands, and would take a backslash for a part of it.
_TO_ESCAPE = re.compile(rf"\\.|(?:https?://|\bwww\.)[^\s<]*|(?P<marks>{LITERAL_MARKS.pattern})")
_ESCAPED_MARK = re.compile(r"\\(?P<mark>[*_])|\\.|(?P<ticks>`++).*?(?<!`)(?P=ticks)(?!`)|`+", re.DOTALL)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKERS = r"(?:[ >]|[-+*] |[0-9]{1,9}[.)] ){0,24}"  # of the quotes and list items that a line is in
_FENCE = re.compile(rf"(?P<markers>{_MARKERS})(?P<fence>`{{3,}}+(?!.*`)|~{{3,}})(?P<info>.*)")
_LIST_ITEM = re.compile(r" *(?:[-+*]|[0-9]{1,9}[.)]) {1,4}(?=\S)")
_TABBED_ITEM = re.compile(r" *(?:[-+*]|[0-9]{1,9}[.)])\t")
_HEADING_OR_RULE = re.compile(r" *(?:#{1,6} |[-=*_]{3,} *$)")
_LANGUAGE = re.compile(r"[\w+#-]{0,20}")
_DRAWN = {"mermaid", "math", "geojson", "topojson", "stl"}  # GitHub shows a picture in place of such a block
_TABLE_RULE = re.compile(r"(?=.*-)(?=.*[|:])[\s>|:-]+")
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d")
_DIFF_LINE = re.compile(r"[-+ \\]|@@|diff --git |index \w+\.\.|(?:new|old|deleted) (?:file )?mode |rename (?:from|to) ")
_DEEPEST_QUOTE = 3  # each level reads its lines again
_MOST_TICKS = 80  # GitHub's parser miscounts longer runs of backticks
_MOST_PARTS = 5000  # lines and code spans, each of which is read in Python
_MARKS = "\n!#$%&*+-:<=>@[\\]^_`{|}~"  # markdown-it tries its rules at each of these
FORMATTING_BUDGET = 6000  # enough for about 40 KB of ordinary Markdown
ELLIPSIS = "…"


@dataclass
class _CodeBlock:
    markers: str  # what stands before the opening fence
    fence: str = ""  # empty for an indented block
    language: str = ""
    lines: list[str] = field(default_factory=list)
    closed: bool = False

    @property
    def margin(self) -> str:
        return re.sub("[^>]", " ", self.markers)


def printable(text: str) -> str:
    """Remove terminal codes and control characters, which can control a terminal or reorder what is shown."""
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"\r\r?\n|\r", "\n", without_terminal_codes(text)))


def formatting_cost(text: str) -> int:
    """Estimate the work of formatting a text with markdown-it, without parsing it. An ordinary mark costs 1."""
    cost = len(text) // 25 + sum(map(text.count, _MARKS)) + text.count("\r") + 4 * text.count("[")
    if cost > FORMATTING_BUDGET:
        return cost
    columns = 0
    for line in re.split(r"\r\n?|\n", text):
        if not line.strip(" \t"):
            columns = 0
        elif _TABLE_RULE.fullmatch(line):
            columns = max(columns, line.count("|") + 1)
        # A table's short rows are filled up with cells, and each link's address may be read to the end of the line.
        cost += 1 + columns + min(line.count("]("), 32) * len(line) // 100
    return cost


def inert(text: str) -> str:
    """A text with too many parts to go through is put in a code block as it is."""
    text = printable(text)
    if text.count("\n") + text.count("`") // 2 > _MOST_PARTS:
        return fenced(text)
    lines: list[str] = []
    for is_prose, parts in groupby(_blocks(text), key=lambda part: isinstance(part, str)):
        if is_prose:
            lines += _inert_prose([str(part) for part in parts])
            continue
        for block in parts:
            assert isinstance(block, _CodeBlock)
            if lines and block.markers not in ("", " ", "  ", "   "):
                lines.append("")  # or the fence could be read as more of the paragraph above
            opening, *rest = fenced("\n".join(block.lines)).split("\n")
            margin = block.margin
            lines += [block.markers + opening + block.language, *(margin + line for line in rest)]
    return "\n".join(lines)


def plain_text(markdown: str) -> str:
    """Prepare text for places that render no Markdown, where the zero-width spaces would only get in the way."""
    return with_bare_marks(markdown).replace(_BREAK, "")


def with_bare_marks(markdown: str) -> str:
    """Remove the backslash before each `*` and `_` outside code."""
    if "\\*" not in markdown and "\\_" not in markdown:
        return markdown
    return _ESCAPED_MARK.sub(lambda found: found["mark"] or found[0], markdown)


def for_a_terminal(markdown: str) -> str:
    """Remove the App's own HTML, which a terminal cannot show. HTML from anyone else stays escaped."""
    own = r"(?m)^<!-- nax .*-->$|<!-- nax:waiting -->\Z|^<details><summary>.*|^</details>$|^<sub>(.*)</sub>"
    return printable(re.sub(own, r"\1", markdown)).strip()


def clip(text: str, limit: int) -> str:
    """Shorten a title or a label. A longer text keeps its end too: see `Excerpt`."""
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + ELLIPSIS


def inline(text: str, limit: int = 500) -> str:
    text, room = " ".join(printable(" ".join(text.split())).split()), limit
    while len(line := _inert_line(clip(text, room))) > limit and room:
        room = room * 9 // 10
    return line


def quote(text: str, limit: int) -> str:
    return quote_excerpt(Excerpt(text), limit)[0]


def quote_excerpt(text: Excerpt, limit: int, *, is_markdown: bool = True, language: str = "") -> tuple[str, bool]:
    """Return a block quote of at most `limit` characters, and whether it leaves anything out."""
    is_markdown = is_markdown and fits_as_markdown(text, limit)

    def render(kept: Excerpt) -> str:
        body = inert(as_markdown(kept)) if is_markdown else fenced(str(kept).rstrip(), language)
        return "\n".join(f"> {line}" if line else ">" for line in body.strip("\n").split("\n"))

    return text.fit(limit, render)


def fits_as_markdown(text: Excerpt, limit: int, most_lines: int = 2 * _MOST_PARTS) -> bool:
    """Whether `as_markdown` is cheap enough. To find the code block at a cut, it reads every line that was loaded."""
    loaded = text.head + text.tail
    if (len(loaded) <= limit // 2 and not text.left_out) or ("```" not in loaded and "~~~" not in loaded):
        return True
    lines = loaded.count("\n") + loaded.count("\r") - loaded.count("\r\n")
    return lines <= most_lines


def as_markdown(text: Excerpt) -> str:
    """Join the ends of a Markdown text. A code block that the cut runs through is closed, and opened again."""
    if not text.left_out:
        return text.head
    head, tail = text.head, text.tail
    if block := _open_block(head):
        head += f"\n{block.margin}{block.fence}"
    source = text.source or text
    known = f"{_guessed_opening(source)}\n{source.tail}" if source.left_out else source.head
    before = known.removesuffix(tail)
    if block := _open_block(before.removesuffix("\n")):
        # The lists and quotes around the block ended at the gap, so the rest of it loses their margin.
        lines = printable(tail if before.endswith("\n") else block.margin + tail).split("\n")
        rest = replace(block, lines=[])
        end = _read_fenced(rest, lines, 0)
        tail = "\n".join([block.fence + block.language, *rest.lines, block.fence, *lines[end:]])
    return str(Excerpt(head, tail, text.left_out))


def code(text: str) -> str:
    # Two backticks with nothing between them would open a span, and so turn a later one inside out.
    text, ticks = _with_ticks(printable(" ".join(text.split())) or " ", 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str, language: str = "") -> str:
    text, ticks = _with_ticks(printable(text), 3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def listed(words: list[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def mentions(names: list[str]) -> list[str]:
    """Mention logins and teams, which the flow loader or GitHub has already checked."""
    return [f"@{name}" for name in {name.lower(): name for name in names}.values()]


def moment(at: datetime) -> str:
    return at.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def end_of_diff(lines: list[str], start: int) -> int | None:
    """If a diff without a code fence starts at that line, return the number of the first line after it."""
    first, second = [*lines[start : start + 2], ""][:2]
    has_file_names = first.startswith("--- ") and second.startswith("+++ ")
    if not (has_file_names or first.startswith(("diff --git ", "@@ "))):
        return None
    end, old_lines_left = start, 0
    for at in range(start, len(lines)):
        line = lines[at]
        # An unchanged empty line often loses its space, so only the hunk's length tells it from the diff's end.
        if not (_DIFF_LINE.match(line) if line else old_lines_left > 0):
            break
        if hunk := _HUNK.match(line):
            old_lines_left = int(hunk[1] or 1)
        elif not line.startswith("+"):
            old_lines_left -= 1
        end = at + 1 if line else end
    return end


def _with_ticks(text: str, least: int) -> tuple[str, str]:
    """Return the text, and a run of backticks that is longer than any in it."""
    text = re.sub(f"`{{{_MOST_TICKS - 1}}}(?=`)", r"\g<0> ", text)
    return text, "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _open_block(text: str) -> _CodeBlock | None:
    """Return the fenced block that the text ends in, if any."""
    if "```" not in text and "~~~" not in text:
        return None
    *_, last = _blocks(printable(text))
    return last if isinstance(last, _CodeBlock) and last.fence and not last.closed else None


def _guessed_opening(text: Excerpt) -> str:
    """Return the fence that is probably open where the tail starts, for a text whose middle was never loaded."""
    block = _open_block(text.head)
    fence = block.fence if block else "```"
    lines = printable(text.tail).split("\n")
    fences = [found for line in lines if (found := _FENCE.fullmatch(line)) and found["fence"].startswith(fence)]
    if not fences:
        return fence if block else ""
    # A fence without a partner must close a block that was opened earlier.
    return fences[0][0].lstrip(" ") if len(fences) % 2 and not fences[0]["info"].strip() else ""


def _blocks(text: str, depth: int = 0) -> Iterator[str | _CodeBlock]:
    """Yield each code block, and each line outside them."""
    lines, at = text.split("\n"), 0
    items: list[int] = []  # the column at which the content of each open list item starts
    in_paragraph = False
    while at < len(lines):
        line, indent = _spaced(lines[at])
        if not line.strip():
            yield ""
            at, in_paragraph = at + 1, False
            continue
        while items and indent < items[-1]:
            items.pop()
        column = items[-1] if items else 0
        if end := end_of_diff(lines, at):
            yield _CodeBlock("", language="diff", lines=lines[at:end])
            at, in_paragraph = end, False
            continue
        if indent >= column + 4 and not in_paragraph:
            block, at = _indented_block(lines, at, column)
            yield block
            continue
        if line[indent] == ">" and indent < column + 4 and depth < _DEEPEST_QUOTE:
            parts, at = _quoted_blocks(lines, at, indent, depth)
            yield from parts
            in_paragraph = isinstance(parts[-1], str) and bool(parts[-1].strip("> "))
            continue
        if tabbed := _TABBED_ITEM.match(line):
            line = tabbed[0].expandtabs(4) + line[tabbed.end() :]
        if (item := _LIST_ITEM.match(line)) and item.end() < 24:
            items.append(item.end())
        if opening := _FENCE.fullmatch(line):
            block = _CodeBlock(re.sub("> ?", "> ", opening["markers"]), opening["fence"])
            at = _read_fenced(block, lines, at + 1)
            if _LANGUAGE.fullmatch(info := opening["info"].strip()) and info.lower() not in _DRAWN:
                block.language = info
            else:
                yield block.margin + info  # GitHub would hide these words
            yield block
        else:
            yield line
            at += 1
        in_paragraph = not opening and not _HEADING_OR_RULE.match(line)


def _spaced(line: str) -> tuple[str, int]:
    """Return the line with its indentation as spaces, and how many those are."""
    words = line.lstrip(" \t")
    indent = len(line[: len(line) - len(words)].expandtabs(4))
    return " " * indent + words, indent


def _dedented(line: str, columns: int) -> str:
    """Remove that much indentation. Tabs beyond it are kept, since a Makefile needs them."""
    at = width = 0
    while width < columns and line[at : at + 1] in (" ", "\t"):
        at, width = at + 1, width + (1 if line[at] == " " else 4 - width % 4)
    return " " * (width - columns) + line[at:]


def _quoted_blocks(lines: list[str], start: int, indent: int, depth: int) -> tuple[list[str | _CodeBlock], int]:
    marker = " " * indent + ">"
    end = next((at for at in range(start, len(lines)) if not _spaced(lines[at])[0].startswith(marker)), len(lines))
    inside = "\n".join(line.partition(">")[2].removeprefix(" ") for line in lines[start:end])
    return [
        f"{marker} {part}" if isinstance(part, str) else replace(part, markers=f"{marker} {part.markers}")
        for part in _blocks(inside, depth + 1)
    ], end


def _indented_block(lines: list[str], start: int, column: int) -> tuple[_CodeBlock, int]:
    end = start
    for at in range(start, len(lines)):
        if lines[at].strip():
            if _spaced(lines[at])[1] < column + 4:
                break
            end = at + 1
    content = [_dedented(line, column + 4) for line in lines[start:end]]
    return _CodeBlock(" " * column, lines=content), end


def _read_fenced(block: _CodeBlock, lines: list[str], start: int) -> int:
    """Add its lines to a block that has just been opened, and return where the text goes on."""
    *quotes, indent = block.margin.split("> ")
    margin = re.compile(f"(?: *> ?){{{len(quotes)}}}")
    for at in range(start, len(lines)):
        if not (inside := margin.match(lines[at])):
            return at
        line = _dedented(lines[at][inside.end() :], len(indent))
        if line.lstrip().startswith(block.fence) and not line.strip().strip(block.fence[0]) and _spaced(line)[1] < 4:
            block.closed = True
            return at + 1
        block.lines.append(line)
    return len(lines)


def _inert_prose(lines: list[str]) -> Iterator[str]:
    in_table = False
    for line, below in zip(lines, [*lines[1:], ""], strict=True):
        in_table = bool(line) and (in_table or _TABLE_RULE.fullmatch(below) is not None)
        yield _inert_line(line, in_table=in_table)


def _inert_line(line: str, *, in_table: bool = False) -> str:
    parts, done = [], 0
    for start, end in _code_spans(line):
        before, span = line[done:start], line[start:end]
        # An address that touched the span would take its first backtick, and a bar would end a table's cell inside it.
        touching = re.search(r"://|www\.|<", before.rpartition(" ")[2], re.IGNORECASE)
        parts += [
            _inert_words(before),
            " " if touching else "",
            re.sub(r"(?<!\\)\|", r"\\|", span) if in_table else span,
        ]
        done = end
    return "".join([*parts, _inert_words(line[done:])])


def _code_spans(line: str) -> Iterator[tuple[int, int]]:
    """Yield where each span starts and ends. It ends with the next run of as many backticks as it starts with."""
    runs = [run.span() for run in re.finditer("`+", line)]
    ends: dict[int, list[int]] = {}  # of the runs of each length, the nearest last
    for start, end in reversed(runs):
        ends.setdefault(end - start, []).append(end)
    done = 0
    for start, end in runs:
        if start < done:
            continue
        before = line[done:start]
        first = start + (len(before) - len(before.rstrip("\\"))) % 2  # a backslash escapes one backtick
        later = ends.get(end - first, []) if end - first <= _MOST_TICKS else []
        while later and later[-1] <= end:
            later.pop()
        done = later[-1] if later else end
        if later:
            yield first, done


def _inert_words(text: str) -> str:
    escaped = re.sub(r"\\.|`", lambda found: "\\`" if found[0] == "`" else found[0], text)
    return _ACTIVE.sub(rf"\g<0>{_BREAK}", _TO_ESCAPE.sub(_escaped_marks, escaped))


def _escaped_marks(found: re.Match[str]) -> str:
    return "".join(f"\\{mark}" for mark in found[0]) if found["marks"] else found[0]
