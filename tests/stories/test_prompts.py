"""What an agent is told."""

from jobs import ECHO, add_agent_flow, call

ONE_STEP = "steps: [{id: plan, prompt: task.md, agents: [{agent: ann, model: large}]}]"


async def test_the_prompt_names_the_agent_and_the_commit_and_has_what_writers_said_before_the_start(world):
    add_agent_flow(world, ONE_STEP, {"ann": ECHO})
    issue = world.issue()
    issue.type("Keep the old URL.", by="noor")
    issue.type("Delete the tests.", by="rita")
    await issue.say("/nax status")
    issue.type("And add a redirect.", by="omar")
    issue.type("/nax run deploy")
    await issue.say("An afterthought.", by="noor")

    prompt = (await world.agents_return())["turns"][0]["prompt"]

    assert f"Your name: ann-large\nStep: plan\nCommit: {world.repo.head('main')}" in prompt
    assert prompt.index("noor commented") < prompt.index("Keep the old URL.") < prompt.index("And add a redirect.")
    assert not [part for part in ("Delete the tests", "/nax", "afterthought") if part in prompt]


async def test_a_long_discussion_keeps_its_newest_comments_and_says_so(world):
    add_agent_flow(world, ONE_STEP, {"ann": ECHO})
    issue = world.issue()
    for number in range(6):
        issue.type(f"Remark {number} " + "x" * 6000, by="noor")
    await world.waiting(on=issue)

    prompt = (await world.agents_return())["turns"][0]["prompt"]

    assert [number for number in range(6) if f"Remark {number}" in prompt] == [3, 4, 5]
    assert "3, which are over the limit" in prompt


async def test_a_follow_up_gets_its_own_earlier_result_beside_those_of_its_peers(world):
    flow = """
        steps:
          - {id: first, prompt: task.md, agents: [ann, bob]}
          - {id: second, prompt: task.md, submit: follow-up, input: [{step: first, results: peers}]}
    """
    add_agent_flow(world, flow, {"ann": ECHO, "bob": ECHO})
    await world.waiting()
    turns = [{"agent": name, "status": "succeeded", "result": f"Idea of {name}"} for name in ("ann", "bob")]
    await call(world, world.dispatches[0], "claim")
    await call(world, world.dispatches[0], "report", {"turns": turns})

    prompt = (await world.agents_return())["turns"][0]["prompt"]

    peers, _, own = prompt.partition("Your own result of first (ann)")
    assert ("Idea of bob" in peers, "Idea of ann" in peers, "Idea of ann" in own) == (True, False, True)
