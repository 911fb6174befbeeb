"""Comments as people send them, from the raw body to the answer that an ask would store."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nax_app.core import limits, mail
from nax_app.core.commands import VERBS, Command, is_in, may_be_in, parse, parse_reply
from nax_app.core.flows.approval import Approval
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import answers
from nax_app.core.rules.events import ACTION_OF_VERB, Answer
from nax_app.core.state.results import as_text
from nax_app.core.state.visits import Ask, Question, Subject

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def ask_for(question=None, **approval):
    return Ask(
        number=1,
        step_id="gate",
        round=1,
        opened_at=datetime(2026, 3, 2, tzinfo=UTC),
        subject=Subject(sha="a" * 40, digest="sha256:0"),
        approval=Approval.model_validate(approval),
        question=question,
    )


GATE = ask_for(onRequestChanges="draft")
PLANS = ask_for(mode="choose", options=["plan-a", "plan-b", "v1.2"])
REGIONS = ask_for(mode="choose", multiple=True, options=["eu", "us", "asia", "stop"])
CHECKLIST = ask_for(mode="checklist", required=["Scope", "Backup", "Docs"])
REVIEW = ask_for(mode="review")
QUESTION = ask_for(Question(agent="codex", text="Which database?", options=["SQLite", "PostgreSQL"]))
FORM = ask_for(
    mode="input",
    fields=[
        {"key": "version", "required": True},
        {"key": "replicas", "type": "number", "default": "2"},
        {"key": "dryRun", "type": "boolean"},
        {"key": "tier", "type": "select", "options": ["Free", "Pro plus"]},
        {"key": "regions", "type": "multiselect", "options": ["eu", "us"]},
    ],
)
UNFILLED = {"version": None, "replicas": 2, "dryRun": None, "tier": None, "regions": None}


def outcome(body, ask=GATE):
    """The answer, the reason for a reply, or None for silence."""
    parsed = parse(body)
    if not isinstance(parsed, Command):
        return parsed and parsed.reason
    try:
        return answers.understand(parsed, ask)
    except Refusal as refusal:
        return refusal.reason


def problems(body, ask):
    with pytest.raises(Refusal) as caught:
        answers.understand(parse(body), ask)
    return caught.value.details["problems"]


def approved(note=None):
    return Answer("approve", note=note)


def chose(*options, note=None):
    return Answer("select", list(options), note)


def table(cases):
    return pytest.mark.parametrize(("body", "expected"), cases.values(), ids=cases.keys())


@table({
    "bare": ("/nax approve", approved()),
    "inline note": ("/nax approve Only fix README", approved("Only fix README")),
    "CRLF note": ("/nax approve\r\n\r\nskip item 3\r\nkeep the API", approved("skip item 3\nkeep the API")),
    "autocorrected": ("/Nax Approve.", approved()),
    "typography survives": ("/nax approve “naïve” – keep `a  b`", approved("“naïve” – keep `a  b`")),
    "under a quote": ("> Waiting for a decision\n> /nax stop\n\n/nax approve", approved()),
    "hidden sync marker": ("/nax approve\n\n<!-- sync:42 -->", approved()),
    "marker on the same line": ("/nax approve fine <!-- sync:42 -->", approved("fine")),
    "under a template's comment": ("<!--\n/nax stop\n-->\n/nax approve", approved()),
    "blank lines and a stray space": ("\n\n /nax  approve \n", approved()),
    "byte order mark": ("\ufeff/nax approve", approved()),
    "direction marks": ("\u200f/nax approve\u200f \u200f", approved()),
    "Hebrew note": ("/nax approve רק התיעוד", approved("רק התיעוד")),
    "Japanese input method": ("／nax\u3000approve。\nＡ案で、お願いします", approved("Ａ案で、お願いします")),
    "sent twice": ("/nax approve\n/nax approve", approved()),
    "note that names a command": ("/nax approve use /nax retry later", approved("use /nax retry later")),
    "fenced command in the note": ("/nax approve\n```\n/nax stop\n```", approved("```\n/nax stop\n```")),
    "quote in the note": ("/nax approve\n> step 2\nskip this", approved("> step 2\nskip this")),
    "stop": ("/nax stop wrong branch", Answer("stop", note="wrong branch")),
    "reject": ("/nax reject too risky", Answer("reject", note="too risky")),
    "changes": ("/nax changes\nAdd a test", Answer("request_changes", note="Add a test")),
})  # fmt: skip
def test_commands(body, expected):
    assert outcome(body) == expected


@table({
    "all quoted": ("> /nax approve\n\nToo early?", None),
    "backtick fence": ("```\n/nax stop\n```", None),
    "tilde fence": ("~~~sh\n/nax stop\n~~~", None),
    "fence left open": ("```\n/nax stop", None),
    "fence in a longer fence": ("````\n```\n/nax stop\n```\n````", None),
    "HTML comment left open": ("<!--\n/nax approve", None),
    "inside a sentence": ("You can type `/nax approve` when ready.", None),
    "longer word": ("/naxos approve", None),
    "path": ("/nax/workflows is the branch", None),
    "empty": ("", None),
    "praise with a condition": ("lgtm\nonce the tests pass", None),
    "after a sentence": ("Fine by me.\n/nax approve", Reason.COMMAND_NOT_FIRST),
    "after a fence": ("```\nlog\n```\n/nax approve", Reason.COMMAND_NOT_FIRST),
    "in backticks": ("`/nax approve`", Reason.FORMATTED_COMMAND),
    "in bold": ("**/nax approve**", Reason.FORMATTED_COMMAND),
    "indented code": ("    /nax approve", Reason.FORMATTED_COMMAND),
    "asked": ("/nax approve?", Reason.COMMAND_IS_QUESTION),
    "asked in French": ("/nax approve\u202f?", Reason.COMMAND_IS_QUESTION),
    "asked in Arabic": ("/nax approve؟", Reason.COMMAND_IS_QUESTION),
    "misspelt": ("/nax aprove", Reason.UNKNOWN_COMMAND),
    "contradiction": ("/nax approve\n/nax stop", Reason.TWO_COMMANDS),
    "contradiction on one line": ("/nax approve or /nax stop", Reason.TWO_COMMANDS),
    "bare praise": ("LGTM! 👍🏽", Reason.BARE_APPROVAL),
    "bare praise from a phone": ("Approved.\n\nSent from my iPhone", Reason.BARE_APPROVAL),
    "reason too short": ("/nax reject no", Reason.REASON_REQUIRED),
    "verb of another mode": ("/nax choose 1", Reason.INVALID_ACTION),
})  # fmt: skip
def test_comments_that_decide_nothing(body, expected):
    assert outcome(body) == expected


@pytest.mark.parametrize(
    "opening",
    [
        *("- /nax ", "* /nax ", "• /nax ", "1. /nax ", "- [x] /nax ", "- `/nax ", "# /nax ", "“/nax "),
        *("@nax-app /nax ", "@gate[bot], /nax ", "@nax-app ", "@nax-app /"),
        *("nax ", "Nax ", "\\nax ", "!nax ", "/ nax ", "//nax ", "/nax-app ", "/nax:", "/nax"),
    ],
)
@pytest.mark.parametrize("verb", ["approve", "stop"])
def test_a_near_command_gets_a_hint_and_is_no_command(opening, verb):
    body = f"{opening}{verb} for today"

    assert may_be_in(body)
    assert (parse(body).reason, parse(body).details) == (Reason.NEAR_COMMAND, {"verb": verb})


@pytest.mark.parametrize(
    "body", ["nax approved it", "nax is slow", "nax/run failed", "@sam approve", "Try:\n- /nax approve", "> nax stop"]
)
def test_talk_about_the_app_gets_no_hint(body):
    assert parse(body) is None


QUOTED_CARD = "> /nax approve\n> /nax stop"
CARD = "/nax approve\n/nax stop"
MAIL_TRAILERS = {
    "short attribution": f"On Mon, 2 Mar 2026, nax-app wrote:\n{QUOTED_CARD}",
    "Gmail, wrapped": f"On Mon, Mar 2, 2026 at 9:14 AM nax-app[bot] ***@***.***>\nwrote:\n\n{QUOTED_CARD}",
    "Apple Mail": f"> On 2 Mar 2026, at 09:14, nax-app wrote:\n>\n{QUOTED_CARD}",
    "German": f"Am 02.03.2026 um 09:14 schrieb nax-app[bot] ***@***.***>:\n{QUOTED_CARD}",
    "French": f"Le 2 mars 2026, nax-app <notifications@github.com> a\nécrit :\n{QUOTED_CARD}",
    "Chinese": f"nax-app ***@***.***> 于2026年3月2日写道：\n{QUOTED_CARD}",
    "Outlook": f"{'_' * 32}\nFrom: nax-app\nSent: Monday\n\n{CARD}",
    "Outlook for Mac": f"From: nax-app\nDate: Monday\n\n{CARD}",
    "German Outlook": f"Von: nax-app ***@***.***>\nGesendet: Montag\n\n{CARD}",
    "Outlook on a phone": f"Get Outlook for iOS<https://aka.ms/o0ukef>\n{CARD}",
    "original message": f"-----Original Message-----\n{CARD}",
    "signature": "-- \nMia\nPlatform team",
    "phone": "Sent from my Galaxy S24",
    "German Outlook, no address": f"Von: Gate\nGesendet: Montag\nAn: Mia\nBetreff: Release\n\n{CARD}",
    "German Outlook, bold": f"**Von:** gate[bot]\n**Gesendet:** Montag\n**Betreff:** Release\n\n{CARD}",
    "German original message": f"-----Ursprüngliche Nachricht-----\nVon: gate[bot]\nGesendet: Montag\n\n{CARD}",
    "French Outlook": f"De\u00a0: gate[bot]\nEnvoyé\u00a0: lundi\nObjet\u00a0: Release\n\n{CARD}",
    "Dutch Outlook": f"Van: Gate\nVerzonden: maandag\nOnderwerp: Re: [acme/shop] Release\n\n{CARD}",
    "Chinese Outlook": f"发件人：gate[bot]\n发送时间：2026年3月2日\n\n{CARD}",
    "Russian Outlook": f"От: Gate <notifications@github.com>\nОтправлено: 2 марта\nКому: Mia\n\n{CARD}",
    "Thunderbird": f"Am 02.03.26 um 09:14 schrieb Gate:\n{QUOTED_CARD}",
    "Spanish": f"El 2 mar 2026, a las 9:14, gate[bot] escribió:\n{QUOTED_CARD}",
    "signature above the mail": f"Von meinem iPhone gesendet\n\n> Am 02.03.2026 schrieb Gate:\n{QUOTED_CARD}",
}


@pytest.mark.parametrize("trailer", MAIL_TRAILERS.values(), ids=MAIL_TRAILERS.keys())
def test_what_a_mail_client_adds_is_neither_note_nor_command(trailer):
    assert outcome(f"/nax approve ship it\n\n{trailer}") == approved("ship it")
    assert outcome(f"Will look on Monday\n\n{trailer}") is None
    assert outcome(trailer) is None


@pytest.mark.parametrize(
    "signature",
    [
        *("Von meinem iPhone gesendet", "Von meinem/meiner Galaxy gesendet", "Gesendet von Outlook für Android"),
        *("Envoyé de mon iPhone", "Enviado desde mi iPad", "Enviado do meu iPhone", "Inviato da iPhone"),
        *(
            "Verstuurd vanaf mijn iPhone",
            "Отправлено с iPhone",
            "iPhoneから送信",
            "发自我的iPhone",
            "나의 iPhone에서 보냄",
        ),
        *(
            "Sent from my Verizon, Samsung Galaxy smartphone",
            "Sent from Yahoo Mail for iPhone",
            "Sent from Gmail Mobile",
        ),
        *("Sent with Proton Mail secure email.", "Obtenir Outlook pour iOS<https://aka.ms/o0ukef>"),
    ],
)
def test_a_phones_signature_is_neither_note_nor_field(signature):
    assert outcome(f"/nax approve ship it\n\n{signature}") == approved("ship it")
    assert outcome(f"/nax submit\nversion: 2\n{signature}", FORM) == Answer("submit", UNFILLED | {"version": "2"})


def test_the_reply_parser_sees_little_of_a_long_comment(monkeypatch):
    seen = []
    monkeypatch.setattr(mail, "_KNOWN_HEADER", SimpleNamespace(match=seen.append))

    parse("/nax approve\n" + f"Am 2026 {'schrieb ' * 20}:\n" * 300 + f"Am 2026 {'schrieb ' * 1000}:")

    assert 0 < sum(map(len, seen)) <= 1000


@table({
    "card with no header": (f"Will look on Monday\n\nFrom: nax-app\n{CARD}", Reason.COMMAND_NOT_FIRST),
    "under the mail": (f"{MAIL_TRAILERS['German']}\n\n/nax approve", Reason.COMMAND_NOT_FIRST),
    "under a mail that is all quoted": (f"{MAIL_TRAILERS['Apple Mail']}\n\n/nax approve", approved()),
})  # fmt: skip
def test_other_shapes_of_mail(body, expected):
    assert outcome(body) == expected


@pytest.mark.parametrize(
    "note",
    [
        "On second thought, do as the author wrote:\nkeep the old API",
        "From: staging\nTo: production\nDate: 2027-01-05",
        "- skip the cache\n- keep the API\nWarning: do not send the mail\nThanks, and tell Sam",
        "Sent from my laptop\nso check the plan again",
        "Sent from my iPhone, so I could not read the plan",
        "Sent the build to the Android team",
        "At 2026-03-02 09:14 the log said:\n> timeout",
        "Apply this:\n```\nFrom: Mia\nSubject: [PATCH] Fix\n-- \n2.43\n```\nand nothing else",
    ],
)
def test_a_note_that_resembles_mail_is_kept_whole(note):
    assert outcome(f"/nax approve\n{note}") == approved(note)


def test_a_misspelt_verb_gets_a_suggestion():
    assert parse("/nax staus").details == {"typed": "staus", "suggestion": "status"}


@table({
    "no verb": ("/nax", Command("help")),
    "asking is harmless here": ("/nax status?", Command("status")),
    "run": ("/nax run deploy to staging\nplease", Command("run", "deploy to staging\nplease")),
})  # fmt: skip
def test_commands_that_answer_no_ask(body, expected):
    assert parse(body) == expected


def test_the_first_word_loses_its_quotes():
    assert parse("/nax run “deploy”. Be quick").split() == ("deploy", "Be quick")


@pytest.mark.parametrize("reply", ["approve Only the README", "/nax approve Only the README"])
def test_a_terminal_reply_may_leave_out_the_prefix(reply):
    assert parse_reply(reply) == Command("approve", "Only the README")


def test_a_note_has_a_limit():
    note = "x" * limits.NOTE_CHARACTERS
    assert outcome(f"/nax approve {note}") == approved(note)
    assert outcome(f"/nax approve {note}x") == Reason.NOTE_TOO_LONG


@table({
    "note on the next line": ("/nax choose plan-b\r\ncheaper", chose("plan-b", note="cheaper")),
    "note after a comma": ("/nax choose plan-b, cheaper", chose("plan-b", note="cheaper")),
    "note about the other": ("/nax choose plan-b plan-a is slow", chose("plan-b", note="plan-a is slow")),
    "position": ("/nax choose 2", chose("plan-b")),
    "full-width position": ("/nax choose ２", chose("plan-b")),
    "Persian position": ("/nax choose ۲", chose("plan-b")),
    "smart punctuation": ("/nax\u00a0choose “plan–b”", chose("plan-b")),
    "capitals and backticks": ("/nax choose `PLAN-A`", chose("plan-a")),
    "dotted option and a full stop": ("/nax choose v1.2.", chose("v1.2")),
    "no such option": ("/nax choose plan-z", Reason.INVALID_VALUE),
    "longer than an option": ("/nax choose v1.2.3", Reason.INVALID_VALUE),
    "no such position": ("/nax choose 4", Reason.INVALID_VALUE),
    "nothing": ("/nax choose", Reason.INVALID_VALUE),
    "asked": ("/nax choose plan-a?", Reason.INVALID_VALUE),
    "two": ("/nax choose plan-a, plan-b", Reason.INVALID_VALUE),
    "undecided": ("/nax choose plan-a or plan-b, either works", Reason.INVALID_VALUE),
    "undecided after a comma": ("/nax choose plan-a, or plan-b", Reason.INVALID_VALUE),
    "three with spaces": ("/nax choose 1 2 3", Reason.INVALID_VALUE),
    "approve picks nothing": ("/nax approve", Reason.INVALID_ACTION),
    "changes are not offered": ("/nax changes add a third plan", Reason.INVALID_ACTION),
})  # fmt: skip
def test_choosing_one(body, expected):
    assert outcome(body, PLANS) == expected


def test_an_unknown_option_lists_the_options():
    assert "`plan-a`, `plan-b`, `v1.2`" in problems("/nax choose plan-z", PLANS)["value"]


@pytest.mark.parametrize(
    ("options", "typed", "expected"),
    [
        (["3", "1"], "1", chose("1")),
        (["3", "1"], "2", Reason.INVALID_VALUE),
        (["2 weeks", "3 days"], "2 days", Reason.INVALID_VALUE),
        (["ship", "ship later"], "ship later please", chose("ship later", note="please")),
        (["да", "нет"], "Нет", chose("нет")),
        (["Bern", "Zürich"], "Zu\u0308rich first", chose("Zürich", note="first")),
        (["Bern", "Zu\u0308rich"], "zürich", chose("Zu\u0308rich")),
        (["c++", "c"], "c++", chose("c++")),
    ],
)
def test_options_that_could_be_misread(options, typed, expected):
    assert outcome(f"/nax choose {typed}", ask_for(mode="choose", options=options)) == expected


@table({
    "in the flow's order": ("/nax choose asia,eu", chose("eu", "asia")),
    "positions and a note": ("/nax choose 1, 2 not Asia yet", chose("eu", "us", note="not Asia yet")),
    "note below": ("/nax choose eu,\nasia-pacific later", chose("eu", note="asia-pacific later")),
    "ideographic comma": ("/nax choose eu、us", chose("eu", "us")),
    "repeated": ("/nax choose eu, eu", chose("eu")),
    "one is misspelt": ("/nax choose eu, usa", Reason.INVALID_VALUE),
    "spaces": ("/nax choose eu us please", Reason.INVALID_VALUE),
    "and": ("/nax choose eu, us and asia", Reason.INVALID_VALUE),
    "one a line": ("/nax choose eu\nus\nasia", Reason.INVALID_VALUE),
    "stop among others": ("/nax choose eu, stop", Reason.INVALID_VALUE),
})  # fmt: skip
def test_choosing_several(body, expected):
    assert outcome(body, REGIONS) == expected


@table({
    "all": ("/nax check All.", Answer("check", ["Scope", "Backup", "Docs"])),
    "commas": ("/nax check 3, 1", Answer("check", ["Scope", "Docs"])),
    "and": ("/nax check #1 and #2", Answer("check", ["Scope", "Backup"])),
    "range from a phone": ("/nax check 2–3", Answer("check", ["Backup", "Docs"])),
    "note below": ("/nax check 2\nRestored it twice", Answer("check", ["Backup"], "Restored it twice")),
    "nothing": ("/nax check", Reason.INVALID_VALUE),
    "zero": ("/nax check 0", Reason.INVALID_VALUE),
    "past the end": ("/nax check 1 4", Reason.INVALID_VALUE),
    "backwards": ("/nax check 3-1", Reason.INVALID_VALUE),
    "an exception": ("/nax check all but 2", Reason.INVALID_VALUE),
})  # fmt: skip
def test_checklists(body, expected):
    assert outcome(body, CHECKLIST) == expected


@table({
    "lines": ("\nversion: 1.10\ndryRun: no", {"version": "1.10", "dryRun": False}),
    "pairs": (" version=2 regions=us,eu", {"version": "2", "regions": ["eu", "us"]}),
    "fraction": (" version = 2 replicas = 0.5", {"version": "2", "replicas": 0.5}),
    "pairs with commas": (" version=2, tier=pro plus", {"version": "2", "tier": "Pro plus"}),
    "quoted pair": (' version="a b=c" dryRun=on', {"version": "a b=c", "dryRun": True}),
    "fenced, some blank": ("\r\n```yaml\r\nversion: 2\r\nreplicas:\r\ntier:\r\n```", {"version": "2"}),
    "bullets": ("\n- version: 2\n- regions: [\"eu\", \"us\"]", {"version": "2", "regions": ["eu", "us"]}),
    "from a phone": ("\nVersion: “2 – beta”\nDryrun: Yes.", {"version": "2 – beta", "dryRun": True}),
    "input method": (" version＝二，replicas＝３", {"version": "二", "replicas": 3}),
    "full-width colon": ("\nversion：二", {"version": "二"}),
    "URL": (" version=https://example.com/?a=1", {"version": "https://example.com/?a=1"}),
    "quoted field name": ('\nversion: "2, tier: none"', {"version": "2, tier: none"}),
    "hash sign": ("\nversion: see #12", {"version": "see #12"}),
    "by mail": (f"\nversion: 2\n\n{MAIL_TRAILERS['Outlook']}", {"version": "2"}),
})  # fmt: skip
def test_forms(body, expected):
    assert outcome(f"/nax submit{body}", FORM) == Answer("submit", UNFILLED | expected)


MOVE = ask_for(mode="input", fields=[{"key": key} for key in ("from", "date", "subject", "cc")])


@pytest.mark.parametrize("sender", ["staging", "mia@example.com", "notifications@github.com", "dependabot[bot]"])
def test_fields_named_like_mail_headers_are_kept(sender):
    for below in ("", *MAIL_TRAILERS.values()):
        body = f"/nax submit\nFrom: {sender}\nDate: 2027-01-05\nSubject: Move\nCc: sam\n\n{below}"
        assert outcome(body, MOVE).value == {"from": sender, "date": "2027-01-05", "subject": "Move", "cc": "sam"}


def test_quoted_mail_fills_no_field():
    body = f"/nax submit\nCc: sam\n\nFrom: gate[bot] ***@***.***>\nDate: Monday\nSubject: Re: Move\n\n{CARD}"
    assert outcome(body, MOVE).value == {"from": None, "date": None, "subject": None, "cc": "sam"}


@pytest.mark.parametrize("between", ["-- ", "_" * 30, "Sent from my iPhone\n-- "])
def test_a_field_below_a_separator_is_kept(between):
    assert outcome(f"/nax submit\nversion: 2\n{between}\nreplicas: 9", FORM).value["replicas"] == 9


def test_an_option_matches_however_its_accents_are_typed():
    options, typed = ["Bern", "Zürich"], "Zu\u0308rich"
    fields = [{"key": kind, "type": kind, "options": options} for kind in ("select", "multiselect")]

    given = outcome(f"/nax submit select={typed} multiselect={typed}", ask_for(mode="input", fields=fields))

    assert given.value == {"select": "Zürich", "multiselect": ["Zürich"]}
    assert answers.understand(Answer("select", typed), ask_for(mode="choose", options=options)) == chose("Zürich")


@pytest.mark.parametrize(
    ("given", "digits"),
    [
        *((same, same) for same in ("0.00005", "1.10", "2.0", "007", "-3", "123456789012345678.000000000000000001")),
        *((".5", "0.5"), ("-.50", "-0.50"), ("+5", "5"), ("１．５０", "1.50"), (5e-05, "0.00005"), (12, "12")),
    ],
)
def test_a_number_keeps_its_digits(given, digits):
    number = answers.understand(Answer("submit", {"version": "2", "replicas": given}), FORM).value["replicas"]
    assert (as_text(number), number) == (digits, float(digits))


@pytest.mark.parametrize("given", [".", "-", "1.2.3", "1e3", "1_000", "1" * 19, 1e18, 1e-300, float("inf"), [1]])
def test_what_is_not_a_number(given):
    with pytest.raises(Refusal) as caught:
        answers.understand(Answer("submit", {"version": "2", "replicas": given}), FORM)
    assert "must be a number" in caught.value.details["problems"]["replicas"]


def test_a_form_reports_every_mistake_at_once():
    found = problems("/nax submit\nreplicas: 1,5\ndryRun: maybe\ntier: fre\nregion: eu\nthanks", FORM)

    assert found.keys() == {"version", "replicas", "dryRun", "tier", "region", "thanks"}
    assert "required" in found["version"]
    assert "Did you mean `Free`?" in found["tier"]
    assert "Did you mean `regions`?" in found["region"]


@table({
    "given twice": ("version=1 version=2", "twice"),
    "two spaces between fields": ("version: 2,  replicas: 9", "`replicas` on a line of its own"),
    "only a tab between fields": ("version: 2\treplicas : 9", "`replicas` on a line of its own"),
    "both notations": ("version: 2, replicas=9", "`replicas` on a line of its own"),
    "pairs with a semicolon": ("version=2;replicas=9", "`replicas` on a line of its own"),
    "two quoted fields": ('version: "2", tier: "Free"', "`tier` on a line of its own"),
    "two fields on a line": ("version: 2, replicas: 9", "`replicas` on a line of its own"),
})  # fmt: skip
def test_a_form_does_not_guess(body, expected):
    assert expected in problems(f"/nax submit {body}", FORM)["version"]


def test_a_pasted_log_gets_a_short_reply():
    log = "\n".join(f"key{number}: 1\nline {number}" for number in range(500))
    assert len(problems(f"/nax submit\n{log}", FORM)) < 25


@pytest.mark.parametrize(
    ("ask", "answer"),
    [
        (FORM, Answer("submit", "version=2")),
        (FORM, Answer("submit", {"version": 2})),
        (FORM, Answer("submit", {"version": "2", "replicas": True})),
        (FORM, Answer("submit", {"version": "2", "replicas": float("nan")})),
        (PLANS, Answer("select", [{"value": "plan-a"}])),
        (CHECKLIST, Answer("check", 1)),
        (QUESTION, Answer("answer", ["SQLite"])),
    ],
)
def test_a_structured_answer_of_the_wrong_type_is_refused(ask, answer):
    with pytest.raises(Refusal) as caught:
        answers.understand(answer, ask)
    assert caught.value.reason == Reason.INVALID_VALUE


@table({
    "position": ("/nax answer 2", Answer("answer", note="PostgreSQL")),
    "option": ("/nax answer sqlite.", Answer("answer", note="SQLite")),
    "free text": ("/nax answer 2 replicas of MySQL", Answer("answer", note="2 replicas of MySQL")),
    "empty": ("/nax answer", Reason.INVALID_VALUE),
    "approve": ("/nax approve", Reason.INVALID_ACTION),
})  # fmt: skip
def test_answering_an_agent(body, expected):
    assert outcome(body, QUESTION) == expected


def test_a_review_takes_any_text_as_its_note():
    assert outcome("/nax submit tone: too dry", REVIEW) == Answer("submit", note="tone: too dry")


fragments = st.sampled_from(
    [
        *(f"/nax {verb} " for verb in VERBS),
        *MAIL_TRAILERS.values(),
        *("\n", "\r\n", "\r", " ", "\t", "> ", "```", "~~~", "<!--", "-->", ",", "=", ":", '"', "\u200f"),
        *("plan-a", "eu", "1", "2-3", "all", "version", "replicas", "lgtm"),
    ]
)
comments = st.lists(fragments | st.text(max_size=4), max_size=12).map("".join)


@seeded
@given(st.sampled_from(list(ACTION_OF_VERB)), comments)
def test_any_comment_is_answered_refused_or_ignored(verb, text):
    assert isinstance(parse(text), Command | Refusal | None)
    command = Command(verb, text)
    for ask in (GATE, PLANS, REGIONS, CHECKLIST, FORM, REVIEW, QUESTION):
        try:
            answer = answers.understand(command, ask)
        except Refusal:
            continue
        assert answer.action in answers.offered_actions(ask)


@seeded
@given(
    st.sampled_from(
        ["", "/nax ", "/NAX ", "／nax\u3000", "`/nax stop`", "Ship it", "ＬＧＴＭ", "looks good", "Approve"]
    ),
    comments,
)
def test_the_quick_look_passes_over_nothing_that_gets_an_answer(opening, text):
    for body in (opening, opening + text):
        assert may_be_in(body) or parse(body) is None
        assert is_in(body) == (parse(body) is not None)


@seeded
@given(comments)
def test_quoted_text_never_commands(text):
    lines = f"/nax approve\n{text}".replace("\r", "\n").split("\n")
    assert parse("\n".join(f"> {line}" for line in lines)) is None


@seeded
@given(comments, st.sampled_from("`~"))
def test_fenced_text_never_commands(text, mark):
    fence = mark * (text.count(mark) + 3)
    assert parse(f"{fence}\n{text}\n/nax approve\n{fence}") is None


@pytest.mark.parametrize("line", ["Sent from the mail queue twice", "Sent with the wrong email address"])
def test_a_sentence_that_starts_like_a_signature_stays_in_the_note(line):
    assert parse(f"/nax reject broken\n{line}").text == f"broken\n{line}"
