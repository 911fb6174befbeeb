"""Agent steps, run by the real `nax-app work` with real git."""

import json

import pytest
from jobs import ECHO, add_agent_flow, call, python, result, work

DOCS = """
defaults: {agents: [planner]}
steps:
  - {id: synthesize, prompt: task.md}
  - id: review-plan
    type: human
    input: [{step: synthesize, results: all}]
    approval: {mode: choose, options: [implement-all, implement-p0-only, stop]}
  - id: implement
    prompt: task.md
    agents: [coder]
    input: [{step: synthesize, results: all}, {step: review-plan, results: human}]
    publish: pull-request
  - id: preview
    type: workflow
    workflow: deploy.yml
    inputs: {choice: "${steps.review-plan.selectedOption}", sha: "${run.sha}"}
"""
ONE_STEP = "steps: [{id: plan, prompt: task.md, agents: [agent]}, {id: gate, type: human, input: [{step: plan}]}]"
REVIEWED = """
steps:
  - {id: implement, prompt: task.md, agents: [coder], publish: pull-request}
  - {id: review, type: human, approval: {onRequestChanges: implement}}
  - {id: ship, type: workflow, workflow: deploy.yml, inputs: {sha: "${run.sha}"}}
"""
CODER = python("open('PROMPT.md', 'w').write(prompt); print('Wrote it.')")


def pull_requests(world):
    return [issue for issue in world.repo.issues.values() if hasattr(issue, "head")]


async def test_an_agent_plans_a_person_chooses_an_agent_implements_and_a_pull_request_appears(world):
    add_agent_flow(world, DOCS, {"planner": "echo 1. Fix the README", "coder": CODER})
    started_at = world.repo.head("main")
    issue = await world.waiting()
    world.repo.push({"later.txt": "not approved"})

    planned = await work(world)
    assert planned.summary.startswith("## Waiting for human")
    assert f"/issues/{issue.number})" in planned.summary
    assert "`/nax choose implement-p0-only`" in planned.summary
    assert "> 1. Fix the README" in issue.card
    await issue.say("/nax choose implement-p0-only Skip CONTRIBUTING")
    await work(world, files={"left-by-setup.txt": b"x"})

    [pull] = pull_requests(world)
    assert world.repo.files(pull.head).keys() - world.repo.files(started_at).keys() == {"PROMPT.md"}
    prompt = world.repo.read("PROMPT.md", pull.head).decode()
    assert prompt.startswith("Do task.md.")
    for part in (
        "Time to ship.",
        "1. Fix the README",
        "option: implement-p0-only",
        "Note: Skip CONTRIBUTING",
        "NAX_ASK_FILE",
    ):
        assert part in prompt
    assert world.dispatches[-1].inputs == {"choice": "implement-p0-only", "sha": pull.head}
    assert issue.record()["steps/03-implement/coder.md"] == b"Wrote it.\n"


async def test_a_change_request_sends_the_agent_back_to_the_same_pull_request(world):
    add_agent_flow(world, REVIEWED, {"coder": CODER})
    issue = await world.waiting()
    assert "## Waiting for human" in (await work(world)).summary

    await issue.say("/nax changes Handle the empty case")
    await work(world)
    [pull] = pull_requests(world)
    prompt = world.repo.read("PROMPT.md", pull.head).decode()
    assert "Handle the empty case" in prompt
    assert "Your earlier result" in prompt
    mended = pull.push({"by-hand.txt": "x"})
    await world.settle()
    await issue.say("/nax approve")

    assert [artifact["status"] for artifact in issue.artifacts()] == ["changes-requested", "cancelled", "approved"]
    assert world.dispatches[-1].inputs == {"sha": mended}


async def test_publishing_never_overwrites_a_persons_commit(world):
    add_agent_flow(world, REVIEWED, {"coder": CODER})
    issue = await world.waiting()
    await work(world)
    await issue.say("/nax changes Try again")

    by_hand = pull_requests(world)[0].push({"by-hand.txt": "x"})
    await work(world)

    assert "Someone has pushed" in issue.notices[-1]
    assert pull_requests(world)[0].head == by_hand


async def test_agents_run_side_by_side_and_read_their_peers(world, tmp_path):
    # Each waits for the other to have started, so they finish only if they run at the same time.
    meet = "touch {0}/$NAX_AGENT; until [ -e {0}/ann -a -e {0}/bob ]; do sleep 0.05; done; echo thinking >&2; "
    agent = meet.format(tmp_path) + 'if [ $NAX_STEP_ID = first ]; then echo "idea of $NAX_AGENT"; else cat; fi'
    flow = """
        defaults: {agents: [ann, bob]}
        steps:
          - {id: first, prompt: task.md, timeout: 20s, action: comment}
          - {id: second, prompt: task.md, input: [{step: first, results: peers}]}
    """
    add_agent_flow(world, flow, {"ann": agent, "bob": agent})
    issue = await world.waiting()

    assert "[bob] thinking" in (await work(world)).log
    await work(world)

    assert "> idea of ann" in issue.notices[0]
    seen_by_ann = issue.record()["steps/02-second/ann.md"].decode()
    assert ("idea of bob" in seen_by_ann, "idea of ann" in seen_by_ann) == (True, False)


async def test_an_agents_text_never_becomes_a_workflow_command_an_output_or_a_mention(world):
    noise = "::set-output name=x::1\\r::add-mask::y\\n ::error::z ##[error]w @ada"
    add_agent_flow(
        world,
        ONE_STEP,
        {"agent": python(f"print('{noise}', file=sys.stderr); print('{noise}', json.dumps(dict(os.environ)))")},
    )
    issue = await world.waiting()

    ended = await work(world, env={"AGENT_API_KEY": "k"})

    assert "set-output" in ended.log
    assert not [line for line in ended.log.splitlines() if line.strip().startswith("::") or "##[" in line]
    assert (ended.outputs, "@ada" in issue.card) == ("", False)
    result_text = issue.record()["steps/01-plan/agent.md"].decode()
    environment = json.loads(result_text[result_text.index("{") :])
    assert not environment.keys() & {"ACTIONS_ID_TOKEN_REQUEST_TOKEN", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"}
    expected = {
        "AGENT_API_KEY": "k",
        "NAX_STEP_ID": "plan",
        "NAX_ISSUE": str(issue.number),
        "NAX_SHA": world.repo.head("main"),
    }
    assert expected.items() <= environment.items()


@pytest.mark.parametrize("line", ["A long plan. " * 8, "@a <b 😀", ""], ids=["prose", "grows-when-defused", "blank"])
async def test_a_300_kb_plan_gives_a_card_that_fits(world, line):
    add_agent_flow(world, ONE_STEP, {"agent": ECHO})
    issue = await world.waiting()
    plan = "start\n" + f"{line}\n" * (300_000 // (len(line) + 1)) + "end"

    await call(world, world.dispatches[0], "claim")
    await call(world, world.dispatches[0], "report", result("agent", plan))

    assert len(issue.cards[0].body) <= 65_536
    assert "`/nax approve`" in issue.card.rpartition("</details>")[2]
    assert (
        f"shortened here: read all of it]({world.github.url}/acme/shop/blob/{world.repo.head('nax/workflows')}/"
        in issue.card
    )
    assert issue.record()["steps/01-plan/agent.md"].decode() == plan


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ({"agents": {"other": ECHO}}, "The agent `agent` is unknown"),
        ({"agents": {"agent": ECHO}, "prompts": ()}, "deploy/task.md` is missing"),
        ({"agents": {"agent": "yes"}}, "over the limit of 5 MB"),
        ({"agents": {"agent": "no-such-program"}}, "command was not found"),
    ],
    ids=["unknown-agent", "missing-prompt", "too-long", "not-installed"],
)
async def test_a_broken_step_fails_with_its_cause_and_a_retry_goes_on_from_there(world, broken, cause):
    add_agent_flow(world, ONE_STEP, **broken)
    issue = await world.waiting()
    if world.dispatches:
        assert (await work(world)).status == 1
    assert cause in issue.notices[-1]
    assert issue.labels == {"nax:failed"}

    add_agent_flow(world, ONE_STEP, {"agent": ECHO})
    await issue.say("/nax retry")
    await work(world)

    assert issue.labels == {"nax:waiting-human"}


async def test_the_server_holds_a_result_to_the_limit_too(world):
    add_agent_flow(world, ONE_STEP, {"agent": ECHO})
    issue = await world.waiting()
    await call(world, world.dispatches[0], "claim")

    with pytest.warns(ResourceWarning, match="large body"):
        await call(world, world.dispatches[0], "report", result("agent", "x" * (5 * 1024 * 1024 + 1)))

    assert "over the limit of 5 MB" in issue.notices[-1]


async def test_a_job_without_an_oidc_token_says_what_to_add(world):
    add_agent_flow(world, ONE_STEP, {"agent": ECHO})
    await world.waiting()

    ended = await work(world, env={"ACTIONS_ID_TOKEN_REQUEST_URL": ""})

    assert (ended.status, ended.log.count("\n"), "`id-token: write`" in ended.log) == (1, 1, True)
