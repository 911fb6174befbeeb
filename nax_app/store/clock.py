"""Remembers what time it last was, and shortens the waits that were stored while the clock was ahead."""

from datetime import datetime, timedelta

from sqlalchemy import Column, Connection, func, select, update

from nax_app.core.state.run import Status, run_id_in
from nax_app.store import set_aside
from nax_app.store.allowances import WINDOW
from nax_app.store.tables import (
    allowances,
    asks,
    chores,
    clock,
    deliveries,
    leases,
    notifications,
    posts,
    repos,
    run_is_unfinished,
    runs,
    sessions,
    threads,
    upsert,
)

# Work that is tried too early finds out for itself that it has to wait, so these can simply be made due.
_DUE_TIMES = (
    chores.c.due_at,
    notifications.c.due_at,
    repos.c.doubted_at,
    repos.c.labels_due_at,
    threads.c.due_at,
)


def latest_reading(conn: Connection) -> datetime | None:
    """The newest delivery counts too, as a crash can come between storing it and noting the time."""
    noted = conn.scalar(select(clock.c.read_at))
    received = conn.scalar(select(deliveries.c.received_at).order_by(deliveries.c.seq.desc()).limit(1))
    return max(filter(None, (noted, received)), default=None)


def note(conn: Connection, now: datetime) -> None:
    if conn.scalar(select(clock.c.id)) is None:
        conn.execute(upsert(conn, clock).values(id=1, read_at=now).on_conflict_do_nothing())
    elif conn.scalar(select(clock.c.id).with_for_update(skip_locked=True)):  # never wait for a stalled replica
        conn.execute(update(clock).values(read_at=now))


def shorten_waits(conn: Connection, now: datetime, lease_length: timedelta, session_length: timedelta) -> None:
    for column in (*_DUE_TIMES, posts.c.tried_at, deliveries.c.received_at):
        _cap(conn, column, now)
    set_aside.make_due(conn)
    _cap(conn, allowances.c.until, now + WINDOW)
    _cap(conn, sessions.c.until, now + session_length)
    _cap(conn, leases.c.until, now + lease_length)
    conn.execute(update(leases).where(leases.c.owner.is_(None), leases.c.until > now).values(until=now))

    # A queue is handled in the order of its due times, and what has arrived since must stay behind.
    later = deliveries.alias()
    is_behind = (later.c.lane == deliveries.c.lane) & (later.c.seq > deliveries.c.seq) & (later.c.due_at <= now)
    first_behind = select(func.min(later.c.due_at)).where(is_behind).scalar_subquery()
    conn.execute(update(deliveries).where(deliveries.c.due_at > now, first_behind <= now).values(due_at=first_behind))
    _cap(conn, deliveries.c.due_at, now)


def runs_to_correct(conn: Connection, now: datetime, timers_until: datetime) -> list[str]:
    """Return the runs that may hold a wrong time. Most of those that wait for a person need not be read."""
    waits = runs.c.work_due_at.is_not(None) | runs.c.timer_due_at.between(now, timers_until)
    waits |= runs.c.timer_due_at.is_not(None) & (runs.c.status == Status.RUNNING.value)  # at a `wait` step
    has_failed = run_is_unfinished & (runs.c.status == Status.FAILED.value)
    found = conn.scalars(select(runs.c.id).where(waits | has_failed, ~set_aside.run_is_set_aside)).all()
    opened_ahead = select(asks.c.id).where(asks.c.opened_at > now, ~set_aside.is_of_a_run_set_aside(asks.c.id))
    return sorted({*found, *map(run_id_in, conn.scalars(opened_ahead))})


def set_due_times(conn: Connection, run_id: str, work_due_at: datetime | None, timer_due_at: datetime | None) -> None:
    conn.execute(update(runs).where(runs.c.id == run_id).values(work_due_at=work_due_at, timer_due_at=timer_due_at))


def _cap(conn: Connection, column: Column[datetime], latest: datetime) -> None:
    conn.execute(update(column.table).where(column > latest).values({column: latest}))
