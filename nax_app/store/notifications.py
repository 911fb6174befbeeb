"""Stores the notifications queued for each channel, and the result of sending them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, select, update

from nax_app.core.state.run import Run
from nax_app.store.due import DueQuery, keys_in_repos
from nax_app.store.tables import notifications, upsert

CLICK_OUTCOME = "slack.click"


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


def due_lines(now: object) -> DueQuery:
    due = keys_in_repos(notifications.c.line, notifications.c.repo_id)
    return due.where(notifications.c.due_at <= now).order_by(notifications.c.due_at)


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


def add_click_outcome(
    conn: Connection, guid: str, run: Run, ask_id: str, click: str, outcome: str, now: datetime, due_at: datetime
) -> None:
    """Keep the outcome of a Slack click. It is sent at `due_at`, unless the request that waits for it takes it."""
    repo_id = run.origin.repo_id
    add(conn, Outgoing(guid, guid, "slack", run.id, repo_id, ask_id, CLICK_OUTCOME, False, click, outcome, now, due_at))


def has_click_outcome(conn: Connection, guid: str) -> bool:
    return conn.scalar(select(notifications.c.id).where(notifications.c.id == guid)) is not None


def take_click_outcome(conn: Connection, guid: str) -> str | None:
    """Remove the outcome and return it, unless it has been sent."""
    unsent = delete(notifications).where(notifications.c.id == guid, notifications.c.due_at.is_not(None))
    content: str | None = conn.scalar(unsent.returning(notifications.c.content))
    return content
