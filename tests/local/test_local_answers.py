"""Every kind of ask, answered at the prompt and with --reply."""

import pytest
from local_project import PLAN

FIELDS = [
    {"key": "version", "required": True},
    {"key": "share", "type": "number"},
    {"key": "announce", "type": "boolean", "default": "no"},
    {"key": "region", "type": "select", "options": ["eu", "us"]},
    {"key": "systems", "type": "multiselect", "options": ["mac", "linux", "bsd"]},
]
CHOOSE = {"mode": "choose", "options": ["all", "p0", "stop"]}
# The approval, the keys typed (mistakes included), the same as replies, and what human.json then holds.
STORIES = {
    "approve": ({"mode": "approve"}, "\napprove\n\n", ["approve"], {"status": "approved", "comment": None}),
    "note": ({}, "a\nOnly the README\n", ["approve Only the README"], {"comment": "Only the README"}),
    "quorum": ({"approvers": ["ann", "bob"], "count": 2}, "a\n\n", ["/nax approve"], {"approvedBy": "Mia Chen"}),
    "choose": (CHOOSE, "\nnone\n2\nSoon\n", ["choose p0 Soon"], {"selectedOption": "p0", "comment": "Soon"}),
    "several": (CHOOSE | {"multiple": True}, "\n1, p0\n\n", ["choose all,p0"], {"selectedOption": "all,p0"}),
    "checklist": (
        {"mode": "checklist", "required": ["Tested", "Backed up"]},
        "\n9\n2\napprove\n\n\n1\napprove\n\n",
        ["check all", "approve"],
        {"values": {"Tested": True, "Backed up": True}},
    ),
    "form": (
        {"mode": "input", "fields": FIELDS},
        "\n\n2.0\nhalf\n0.5\n\nmars\neu\nbsd, mac\nsubmit\n",
        ["submit version=2.0 share=0.5 region=eu systems=bsd,mac"],
        {"values": {"version": "2.0", "share": 0.5, "announce": False, "region": "eu", "systems": ["mac", "bsd"]}},
    ),
    "review": ({"mode": "review"}, "submit\nReads well\n", ["submit Reads well"], {"comment": "Reads well"}),
    "reject": ({}, "reject\nno\nToo risky\n", ["reject Too risky"], {"status": "rejected", "comment": "Too risky"}),
    "stop": ({}, "stop\n\n", ["stop"], {"status": "stopped"}),
    "changes": (
        {"onRequestChanges": "plan"},
        "changes\nShorter please\napprove\n\n",
        ["changes Shorter please", "approve"],
        {"status": "changes-requested", "comment": "Shorter please"},
    ),
}


@pytest.mark.parametrize("by_prompt", [True, False], ids=["prompt", "reply"])
@pytest.mark.parametrize("story", STORIES)
def test_an_answer_is_recorded_and_the_run_follows_it(project, terminal, story, by_prompt):
    approval, keys, replies, expected = STORIES[story]
    project.gated(**approval)
    project.nax("run", "docs")
    said = project.nax("resume", keys=keys) if by_prompt else project.reply(*replies)

    assert expected.items() <= project.artifact.items()
    assert project.artifact["responses"][-1]["via"] == "local"
    assert project.state["status"] == ("stopped" if story in ("reject", "stop") else "completed")
    assert "does not enforce `approvers` or `count`" in said


@pytest.mark.parametrize("by_prompt", [True, False], ids=["prompt", "reply"])
def test_an_agent_asks_and_runs_again_with_the_answer(project, terminal, by_prompt):
    ask = '{"question": "Which database?", "options": ["sqlite", "postgres"]}'
    project.agents(planner=f"grep -A3 'act on this now' || echo '{ask}' > \"$NAX_ASK_FILE\"")
    project.flow(PLAN)
    assert "a question from planner" in project.nax("run", "docs")
    assert project.state["question"] == "Which database?"

    if by_prompt:
        said = project.nax("resume", keys="\n\n2\n")
        assert "Which database?" in said
        assert "  2  postgres" in said
    else:
        project.reply("answer 2")
    assert "postgres" in project.file("steps/03-plan/planner.md").read_text()
    assert project.state["status"] == "completed"


@pytest.mark.parametrize(("keys", "code"), [("later\n", 0), ("approve\n", 130)], ids=["later", "end of input"])
def test_leaving_the_prompt_answers_nothing(project, terminal, keys, code):
    project.gated()
    project.nax("run", "docs")
    assert "nax-app resume" in project.nax("resume", keys=keys, code=code)
    assert project.state["status"] == "awaiting_human"


def test_with_no_terminal_the_ask_is_shown_and_an_agents_text_stays_text(project):
    project.agents(planner=r"printf '\033[2J[red]plan[/red] <!-- aside -->'; printf '\033]0;title\007' >&2")
    project.gated(**CHOOSE)
    said = project.nax("run", "docs") + project.nax("resume", code=3)
    assert "\x1b" not in said
    for shown in ("[red]plan[/red] <!-- aside -->", "Read it.", "choose p0", "--reply"):
        assert shown in said


@pytest.mark.parametrize(
    ("reply", "code", "advice"),
    [
        ("chose p0", 2, "Did you mean `choose`?"),
        ("choose p1", 1, "`p1` is not an option"),
        ("approve", 1, "cannot be answered that way"),
        ("delegate @ann", 1, "cannot be answered that way"),
        ("retry", 1, "`nax-app status` shows"),
    ],
)
def test_a_refused_reply_says_why_and_changes_nothing(project, reply, code, advice):
    project.gated(**CHOOSE)
    project.nax("run", "docs")
    before = project.file("run.json").read_bytes()
    assert advice in project.reply(reply, code=code)
    assert project.file("run.json").read_bytes() == before
