"""The shipped action and nax.yml, under act, against the real server."""

import shutil

import pytest
from act import WORKFLOWS, Act
from jobs import add_agent_flow

pytestmark = pytest.mark.act

NAX_WORKFLOW = (WORKFLOWS / "nax.yml").read_text()
FLOW = """
steps:
  - {id: plan, prompt: task.md, agents: [scripted-planner]}
  - id: review
    type: human
    input: [{step: plan}]
    approval: {mode: choose, options: [all, p0-only, stop]}
  - id: implement
    prompt: task.md
    agents: [scripted-coder]
    input: [{step: plan}, {step: review, results: human}]
    publish: pull-request
"""
AGENTS = {
    "scripted-planner": "echo 1. Fix the README",
    "scripted-coder": """
        git status --porcelain --ignored > "$RUNNER_TEMP/found"
        printf '%s\\n' "$PATH" "$CODEX_API_KEY" "$NAX_GITHUB_TOKEN$GITHUB_TOKEN$ACTIONS_ID_TOKEN_REQUEST_TOKEN"
        cat > PROMPT.md
    """,
}


@pytest.fixture
def act(tmp_path_factory):
    return Act(tmp_path_factory.mktemp("act"))


def with_api_keys(workflow):
    """Takes the comment marks off the `env` block, as a user would."""
    before, _, block = workflow.partition("        # env:\n")
    return f"{before}        env:\n{block.replace('# ', '')}"


async def started(world):
    add_agent_flow(world, FLOW, AGENTS)
    # A repository's own modules must not stand in for those that the action runs.
    modules = ("json.py", "ssl.py", "runpy.py", "sitecustomize.py", "nax_app/__init__.py")
    shadows = dict.fromkeys(modules, "raise SystemExit('imported from the workspace')")
    world.repo.push({".github/workflows/nax.yml": NAX_WORKFLOW, **shadows})
    return await world.waiting()


async def test_a_plan_a_choice_and_a_pull_request_with_no_work_for_a_manual_dispatch(world, act):
    issue = await started(world)
    started_at, dispatched = world.repo.head("main"), world.dispatches[0]

    by_hand = await act.run(world, world.repo.run_workflow("nax.yml", dispatched.inputs, world.github.user("mia")))
    assert (by_hand.status, "This job cannot use the ticket" in by_hand.log) == (1, True), by_hand.log
    assert ("[scripted-planner]" in by_hand.log, await issue.status()) == (False, "running")

    planned = await act.run(world, dispatched, env={"PYTHONPATH": "."})
    assert planned.status == 0, planned.log
    assert planned.summary.startswith("## Waiting for human")
    assert f"/issues/{issue.number})" in planned.summary
    assert "`/nax choose p0-only`" in planned.summary
    assert "> 1. Fix the README" in issue.card

    world.repo.push({".github/workflows/nax.yml": with_api_keys(NAX_WORKFLOW)})
    await issue.say("/nax choose p0-only Skip CONTRIBUTING")
    implemented = await act.run(world, secrets={"CODEX_API_KEY": "a-made-up-key"})
    assert (implemented.status, await issue.status()) == (0, "completed"), implemented.log

    [pull] = [other for other in world.repo.issues.values() if hasattr(other, "head")]
    files = world.repo.files(pull.head)
    prompt = files.pop("PROMPT.md").decode()
    assert files == world.repo.files(started_at)
    for part in ("1. Fix the README", "option: p0-only", "Note: Skip CONTRIBUTING"):
        assert part in prompt
    assert {path.name: path.read_text() for path in act.runner_temp.iterdir()} == {"found": ""}
    path, api_key, tokens = issue.record()["steps/03-implement/scripted-coder.md"].decode().splitlines()
    # The agent had the key and printed it, so it is masked; without one the line would be empty.
    assert (path, api_key, tokens) == (act.path, "***", "")


async def test_a_repository_without_the_server_variable_is_told_to_set_it(world, act):
    await started(world)

    job = await act.run(world, variables={"NAX_SERVER": ""})

    assert (job.status, "Set the Actions variable NAX_SERVER" in job.log) == (1, True), job.log


async def test_a_runner_with_no_recent_python_is_told_what_to_add(world, act, tmp_path):
    await started(world)
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "bash").symlink_to(shutil.which("bash"))
    (programs / "python3").symlink_to(shutil.which("false"))  # as an old Python answers the version check

    job = await act.run(world, env={"PATH": programs})

    assert (job.status, "needs Python 3.9 or newer" in job.log) == (1, True), job.log
