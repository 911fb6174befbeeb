"""Sessions, and the GitHub account that each Slack user has linked. A link names a person and grants nothing."""

from datetime import datetime

from sqlalchemy import Connection, delete, insert, select, update

from nax_app.core.state.values import Person
from nax_app.store.tables import sessions, slack_link_codes, slack_links, upsert


def save_session(conn: Connection, key_hash: str, sealed: str, until: datetime) -> None:
    row = upsert(conn, sessions).values(key_hash=key_hash, sealed=sealed, until=until)
    conn.execute(row.on_conflict_do_update(index_elements=["key_hash"], set_={"sealed": sealed}))


def find_session(conn: Connection, key_hash: str, now: datetime) -> str | None:
    """A row is found by a hash of the session's key, and only that key decrypts it."""
    query = select(sessions.c.sealed).where(sessions.c.key_hash == key_hash, sessions.c.until > now)
    sealed: str | None = conn.scalar(query)
    return sealed


def remove_session(conn: Connection, key_hash: str) -> None:
    conn.execute(delete(sessions).where(sessions.c.key_hash == key_hash))
    conn.execute(delete(slack_link_codes).where(slack_link_codes.c.session == key_hash))


def save_link_code(
    conn: Connection, code_hash: str, slack_user: str, session: str, person: Person, until: datetime
) -> None:
    values = {"slack_user": slack_user, "session": session, "user_id": person.id, "login": person.login}
    conn.execute(insert(slack_link_codes).values(code_hash=code_hash, until=until, **values))


def link_slack_user(conn: Connection, code_hash: str, slack_user: str, slack_name: str, now: datetime) -> Person | None:
    """Use up the code and return whose it was, or return None if this Slack user has no such code."""
    codes = slack_link_codes.c
    theirs = (codes.code_hash == code_hash, codes.slack_user == slack_user, codes.until > now)
    code = conn.execute(delete(slack_link_codes).where(*theirs).returning(codes.user_id, codes.login)).first()
    if code is None:
        return None
    values = {"user_id": code.user_id, "login": code.login, "slack_name": slack_name}
    row = upsert(conn, slack_links).values(slack_user=slack_user, **values)
    conn.execute(row.on_conflict_do_update(index_elements=["slack_user"], set_=values))
    return Person(id=code.user_id, login=code.login)


def person_of_slack_user(conn: Connection, slack_user: str) -> Person | None:
    row = conn.execute(select(slack_links).where(slack_links.c.slack_user == slack_user)).first()
    return Person(id=row.user_id, login=row.login) if row else None


def update_login(conn: Connection, person: Person) -> None:
    conn.execute(update(slack_links).where(slack_links.c.user_id == person.id).values(login=person.login))


def linked_slack_users(conn: Connection, person: Person) -> dict[str, str]:
    """Return their names by id. A link from an earlier release has only the id."""
    rows = conn.execute(select(slack_links).where(slack_links.c.user_id == person.id).order_by("slack_user"))
    return {row.slack_user: row.slack_name or row.slack_user for row in rows}


def unlink_slack_users(conn: Connection, person: Person) -> None:
    conn.execute(delete(slack_link_codes).where(slack_link_codes.c.user_id == person.id))
    conn.execute(delete(slack_links).where(slack_links.c.user_id == person.id))
