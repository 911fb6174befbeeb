"""The repositories that the App is installed on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Column, Connection, Text, bindparam, cast, func, select, update

from nax_app.store.due import NO_ID, DueQuery, keys
from nax_app.store.tables import branch_heads, repos, upsert


@dataclass(frozen=True)
class Repo:
    id: int
    installation_id: int
    full_name: str
    active: bool = True  # not while it is archived, suspended or uninstalled; its work then waits
    is_unchecked: bool = field(default=True, compare=False)  # the database may trail its state branch
    found_moved_at: datetime | None = field(default=None, compare=False)


_REPOS = select(
    repos.c.id,
    repos.c.installation_id,
    repos.c.full_name,
    repos.c.active,
    repos.c.doubted_at.is_not(None),
    repos.c.found_moved_at,
)
_BY_ID = _REPOS.where(repos.c.id == bindparam("id"))
_HEADS = select(branch_heads.c.branch, branch_heads.c.head).where(branch_heads.c.repo_id == bindparam("id"))


def find(conn: Connection, repo_id: int) -> Repo | None:
    row = conn.execute(_BY_ID, {"id": repo_id}).first()
    return Repo(*row) if row else None


def named(conn: Connection, full_name: str) -> Repo | None:
    """A deleted repository may have had the same name, so the active or else the newest one comes first."""
    query = _REPOS.where(func.lower(repos.c.full_name) == full_name.lower())
    row = conn.execute(query.order_by(repos.c.active.desc(), repos.c.id.desc())).first()
    return Repo(*row) if row else None


def get(conn: Connection, repo_id: int) -> Repo:
    return Repo(*conn.execute(_BY_ID, {"id": repo_id}).one())


def lock(conn: Connection, repo_id: int) -> None:
    """Lock the repository until the transaction ends. SQLite needs no lock, as it has only one writer."""
    conn.execute(select(repos.c.id).where(repos.c.id == repo_id).with_for_update())


def every(conn: Connection) -> list[Repo]:
    """This includes those that are archived, and those that the App was removed from."""
    return [Repo(*row) for row in conn.execute(_REPOS.order_by(repos.c.full_name))]


def names(conn: Connection, repo_ids: Iterable[int], only_active: bool = False) -> dict[int, str]:
    query = select(repos.c.id, repos.c.full_name).where(repos.c.id.in_(repo_ids))
    return dict(conn.execute(query.where(repos.c.active) if only_active else query).all())


def of_installation(conn: Connection, installation_id: int) -> list[Repo]:
    return [Repo(*row) for row in conn.execute(_REPOS.where(repos.c.installation_id == installation_id))]


def save(conn: Connection, found: list[Repo], now: datetime) -> None:
    for repo in found:
        values = {"installation_id": repo.installation_id, "full_name": repo.full_name, "active": repo.active}
        insert = upsert(conn, repos).values(id=repo.id, labels_due_at=now, doubted_at=now, **values)
        conn.execute(insert.on_conflict_do_update(index_elements=["id"], set_=values))


def installation_ids(conn: Connection) -> set[int]:
    return set(conn.scalars(select(repos.c.installation_id).where(repos.c.active).distinct()))


def _installations_with(column: Column[datetime], now: object) -> DueQuery:
    due = keys(cast(repos.c.installation_id, Text), repos.c.installation_id, NO_ID)
    return due.where(column <= now, repos.c.active).distinct()


def _next_with(conn: Connection, column: Column[datetime], installation_id: int, now: datetime) -> list[Repo]:
    """Select at most two repositories: one to work on, and one to show that there are more."""
    due = _REPOS.where(repos.c.installation_id == installation_id, column <= now, repos.c.active)
    return [Repo(*row) for row in conn.execute(due.order_by(column, repos.c.id).limit(2))]


def needing_labels(now: object) -> DueQuery:
    return _installations_with(repos.c.labels_due_at, now)


def next_needing_labels(conn: Connection, installation_id: int, now: datetime) -> list[Repo]:
    return _next_with(conn, repos.c.labels_due_at, installation_id, now)


def needing_restore_check(now: object) -> DueQuery:
    return _installations_with(repos.c.doubted_at, now)


def next_needing_restore_check(conn: Connection, installation_id: int, now: datetime) -> list[Repo]:
    return _next_with(conn, repos.c.doubted_at, installation_id, now)


def mark_unchecked(conn: Connection, at: datetime, repo_id: int | None = None) -> None:
    """Mark one repository, or all of them, as needing to be compared with the state branch."""
    change = update(repos).values(doubted_at=at)
    conn.execute(change.where(repos.c.id == repo_id) if repo_id else change)


def unchecked_since(conn: Connection, repo_id: int) -> datetime | None:
    at: datetime | None = conn.scalar(select(repos.c.doubted_at).where(repos.c.id == repo_id))
    return at


def mark_checked(conn: Connection, repo_id: int, doubted: datetime) -> None:
    conn.execute(update(repos).where(repos.c.id == repo_id, repos.c.doubted_at == doubted).values(doubted_at=None))


def labels_made(conn: Connection, repo_id: int) -> None:
    conn.execute(update(repos).where(repos.c.id == repo_id).values(labels_due_at=None))


def heads(conn: Connection, repo_id: int) -> dict[str, str]:
    """Return the App's last commit on each state branch."""
    return dict(conn.execute(_HEADS, {"id": repo_id}).all())


def remember_head(conn: Connection, repo_id: int, branch: str, head: str) -> None:
    insert = upsert(conn, branch_heads).values(repo_id=repo_id, branch=branch, head=head)
    conn.execute(insert.on_conflict_do_update(index_elements=["repo_id", "branch"], set_={"head": head}))


def mark_found_moved(conn: Connection, repo_id: int, at: datetime) -> None:
    conn.execute(update(repos).where(repos.c.id == repo_id).values(found_moved_at=at))
