"""What format 1 wrote must open in every later version. See fixtures/format-1/README.md."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select
from typer.testing import CliRunner
from world import STATE_BRANCH

from nax_app.cli.main import app
from nax_app.core.state import record
from nax_app.sandbox.model.issues import Comment
from nax_app.store import migrations, runs, tables
from nax_app.store.opening import open_database

FIXTURE = Path(__file__).parents[1] / "fixtures/format-1"
GITHUB = json.loads((FIXTURE / "github.json").read_bytes())
KEY = "format-1"
RECORDS = sorted((FIXTURE / "state-branch/workflows").iterdir())
[LOCAL_RECORD] = (FIXTURE / "local/workflows").iterdir()


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def artifacts(files):
    """`run.json` may gain fields. The files that it holds digests of may never change."""
    return {path: content for path, content in files.items() if not path.endswith(record.RUN_FILE)}


def written_afresh(run, texts):
    return record.write(run.model_copy(update={"recorded": 0}), texts, KEY.encode())


def assert_only_added_to(before, after):
    for path, content in artifacts(before).items():
        kept = after[path][: len(content)] if path.endswith(record.EVENTS_FILE) else after[path]
        assert kept == content, path


def old_database(folder):
    with closing(sqlite3.connect(folder / "old.db")) as db:
        db.executescript((FIXTURE / "database.sql").read_text("utf-8"))
    return f"sqlite:///{folder}/old.db"


@pytest.fixture
async def issues(world):
    """Stops the server, and makes the sandbox the GitHub that the fixture was written against."""
    await world.crash()
    github, repo, installation = world.github, world.repo, world.installation
    github.clock.advance((datetime.fromisoformat(GITHUB["now"]) - github.clock.now()).total_seconds())
    while github.next_id() < GITHUB["lastId"]:
        pass
    for login, user_id in GITHUB["accounts"].items():
        github.user(login).id = user_id
    del github.repos[repo.id]
    repo.id, installation.id = GITHUB["repository"], GITHUB["installation"]
    github.add_repo(repo)
    github.installations = {installation.id: installation}
    repo.push({f".nax/{path}": content for path, content in files_in(FIXTURE / "state-branch").items()}, STATE_BRANCH)

    issues = {}
    for name, saved in GITHUB["issues"].items():
        thread = issues[name] = world.issue()
        thread.issue.labels = {repo.label(label).name for label in saved["labels"]}
        for said in saved["comments"]:
            comment = Comment(thread.issue, said["body"], github.user(said["by"]))  # made here, it sends no webhook
            comment.id = said["id"]
            comment.created_at = comment.updated_at = datetime.fromisoformat(said["at"])
            thread.comments.append(comment)
            repo.comments[comment.id] = comment
    return issues


@pytest.mark.parametrize("folder", [*RECORDS, LOCAL_RECORD], ids=lambda folder: folder.name)
def test_a_record_is_read_and_its_artifacts_are_written_back_byte_for_byte(folder):
    files = files_in(folder)
    repo_id, key = (0, None) if folder == LOCAL_RECORD else (GITHUB["repository"], KEY.encode())

    run, texts = record.read(files, repo_id, key)

    written = written_afresh(run, texts)
    assert artifacts(written) == artifacts(files)
    assert record.read(written, repo_id, key) == (run, texts)


async def test_the_database_migrates_and_each_run_in_it_gives_its_record_byte_for_byte(tmp_path):
    def records(conn):
        for run_id in conn.scalars(select(tables.runs.c.id)).all():
            run = runs.find(conn, run_id).run
            yield run_id, written_afresh(run, runs.load_texts(conn, run_id, [text.digest for text in run.texts]))

    db = open_database(old_database(tmp_path))
    try:
        await db.write(migrations.upgrade)
        assert await db.read(lambda conn: compare_metadata(MigrationContext.configure(conn), tables.metadata)) == []
        found = await db.read(lambda conn: {run_id: artifacts(files) for run_id, files in records(conn)})
    finally:
        await db.close()

    assert len(found) == len(GITHUB["issues"])
    assert found == {folder.name: artifacts(files_in(folder)) for folder in RECORDS}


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
    for folder in RECORDS:
        before = {f"{record.folder_of(folder.name)}/{path}": content for path, content in files_in(folder).items()}
        assert_only_added_to(before, world.repo.files(STATE_BRANCH))


async def test_a_server_goes_on_from_the_database(world, issues, tmp_path):
    await world.restart(database_url=old_database(tmp_path), record_key=KEY)

    [answer] = issues["pending"].artifacts()
    assert (answer["approvedBy"], answer["comment"]) == ("noor", "Sent just before the upgrade")
    assert await issues["completed"].status() == "completed"
    await go_on_with_every_run(world, issues)
    assert len(world.dispatches) == 3


async def test_a_server_goes_on_from_the_state_branch_alone(world, issues, tmp_path):
    await world.restart(database_url=f"sqlite:///{tmp_path}/new.db", record_key=KEY)

    assert (world.dispatches, await issues["completed"].run()) == ([], None)
    await go_on_with_every_run(world, issues)
    assert len(world.dispatches) == 2


def test_a_local_run_is_resumed(tmp_path, monkeypatch):
    shutil.copytree(FIXTURE / "local", tmp_path / ".nax")
    monkeypatch.chdir(tmp_path)

    ended = CliRunner().invoke(app, ["resume", "--reply", "approve Keep it short"], catch_exceptions=False)

    assert ended.exit_code == 0, ended.output
    files = files_in(tmp_path / record.folder_of(LOCAL_RECORD.name))
    assert json.loads(files[record.RUN_FILE])["status"] == "completed"
    for part in ("The plan", "Für alle", "Keep it short"):
        assert part in files["steps/04-build/parrot.md"].decode()
    assert_only_added_to(files_in(LOCAL_RECORD), files)
