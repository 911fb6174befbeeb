"""What format 1 wrote must open in every later version. See fixtures/format-1/README.md."""

import json
import shutil

import pytest
from rest import Caller
from stored import KEY, Stored, assert_only_added_to, files_in
from typer.testing import CliRunner
from world import STATE_BRANCH

from nax_app.cli.main import app
from nax_app.core.state import record

STORED = Stored("format-1")


@pytest.fixture
async def issues(world):
    """Stops the server, and makes the sandbox the GitHub that the fixture was written against."""
    await STORED.restore_clock_and_ids(world)
    files = files_in(STORED.folder / "state-branch")
    world.repo.push({f".nax/{path}": content for path, content in files.items()}, STATE_BRANCH)
    return STORED.restore_issues(world)


async def go_on_with_every_run(world, issues):
    quorum, timer, failed = issues["quorum"], issues["timer"], issues["failed"]
    statuses = [await issue.status() for issue in (quorum, timer, failed)]
    assert statuses == ["awaiting_human", "awaiting_human", "failed"]

    await quorum.say("/nax approve", by="noor")
    assert (quorum.headline, len(quorum.cards)) == ("Approved by @mia and @noor: gate", 1)
    assert "ship the café, 日本語 too." in quorum.card
    assert "Looks right — go" in world.dispatches[-1].inputs["note"]
    await world.finish()
    await failed.say("/nax retry")
    assert world.dispatches[-1].inputs == {"choice": "large"}
    await world.finish()
    await world.wait(3700)

    assert [await issue.status() for issue in (quorum, timer, failed)] == ["completed", "stopped", "completed"]
    assert timer.artifacts()[0]["status"] == "timed-out"
    STORED.assert_state_branch_only_added_to(world)


async def test_a_server_goes_on_from_the_database(world, issues, tmp_path):
    await world.restart(database_url=STORED.database_in(tmp_path), record_key=KEY)

    [answer] = issues["pending"].artifacts()
    assert (answer["approvedBy"], answer["comment"]) == ("noor", "Sent just before the upgrade")
    assert await issues["completed"].status() == "completed"
    mia, completed = Caller(world, "mia"), await issues["completed"].run()
    assert len((await mia("GET", "/runs")).data) == len(issues)
    assert [run["id"] for run in (await mia("GET", "/runs?status=COMPLETED")).data] == [completed.id]
    assert await mia.ids(f"status=ALL&q={completed.id}") == [completed.id_of(ask) for ask in reversed(completed.asks)]
    await go_on_with_every_run(world, issues)
    assert len(world.dispatches) == 3


async def test_a_server_goes_on_from_the_state_branch_alone(world, issues, tmp_path):
    await world.restart(database_url=f"sqlite:///{tmp_path}/new.db", record_key=KEY)

    assert (world.dispatches, await issues["completed"].run()) == ([], None)
    await go_on_with_every_run(world, issues)
    assert len(world.dispatches) == 2


def test_a_local_run_is_resumed(tmp_path, monkeypatch):
    shutil.copytree(STORED.folder / "local", tmp_path / ".nax")
    monkeypatch.chdir(tmp_path)

    ended = CliRunner().invoke(app, ["resume", "--reply", "approve Keep it short"], catch_exceptions=False)

    assert ended.exit_code == 0, ended.output
    files = files_in(tmp_path / record.folder_of(STORED.local_record.name))
    assert json.loads(files[record.RUN_FILE])["status"] == "completed"
    for part in ("The plan", "Für alle", "Keep it short"):
        assert part in files["steps/04-build/parrot.md"].decode()
    assert_only_added_to(files_in(STORED.local_record), files)
