"""Webhook deliveries that wait to be handled, and receipts for the commands that were."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, select, update

from nax_app.store.due import DueQuery, keys
from nax_app.store.tables import deliveries, in_microseconds, insert_or_skip, receipts

_COLUMNS = ("guid", "lane", "event", "payload", "received_at", "installation_id", "repo_id")
_INSERT = f"INSERT INTO deliveries ({', '.join(_COLUMNS)}, due_at, errors)"
_NEXT = (
    select(*(deliveries.c[name] for name in (*_COLUMNS, "errors")))
    .where(deliveries.c.lane == bindparam("queue"), deliveries.c.due_at <= bindparam("now"))
    .order_by(deliveries.c.due_at, deliveries.c.seq)
    .limit(20)
)
_CHANGE = update(deliveries).where(deliveries.c.guid == bindparam("which"))
_RECEIPTS = select(receipts.c.name).where(receipts.c.name.in_(bindparam("names")))


@dataclass(frozen=True)
class Delivery:
    guid: str
    queue: str
    event: str
    payload: str
    received_at: datetime
    installation_id: int = 0
    repo_id: int = 0
    errors: int = 0


def add(conn: Connection, arrived: list[Delivery]) -> None:
    """Store the deliveries. A redelivery has the same GUID, so it is skipped."""
    # One statement takes all rows, because SQLite's driver gives up the GIL at each step and gets it back slowly under
    # load. It goes straight to the driver, because SQLAlchemy would compile it anew for each number of rows.
    values: list[object] = []
    for one in arrived:
        at = in_microseconds(one.received_at)
        values += (one.guid, one.queue, one.event, one.payload, at, one.installation_id, one.repo_id, at, 0)
    row = ", ".join(["?" if conn.dialect.name == "sqlite" else "%s"] * (len(_COLUMNS) + 2))
    rows = ", ".join([f"({row})"] * len(arrived))
    conn.exec_driver_sql(f"{_INSERT} VALUES {rows} ON CONFLICT DO NOTHING", tuple(values))


def add_and_remove(conn: Connection, trial: Delivery) -> None:
    add(conn, [trial])
    conn.execute(deliveries.delete().where(deliveries.c.guid == trial.guid))


def has_any(conn: Connection, repo_id: int, guids: list[str]) -> bool:
    stored = select(deliveries.c.guid).where(deliveries.c.repo_id == repo_id, deliveries.c.guid.in_(guids))
    return conn.scalar(stored.limit(1)) is not None


def has_any_waiting(conn: Connection, repo_id: int) -> bool:
    waiting = select(deliveries.c.guid).where(deliveries.c.repo_id == repo_id, deliveries.c.due_at.is_not(None))
    return conn.scalar(waiting.limit(1)) is not None


def due_queues(now: object) -> DueQuery:
    due = keys(deliveries.c.lane, deliveries.c.installation_id, deliveries.c.repo_id)
    return due.where(deliveries.c.due_at <= now).order_by(deliveries.c.due_at)


def next_in(conn: Connection, queue: str, now: datetime) -> list[Delivery]:
    return [Delivery(*row) for row in conn.execute(_NEXT, {"queue": queue, "now": now})]


def finish(conn: Connection, guid: str) -> None:
    # Keep the row, so that a redelivery is recognised, but delete what people wrote.
    conn.execute(_CHANGE, {"which": guid, "due_at": None, "payload": ""})


def postpone(conn: Connection, guid: str, until: datetime) -> None:
    is_waiting = deliveries.c.due_at.is_not(None)  # a replica that took the queue over may have finished it
    conn.execute(update(deliveries).where(deliveries.c.guid == guid, is_waiting).values(due_at=until))


def count_error(conn: Connection, guid: str) -> None:
    conn.execute(update(deliveries).where(deliveries.c.guid == guid).values(errors=deliveries.c.errors + 1))


def with_receipts(conn: Connection, names: list[str]) -> set[str]:
    return set(conn.scalars(_RECEIPTS, {"names": names}))


def add_receipt(conn: Connection, name: str) -> bool:
    """Store the receipt, and return False if there already was one."""
    return conn.execute(insert_or_skip(conn, receipts).returning(receipts.c.name), {"name": name}).first() is not None
