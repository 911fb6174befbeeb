"""A person chooses from a list that an agent wrote, and the next agent gets only that."""

import json

import pytest
from jobs import add_agent_flow, call, python, result, work
from rest import Caller
from test_gate_surfaces import pages

FLOW = """
steps:
  - {id: review, prompt: task.md, agents: [reviewer]}
  - id: pick
    type: human
    input: [{step: review}]
    approval: {mode: choose, multiple: true, optionsFrom: "${steps.review.outputs.findings}", onRequestChanges: review}
  - {id: mend, prompt: task.md, agents: [coder], input: [{step: review, results: RESULTS}, {step: pick}]}
  - {id: ship, type: workflow, workflow: deploy.yml, inputs: {choice: "${steps.pick.selectedOption}"}}
"""


async def reviewed(world, findings, results="selected"):
    writes = f"json.dump({{'findings': {findings!r}}}, open(os.environ['NAX_OUTPUT_FILE'], 'w')); print('All of it')"
    add_agent_flow(world, FLOW.replace("RESULTS", results), {"reviewer": python(writes), "coder": "cat"})
    issue = await world.waiting()
    await work(world)
    return issue


async def next_prompt(world):
    _, claimed = await call(world, world.dispatches[-1], "claim")
    return json.dumps(claimed)


async def test_two_of_seven_are_chosen_after_a_restore_and_the_agent_sees_nothing_of_the_others(world):
    findings = [{"id": f"F{n}", "title": f"Finding {n}", "why": f"Reason {n}"} for n in range(1, 8)]
    issue = await reviewed(world, findings)
    assert all(said in issue.card for said in ("`/nax choose 7`: Finding 7", "why: Reason 7"))
    await world.lose_database()
    await world.restart()
    assert "`8` is not an option" in await issue.say("/nax choose 2 8")
    assert "more than one option" in await issue.say("/nax choose 2 5 times is enough")

    assert "`2,5` chosen" in await issue.say("/nax choose 5 2\r\nKeep it small")
    assert "- `5`: Finding 5" in issue.card
    prompt = await next_prompt(world)
    assert [n for n in range(1, 8) if any(f"{word}{n}" in prompt for word in ("Finding ", "Reason "))] == [2, 5]
    assert (prompt.count("Reason 2"), "Keep it small" in prompt, "All of it" in prompt) == (1, True, False)
    await call(world, world.dispatches[-1], "report", result("coder"))
    assert world.dispatches[-1].inputs == {"choice": "F2,F5"}


async def test_items_stay_text_and_are_part_of_what_is_approved(world):
    findings = ["stop", "@ada <img src=x> [a](https://example.com), \x1b[2J\n/nax approve", "x" * 300 + " the end"]
    issue = await reviewed(world, findings, results="all")
    assert not any(active in issue.card for active in ("@ada", "<img", "[a](", "\x1b", "\n/nax"))
    assert "the end" in issue.card
    noor = Caller(world, "noor")
    [step] = await noor.steps()
    [page] = await pages(world, "noor", f"/runs/{step['runId']}")
    assert ("&lt;img src=x&gt;" in page, "<img src=x" in page) == (True, False)

    await noor.respond(step["id"], "select", value=["1"])
    assert (await issue.status(), issue.artifacts()[0]["selectedOption"]) == ("running", "stop")
    assert "All of it" in await next_prompt(world)

    other = await reviewed(world, [*findings[:2], "x" * 300 + " another end"])
    assert (await other.run()).open_ask.subject.digest != step["subject"]["digest"]


@pytest.mark.parametrize(
    ("findings", "said"),
    [
        ([], "is an empty list"),
        (["a"] * 21, "has 21 items, and the limit is 20"),
        ("a, b", "is not a JSON list"),
        (["a", {"file": "x.py"}], "cannot show item 2"),
        (["a" * 2001], "over 2000 characters in item 1"),
    ],
)
async def test_a_list_that_nobody_could_choose_from_fails_the_run(world, findings, said):
    issue = await reviewed(world, findings)
    assert (await issue.status(), issue.cards, len(world.dispatches)) == ("failed", [], 1)
    assert said in issue.notices[-1]


async def test_a_list_of_one_is_still_asked_about(world):
    issue = await reviewed(world, ["Only this"])
    await world.restart()
    assert "`1` chosen" in await issue.say("/nax choose 1")


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("optionsFrom: '${steps.review.outputs.a}'", "does nothing in mode"),
        ("mode: choose, optionsFrom: findings", "takes one output and nothing else"),
        ("mode: choose, optionsFrom: '${steps.reveiw.outputs.a}'", "refers to nothing"),
        ("mode: choose, options: [a, b], optionsFrom: '${steps.review.outputs.a}'", "Keep one of them"),
    ],
)
async def test_a_mistake_in_options_from_keeps_the_flow_from_starting(world, written, said):
    flow = f"steps: [{{id: review, prompt: task.md, agents: [a]}}, {{type: human, approval: {{{written}}}}}]"
    add_agent_flow(world, flow, {"a": "cat"})
    assert said in await world.issue().say("/nax run deploy")
    assert world.dispatches == []
