"""The fingerprints of the record keys that servers have signed with. The keys themselves are never stored."""

import hmac
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, select, update

from nax_app.core.state import record
from nax_app.store.tables import record_keys, upsert

# The first release stored no fingerprint, so the migration puts this one in its place.
_is_unknown = record_keys.c.fingerprint == "000000000000"
_lacks_a_sample = _is_unknown & record_keys.c.sample.is_(None)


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
    _identify(conn, keys)
    conn.execute(update(record_keys).where(record_keys.c.fingerprint.in_([*earlier, *retired])).values(rotated=True))
    in_use = {"replaced_at": None, "rotated": False}
    insert = upsert(conn, record_keys).values(fingerprint=current, **in_use)
    conn.execute(insert.on_conflict_do_update(index_elements=["fingerprint"], set_=in_use))


def missing(conn: Connection, keys: Sequence[bytes]) -> list[MissingKey]:
    query = select(record_keys.c.fingerprint, record_keys.c.replaced_at, record_keys.c.rotated).where(
        record_keys.c.fingerprint.not_in([fingerprint(key) for key in keys]), ~_lacks_a_sample
    )
    return [MissingKey(*row) for row in conn.execute(query.order_by(record_keys.c.fingerprint))]


def sample_wanted_before(conn: Connection) -> datetime | None:
    """Return the time of the upgrade from the first release, if nothing is known of that release's key yet."""
    upgraded_at: datetime | None = conn.scalar(select(record_keys.c.replaced_at).where(_lacks_a_sample))
    return upgraded_at


def add_sample(conn: Connection, keys: Sequence[bytes], repo_id: int, run_file: bytes) -> bool:
    """Keep a record of the first release, to tell its key by. Return whether this shows that the key is missing."""
    keep = update(record_keys).where(_lacks_a_sample).values(sample=run_file, sample_repo_id=repo_id)
    return bool(conn.execute(keep).rowcount) and not _identify(conn, keys)


def _identify(conn: Connection, keys: Sequence[bytes]) -> bool:
    """If one of the keys signed the sample, put its fingerprint in place of the unknown one."""
    row = conn.execute(select(record_keys).where(_is_unknown, ~_lacks_a_sample)).first()
    key = next((key for key in keys if row and record.is_authentic(row.sample, row.sample_repo_id, key)), None)
    if row is None or key is None:
        return False
    conn.execute(delete(record_keys).where(_is_unknown))
    known = {"fingerprint": fingerprint(key), "replaced_at": row.replaced_at, "rotated": key != keys[0]}
    conn.execute(upsert(conn, record_keys).on_conflict_do_nothing(), known)
    return True
