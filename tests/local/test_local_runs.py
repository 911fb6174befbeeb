"""A local run from start to end, with its failures, timers and record."""

import json
import shlex
import subprocess
from datetime import timedelta

import pytest
from local_project import BUILD, PLAN

from nax_app.cli.local import driver


def test_a_run_parks_and_the_answer_reaches_the_next_agent(project):
    project.gated()
    said = project.nax("run", "docs", "for", "v2", "--input", "area=a=b")
    run_id = project.state["id"]
    assert f"nax-app resume {run_id}" in said
    assert f".nax/workflows/{run_id}" in said
    assert "waiting for you" in (project.root / "notified").read_text()
    assert (project.root / ".nax/active" / run_id).exists()

    project.reply("approve Only the README")
    prompt = project.file("steps/03-build/parrot.md").read_text()
    for part in ("Only the README", "for v2", "area: a=b"):
        assert part in prompt
    assert project.turns == ["planner", "parrot"]
    assert not (project.root / ".nax/active" / run_id).exists()
    assert "Approved by Mia Chen" in project.nax("status", run_id)


def test_an_agents_output_is_saved_and_read_after_a_resume(project):
    project.agents(planner="""echo '{"risk": "high"}' > "$NAX_OUTPUT_FILE" """)
    project.flow(PLAN, {"type": "human"}, {"type": "human", "title": "Risk ${steps.plan.outputs.risk}"})
    project.nax("run", "docs")
    assert "waiting for you: Risk high" in project.reply("approve")
    assert project.state["visits"][0]["outputs"] == {"risk": "high"}


def test_publish_leaves_the_changes_in_the_working_tree(project):
    project.flow(PLAN | {"publish": "pull-request"})
    assert "left in the working tree" in project.nax("run", "docs")
    assert (project.turns, project.state["status"]) == (["planner"], "completed")


def test_a_workflow_step_fails_with_the_line_that_would_start_it(project):
    project.flow({"id": "ship", "type": "workflow", "workflow": "ship.yml", "inputs": {"v": "${run.inputs.v}"}}, PLAN)
    said = project.nax("run", "docs", "--input", "v=@it's $(date)", code=1)
    [line] = [line for line in said.splitlines() if line.startswith("gh ")]
    assert shlex.split(line) == ["gh", "workflow", "run", "ship.yml", "--raw-field", "v=@it's $(date)"]
    assert project.state["visits"] == [{"step": "ship", "outcome": "failed", "files": []}]
    project.reply("stop")
    assert project.state["status"] == "stopped"


def test_a_step_with_an_environment_asks_nobody_and_gives_no_line_to_start_it(project):
    (project.root / ".github/nax.yml").write_text("environments: {production: {approval: {count: 2}}}")
    project.flow({"id": "ship", "type": "workflow", "workflow": "ship.yml", "environment": "production"})
    said = project.nax("run", "docs", code=1)
    assert "only the App can ask" in said
    assert "gh workflow" not in said
    assert project.state["visits"] == [{"step": "ship", "outcome": "failed", "files": []}]


def test_a_failing_agent_is_tried_again_and_the_next_step_is_told_why_it_failed(project):
    (project.root / ".github/nax.yml").write_text("agents: {planner: exit 3, parrot: cat}")
    project.flow(PLAN | {"attempts": 2, "onFailure": "build", "next": "end"}, BUILD | {"input": [{"step": "plan"}]})
    said = project.nax("run", "docs")
    assert "Attempt 2 of 2 follows." in said
    assert [visit["outcome"] for visit in project.state["visits"]] == ["failed", "failed", "succeeded"]
    assert "It exited with status 3." in project.file("steps/03-build/parrot.md").read_text()


def test_an_agent_that_does_nothing_in_a_git_repository_fails(project):
    subprocess.run(["git", "init", "--quiet"], cwd=project.root, check=True)
    identity = ["-c", "user.name=Mia", "-c", "user.email=mia@example.com"]
    subprocess.run(["git", *identity, "commit", "--allow-empty", "-qm", "Start"], cwd=project.root, check=True)
    (project.root / ".github/nax.yml").write_text("agents: {planner: exit 0}")
    project.flow(PLAN)
    assert "printed nothing and changed no file" in project.nax("run", "docs", code=1)


def test_a_misspelt_input_is_refused_before_any_step_runs(project):
    asked = "Ship ${run.inputs.version}?"
    project.flow(PLAN, {"id": "gate", "type": "human", "title": asked, "instructions": asked})
    assert "did you mean" in project.nax("run", "docs", "--input", "verison=2", code=1)
    assert not (project.root / ".nax/workflows").exists()
    assert "waiting for you: Ship 2?" in project.nax("run", "docs", "--input", "version=2")


def test_a_retry_goes_on_once_the_prompt_and_the_agent_are_there(project, terminal):
    project.flow(PLAN, BUILD | {"prompt": "new.md", "agents": ["newcomer"]})
    assert "new.md` is missing" in project.nax("run", "docs", code=1)
    (project.flow_folder / "new.md").write_text("Build it.")
    assert "`newcomer` is unknown" in project.reply("retry", code=1)
    project.agents(newcomer="echo newcomer >> turns")
    project.nax("resume", keys="retry\n")
    assert (project.turns, project.state["status"]) == (["planner", "newcomer"], "completed")


@pytest.fixture
def two_days_on(monkeypatch):
    later = driver.now() + timedelta(days=2)
    return lambda: monkeypatch.setattr(driver, "now", lambda: later)


def test_a_timeout_is_applied_on_resume(project, two_days_on):
    project.gated(timeout="1d", onTimeout="continue")
    project.nax("run", "docs")
    two_days_on()
    assert "Timed out" in project.nax("resume")
    assert (project.artifact["approvedBy"], project.state["status"]) == (None, "completed")


def test_a_late_reply_does_not_answer_the_next_gate(project, two_days_on):
    first = {"id": "first", "type": "human", "approval": {"timeout": "1d", "onTimeout": "continue"}}
    project.flow(first, {"id": "second", "type": "human"})
    project.nax("run", "docs")
    two_days_on()
    assert "had already ended" in project.reply("approve", code=1)
    assert (project.state["status"], project.state["step"]) == ("awaiting_human", "second")


def test_resume_needs_a_name_only_among_several_runs(project):
    project.gated()
    assert "no unfinished run" in project.nax("resume", code=4)
    project.nax("run", "docs")
    project.nax("run", "docs")
    first, second = (run["id"] for run in json.loads(project.nax("status", "--json")))
    listed = project.reply("approve", code=2)
    assert first in listed
    assert second in listed
    assert "There is no run ../x" in project.nax("resume", "../x", code=4)
    project.nax("resume", first, "--reply", "stop")
    project.reply("approve")
    assert [run["status"] for run in json.loads(project.nax("status", "--json"))] == ["stopped", "completed"]


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [([], 1, "Flows: `docs`"), (["doc"], 1, "Did you mean `docs`?"), (["docs", "--input", "v"], 2, "KEY=VALUE")],
)
def test_a_start_that_is_refused_leaves_no_record(project, arguments, code, advice):
    project.gated()
    assert advice in project.nax("run", *arguments, code=code)
    assert not (project.root / ".nax").exists()


def test_a_mistake_in_the_flow_is_given_with_its_line(project):
    project.gated(cuont=2)
    assert ".github/nax-flows/docs/flow.yml:7:" in project.nax("run", "docs", code=1)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("run.json", "{"),
        ("run.json", '{"mac": "", "schemaVersion": 1}'),
        ("events.jsonl", ""),
        ("steps/01-plan/planner.md", "Another plan"),
    ],
)
def test_a_damaged_record_names_the_file(project, path, content):
    project.gated()
    project.nax("run", "docs")
    project.file(path).write_text(content)
    assert f"cannot be used: {path}" in project.reply("approve", code=1)
    assert project.state["status"] == "unreadable"


def test_a_save_that_was_cut_short_before_run_json_is_as_if_it_never_began(project):
    project.gated(onApprove="end")
    project.nax("run", "docs")
    run_id, before = project.state["id"], project.file("run.json").read_bytes()
    project.reply("stop")
    project.file("run.json").write_bytes(before)
    project.nax("resume", run_id, "--reply", "approve")
    assert (project.artifact["status"], project.state["status"]) == ("approved", "completed")


def test_a_skipped_gate_is_said_and_listed(project):
    project.flow({"id": "gate", "type": "human", "if": "${run.inputs.risky}"}, PLAN)
    assert "gate was skipped" in project.nax("run", "docs", "--input", "risky=false").replace("`", "")
    assert (project.state["status"], project.state["skipped"][0]["step"]) == ("completed", "gate")
    assert "skipped" in project.nax("status", project.state["id"])


def test_declared_inputs_are_checked_before_a_local_run_starts(project):
    flow = "inputs: [{key: share, type: number, required: true}]\nsteps: [{type: human}]"
    (project.flow_folder / "flow.yml").write_text(flow)
    assert "nax-app run docs share=3" in project.nax("run", "docs", "--input", "share=half", code=1)
    assert not list(project.root.glob(".nax/workflows/*"))
    project.nax("run", "docs", "share=1.10")
    assert '"share": "1.10"' in project.file("run.json").read_text()


def test_the_graph_names_the_inputs(project):
    flow = "inputs: [{key: share, type: number, required: true}, {key: why}]\nsteps: [{type: human}]"
    (project.flow_folder / "flow.yml").write_text(flow)
    assert '(["start<br>share, required number<br>why, optional text"])' in project.nax("graph", "docs")


def test_a_line_of_an_input_cannot_pass_for_another_input(project, terminal):
    project.flow({"type": "human"})
    project.nax("run", "docs", "--input", "why=late\nversion: 2")
    assert "│     version: 2" in project.nax("resume", keys="later\n")


def test_the_next_agent_gets_only_the_item_that_was_chosen(project, terminal):
    project.agents(planner="""echo '{"found": ["Slow query", "Open port"]}' > "$NAX_OUTPUT_FILE"; echo The plan""")
    pick = {"type": "human", "approval": {"mode": "choose", "optionsFrom": "${steps.plan.outputs.found}"}}
    project.flow(
        PLAN, pick, PLAN | {"id": "mend", "agents": ["parrot"], "input": [{"step": "plan", "results": "selected"}]}
    )
    project.nax("run", "docs")
    assert "1  Slow query" in project.nax("resume", keys="later\n")
    project.reply("choose 2")
    prompt = project.file("steps/03-*/**/parrot*.md").read_text()
    assert ("Open port" in prompt, "Slow query" in prompt) == (True, False)
