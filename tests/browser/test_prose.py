import re

import pytest
from markdown_it import MarkdownIt

from nax_app.text.api_models import ShownText
from nax_app.text.markdown import inert, inline, plain_text
from nax_app.web.prose import Formatter, sentence


def markdown(text):
    return Formatter().markdown(text)


def document(text):
    return Formatter().document(text)


def shown(text, title, is_markdown):
    return ShownText(title=title, text=text, is_markdown=is_markdown, truncated=False, url="")


@pytest.mark.parametrize(
    "text",
    [
        "<!-- secret -->",
        "[unused]: https://example.com/secret",
        "[a](https://example.com/secret)",
        '[a](https://example.com "secret")',
        "![secret](https://example.com/a.png)",
        "```python secret\npass\n```",
        "|a|\n|-|\n|b|secret|",
        ">" * 200 + " secret",
    ],
)
def test_nothing_is_hidden(text):
    assert "secret" in markdown(text).striptags()


def test_invisible_characters_are_spelt_out():
    assert markdown("a\u202eb\U000e0041 &#x202e;") == "<p>a⟨U+202E⟩b⟨U+E0041⟩ &amp;#x202e;</p>\n"


@pytest.mark.parametrize("address", ["javascript:alert(1)", "data:text/html,x", "/auth/login", "//example.com"])
def test_an_unsafe_address_is_no_link(address):
    assert "<a" not in markdown(f"[a]({address}) <{address}>")


def test_ordinary_markdown_is_rendered():
    html = markdown("# Plan\n\n3. **Read** [this](https://example.com)\n7. Write\n\n|a|\n|-:|\n|b|")
    link = '<a href="https://example.com" rel="noopener noreferrer">this</a>'
    for part in ("<h4>Plan</h4>", '<li value="7">', "<strong>Read</strong>", link, '<td class="right">'):
        assert part in html


@pytest.mark.parametrize(("text", "name"), [("```diff\n-a\n+<b>\n```", "Plan (agent)"), ("-a\n+<b>\n", "fix.patch")])
def test_diffs_are_coloured(text, name):
    assert '<span class="removed">-a\n</span><span class="added">+&lt;b&gt;\n</span>' in document(
        shown(text, name, is_markdown="." not in name)
    )


def test_other_files_are_shown_as_they_are():
    assert document(shown("# *a*", "plan", is_markdown=False)) == "<pre><code># *a*</code></pre>"


def test_a_quote_ends_with_its_last_marked_line():
    assert markdown("> a\n> b\nc") == "<blockquote>\n<p>a<br>\nb</p>\n</blockquote>\n<p>c</p>\n"


DIFF = "--- a/x.py\n+++ b/x.py\n@@ -1,3 +1,3 @@\n a = 1\n\n- old\n+ new"


@pytest.mark.parametrize("before", ["", "The change:\n", "- a list\n", "> a quote\n", "diff --git a/x.py b/x.py\n"])
def test_a_diff_without_a_fence_keeps_its_signs_here_and_on_a_card(before):
    text = f"{before}{DIFF}\n\n- **Then** test"
    assert '<span class="removed">- old\n</span><span class="added">+ new\n</span></code></pre>' in markdown(text)
    assert "<li><strong>Then</strong> test</li>" in markdown(text)
    assert f"{DIFF}\n```\n\n- **Then** test" in inert(text)


def test_lists_keep_their_signs():
    assert re.findall('<ul class="(.*)">', markdown("+ bucket\n- database")) == ["plus", "minus"]


@pytest.mark.parametrize(
    "text", ["src/*/tests/*.py", "**/*.py and **/*.js", "*.py or build/*", "pkg/__init__.py", "2*3*4", "a_*_b_*.py"]
)
def test_marks_in_a_path_are_not_emphasis(text):
    assert (
        markdown(f"*See* {text}, **now.** *Go.*") == f"<p><em>See</em> {text}, <strong>now.</strong> <em>Go.</em></p>\n"
    )
    for for_github in (inert, inline):
        sent = for_github(f"*See* {text}, **now.**")
        assert MarkdownIt().renderInline(sent) == f"<em>See</em> {text}, <strong>now.</strong>"
        assert plain_text(sent) == f"*See* {text}, **now.**"


def test_marks_in_an_address_or_in_code_are_left_alone():
    text = r"https://example.com/pkg/__init__.py and `src/*/a\*b`"
    assert inert(text) == plain_text(text) == text


def test_code_in_a_message_is_formatted_and_the_rest_stays_text():
    html = "<code>&lt;b&gt;</code>, <code>a`b</code> and ` &lt;i&gt;"
    assert sentence("`<b>`, `` a`b `` and \\` <i>") == html
