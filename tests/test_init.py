"""From an empty folder to a finished run: `init`, `validate`, then the sandbox."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import NAX_WORKFLOW, nax_app, run_in_job, work
from typer.testing import CliRunner
from world import Thread

from nax_app.cli.init import PLACEHOLDER, TEMPLATES
from nax_app.cli.main import app

DEMO = [sys.executable, "-m", "nax_app", "demo", "--repo", "."]


@pytest.fixture(autouse=True)
def folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("repo")
    monkeypatch.chdir(folder)
    return folder


def command(*arguments, status=0):
    ended = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert ended.exit_code == status, ended.output
    return ended.output


def files():
    return {path.as_posix(): path.read_text() for path in Path().rglob("*") if path.is_file()}


def write(written):
    for name, text in written.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def set_up(*templates):
    for template in templates:
        command("init", template)
    assert not re.search(r":\d+: ", command("validate"))  # no warning either
    return files()


async def verify(world):
    run = world.dispatches[-1]
    ended = await run_in_job(world, run, "verify", "--ticket", run.inputs["ticket"])
    await world.finish("failure" if ended.status else "success")


def test_the_gate_is_offered_first_and_is_one_file():
    assert command("init").startswith("1. gate ")
    assert list(set_up("gate")) == [".github/workflows/gate.yml"]
    assert command("validate") == "Checked 1 gate: no errors, no warnings.\n"


async def test_deploy_gate(world):
    world.repo.push(set_up("deploy-gate"))
    issue = await world.waiting()
    await issue.say("/nax approve")
    await verify(world)
    assert await issue.status() == "completed"


async def test_plan_apply(world):
    world.repo.push(set_up("plan-apply"))
    plan = world.repo.run_workflow("plan.yml", by="mia")
    await run_in_job(world, plan, "start", "plan-apply", "--input=digest=abc")
    await world.settle()
    issue = Thread(world, world.repo, world.repo.issues[1])
    await issue.say("/nax approve")
    await verify(world)
    given = world.dispatches[0].inputs
    assert (await issue.status(), given["plan-run"], given["digest"]) == ("completed", str(plan.id), "abc")


async def test_plan_implement(world):
    world.repo.push(set_up("plan-implement"))
    issue = world.issue()
    await issue.say("/nax run plan-implement")
    await work(world)
    assert "placeholder plan" in issue.card
    await issue.say("/nax choose implement-all")
    await work(world)
    assert (await issue.status(), "PLACEHOLDER.md" in world.repo.files(world.repo.issues[2].head)) == (
        "completed",
        True,
    )


async def test_review_with_a_request_for_changes(world):
    world.repo.push(set_up("review"))
    issue = world.issue()
    for said in ("/nax run review", "/nax changes Once more, please"):
        await issue.say(said)
        await work(world)
    await issue.say("/nax approve")
    lines = world.repo.read("PLACEHOLDER.md", world.repo.issues[2].head).splitlines()
    assert (await issue.status(), len(lines)) == ("completed", 2)


def test_the_templates_share_a_repository_and_link_their_schemas():
    said = "".join(command("init", name, "--action", "acme/gate@v1") for name in TEMPLATES)
    written = set_up()

    assert ("left alone  .github/workflows/nax.yml" in said, "The template is" in said) == (True, False)
    assert PLACEHOLDER not in said + "".join(written.values())
    for path in [Path(".github/nax.yml"), *Path().rglob("flow.yml")]:
        link = path.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
        assert ("steps" if path.name == "flow.yml" else "agents") in json.loads((path.parent / link).read_text())[
            "properties"
        ]


def test_an_action_given_too_late_is_said_not_to_apply():
    command("init", "gate")
    assert "still uses" not in command("init", "gate")
    assert f"It still uses {PLACEHOLDER}" in command("init", "gate", "--action", "acme/gate@v1")


def test_nothing_is_overwritten_and_what_to_add_is_said():
    mine = {
        ".github/nax.yml": "agents: {planner: cat}\nflowsDirs: [flows]\nworkflow: agents.yml\n",
        ".github/workflows/agents.yml": "on: push\n",
        ".github/nax-schemas/flow.json": "{}",
        "flows/plan-implement/flow.toml": "",
    }
    write(mine)

    said = command("init", "plan-implement")

    assert mine.items() <= files().items()
    assert set(re.findall(r"left alone +(\S+)", said)) == mine.keys()
    assert ("a command line for `coder`." in said, "`id-token: write`" in said) == (True, True)
    assert "flows/plan-implement/flow.yml" not in files()


def test_the_plan_runs_on_the_remotes_default_branch():
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk"], check=True)
    command("init", "plan-apply")
    assert "branches: [trunk]" in Path(".github/workflows/plan.yml").read_text()
    assert "startedBy: plan.yml@trunk" in Path(".github/nax-flows/plan-apply/flow.yml").read_text()


@pytest.mark.parametrize(
    ("branch", "written"),
    [("2.0", "['2.0']"), ("AB#12", "[AB#12]"), ("größe", "[größe]"), ("a,b", "['a,b']"), ("c++", r"[c\+\+]")],
)
def test_the_default_branch_may_have_any_name_that_git_allows(branch, written):
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", "symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{branch}"], check=True)
    command("init", "plan-apply")
    assert f"branches: {written}" in Path(".github/workflows/plan.yml").read_text()
    assert f"startedBy: plan.yml@{branch}" in Path(".github/nax-flows/plan-apply/flow.yml").read_text()
    command("validate")


def test_with_no_remote_the_plan_runs_on_the_branch_that_is_there():
    subprocess.run(["git", "init", "--quiet", "--initial-branch", "master"], check=True)
    command("init", "plan-apply")
    assert "branches: [master]" in Path(".github/workflows/plan.yml").read_text()


def test_a_subfolder_gets_a_warning(folder, monkeypatch):
    subprocess.run(["git", "init", "--quiet"], check=True)
    assert "not the top of its repository" not in command("init", "review")
    monkeypatch.chdir(folder / ".github")
    assert "not the top of its repository" in command("init", "review")


def test_with_no_template_or_a_mistake_nothing_is_written():
    assert all(name in command("init") for name in TEMPLATES)
    assert "`review`" in command("init", "reveiw", status=2)
    assert "owner/repo@ref" in command("init", "review", "--action", "acme/gate", status=2)
    assert files() == {}


OWN_FLOW = """
steps:
  - {id: script, agents: [mine], prompt: task.md}
  - {id: all, type: human, approval: {approvers: [octocat, corp/ops], count: all}}
  - {id: list, type: human, approval: {mode: checklist, required: [a, b], count: 2, permission: admin}}
  - {id: form, type: human, approval: {mode: input, fields: [{key: n, type: number, required: true}]}}
  - {id: pick, type: human, approval: {mode: choose, options: [{value: back, next: form}, on]}}
"""


async def test_the_demo_plays_a_folders_flows_and_fails_if_one_does(folder):
    write(
        {
            ".github/nax.yml": "agents: {mine: ./agent, broken: exit 3}",
            ".github/nax-flows/own/flow.yml": OWN_FLOW,
            ".github/nax-flows/broken/flow.yml": "steps: [{agents: [broken], prompt: task.md}]",
            "agent": "#!/bin/sh\ntest ! -e ignored && echo Done\n",
            ".gitignore": "ignored\n",
            "ignored": "",
            ".github/workflows/nax.yml": NAX_WORKFLOW,
            **{f".github/nax-flows/{name}/task.md": "Do it." for name in ("own", "broken")},
        }
    )
    os.chmod("agent", 0o755)
    command("init", "plan-apply")
    before = files()

    status, said = await nax_app(None, *DEMO[3:], "--once", folder=folder)

    results = re.findall(r"^result +(.*)", said, re.MULTILINE)
    assert (status, results) == (1, ["broken: failed", "own: completed", "plan-apply: completed"]), said
    assert ("has let this job through" in said, "status 3" in said, files()) == (True, True, before)


async def test_the_demo_gives_inputs_and_outputs_and_skips_waits(folder):
    names = ("apply-or-ask", "pick-findings", "release", "test-and-fix")
    set_up(*names)

    status, said = await nax_app(None, *DEMO[3:], "--once", folder=folder)

    results = re.findall(r"^result +(.*)", said, re.MULTILINE)
    assert (status, results) == (0, [f"{name}: completed" for name in names]), said


def test_the_demo_of_a_folder_takes_reviews_of_the_agents_pull_request():
    set_up("issue-to-deploy")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"approve-changes\n\n\nrequest-changes PLACEHOLDER.md:1 Add a title\napprove-changes\n\x04")

    said = subprocess.run(DEMO, stdin=terminal, capture_output=True, text=True, check=True, timeout=60).stdout

    os.close(keyboard)
    os.close(terminal)
    assert ("Review changes" in said, "no pull request to review yet" in said) == (True, True), said
    assert (said.count("[coder] succeeded"), said.count("deploy.yml: success")) == (2, 1), said


def test_at_a_terminal_a_number_picks_a_template_and_plays_it():
    keyboard, terminal = pty.openpty()
    options = {"stdin": terminal, "capture_output": True, "text": True, "check": True, "timeout": 60}
    os.write(keyboard, b"2\n\n\n\x04")

    subprocess.run([*DEMO[:3], "init"], **options)
    played = subprocess.run(DEMO, **options)

    os.close(keyboard)
    os.close(terminal)
    assert "Deploy is complete" in played.stdout
