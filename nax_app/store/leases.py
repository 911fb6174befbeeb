"""Leases give one worker a piece of work. After a failure the same row holds the work until its next try."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Connection, bindparam, delete, exists, text, update

from nax_app.store.due import DueQuery
from nax_app.store.tables import insert_in, leases

# A row that is being inserted cannot be seen, so takers also announce themselves with an advisory lock.
_NOT_LOCKED = text(
    "SELECT duty, key FROM unnest(CAST(:duties AS text[]), CAST(:keys AS text[])) AS wanted (duty, key) "
    "WHERE CASE WHEN pg_try_advisory_xact_lock(hashtext(duty), hashtext(key)) THEN "
    "NOT EXISTS (SELECT FROM leases WHERE (leases.duty, leases.key) = (wanted.duty, wanted.key)) OR EXISTS "
    "(SELECT FROM leases WHERE (leases.duty, leases.key) = (wanted.duty, wanted.key) FOR UPDATE SKIP LOCKED) END"
)
_IS_HELD = (
    (leases.c.duty == bindparam("held_duty"))
    & (leases.c.key == bindparam("held_key"))
    & (leases.c.token == bindparam("held_token"))
)
_CHANGE, _RELEASE = update(leases).where(_IS_HELD), delete(leases).where(_IS_HELD)
_RENEW = _CHANGE.where(leases.c.owner.is_not(None))


class LeaseLost(Exception):
    """Another worker has taken the work over."""


@dataclass(frozen=True)
class Lease:
    duty: str
    key: str
    token: str
    failures: int


def unleased(due: DueQuery, duty: str, now: Any) -> DueQuery:
    key = due.selected_columns[0]
    return due.where(~exists().where(leases.c.duty == duty, leases.c.key == key, leases.c.until > now))


def take(conn: Connection, wanted: list[tuple[str, str]], owner: str, now: datetime, until: datetime) -> list[Lease]:
    if conn.dialect.name == "postgresql" and not (wanted := _without_locked(conn, wanted)):
        return []
    token = secrets.token_hex(8)
    mine = {"owner": owner, "token": token, "until": until, "failures": 0, "now": now}
    rows = conn.execute(
        _taking(conn.dialect.name), [{"duty": duty, "key": key, **mine} for duty, key in sorted(wanted)]
    )
    return [Lease(duty, key, token, failures) for duty, key, failures in rows]


@cache
def _taking(dialect: str) -> Any:
    insert = insert_in(dialect, leases)
    mine = {name: insert.excluded[name] for name in ("owner", "token", "until")}
    has_lapsed = leases.c.until <= bindparam("now")
    taking = insert.on_conflict_do_update(index_elements=["duty", "key"], set_=mine, where=has_lapsed)
    return taking.returning(leases.c.duty, leases.c.key, leases.c.failures)


def _without_locked(conn: Connection, wanted: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Skip rows that another transaction has locked: its replica may have stalled, and all work would wait for it."""
    names = {"duties": [duty for duty, _ in wanted], "keys": [key for _, key in wanted]}
    return [(duty, key) for duty, key in conn.execute(_NOT_LOCKED, names)]


def require(conn: Connection, lease: Lease) -> None:
    """Fail the transaction if the lease is lost. This is an update, so that a takeover waits for the commit."""
    if not conn.execute(_CHANGE, _held(lease) | {"token": lease.token}).rowcount:
        raise LeaseLost


def renew(conn: Connection, held: list[Lease], until: datetime) -> None:
    for lease in sorted(held, key=lambda lease: (lease.duty, lease.key)):
        conn.execute(_RENEW, _held(lease) | {"until": until})


def release(conn: Connection, lease: Lease) -> None:
    conn.execute(_RELEASE, _held(lease))


def hold(conn: Connection, lease: Lease, until: datetime, failures: int) -> None:
    conn.execute(_CHANGE, _held(lease) | {"owner": None, "until": until, "failures": failures})


def release_all(conn: Connection, owner: str | None = None) -> None:
    """Release the leases of one worker, or of all workers."""
    conn.execute(delete(leases).where(leases.c.owner == owner if owner else leases.c.owner.is_not(None)))


def _held(lease: Lease) -> dict[str, Any]:
    return {"held_duty": lease.duty, "held_key": lease.key, "held_token": lease.token}
