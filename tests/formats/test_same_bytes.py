"""Today's code writes a stored run's events, answers and results exactly as the release that stored it did."""

import json

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select
from stored import KEY, Stored, artifacts, files_in

from nax_app.core.state import record
from nax_app.store import migrations, runs, tables
from nax_app.store.opening import open_database


@pytest.fixture(params=["format-1", "format-1-in-progress"])
def stored(request):
    return Stored(request.param)


def written_afresh(run, texts):
    return record.write(run.model_copy(update={"recorded": 0}), texts, KEY.encode())


def digests(files):
    return json.loads(files[record.RUN_FILE])["files"]


def test_each_record_is_read_and_its_artifacts_are_written_back_byte_for_byte(stored):
    for folder in [*stored.records, stored.local_record]:
        files = files_in(folder)
        repo_id, key = (0, None) if folder == stored.local_record else (stored.github["repository"], KEY.encode())

        run, texts = record.read(files, repo_id, key)

        written = written_afresh(run, texts)
        assert (artifacts(written), digests(written)) == (artifacts(files), digests(files)), folder.name
        assert record.read(written, repo_id, key) == (run, texts), folder.name


async def test_the_database_migrates_and_each_run_in_it_gives_its_record_byte_for_byte(stored, tmp_path):
    def records(conn):
        for run_id in conn.scalars(select(tables.runs.c.id)).all():
            run = runs.find(conn, run_id).run
            files = written_afresh(run, runs.load_texts(conn, run_id, [text.digest for text in run.texts]))
            # A dispatch or a claim reaches the state branch only with the run's next commit.
            committed = files[record.EVENTS_FILE].splitlines(keepends=True)[: run.recorded]
            yield run_id, files | {record.EVENTS_FILE: b"".join(committed)}

    db = open_database(stored.database_in(tmp_path))
    try:
        await db.write(migrations.upgrade)
        assert await db.read(lambda conn: compare_metadata(MigrationContext.configure(conn), tables.metadata)) == []
        found = await db.read(lambda conn: {run_id: artifacts(files) for run_id, files in records(conn)})
    finally:
        await db.close()

    assert len(found) == len(stored.github["issues"])
    assert found == {folder.name: artifacts(files_in(folder)) for folder in stored.records}
