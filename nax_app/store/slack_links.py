"""Which GitHub account each Slack user has linked. A link names a person; it grants nothing."""

from sqlalchemy import Connection, delete, func, select, update

from nax_app.core.state.values import Person
from nax_app.store.tables import slack_links, upsert


def link(conn: Connection, slack_user: str, person: Person) -> None:
    values = {"user_id": person.id, "login": person.login}
    insert = upsert(conn, slack_links).values(slack_user=slack_user, **values)
    conn.execute(insert.on_conflict_do_update(index_elements=["slack_user"], set_=values))


def person_of(conn: Connection, slack_user: str) -> Person | None:
    row = conn.execute(select(slack_links).where(slack_links.c.slack_user == slack_user)).first()
    return Person(id=row.user_id, login=row.login) if row else None


def rename(conn: Connection, person: Person) -> None:
    conn.execute(update(slack_links).where(slack_links.c.user_id == person.id).values(login=person.login))


def count(conn: Connection, person: Person) -> int:
    return conn.execute(select(func.count()).where(slack_links.c.user_id == person.id)).scalar_one()


def unlink(conn: Connection, person: Person) -> None:
    conn.execute(delete(slack_links).where(slack_links.c.user_id == person.id))
