"""What each channel is to be told, and how that went."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, delete, select, update

from nax_app.store.tables import notifications, upsert


@dataclass(frozen=True)
class Outgoing:
    id: str
    line: str  # what is sent in order: one run's messages to one channel
    channel: str
    run_id: str
    repo_id: int
    ask_id: str | None
    occasion: str
    amends: bool
    target: str
    content: str
    created_at: datetime
    due_at: datetime | None  # null once it is sent or given up
    tries: int = 0
    error: str | None = None
    receipt: str | None = None


_ROWS = select(*(notifications.c[name] for name in Outgoing.__dataclass_fields__)).order_by(notifications.c.seq)


def add(conn: Connection, outgoing: Outgoing) -> None:
    conn.execute(upsert(conn, notifications).on_conflict_do_nothing(), vars(outgoing))


def due_lines(now: object) -> Select[str]:
    return select(notifications.c.line).where(notifications.c.due_at <= now).order_by(notifications.c.due_at)


def unsent_in(conn: Connection, line: str) -> list[Outgoing]:
    unsent = _ROWS.where(notifications.c.line == line, notifications.c.due_at.is_not(None))
    return [Outgoing(*row) for row in conn.execute(unsent.limit(20))]


def of_run(conn: Connection, run_id: str) -> list[Outgoing]:
    return [Outgoing(*row) for row in conn.execute(_ROWS.where(notifications.c.run_id == run_id))]


def first_receipt(conn: Connection, later: Outgoing) -> str | None:
    """What the channel returned when the same ask began to wait."""
    began = (notifications.c.ask_id == later.ask_id) & (notifications.c.occasion == "step.waiting")
    same_line = (notifications.c.run_id == later.run_id) & (notifications.c.line == later.line)
    receipt: str | None = conn.scalar(select(notifications.c.receipt).where(same_line, began))
    return receipt


def change(conn: Connection, /, outgoing: Outgoing, **values: Any) -> None:
    conn.execute(update(notifications).where(notifications.c.id == outgoing.id).values(values))


def exists(conn: Connection, id_: str) -> bool:
    return conn.scalar(select(notifications.c.id).where(notifications.c.id == id_)) is not None


def withdraw(conn: Connection, id_: str) -> str | None:
    """Its content, unless it has been sent."""
    unsent = delete(notifications).where(notifications.c.id == id_, notifications.c.due_at.is_not(None))
    content: str | None = conn.scalar(unsent.returning(notifications.c.content))
    return content
