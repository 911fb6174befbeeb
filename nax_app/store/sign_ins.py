"""Sessions, and the GitHub account that each Slack user has linked. A link names a person and grants nothing."""

from datetime import datetime

from sqlalchemy import Connection, delete, func, select, update

from nax_app.core.state.values import Person
from nax_app.store.tables import sessions, slack_links, upsert


def save_session(conn: Connection, key_hash: str, sealed: str, until: datetime) -> None:
    insert = upsert(conn, sessions).values(key_hash=key_hash, sealed=sealed, until=until)
    conn.execute(insert.on_conflict_do_update(index_elements=["key_hash"], set_={"sealed": sealed}))


def find_session(conn: Connection, key_hash: str, now: datetime) -> str | None:
    """A row is found by a hash of the session's key, and only that key decrypts it."""
    query = select(sessions.c.sealed).where(sessions.c.key_hash == key_hash, sessions.c.until > now)
    sealed: str | None = conn.scalar(query)
    return sealed


def remove_session(conn: Connection, key_hash: str) -> None:
    conn.execute(delete(sessions).where(sessions.c.key_hash == key_hash))


def link_slack_user(conn: Connection, slack_user: str, person: Person) -> None:
    values = {"user_id": person.id, "login": person.login}
    insert = upsert(conn, slack_links).values(slack_user=slack_user, **values)
    conn.execute(insert.on_conflict_do_update(index_elements=["slack_user"], set_=values))


def person_of_slack_user(conn: Connection, slack_user: str) -> Person | None:
    row = conn.execute(select(slack_links).where(slack_links.c.slack_user == slack_user)).first()
    return Person(id=row.user_id, login=row.login) if row else None


def update_login(conn: Connection, person: Person) -> None:
    conn.execute(update(slack_links).where(slack_links.c.user_id == person.id).values(login=person.login))


def count_slack_links(conn: Connection, person: Person) -> int:
    return conn.execute(select(func.count()).where(slack_links.c.user_id == person.id)).scalar_one()


def unlink_slack_users(conn: Connection, person: Person) -> None:
    conn.execute(delete(slack_links).where(slack_links.c.user_id == person.id))
