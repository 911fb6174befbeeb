"""Counters that allow so many of something an hour, across all replicas."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, case, update

from nax_app.store.tables import allowances, upsert

WINDOW = timedelta(hours=1)


def spend(conn: Connection, name: str, limit: int, now: datetime) -> bool:
    lapsed = allowances.c.until <= now
    insert = upsert(conn, allowances).values(name=name, used=1, until=now + WINDOW)
    spending = insert.on_conflict_do_update(
        index_elements=["name"],
        set_={
            "used": case((lapsed, 1), else_=allowances.c.used + 1),
            "until": case((lapsed, insert.excluded.until), else_=allowances.c.until),
        },
        where=lapsed | (allowances.c.used < limit),
    )
    return conn.execute(spending.returning(allowances.c.used)).first() is not None


def refund(conn: Connection, name: str) -> None:
    spent = (allowances.c.name == name) & (allowances.c.used > 0)
    conn.execute(update(allowances).where(spent).values(used=allowances.c.used - 1))
