"""Turns what agents and people wrote into HTML that runs nothing, loads nothing and hides nothing."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import unescape
from typing import Any

from cachetools import LRUCache, cached
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

from nax_app.text.api_models import ShownText
from nax_app.text.markdown import FORMATTING_BUDGET, LITERAL_MARKS, end_of_diff, formatting_cost

# The joiners and the emoji selector are left out: ordinary writing needs them.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0d\ufeff\U000e0000-\U000e0fff]"
)
_SAFE_LINK = re.compile(r"https?://[^/]|mailto:", re.IGNORECASE)
_FILE_TYPE = re.compile(r"\.([A-Za-z]{1,8})$")
_MESSAGE_PARTS = re.compile(r"\\(`)|(?<!`)(`++)([^\n]+?)(?<!`)\2(?!`)")
_DIFFS = ("diff", "patch")
_DIFF_LINES = (("diff ", "file"), ("+++ ", "file"), ("--- ", "file"), ("@@", "hunk"), ("+", "added"), ("-", "removed"))


def visible(text: str) -> str:
    """Spell out each character that is invisible or that reorders other characters."""
    text = text.replace("\r\n", "\n")
    spelt = {ord(found): f"⟨U+{ord(found):04X}⟩" for found in _INVISIBLE.findall("".join(set(text)))}
    return text.translate(spelt) if spelt else text


class Formatter:
    """Formats the texts of one page until its budget is spent, and shows the others as plain text."""

    def __init__(self, first: Iterable[str] = ()) -> None:
        """The Markdown texts in `first` are paid for before any other, wherever on the page they are."""
        self._left = FORMATTING_BUDGET
        self._paid: set[str] = set()
        for text in first:
            self._affords(text, formatting_cost(text))

    def markdown(self, text: str) -> Markup:
        return _markdown(text) if self._affords(text, formatting_cost(text)) else _plain(visible(text))

    def document(self, shown: ShownText) -> Markup:
        if shown.is_markdown:
            return self.markdown(shown.text)
        language = found[1].lower() if (found := _FILE_TYPE.search(shown.title)) else ""
        coloured = language in _DIFFS and self._affords(f"diff {shown.text}", shown.text.count("\n") // 4)
        return _block(visible(shown.text), language if coloured else "")

    def _affords(self, text: str, cost: int) -> bool:
        if text not in self._paid and cost <= self._left:
            self._paid.add(text)
            self._left -= cost
        return text in self._paid


def _plain(text: str) -> Markup:
    return Markup('<pre class="unformatted"><code>{}</code></pre>').format(text)


def sentence(text: str) -> Markup:
    """One of the App's own messages, in which only `code` is formatted."""
    # A plain string, because on `Markup` the substitution would escape the tags that it adds.
    escaped = str(escape(visible(text)))
    return Markup(_MESSAGE_PARTS.sub(lambda found: found[1] or f"<code>{found[3].strip()}</code>", escaped))


@cached(LRUCache(5_000_000, len), lock=threading.Lock())  # an open page asks again every ten seconds
def _markdown(text: str) -> Markup:
    text = visible(text)
    tokens = _parser.parse(text, {"lines": text.split("\n")})
    for token in tokens:
        _restyle(token)
    html = _parser.renderer.render(tokens, _parser.options, {})
    # Markdown drops some text without a trace, such as a table's surplus cells and what is nested too deep.
    shown = unescape(re.sub(r'<li value="(\d+)">|<[^>]*>', r"\1", html))
    return _plain(text) if _letters(text) - _letters(shown) else Markup(html)


def _letters(text: str) -> Counter[str]:
    return Counter({letter: count for letter, count in Counter(text).items() if letter.isalnum()})


def _restyle(token: Token) -> None:
    if token.type in ("heading_open", "heading_close"):
        token.tag = f"h{min(int(token.tag[1]) + 3, 6)}"  # below the page's own headings
    elif token.type == "bullet_list_open" and token.markup != "*":  # in a plan, `+` and `-` mean opposite things
        token.attrSet("class", "plus" if token.markup == "+" else "minus")
    elif token.type == "list_item_open" and token.info:
        token.attrSet("value", token.info)
    elif style := token.attrs.pop("style", None):  # a column's alignment, which the page's policy would refuse
        token.attrSet("class", str(style).removeprefix("text-align:"))
    elif token.children:
        token.children = list(_with_addresses(token.children))


def _with_addresses(tokens: list[Token]) -> Iterator[Token]:
    """Each link is followed by where it leads, unless it is its own address."""
    behind = ""
    for token in tokens:
        if token.type == "link_open":
            href, title = token.attrs["href"], token.attrs.pop("title", "")
            behind = "" if token.markup == "autolink" else f"{href} {title}".strip()
            token.attrSet("rel", "noopener noreferrer")
        yield token
        if token.type == "link_close" and behind:
            yield Token("html_inline", "", 0, content=f' <span class="address">({escape(behind)})</span>')


def _block(text: str, language: str) -> Markup:
    if language not in _DIFFS:
        return Markup("<pre><code>{}</code></pre>").format(text)
    lines = (
        f'<span class="{next((kind for start, kind in _DIFF_LINES if line.startswith(start)), "same")}">'
        f"{escape(line)}\n</span>"
        for line in text.removesuffix("\n").split("\n")
    )
    return Markup(f'<pre class="diff"><code>{"".join(lines)}</code></pre>')


def _fence(_renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: Any) -> str:
    info = tokens[index].info.strip()
    caption = Markup("<figcaption>{}</figcaption>").format(info) if info else ""
    # A plain string, or the renderer's `+=` would escape everything before it.
    return f"<figure>{caption}{_block(tokens[index].content, info.partition(' ')[0].lower())}</figure>"


def _ends_a_quote(state: StateBlock, _line: int, _last: int, only_asking: bool) -> bool:
    """End a quote at the first line without `>`. The parser would search on from every quote, in quadratic time."""
    return only_asking and state.parentType == "blockquote"


def _unfenced_diff(state: StateBlock, line: int, last: int, only_asking: bool) -> bool:
    end = end_of_diff(state.env["lines"], line)
    if end and not only_asking:
        state.line = min(end, last)
        state.push("unfenced_diff", "", 0).content = "\n".join(state.env["lines"][line : state.line])
    return bool(end)


def _literal_marks(state: StateInline, only_asking: bool) -> bool:
    found = LITERAL_MARKS.match(state.src, state.pos, state.posMax)
    if found:
        state.pending += "" if only_asking else found[0]
        state.pos = found.end()
    return bool(found)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


# A definition shows nothing, and an entity can spell an invisible character.
_parser = _Parser("js-default", {"breaks": True, "maxNesting": 20}).disable(["image", "reference", "entity"])
_parser.block.ruler.before("paragraph", "quote_end", _ends_a_quote, {"alt": ["blockquote"]})
_parser.block.ruler.before("table", "unfenced_diff", _unfenced_diff, {"alt": ["paragraph"]})
_parser.inline.ruler.before("emphasis", "literal_marks", _literal_marks)
_parser.add_render_rule("fence", _fence)
_parser.add_render_rule("unfenced_diff", lambda _, tokens, index, *__: str(_block(tokens[index].content, "diff")))
_parser.add_render_rule("table_open", lambda *_: '<div class="table" tabindex="0"><table>')
_parser.add_render_rule("table_close", lambda *_: "</table></div>")
