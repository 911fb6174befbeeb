"""An index of asks across runs, for the inbox. The stored runs remain the source of truth."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    bindparam,
    delete,
    exists,
    func,
    insert,
    or_,
    select,
)

from nax_app.core.rules import timers
from nax_app.core.rules.policy import Viewer, audience_of, user_name
from nax_app.core.state.run import Run
from nax_app.core.state.values import Role
from nax_app.core.state.visits import Ask
from nax_app.store import repos, search
from nax_app.store.set_aside import is_of_a_run_set_aside
from nax_app.store.tables import ask_people, asks, insert_or_update
from nax_app.text.api_models import StepFilter

_answers = ask_people.alias("answers")
_ADD_PEOPLE, _REMOVE_PEOPLE = insert(ask_people), delete(ask_people).where(ask_people.c.ask_id == bindparam("id"))


@dataclass(frozen=True)
class _Indexed:
    row: dict[str, Any]
    people: frozenset[tuple[str, str, datetime | None]]  # relation, name, and when they answered


def index(conn: Connection, run: Run, before: Run | None) -> None:
    # An ask that had already ended cannot have changed.
    known = {ask.number: None if ask.artifact else _indexed(before, ask) for ask in before.asks} if before else {}
    for ask in run.asks:
        if ask.number in known and known[ask.number] is None:
            continue
        now, was, ask_id = _indexed(run, ask), known.get(ask.number), run.id_of(ask)
        if was is None or now.row != was.row:
            conn.execute(insert_or_update(conn, asks, "id", now.row), {"id": ask_id, **now.row})
        if now.people != (was.people if was else frozenset()):
            conn.execute(_REMOVE_PEOPLE, {"id": ask_id})
            rows = [
                {"ask_id": ask_id, "relation": relation, "name": name, "answered_at": at}
                for relation, name, at in now.people
            ]
            if rows:
                conn.execute(_ADD_PEOPLE, rows)


def forget(conn: Connection, run: Run) -> None:
    ids = [run.id_of(visit) for visit in run.visits]
    conn.execute(delete(ask_people).where(ask_people.c.ask_id.in_(ids)))
    conn.execute(delete(asks).where(asks.c.id.in_(ids)))


def forget_all(conn: Connection, run_id: str) -> None:
    """This is slower than `forget`, and is for a run whose visits are unknown."""
    conn.execute(delete(ask_people).where(ask_people.c.ask_id.startswith(f"{run_id}.", autoescape=True)))
    conn.execute(delete(asks).where(asks.c.id.startswith(f"{run_id}.", autoescape=True)))


def page(conn: Connection, viewer: Viewer, wanted: StepFilter, now: datetime) -> list[str]:
    query = _matching(conn, viewer, wanted, now)
    return list(conn.scalars(query.limit(wanted.page_size).offset(wanted.offset or 0)))


def count(conn: Connection, viewer: Viewer, wanted: StepFilter, now: datetime, most: int | None = None) -> int:
    counted = _matching(conn, viewer, wanted, now).order_by(None).limit(most)
    return conn.execute(select(func.count()).select_from(counted.subquery())).scalar_one()


def teams_asked(conn: Connection, repo_ids: list[int]) -> dict[str, int]:
    """The teams that open asks in these repositories name, each with one such repository."""
    query = select(ask_people.c.name, func.min(asks.c.repo_id)).join(asks, asks.c.id == ask_people.c.ask_id)
    named = query.where(ask_people.c.relation.in_(("team", "filled")), asks.c.repo_id.in_(repo_ids))
    return dict(conn.execute(named.group_by(ask_people.c.name)).all())


def _indexed(run: Run, ask: Ask) -> _Indexed:
    audience = audience_of(run, ask)
    answered = {response.user_id: response.at for response in ask.responses if response.action != "check"}
    people = {
        *(("team" if "/" in name else "seated", name, None) for name in audience.seated),
        *(("filled", name, None) for name in audience.filled),
        *(("barred", name, None) for name in audience.barred),
        *(("answered", user_name(user_id), at) for user_id, at in answered.items()),
    }
    row = {
        "run_id": run.id,
        "repo_id": run.origin.repo_id,
        "pending": ask.artifact is None,
        "opened_at": ask.opened_at,
        "due_at": None if ask.artifact else timers.deadline(ask),
        "least_role": int(audience.least_role) if audience.least_role else None,
    }
    return _Indexed(row, frozenset(people))


def _matching(conn: Connection, viewer: Viewer, wanted: StepFilter, now: datetime) -> Select[str]:
    def related(*relations: str) -> ColumnElement[bool]:
        is_them = ask_people.c.relation.in_(relations) & ask_people.c.name.in_(viewer.names)
        return exists().where(ask_people.c.ask_id == listed.c.id, is_them)

    readable = repos.names(conn, viewer.roles, only_active=wanted.actionable)
    conditions, few_runs = search.narrowing(conn, readable, wanted, wanted.run_status)
    listed: FromClause = asks
    if few_runs is not None:  # left to itself, SQLite would go through all asks in order to find these
        listed = select(asks).where(asks.c.run_id.in_(few_runs)).cte("listed").prefix_with("MATERIALIZED")
    query = select(listed.c.id).where(
        listed.c.repo_id.in_(search.repos_named(readable, wanted)),
        *(condition.met_by(listed.c.run_id) for condition in conditions),
        ~is_of_a_run_set_aside(listed.c.id),
    )
    if wanted.status == "PENDING" or wanted.actionable:
        query = query.where(listed.c.pending)
    if wanted.overdue:
        query = query.where(listed.c.due_at <= now)
    if wanted.answered_by_me:
        theirs = _answers.c.name == user_name(viewer.person.id), _answers.c.answered_at.is_not(None)
        query = query.join(_answers, _answers.c.ask_id == listed.c.id).where(*theirs)
    if wanted.actionable:
        repos_by_role: defaultdict[Role, list[int]] = defaultdict(list)
        for repo_id, role in viewer.roles.items():
            repos_by_role[role].append(repo_id)
        by_role = (
            (listed.c.least_role <= int(role)) & listed.c.repo_id.in_(ids) for role, ids in repos_by_role.items()
        )
        query = query.where(or_(*by_role, related("seated", "team")), ~related("barred"))
    at = _answers.c.answered_at if wanted.answered_by_me else listed.c.opened_at
    orders: dict[str, tuple[Any, ...]] = {
        "newest": (at.desc(), listed.c.id.desc()),
        "oldest": (at, listed.c.id),
        "due": (listed.c.due_at.asc().nulls_last(), at, listed.c.id),
    }
    return query.where(*search.within_dates(at, wanted)).order_by(*orders[wanted.sort])
