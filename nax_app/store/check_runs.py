"""Each run's part in a check, by commit, and which checks GitHub has yet to be told of."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, select, update

from nax_app.core.rules import check_runs as rules
from nax_app.core.rules.check_runs import RunResult
from nax_app.core.state.run import Run
from nax_app.store.due import DueQuery, keys_in_repos
from nax_app.store.tables import check_results, repos, upsert

_rows = check_results.c


@dataclass(frozen=True)
class StoredCheck:
    repo_id: int
    sha: str
    name: str
    results: list[RunResult]  # oldest first
    versions: dict[int, int]  # by row


def index(conn: Connection, run: Run, now: datetime) -> None:
    """Save what the run now says of its commit, and take back what it said of any other."""
    if (sha := rules.commit_of(run)) is None:
        return
    key, result = f"{run.origin.repo_id}:{sha}:{run.flow.check}", rules.result_of(run)
    changed = {"version": _rows.version + 1, "due_at": now, "decided_at": result.decided_at}
    left_behind = (_rows.run_id == run.id) & (_rows.check_key != key) & (_rows.verdict != "other-commit")
    conn.execute(update(check_results).where(left_behind).values(verdict="other-commit", **changed))
    row = {"check_key": key, "repo_id": run.origin.repo_id, "version": 1, "due_at": now, **vars(result)}
    insert = upsert(conn, check_results).values(row)
    conn.execute(
        insert.on_conflict_do_update(
            index_elements=["run_id", "check_key"],
            set_={"verdict": result.verdict, **changed},
            where=_rows.verdict != result.verdict,
        )
    )


def due_keys(now: object) -> DueQuery:
    return (
        keys_in_repos(_rows.check_key, _rows.repo_id).where(_rows.due_at <= now, repos.c.active).order_by(_rows.due_at)
    )


def find(conn: Connection, key: str) -> StoredCheck | None:
    rows = conn.execute(select(check_results).where(_rows.check_key == key).order_by(_rows.started_at, _rows.seq)).all()
    repo_id, sha, name = key.split(":", 2)
    results = [RunResult(*(getattr(row, field) for field in RunResult.__dataclass_fields__)) for row in rows]
    return StoredCheck(int(repo_id), sha, name, results, {row.seq: row.version for row in rows}) if rows else None


def finish_update(conn: Connection, check: StoredCheck, again_at: datetime | None) -> None:
    """A row that has changed meanwhile stays due."""
    for seq, version in check.versions.items():
        _set_due(conn, (_rows.seq == seq) & (_rows.version == version), again_at)


def schedule_update(conn: Connection, key: str, now: datetime) -> None:
    _set_due(conn, _rows.check_key == key, now)


def _set_due(conn: Connection, which: ColumnElement[bool], at: datetime | None) -> None:
    conn.execute(update(check_results).where(which).values(due_at=at, version=_rows.version + 1))
