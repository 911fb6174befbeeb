"""The stored format can gain fields and versions without harm to what is already stored."""

import json
from typing import get_args

import pytest
from stored import KEY, Stored, files_in
from world import STATE_BRANCH

from nax_app.core.model import added
from nax_app.core.state import record
from nax_app.core.state import run as stored_run
from nax_app.core.state.values import Via
from nax_app.core.state.visits import Action, AskStatus, Response

STORED = Stored("format-1-in-progress")


def stored_state():
    """The content of a `run.json` whose first step is a gate."""
    states = (json.loads((folder / record.RUN_FILE).read_bytes()) for folder in STORED.records)
    return next(state for state in states if state["source"]["flow"]["steps"][0]["type"] == "human")


def signed(content, repo_id, key):
    content = {name: value for name, value in content.items() if name != "mac"}
    return json.dumps(content | {"mac": record._mac(content, repo_id, key)}).encode()


def test_no_field_that_was_added_since_shows_in_an_old_run_or_changes_its_signature():
    """If this fails, declare the new field with `added`."""
    repo_id = STORED.github["repository"]
    for folder in STORED.records:
        files = files_in(folder)
        run, texts = record.read(files, repo_id, KEY.encode())
        written = record.write(run.model_copy(update={"schema_version": 1}), texts, KEY.encode())
        assert written[record.RUN_FILE] == files[record.RUN_FILE], folder.name


def test_an_added_field_is_written_only_once_it_is_set():
    class Grown(Response):
        seat: str | None = added()
        teams: list[str] = added([])

    given = {"action": "approve", "by": "mia", "user_id": 1, "at": "2026-01-01T00:00:00Z", "via": "comment"}

    assert Grown(**given).model_dump_json() == Response(**given).model_dump_json()
    assert Grown(**given, teams=["ops"]).model_dump() == Response(**given).model_dump() | {"teams": ["ops"]}


def test_a_stored_flow_loads_although_it_breaks_todays_rules():
    state = stored_state()
    gate, *_, workflow = state["source"]["flow"]["steps"]
    gate["title"] = "x" * 500
    gate["approval"]["approvers"] = state["visits"][0]["approval"]["approvers"] = ["not a login!"]
    workflow["workflow"] = "deploy.txt"
    state["source"]["settings"]["stateBranch"] = "a..b"

    run = stored_run.load(state)

    assert (run.flow.steps[0].name, run.asks[0].approval.named_users) == ("x" * 500, ["not a login!"])
    assert run.model_dump(mode="json", exclude_none=True)["source"] == state["source"]


def test_a_stored_flow_of_the_wrong_structure_is_refused():
    state = stored_state()
    state["source"]["flow"]["steps"] = "none"
    with pytest.raises(ValueError, match="steps"):
        stored_run.load(state)


def test_each_upgrade_runs_once_and_in_order(monkeypatch):
    newest = stored_run.RECORD_VERSION
    monkeypatch.setattr(stored_run, "RECORD_VERSION", newest + 2)
    monkeypatch.setitem(stored_run._UPGRADES, newest, lambda state: state | {"sha": state["sha"] + "-a"})
    monkeypatch.setitem(stored_run._UPGRADES, newest + 1, lambda state: state | {"sha": state["sha"] + "-b"})
    state = stored_state()

    upgraded = stored_run.load(state)

    assert (upgraded.sha, upgraded.schema_version) == (f"{state['sha']}-a-b", newest + 2)
    assert stored_run.load(upgraded.model_dump(mode="json")) == upgraded


@pytest.mark.parametrize("order", ["first", "together", "second"])
async def test_a_record_from_a_newer_release_is_refused_and_never_written_over(world, order):
    issue, other = await world.waiting(), await world.waiting()
    path = record.run_file_of((await issue.run()).id)
    content = json.loads(issue.record()["run.json"]) | {"schemaVersion": stored_run.RECORD_VERSION + 1}
    newer = signed(content, world.repo.id, world.server.services.engine.options.record_key)
    world.repo.push({path: newer}, STATE_BRANCH)

    for each in (other, issue) if order == "second" else (issue, other):
        each.type("/nax approve")
        if order != "together":
            await world.settle()
    await world.settle()

    assert (world.repo.files(STATE_BRANCH)[path], len(world.dispatches)) == (newer, 1)
    assert (await issue.status(), await other.status()) == ("failed", "running")
    assert "upgrade nax-app" in issue.notices[-1]


def test_a_job_is_sent_only_values_that_the_first_released_action_knows():
    """That action refuses any other value in `answer`. Map a new one to one of these in `answer_for_a_job`."""
    known = {
        *("comment", "label", "api", "inbox", "slack", "operator", "local", "job", "github", "app"),
        *("approve", "select", "check", "submit", "answer", "reject", "request_changes", "stop"),
        *("approved", "stopped", "rejected", "changes-requested", "timed-out", "cancelled"),
    }
    assert {*get_args(Via), *get_args(Action), *get_args(AskStatus)} <= known
