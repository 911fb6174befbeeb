"""Notes about runs whose row cannot be read, or of which something cannot be rendered.

The other runs go on. A command for an unreadable run is kept until the run can be read, and no run with the same key
starts a step meanwhile, because nothing shows which is newer. A row that a newer release wrote is never overwritten.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import structlog
from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from nax_app.core.state.run import RECORD_VERSION
from nax_app.store.due import NO_ID, DueQuery, keys
from nax_app.store.tables import repos, runs, set_aside, upsert

log = structlog.get_logger()

Rendered = Literal["card", "notice", "notification", "inbox", "page"]

_KEEP_RENDERING_NOTES = timedelta(days=1)
# What an older replica cannot read may be readable here, so its note does not count.
_row_is_unreadable = (set_aside.c.part == "row") & (set_aside.c.format >= RECORD_VERSION)
run_is_set_aside = exists().where(set_aside.c.run_id == runs.c.id, _row_is_unreadable)


@dataclass
class UnreadableRun(Exception):
    run_id: str
    repo_id: int
    version: int
    status: str
    cause: str
    is_newer: bool
    is_noted: bool  # once it is, the queries for many runs leave it out

    def __str__(self) -> str:
        return f"The run {self.run_id} is set aside, because {self.cause}."


@dataclass(frozen=True)
class Note:
    run_id: str
    part: str
    cause: str


def is_set_aside(run_id: ColumnElement[Any]) -> ColumnElement[bool]:
    return exists().where(_row_is_unreadable, set_aside.c.run_id == run_id)


def is_of_a_run_set_aside(visit_id: ColumnElement[Any]) -> ColumnElement[bool]:
    start = func.substr(visit_id, 1, func.length(set_aside.c.run_id) + 1)
    return exists().where(_row_is_unreadable, start == set_aside.c.run_id + ".")


def note_unreadable(conn: Connection, bad: UnreadableRun) -> bool:
    """Return whether that is news."""
    if not conn.scalar(select(runs.c.id).where(runs.c.id == bad.run_id, runs.c.version == bad.version)):
        return False  # it has been restored meanwhile
    values = {"cause": bad.cause, "format": RECORD_VERSION, "due_at": None}
    insert = upsert(conn, set_aside).values(run_id=bad.run_id, part="row", **values)
    change = insert.on_conflict_do_update(index_elements=["run_id", "part"], set_=values, where=~_row_is_unreadable)
    return conn.execute(change.returning(set_aside.c.run_id)).first() is not None


def note_not_rendered(conn: Connection, run_id: str, part: Rendered, error: Exception, now: datetime) -> None:
    """Log the first failure, and keep the note until a day after the last."""
    until = now + _KEEP_RENDERING_NOTES
    if not conn.execute(update(set_aside).where(_is(run_id, part)).values(due_at=until)).rowcount:
        log.error("run cannot be rendered", run=run_id, part=part, exc_info=error)
        row = {"run_id": run_id, "part": part, "cause": type(error).__name__, "format": RECORD_VERSION, "due_at": until}
        conn.execute(upsert(conn, set_aside).on_conflict_do_nothing(), row)


def notes(conn: Connection) -> list[Note]:
    query = select(set_aside.c.run_id, set_aside.c.part, set_aside.c.cause)
    return [Note(*row) for row in conn.execute(query.order_by(set_aside.c.run_id, set_aside.c.part))]


def ids_in(conn: Connection, repo_id: int) -> list[str]:
    noted = select(set_aside.c.run_id).where(_row_is_unreadable)
    return list(conn.scalars(select(runs.c.id).where(runs.c.id.in_(noted), runs.c.repo_id == repo_id)))


def due(now: object) -> DueQuery:
    notes = set_aside.outerjoin(runs, runs.c.id == set_aside.c.run_id).outerjoin(repos, repos.c.id == runs.c.repo_id)
    ids = (func.coalesce(column, NO_ID) for column in (repos.c.installation_id, repos.c.id))
    return (
        keys(set_aside.c.run_id, *ids)
        .select_from(notes)
        .where(set_aside.c.due_at.is_(None) | (set_aside.c.due_at <= now))
    )


def make_due(conn: Connection) -> None:
    conn.execute(update(set_aside).where(set_aside.c.part == "row").values(due_at=None))


def postpone(conn: Connection, run_id: str, until: datetime) -> None:
    conn.execute(update(set_aside).where(_is(run_id, "row")).values(due_at=until))


def clear(conn: Connection, run_id: str) -> bool:
    """Return whether the run's row was set aside."""
    return bool(conn.execute(delete(set_aside).where(_is(run_id, "row"))).rowcount)


def drop_lapsed(conn: Connection, now: datetime) -> None:
    conn.execute(delete(set_aside).where(set_aside.c.part != "row", set_aside.c.due_at <= now))


def _is(run_id: str, part: str) -> ColumnElement[bool]:
    return (set_aside.c.run_id == run_id) & (set_aside.c.part == part)
