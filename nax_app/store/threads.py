"""What the App has put on each issue, and what it has yet to put there."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, Select, bindparam, delete, select, update

from nax_app.store.due import DueQuery, keys_in_repos
from nax_app.store.tables import insert_in, insert_or_skip, insert_or_update, posts, repos, thread_key, threads

# The App saves "unsure" before each request, so a crash never leaves a label behind or removes a person's.
Ownership = Literal["ours", "theirs", "unsure"]

_THREAD = select(threads).where(threads.c.lane == bindparam("key"))
_CHANGE = update(threads).where(threads.c.lane == bindparam("key"))
_CHANGE_IF_UNCHANGED = _CHANGE.where(threads.c.version == bindparam("read_version"))
_POSTS = (
    select(posts.c.name, posts.c.kind, posts.c.content, posts.c.tried_at)
    .where(posts.c.lane == bindparam("key"))
    .order_by(posts.c.seq)
)
_WRITES, _CARDS = _POSTS.where(posts.c.kind != "card"), _POSTS.where(posts.c.kind == "card")


class LabelsAndAssignees(BaseModel):
    labels: dict[str, Ownership] = {}
    assignees: dict[str, Ownership] = {}


@dataclass(frozen=True)
class Thread:
    key: str
    repo_id: int
    issue: int
    version: int
    marks: LabelsAndAssignees


@dataclass(frozen=True)
class Post:
    """A change to make on an issue, or the record that it was made."""

    name: str
    kind: Literal[
        "comment",  # post `content`
        "unlabel",  # take off the label `content`
        "relabel",  # check that label again
        "reassign",  # check that assignee again
        "close",  # close the issue, with `content` as the reason
        "card",  # `content` is the digest of the card as last written, or says that it is final
        "issue",  # an issue is being opened
    ]
    content: str = ""
    tried_at: datetime | None = None  # set while GitHub may or may not have the comment


def schedule_update(conn: Connection, repo_id: int, issue: int, at: datetime) -> None:
    row = {"lane": thread_key(repo_id, issue), "repo_id": repo_id, "issue": issue, "version": 1, "due_at": at}
    conn.execute(_scheduling(conn.dialect.name), row)


@cache
def _scheduling(dialect: str) -> Any:
    insert = insert_in(dialect, threads)
    again = {"version": threads.c.version + 1, "due_at": insert.excluded.due_at}
    return insert.on_conflict_do_update(index_elements=["lane"], set_=again)


def due_keys(now: object) -> DueQuery:
    due = keys_in_repos(threads.c.lane, threads.c.repo_id)
    return due.where(threads.c.due_at <= now, repos.c.active).order_by(threads.c.due_at)


def get(conn: Connection, key: str) -> Thread:
    row = conn.execute(_THREAD, {"key": key}).one()
    return Thread(key, row.repo_id, row.issue, row.version, LabelsAndAssignees.model_validate_json(row.marks))


def finish_update(conn: Connection, thread: Thread, until: datetime | None) -> None:
    """Mark the update as done, unless another update was scheduled meanwhile."""
    conn.execute(_CHANGE_IF_UNCHANGED, {"key": thread.key, "read_version": thread.version, "due_at": until})


def save_marks(conn: Connection, key: str, marks: LabelsAndAssignees) -> None:
    conn.execute(_CHANGE, {"key": key, "marks": marks.model_dump_json()})


def add_writes(conn: Connection, key: str, *writes: Post) -> None:
    """Queue changes to an issue. One whose name is already queued is passed over."""
    for write in writes:
        conn.execute(insert_or_skip(conn, posts), {"lane": key, **vars(write)})


def save_post(conn: Connection, key: str, post: Post) -> None:
    conn.execute(insert_or_update(conn, posts, "name", vars(post)), {"lane": key, **vars(post)})


def pending_writes(conn: Connection, key: str) -> list[Post]:
    return _posts(conn, key, _WRITES)


def cards_in(conn: Connection, key: str) -> dict[str, Post]:
    """Return, by name, the digest of each card as it was last written, and when it was first sent."""
    return {post.name: post for post in _posts(conn, key, _CARDS)}


def begin_opening_issue(conn: Connection, name: str, token: str, now: datetime) -> datetime | None:
    """Note that the issue is about to be opened. If an earlier request noted that, return when it did."""
    add_writes(conn, name, Post(name, "issue", token, tried_at=now))
    [first] = _posts(conn, name, _POSTS.where(posts.c.kind == "issue"))
    return None if first.content == token else first.tried_at


def _posts(conn: Connection, key: str, query: Select[*tuple[Any, ...]]) -> list[Post]:
    return [Post(*row) for row in conn.execute(query, {"key": key})]


def remove_posts(conn: Connection, names: list[str]) -> None:
    conn.execute(delete(posts).where(posts.c.name.in_(names)))
