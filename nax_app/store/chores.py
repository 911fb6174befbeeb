"""Stores when each periodic task is next due, and prunes old rows."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, exists, select

from nax_app.store.due import NO_ID, DueQuery, keys
from nax_app.store.tables import (
    allowances,
    chores,
    deliveries,
    leases,
    missed,
    notifications,
    run_is_unfinished,
    runs,
    sessions,
    slack_link_codes,
    upsert,
)

_PRUNED_AT_ONCE = 5000


def make_due(conn: Connection, name: str, at: datetime | None) -> None:
    insert = upsert(conn, chores).values(name=name, due_at=at)
    conn.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"due_at": at}))


def due(now: object) -> DueQuery:
    return keys(chores.c.name, NO_ID, NO_ID).where(chores.c.due_at <= now)


def prune(conn: Connection, now: datetime, keep: timedelta) -> bool:
    """Delete rows that are finished and old. Return True if there may be more."""
    conn.execute(delete(allowances).where(allowances.c.until < now))
    conn.execute(delete(sessions).where(sessions.c.until < now))
    conn.execute(delete(slack_link_codes).where(slack_link_codes.c.until < now))
    done = notifications.c.due_at.is_(None) & (notifications.c.created_at < now - keep)
    is_over = ~exists().where(runs.c.id == notifications.c.run_id, run_is_unfinished)
    conn.execute(delete(notifications).where(done, is_over))
    conn.execute(delete(leases).where(leases.c.until < now - keep))
    conn.execute(delete(missed).where(missed.c.delivered_at < now - keep))
    oldest = select(deliveries.c.seq).where(deliveries.c.due_at.is_(None), deliveries.c.received_at < now - keep)
    pruned = conn.execute(delete(deliveries).where(deliveries.c.seq.in_(oldest.limit(_PRUNED_AT_ONCE))))
    return pruned.rowcount == _PRUNED_AT_ONCE
