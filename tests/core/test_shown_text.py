import re
from datetime import UTC, datetime
from textwrap import indent

import pytest
from markdown_it import MarkdownIt

from nax_app.core.excerpts import Excerpt, shortened
from nax_app.core.job_protocol import JobReport, TurnOutcome
from nax_app.text import notifications, signatures, slack
from nax_app.text.markdown import code, for_a_terminal, inline, printable, quote, quote_excerpt

TOTAL = "Plan: 0 to add, 3 to destroy."
PLAN = "first line\n" + "  - resource é & <x> @ada\n" * 5000 + TOTAL
CODE = re.compile(r"(?s)<code[^>]*>(.*?)</code>")


def rendered(markdown):
    return MarkdownIt("commonmark").enable("table").render(markdown)


def code_in(markdown):
    return [found.strip("\n") for found in CODE.findall(rendered(markdown))]


def in_slack(text):
    told = notifications.sample(datetime(2027, 1, 1, tzinfo=UTC)).model_copy(update={"detail": text})
    return slack.message(told)[1]["text"]["text"]


def as_a_failure(text):
    report = JobReport(turns=[TurnOutcome(agent="a", status="failed", error=text)])
    return report.as_event("ticket", None)[0].failures["a"]


@pytest.mark.parametrize(
    "show", [lambda text: shortened(text, 2900), lambda text: quote(text, 2900), in_slack, as_a_failure]
)
def test_a_long_text_keeps_both_ends_and_says_what_is_left_out(show):
    shown = show(PLAN)
    assert re.fullmatch(rf"(?s)(> )?first line\n.*\[… 1\d\d KB left out …\].*{TOTAL}", shown)
    assert 1900 < len(shown) <= 2900


def test_what_is_left_out_is_counted_through_several_cuts():
    cut = Excerpt(PLAN).cut(5000).cut(300)
    assert len((cut.head + cut.tail).encode()) + cut.left_out == len(PLAN.encode())


def test_colours_take_no_room():
    assert Excerpt("\x1b[31ma\x1b[0m" * 100).fit(100) == ("a" * 100, False)


@pytest.mark.parametrize(
    ("text", "is_markdown", "total_is_code"),
    [
        (PLAN, False, True),
        (f"```\n{PLAN}", True, True),
        (f"Plan:\n```diff\n{PLAN}\n```\nDone.", True, True),
        ("Words.\n" * 5000 + f"```\n{PLAN}\n```", True, True),
        (f"```\n{PLAN[:-50]}\n```\n{TOTAL}", True, False),
    ],
    ids=["verbatim", "never-closed", "opened-in-the-start", "opened-in-the-middle", "closed-before-the-end"],
)
def test_a_cut_through_a_code_block_leaves_code_as_code(text, is_markdown, total_is_code):
    shown, was_cut = quote_excerpt(Excerpt(text), 2000, is_markdown=is_markdown)
    copied = "".join(code_in(shown))
    assert (was_cut, TOTAL in shown, TOTAL in copied, "\u200b" in copied) == (True, True, total_is_code, False)


LOG, WORDS = "- @acme/cli\n" * 300, "Words.\n" * 300


@pytest.mark.parametrize(
    "text",
    [
        f"```\n{LOG}```\n{WORDS}",
        f"{WORDS}```\n{LOG}",
        f"{WORDS}```\n- @acme/cli\n",
        f"{WORDS}```\n{LOG}```\nWords.".replace("\n", "\r\n"),
        f"```\n{LOG}    ~~~~~^^^\n- @acme/cli\n```\nWords.",
        f"````\n{LOG}```\n- @acme/cli\n```\n````\nWords.",
        "1. a\n   - b\n" + indent(f"```\n{LOG}```\n", " " * 5) + "\nWords.",
        indent(f"```\n{LOG}```\n", "> ") + "\nWords.",
    ],
    ids=["closed-unseen", "opened-unseen", "opened-last", "crlf", "traceback", "inner-fence", "list", "quote"],
)
def test_after_a_cut_code_is_still_code_and_words_are_still_words(text):
    _, end = quote(text, 400).split("left out …]")
    assert set("\n".join(code_in(end)).splitlines()) <= set("\n".join(code_in(text)).splitlines())
    assert "acme" not in CODE.sub("", rendered(end))


@pytest.mark.parametrize("head", ["Words.", "```\nlog"])
def test_a_traceback_is_no_fence_when_the_middle_was_never_loaded(head):
    tail = "@acme\n  ~~~~^^\n@acme"
    shown, _ = quote_excerpt(Excerpt(head, f"{tail}\n```\nWords.", 10**6), 2000)
    assert code_in(shown)[-1] == tail


def test_a_diagram_is_shown_as_its_text():
    assert quote("```mermaid\n%% unseen\n```", 100) == "> mermaid\n> ```\n> %% unseen\n> ```"


@pytest.mark.parametrize("empty", ["", "\x1b[0m"])
def test_an_empty_value_does_not_let_the_next_one_out_of_its_code(empty):
    assert "@ada" not in CODE.sub("", rendered(f"{code(empty)}, {code('@ada `')}"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[1m\x1b[38;5;196m- destroy\x1b[0m\x1b[K", "- destroy"),
        ("\x1b[?25l\x1b[2Ja\x1b(B\x1b[m\x9b0m", "a"),
        ("\x1b]8;;https://example.com\x1b\\docs\x1b]8;;\x1b\\", "(https://example.com) docs"),
        ("\x1b]0;rm -rf /\x07", "(rm -rf /) "),
        ("\x1b[!p\x1b[1ma\x1b[m\x0f\r\r\nb", "a\nb"),
        ("a\x1b", "a\ufffd"),
    ],
)
def test_terminal_codes_are_removed(text, shown):
    assert printable(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "Run `npm i @acme/cli` or ``a`[x](y) #1``.",
        "```sh\nnpm i @acme/cli && cat <<EOF\n\tx[ ] &amp;\n```",
        "~~~\n```\n@acme\n```\n~~~",
        "1. Run:\n   ```sh\n   npm i @acme/cli\n   ```\n2. Then `@acme`",
        "- a\n  - b\n    ```\n    @acme\n\n      <b>\n    ```",
        "- ```\n  @acme\n  ```",
        "> ```\n> @acme\n> ```",
        "Run:\n\n    npm i @acme/cli\n\n      <b>\n\nDone.",
        "> Run:\n>\n>     npm i @acme/cli",
        '```sh title="x"\n@acme\n```',
        "| a | b |\n|-|-|\n| `@acme` | `a \\| <b>` |",
        "```\n@acme",
        "- a\n\n\t```sh\n\tnpm i @acme/cli\n\t```\n- b",
        "1.\tRun\n\t```\n\t@acme\n\t```",
        "    all:\n    \t@echo",
        "```\na\n\t```\n@acme\n```",
    ],
)
def test_code_can_be_copied(text):
    assert code_in(quote(text, 2000)) == code_in(text) != []


@pytest.mark.parametrize(
    "text",
    [
        "`a` @ada <b> `b`",
        "\\`@ada <b>`",
        "`a\n`@ada <b>`",
        "`@ada <b>``",
        "| a | b |\n|-|-|\n| `x | @ada <b>` |",
        "- a\n  ```\n@ada <b>\n  ```",
        "> ```\n@ada <b>",
        "a\n    ```\n    @ada <b>\n    ```",
        "a\n2. ```\n   @ada <b>\n\n   @ada",
        "``` `\n@ada <b>\n```",
        "<1`@ada.b>`",
        "@\x1b[0mada <\x1b[0mb>",
    ],
)
def test_what_only_looks_like_code_stays_inert(text):
    for shown in (quote(text, 2000), inline(text), inline(text, 12)):
        assert not re.search("@ada|<b>", CODE.sub("", rendered(shown)))


@pytest.mark.parametrize(
    ("text", "shown"),
    [("http://a.b/`@ada`", "http://a.b/ `@ada`"), ("[^`@ada`]", "[\u200b^`@ada`]"), ("`" * 81, "\\`" * 81)],
)
def test_code_that_only_github_would_misread_is_rewritten(text, shown):
    assert inline(text) == shown


def test_the_apps_markers_in_quoted_code_are_only_text():
    card = quote(f"```\n{signatures.STILL_WAITING}\n<details><summary>a</summary>\n```", 2000)
    assert not signatures.is_still_waiting(card)
    assert for_a_terminal(f"<!-- nax card:a b -->\n{card}\n\n<sub>a</sub>{signatures.STILL_WAITING}") == f"{card}\n\na"
