"""The repositories that the App is installed on."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, Select, Text, cast, select, update

from nax_app.store.tables import branch_heads, repos, upsert


@dataclass(frozen=True)
class Repo:
    id: int
    installation_id: int
    full_name: str
    active: bool = True  # not while it is archived, suspended or uninstalled; its work then waits


_REPOS = select(repos.c.id, repos.c.installation_id, repos.c.full_name, repos.c.active)


def find(conn: Connection, repo_id: int) -> Repo | None:
    row = conn.execute(_REPOS.where(repos.c.id == repo_id)).first()
    return Repo(*row) if row else None


def get(conn: Connection, repo_id: int) -> Repo:
    return Repo(*conn.execute(_REPOS.where(repos.c.id == repo_id)).one())


def of_installation(conn: Connection, installation_id: int) -> list[Repo]:
    return [Repo(*row) for row in conn.execute(_REPOS.where(repos.c.installation_id == installation_id))]


def save(conn: Connection, found: list[Repo], now: datetime) -> None:
    for repo in found:
        values = {"installation_id": repo.installation_id, "full_name": repo.full_name, "active": repo.active}
        insert = upsert(conn, repos).values(id=repo.id, labels_due_at=now, **values)
        conn.execute(insert.on_conflict_do_update(index_elements=["id"], set_=values))


def needing_labels(now: object) -> Select[str]:
    due = select(cast(repos.c.installation_id, Text)).where(repos.c.labels_due_at <= now, repos.c.active)
    return due.order_by(repos.c.labels_due_at)


def next_needing_labels(conn: Connection, installation_id: int) -> list[Repo]:
    """Two at most: one to work on, and one to show that there are more."""
    due = _REPOS.where(repos.c.installation_id == installation_id, repos.c.labels_due_at.is_not(None), repos.c.active)
    return [Repo(*row) for row in conn.execute(due.order_by(repos.c.id).limit(2))]


def labels_made(conn: Connection, repo_id: int) -> None:
    conn.execute(update(repos).where(repos.c.id == repo_id).values(labels_due_at=None))


def heads(conn: Connection, repo_id: int) -> dict[str, str]:
    """Where the App last left each state branch."""
    query = select(branch_heads.c.branch, branch_heads.c.head).where(branch_heads.c.repo_id == repo_id)
    return dict(conn.execute(query).all())


def remember_head(conn: Connection, repo_id: int, branch: str, head: str) -> None:
    insert = upsert(conn, branch_heads).values(repo_id=repo_id, branch=branch, head=head)
    conn.execute(insert.on_conflict_do_update(index_elements=["repo_id", "branch"], set_={"head": head}))
