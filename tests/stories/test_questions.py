"""An agent's own question. Waiting is not failing, whatever the notification settings."""

import pytest
from jobs import add_agent_flow, call, host_env, nax_app, python, work

ASKER = python("""
open('draft.txt', 'w').write(prompt)
if 'act on this now' not in prompt:
    ask(question='Which database?', options=['sqlite', 'postgres'], session='s-1')
print(os.environ['NAX_SESSION'], prompt)
""")
PLANS = "steps: [{id: task, prompt: task.md, agents: [agent]}]"
PUBLISHES = "steps: [{id: task, prompt: task.md, agents: [agent], publish: pull-request}]"
BOTH_KINDS = pytest.mark.parametrize("flow", [PLANS, PUBLISHES], ids=["plans", "publishes"])


async def turn(world, **outcomes):
    """Plays the newest job, and returns the agents that it was given."""
    job = world.dispatches[-1]
    _, claimed = await call(world, job, "claim")
    statuses = {"ask": "needs_human", "fail": "failed", "ok": "succeeded"}
    turns = [
        {
            "agent": agent,
            "status": statuses[outcome],
            "result": "Done.",
            "ask": {"question": f"What now, asks {agent}?"},
        }
        for agent, outcome in outcomes.items()
    ]
    await call(world, job, "report", {"turns": turns})
    return {given["agent"]: given["prompt"] for given in claimed["work"]["turns"]}


@BOTH_KINDS
async def test_a_question_parks_the_run_and_the_answer_reaches_the_next_turn(world, flow):
    add_agent_flow(world, flow, {"agent": ASKER})
    issue = await world.waiting()

    asked = await work(world)
    assert (asked.status, issue.labels) == (0, {"nax:waiting-human"})
    assert "`/nax answer postgres`" in asked.summary
    assert "> Which database?" in issue.card
    assert "write access" in await issue.say("/nax answer sqlite", by="rita")
    assert "`/nax answer <text>`" in await issue.say("/nax approve")
    await issue.say("/nax answer 2")
    await work(world)

    said = issue.record()["steps/03-task/agent.md"].decode()
    assert said.startswith("s-1 ")
    assert "mia answered (act on this now)\n\n```\npostgres\n```" in said
    assert (await issue.status(), (await issue.run()).asks[0].consumed) == ("completed", True)


@BOTH_KINDS
async def test_with_hitl_off_the_run_parks_in_silence_until_the_operator_answers(world, flow):
    add_agent_flow(world, flow, {"agent": ASKER}, hitl=False)
    issue = await world.waiting()
    run_id, before = (await issue.run()).id, len(world.github.requests)

    asked = await work(world)
    await issue.say("/nax answer sqlite")
    await issue.label("nax:approve")
    await world.restart()
    await world.wait(7 * 24 * 3600, steps=3)

    assert f"nax-app respond --operator {run_id}" in asked.summary
    assert (await issue.status(), len(world.dispatches)) == ("awaiting_human", 1)
    assert [write for write in world.writes_since(before) if "git-upload-pack" not in write[1]] == []
    assert world.repo.head(f"nax/runs/{run_id}") is None

    world.github.clock.advance(-7 * 24 * 3600)  # the command runs by the machine's clock
    assert "Which database?" in (await nax_app(world, "respond", "--operator", run_id, env=host_env(world)))[1]
    assert (await nax_app(world, "respond", "--operator", run_id, "answer postgres", env=host_env(world)))[0] == 0
    await world.wait(7 * 24 * 3600)
    [artifact] = issue.artifacts(world.dispatches[1].branch_heads["nax/workflows"])
    assert (artifact["comment"], artifact["responses"][0]["via"]) == ("postgres", "operator")
    await work(world)
    assert await issue.status() == "completed"


@pytest.mark.parametrize("hitl", [True, False])
async def test_a_crash_a_time_out_or_an_invalid_ask_file_is_a_failure_and_never_a_question(world, hitl):
    broken = {
        "crashes": (python("ask(question='Help?'); sys.exit(3)"), "exited with status 3"),
        "killed": ("kill -9 $$", "killed by signal 9"),
        "hangs": (python("ask(question='Help?'); import time; time.sleep(60)"), "ran past the step's `timeout`"),
        "garbles": ("echo '{' > $NAX_ASK_FILE", "(NAX_ASK_FILE) is invalid. Invalid JSON"),
        "blank": (python("ask(question=' ')"), "(NAX_ASK_FILE) is invalid. `question`"),
        "misspells": (python("ask(question='Help?', option=['a'])"), "(NAX_ASK_FILE) is invalid. `option`"),
    }
    flow = f"steps: [{{id: task, prompt: task.md, timeout: 2s, agents: [{', '.join(broken)}]}}]"
    add_agent_flow(world, flow, {name: command for name, (command, _) in broken.items()}, hitl=hitl)
    issue = await world.waiting()

    assert (await work(world)).status == 1

    causes = (await issue.run()).failure.cause.split("\n")
    assert [cause in line for (_, cause), line in zip(broken.values(), causes, strict=True)] == [True] * len(broken)
    assert (await issue.status(), issue.cards) == ("failed", [])


async def test_with_hitl_off_a_stop_sent_before_the_run_parked_still_stops_it(world):
    add_agent_flow(world, PLANS, {"agent": "cat"}, hitl=False)
    issue = await world.waiting()

    world.github.webhooks.hold()
    issue.type("/nax stop")
    await turn(world, agent="ask")
    world.github.webhooks.release()
    await world.settle()

    assert await issue.status() == "stopped"


async def test_an_answer_is_consumed_only_by_a_turn_that_succeeds(world):
    add_agent_flow(world, PLANS, {"agent": "cat"})
    issue = await world.waiting()
    await turn(world, agent="ask")
    await issue.say("/nax answer Use postgres")

    await turn(world, agent="fail")
    assert not (await issue.run()).asks[0].consumed
    await issue.say("/nax retry")
    prompts = await turn(world, agent="ok")

    assert "(act on this now)\n\n```\nUse postgres" in prompts["agent"]
    assert ((await issue.run()).asks[0].consumed, len(issue.cards)) == (True, 1)


async def test_failure_beats_questions_which_come_one_at_a_time_and_only_the_unfinished_run_again(world):
    flow = "steps: [{id: task, prompt: task.md, agents: [a, b, c]}, {id: gate, type: human, input: [{step: task}]}]"
    add_agent_flow(world, flow, dict.fromkeys("abc", "cat"))
    issue = await world.waiting()

    await turn(world, a="ask", b="fail", c="ok")
    assert (await issue.status(), issue.cards) == ("failed", [])
    await issue.say("/nax retry")
    assert (await turn(world, a="ask", b="ask")).keys() == {"a", "b"}
    for agent in "ab":
        assert (f"asks {agent}?" in issue.card, len(world.dispatches)) == (True, 2)
        await issue.say(f"/nax answer Go on, {agent}")
    await turn(world, a="ok", b="ok")

    assert [f"task ({agent})" in issue.card for agent in "abc"] == [True] * 3
