"""What GitHub's log showed as missed, and how far it has been read, so that a sweep that is cut short loses nothing."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, exists, select, tuple_, update

from nax_app.store.tables import deliveries, missed, sweep, upsert

_IS_TO_FETCH = missed.c.wanted.is_not(None) & ~exists().where(deliveries.c.guid == missed.c.guid)


@dataclass(frozen=True)
class Missed:
    guid: str
    attempt_id: int
    event: str
    delivered_at: datetime
    installation_id: int  # 0 if it is not known, so that it may concern any


@dataclass(frozen=True)
class Progress:
    swept_until: datetime | None = None
    began_at: datetime | None = None  # set while a sweep is under way
    cursor: str | None = None  # its next page, if it has one left to read


def progress(conn: Connection) -> Progress:
    row = conn.execute(select(sweep.c.swept_until, sweep.c.began_at, sweep.c.cursor)).first()
    return Progress(*row) if row else Progress()


def set_progress(conn: Connection, reached: Progress) -> None:
    insert = upsert(conn, sweep).values(id=1, **vars(reached))
    conn.execute(insert.on_conflict_do_update(index_elements=["id"], set_=vars(reached)))


def note_page(conn: Connection, failed: list[Missed], arrived: list[Missed], reached: Progress) -> None:
    """Store a page of the log. A delivery keeps the time of its first attempt, which decides its order."""
    insert = upsert(conn, missed)
    first_try = {"delivered_at": insert.excluded.delivered_at, "attempt_id": insert.excluded.attempt_id}
    is_earlier = tuple_(*first_try.values()) < tuple_(missed.c.delivered_at, missed.c.attempt_id)
    note = insert.on_conflict_do_update(index_elements=["guid"], set_=first_try, where=is_earlier)
    set_progress(conn, reached)  # first: its row lock keeps two replicas from taking the others in opposite orders
    if attempts := [*failed, *arrived]:
        conn.execute(
            note, [vars(attempt) | {"wanted": True, "found_after": reached.swept_until} for attempt in attempts]
        )
    settle(conn, [attempt.guid for attempt in arrived])


def installations_to_fetch(conn: Connection) -> list[int]:
    return list(conn.scalars(select(missed.c.installation_id).where(_IS_TO_FETCH).distinct()))


def to_fetch(conn: Connection, installation_id: int, until: datetime | None = None) -> list[Missed]:
    """Return the installation's missed deliveries that still have to be fetched, oldest first."""
    wanted = select(*(missed.c[name] for name in Missed.__dataclass_fields__)).where(
        _IS_TO_FETCH, missed.c.installation_id.in_((0, installation_id))
    )
    if until:
        wanted = wanted.where(_is_from_the_sweeps_until(until))
    return [Missed(*row) for row in conn.execute(wanted.order_by(missed.c.delivered_at, missed.c.attempt_id))]


def any_to_fetch(conn: Connection, installation_id: int, until: datetime) -> bool:
    concerns_it = missed.c.installation_id.in_((0, installation_id))
    return bool(conn.scalar(select(exists().where(_IS_TO_FETCH, concerns_it, _is_from_the_sweeps_until(until)))))


def _is_from_the_sweeps_until(moment: datetime) -> ColumnElement[bool]:
    """It failed before the moment, or was found by a sweep up to and including the first one after it."""
    return (missed.c.delivered_at <= moment) | missed.c.found_after.is_(None) | (missed.c.found_after <= moment)


def settle(conn: Connection, guids: list[str]) -> None:
    if guids:
        conn.execute(update(missed).where(missed.c.guid.in_(guids), missed.c.wanted.is_not(None)).values(wanted=None))
