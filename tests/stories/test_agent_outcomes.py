"""What becomes of agents that fail, say nothing or get no answer."""

import pytest
from jobs import ECHO, add_agent_flow, python, work

THREE = """
steps:
  - {id: review, prompt: task.md, agents: [ann, bob, cy], minResults: 2}
  - {id: gate, type: human, input: [{step: review}]}
"""
DOWN = "echo 'Overloaded, says @ada'; exit 1"
ASKS = python("print(prompt) if 'act on this now' in prompt else ask(question='Which?', options=['red', 'blue'])")


def asking(approval):
    return f"steps: [{{id: plan, prompt: task.md, agents: [ann], approval: {approval}}}, {{id: gate, type: human}}]"


async def test_one_providers_outage_does_not_hold_a_review_by_three(world):
    add_agent_flow(world, THREE, {"ann": "echo Fine", "bob": DOWN, "cy": "echo Good"})
    issue = await world.waiting()

    assert (await work(world)).status == 0

    assert "`review` went on without `bob`" in issue.card
    assert "Overloaded" in issue.notices[-1]
    assert "@ada" not in issue.notices[-1]
    assert issue.record()["steps/01-review/stdout/bob.txt"] == b"Overloaded, says @ada\n"
    await world.lose_database()
    await world.restart()
    await issue.say("/nax approve")
    assert await issue.status() == "completed"


async def test_too_few_results_fail_the_step_and_a_retry_counts_the_earlier_ones(world):
    add_agent_flow(world, THREE, {"ann": "echo Fine", "bob": DOWN, "cy": DOWN})
    issue = await world.waiting()
    await work(world)
    assert "2 of 3 agents failed" in issue.notices[-1]
    assert "Overloaded" in issue.notices[-1]

    add_agent_flow(world, THREE, {"ann": "exit 1", "bob": "echo Back", "cy": DOWN})
    await issue.say("/nax retry")
    await work(world)

    for part in ("> Fine", "> Back", "without `cy`,"):
        assert part in issue.card


async def test_an_agent_that_leaves_no_words_no_change_and_no_output_fails(world):
    agents = {"ann": "echo", "bob": "echo 1 > new.txt", "cy": python("output(risk='low')")}
    add_agent_flow(world, THREE, agents)
    issue = await world.waiting()

    await work(world)

    assert "without `ann`," in issue.card
    assert "printed nothing and changed no file" in issue.card


async def test_an_agent_that_changes_no_file_is_heard(world, tmp_path):
    flow = """
        steps:
          - {id: fix, prompt: task.md, agents: [ann], publish: pull-request}
          - {id: gate, type: human, approval: {onRequestChanges: fix}}
    """
    script = tmp_path / "agent.sh"
    add_agent_flow(world, flow, {"ann": f"sh {script}"})
    issue = await world.waiting()
    script.write_text("echo It was fixed last week.")
    await work(world)
    assert "changed no file" in issue.notices[-1]
    assert "It was fixed last week." in issue.notices[-1]

    script.write_text("echo 1 > new.txt")
    await issue.say("/nax retry")
    await work(world)
    await issue.say("/nax changes Use a two")
    script.write_text("echo One is right.")
    await work(world)

    assert "`fix` changed no file." in issue.notices[-1]
    assert "One is right." in issue.notices[-1]


async def test_a_question_has_approvers_and_a_reminder_and_its_options_reach_the_next_prompt(world):
    add_agent_flow(world, asking("{approvers: [noor], remindEvery: 1h}"), {"ann": ASKS})
    issue = await world.waiting()
    await work(world)
    await world.wait(3601)
    assert issue.notices[-1].startswith("@noor Reminder")

    await issue.say("/nax answer red", by="omar")
    assert len(world.dispatches) == 1
    await issue.say("/nax answer Like 2, but darker", by="noor")
    await work(world)

    assert "1. red\n2. blue" in issue.record()["steps/03-plan/ann.md"].decode()


async def test_an_unanswered_question_can_stop_the_run(world):
    add_agent_flow(world, asking("{timeout: 1h, onTimeout: stop}"), {"ann": ASKS})
    issue = await world.waiting()
    await work(world)
    await world.wait(3700, steps=2)
    await issue.say("/nax answer red")

    assert (await issue.status(), len(world.dispatches)) == ("stopped", 1)
    assert "timed out after 1h" in issue.notices[-1]


async def test_an_agent_goes_on_without_an_answer_but_cannot_ask_for_ever(world):
    flow = asking("{timeout: 1h, onTimeout: continue}")
    add_agent_flow(world, flow, {"ann": python("ask(question='Which?')")})
    issue = await world.waiting()
    for _ in range(3):
        await work(world)
        await world.wait(3700, steps=2)
    assert (await issue.status(), len(world.dispatches)) == ("failed", 3)

    add_agent_flow(world, flow, {"ann": ECHO})
    await issue.say("/nax retry")
    await issue.say("/nax answer The first")
    await work(world)

    prompt = issue.record()["steps/08-plan/ann.md"].decode()
    assert "Nobody answered in time" in prompt
    assert "The first" in prompt


@pytest.mark.parametrize(
    ("keys", "mistake"),
    [
        ("minResults: 2", "cannot be reached by 1"),
        ("approval: {count: 2}", "`count`"),
        ("approval: {onTimeout: stop}", "needs a `timeout`"),
    ],
)
async def test_a_setting_that_cannot_work_is_refused_at_the_start(world, keys, mistake):
    add_agent_flow(world, f"steps: [{{id: plan, prompt: task.md, agents: [ann], {keys}}}]", {"ann": ECHO})

    assert mistake in await world.issue().say("/nax run deploy")
