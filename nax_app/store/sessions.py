"""Sign-ins. A row is found by a hash of the session's key, and only that key decrypts it."""

from datetime import datetime

from sqlalchemy import Connection, delete, select

from nax_app.store.tables import sessions, upsert


def save(conn: Connection, key_hash: str, sealed: str, until: datetime) -> None:
    insert = upsert(conn, sessions).values(key_hash=key_hash, sealed=sealed, until=until)
    conn.execute(insert.on_conflict_do_update(index_elements=["key_hash"], set_={"sealed": sealed}))


def find(conn: Connection, key_hash: str, now: datetime) -> str | None:
    query = select(sessions.c.sealed).where(sessions.c.key_hash == key_hash, sessions.c.until > now)
    sealed: str | None = conn.scalar(query)
    return sealed


def remove(conn: Connection, key_hash: str) -> None:
    conn.execute(delete(sessions).where(sessions.c.key_hash == key_hash))
