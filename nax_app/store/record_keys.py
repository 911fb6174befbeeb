"""The fingerprints of the record keys that servers have signed with. The keys themselves are never stored."""

import hmac
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select, update

from nax_app.store.tables import record_keys, upsert


@dataclass(frozen=True)
class MissingKey:
    """A key that was used with this database, and that the settings no longer hold."""

    fingerprint: str
    replaced_at: datetime | None
    rotated: bool


def fingerprint(key: bytes) -> str:
    return hmac.new(key, b"fingerprint", "sha256").hexdigest()[:12]


def note_start(conn: Connection, keys: Sequence[bytes], retired: Collection[str], now: datetime) -> None:
    """Note that the first key signs from now on. One that is listed after it, or retired, was replaced on purpose."""
    current, *earlier = map(fingerprint, keys)
    conn.execute(update(record_keys).where(record_keys.c.replaced_at.is_(None)).values(replaced_at=now))
    conn.execute(update(record_keys).where(record_keys.c.fingerprint.in_([*earlier, *retired])).values(rotated=True))
    in_use = {"replaced_at": None, "rotated": False}
    insert = upsert(conn, record_keys).values(fingerprint=current, **in_use)
    conn.execute(insert.on_conflict_do_update(index_elements=["fingerprint"], set_=in_use))


def missing(conn: Connection, keys: Sequence[bytes]) -> list[MissingKey]:
    query = select(record_keys).where(record_keys.c.fingerprint.not_in([fingerprint(key) for key in keys]))
    return [MissingKey(*row) for row in conn.execute(query.order_by(record_keys.c.fingerprint))]
