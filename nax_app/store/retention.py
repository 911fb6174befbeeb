"""Deletes finished runs that are past the retention, and remembers the little that later requests need of them.

One short row remains for each, so that a replayed event or an older job with the same key starts nothing, and so that
a restore leaves the run out. A failed run has not finished, and is never deleted.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, exists, func, or_, select, update

from nax_app.core.state.run import Run
from nax_app.store import asks, locks, repos, search
from nax_app.store import runs as stored_runs
from nax_app.store.repos import Repo
from nax_app.store.set_aside import UnreadableRun
from nax_app.store.tables import (
    check_results,
    deliveries,
    dispatches,
    notifications,
    posts,
    pruned_runs,
    run_is_unfinished,
    runs,
    texts,
    thread_key,
    threads,
    upsert,
)

_RUNS_AT_ONCE = 25  # decisions wait for this transaction on SQLite
_LOOK_AGAIN_AFTER = timedelta(days=1)


@dataclass(frozen=True)
class Pruned:
    run_id: str
    repo: Repo
    branch: str


def prune(conn: Connection, ended_before: datetime) -> bool:
    """Delete a few runs with all their rows. Return True if there may be more."""
    old = select(runs.c.id).where(runs.c.kept_since < ended_before).order_by(runs.c.kept_since)
    run_ids = conn.scalars(old.limit(_RUNS_AT_ONCE)).all()
    for run_id in run_ids:
        if kept_since := _prune_one(conn, run_id, ended_before):
            conn.execute(update(runs).where(runs.c.id == run_id).values(kept_since=kept_since))
    return len(run_ids) == _RUNS_AT_ONCE


def _prune_one(conn: Connection, run_id: str, ended_before: datetime) -> datetime | None:
    """If the run must stay, return a later time to count from, so that it does not hold up the runs behind it."""
    later = ended_before + _LOOK_AGAIN_AFTER
    try:
        saved = stored_runs.find(conn, run_id, lock=True)
        if saved is None or not saved.run.finished:
            return later
        run = saved.run
        if run.log[-1].at >= ended_before:
            return run.log[-1].at
        if run.unrecorded or _has_work_left(conn, run) or _is_needed_for_order(conn, run):
            return later
    except UnreadableRun:  # without reading a run, there is no knowing that its record is whole
        return later
    _delete(conn, run)
    return None


def _has_work_left(conn: Connection, run: Run) -> bool:
    lane = stored_runs.thread_key_of(run)
    pending = or_(
        exists().where(runs.c.id == run.id, runs.c.work_due_at.is_not(None)),
        exists().where(notifications.c.run_id == run.id, notifications.c.due_at.is_not(None)),
        exists().where(check_results.c.run_id == run.id, check_results.c.due_at.is_not(None)),
        exists().where(threads.c.lane == lane, threads.c.due_at.is_not(None)),
        exists().where(deliveries.c.lane == lane, deliveries.c.due_at.is_not(None)),
    )
    return bool(conn.scalar(select(pending)))


def _is_needed_for_order(conn: Connection, run: Run) -> bool:
    """Whether an older run with the same key may go on depends on which steps this one started."""
    if (key := stored_runs.start_key(run)) is None:
        return False
    unfinished = select(runs.c.id).where(
        runs.c.repo_id == run.origin.repo_id, runs.c.start_key == key, run_is_unfinished
    )
    others = filter(None, (stored_runs.find(conn, run_id) for run_id in conn.scalars(unfinished).all()))
    return any((other.run.origin.source_run_id or 0) <= (run.origin.source_run_id or 0) for other in others)


def _delete(conn: Connection, run: Run) -> None:
    remembered = {
        "id": run.id,
        "repo_id": run.origin.repo_id,
        "branch": run.source.settings.state_branch,
        "start_key": stored_runs.start_key(run),
        "source_run_id": run.origin.source_run_id,
    }
    conn.execute(upsert(conn, pruned_runs).on_conflict_do_nothing(), remembered)
    asks.forget(conn, run)
    search.forget(conn, run.id)
    conn.execute(delete(check_results).where(check_results.c.run_id == run.id))
    conn.execute(delete(texts).where(texts.c.run_id == run.id))
    conn.execute(delete(notifications).where(notifications.c.run_id == run.id))
    conn.execute(delete(dispatches).where(dispatches.c.ticket.in_([run.id_of(job) for job in run.jobs])))
    conn.execute(delete(runs).where(runs.c.id == run.id))
    locks.prune(conn, run)
    for number in filter(None, (run.origin.issue, run.published_pull)):
        lane = thread_key(run.origin.repo_id, number)
        is_unused = threads.c.due_at.is_(None) & ~exists().where(runs.c.lane == lane)
        if conn.execute(delete(threads).where(threads.c.lane == lane, is_unused)).rowcount:
            conn.execute(delete(posts).where(posts.c.lane == lane))


def find(conn: Connection, run_id: str) -> Pruned | None:
    row = conn.execute(select(pruned_runs).where(pruned_runs.c.id == run_id)).first()
    return Pruned(run_id, repos.get(conn, row.repo_id), row.branch) if row else None


def pruned_ids(conn: Connection, repo_id: int, run_ids: list[str]) -> set[str]:
    pruned = select(pruned_runs.c.id).where(pruned_runs.c.repo_id == repo_id)
    batches = (run_ids[start : start + 1000] for start in range(0, len(run_ids), 1000))
    return {run_id for batch in batches for run_id in conn.scalars(pruned.where(pruned_runs.c.id.in_(batch)))}


def newest_with_same_key(conn: Connection, run: Run) -> int:
    """Return the id of the newest Actions run that started a pruned run with this run's key, or 0."""
    if (key := stored_runs.start_key(run)) is None:
        return 0
    same = (pruned_runs.c.repo_id == run.origin.repo_id) & (pruned_runs.c.start_key == key)
    return conn.scalar(select(func.max(pruned_runs.c.source_run_id)).where(same)) or 0
