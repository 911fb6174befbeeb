"""Counts for the metrics."""

from datetime import datetime

from sqlalchemy import Connection, func, select

from nax_app.store.tables import (
    asks,
    deliveries,
    environment_runs,
    notifications,
    repos,
    run_is_unfinished,
    runs,
    threads,
)


def backlog(conn: Connection, now: datetime) -> dict[str, tuple[int, datetime | None]]:
    """For each kind of work: how much is waiting, and since when."""
    active = select(repos.c.id).where(repos.c.active)
    waiting = {
        "deliveries": (deliveries.c.received_at, deliveries.c.due_at.is_not(None)),
        "runs": (runs.c.work_due_at, (runs.c.work_due_at <= now) & runs.c.repo_id.in_(active)),
        "timers": (runs.c.timer_due_at, (runs.c.timer_due_at <= now) & runs.c.repo_id.in_(active)),
        "notifications": (notifications.c.created_at, notifications.c.due_at.is_not(None)),
        "issues": (threads.c.due_at, (threads.c.due_at <= now) & threads.c.repo_id.in_(active)),
    }
    found = {}
    for kind, (since, condition) in waiting.items():
        count, oldest = conn.execute(select(func.count(), func.min(since)).where(condition)).one()
        found[kind] = count, oldest
    return found


def oldest_runs(conn: Connection) -> dict[str, datetime | None]:
    """For each way in which a run can stand still: since when the oldest has."""
    held_since, is_planned = environment_runs.c.held_since, environment_runs.c.hold_kind.in_(("window", "freeze"))
    since = {
        "waiting": (asks.c.opened_at, asks.c.pending),
        "queued": (held_since, ~is_planned),
        "scheduled": (held_since, is_planned),
        "failed": (runs.c.failed_at, runs.c.failed_at.is_not(None)),
    }
    return {
        state: conn.scalar(select(func.min(column)).where(column.is_not(None), condition))
        for state, (column, condition) in since.items()
    }


def unfinished_runs(conn: Connection) -> dict[str, int]:
    query = select(runs.c.status, func.count()).where(run_is_unfinished).group_by(runs.c.status)
    return dict(conn.execute(query).all())
