"""An index of the terms by which runs are found. The stored runs remain the source of truth.

A term is a kind and a value, such as `flow:deploy` or `word:search`. Each filter is a condition on a run's terms. A
query starts from its rarest condition and checks the others run by run, so its cost does not grow with the database.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, Select, bindparam, delete, exists, func, select

from nax_app.core.rules.locks import environments_named_by
from nax_app.core.state.run import Run
from nax_app.store.set_aside import is_set_aside
from nax_app.store.tables import insert_or_skip, run_terms
from nax_app.text import outcomes
from nax_app.text.api_models import RunFilter, Search

_EVERY_RUN = "run"
_FEW_RUNS = 500  # quick to fetch and sort
_MOST_WORDS, _LONGEST_WORD, _LONGEST_NAME = 100, 40, 200
_LAST_CHARACTER = "\U0010ffff"
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ISSUE_NUMBER = re.compile(r"#([0-9]+)\b")
_first, _other = run_terms.alias("first_term"), run_terms.alias("other_term")
_REMOVE_TERM = delete(run_terms).where(run_terms.c.run_id == bindparam("id"), run_terms.c.term == bindparam("gone"))


@dataclass(frozen=True)
class Condition:
    """A run meets it with one of `terms`, or with a term that starts with `prefix`."""

    terms: tuple[str, ...]
    prefix: str | None = None

    @property
    def is_one_term(self) -> bool:
        """The index then has its runs in the order in which they started."""
        return len(self.terms) == 1 and not self.prefix

    def on(self, table: FromClause) -> ColumnElement[bool]:
        named = table.c.term == self.terms[0] if len(self.terms) == 1 else table.c.term.in_(self.terms)
        if not self.prefix:
            return named
        started = (table.c.term >= self.prefix) & (table.c.term < self.prefix + _LAST_CHARACTER)
        return named | started if self.terms else started

    def met_by(self, run_id: ColumnElement[Any]) -> ColumnElement[bool]:
        return exists().where(_other.c.run_id == run_id, self.on(_other))


def index(conn: Connection, run: Run, before: Run | None) -> None:
    now, was = _terms_of(run), _terms_of(before) if before else set()
    if gone := was - now:
        conn.execute(_REMOVE_TERM, [{"id": run.id, "gone": term} for term in gone])
    if new := now - was:
        row = {"run_id": run.id, "repo_id": run.origin.repo_id, "started_at": run.origin.at}
        conn.execute(insert_or_skip(conn, run_terms), [row | {"term": term} for term in new])


def index_again(conn: Connection, run: Run) -> None:
    forget(conn, run.id)
    index(conn, run, None)


def forget(conn: Connection, run_id: str) -> None:
    conn.execute(delete(run_terms).where(run_terms.c.run_id == run_id))


def page(conn: Connection, readable: Mapping[int, str], wanted: RunFilter) -> list[str]:
    """Return the ids of a page of runs, and of one more if there is one. `readable` holds repositories' names by id."""
    repo_ids = repos_named(readable, wanted)
    conditions = [*_conditions(readable, wanted, wanted.status), Condition(tuple(map(_repo_term, repo_ids)))]
    sizes = {condition: _size(conn, condition) for condition in conditions}
    usable = [condition for condition in conditions if condition.is_one_term or sizes[condition] < _FEW_RUNS]
    first = min(usable, key=sizes.__getitem__, default=Condition((_EVERY_RUN,)))
    query = select(_first.c.run_id, _first.c.started_at).where(
        first.on(_first),
        _first.c.repo_id.in_(repo_ids),
        *within_dates(_first.c.started_at, wanted),
        *(condition.met_by(_first.c.run_id) for condition in conditions[:-1] if condition != first),
        ~is_set_aside(_first.c.run_id),
    )
    if first.prefix:  # several words of a run can start alike
        query = query.distinct()
    order = (_first.c.started_at, _first.c.run_id)
    query = query.order_by(*(column.desc() if wanted.sort == "newest" else column for column in order))
    return list(conn.scalars(query.limit(wanted.limit + 1).offset(wanted.offset)))


def narrowing(
    conn: Connection, readable: Mapping[int, str], wanted: Search, status: str | None
) -> tuple[list[Condition], Select[Any] | None]:
    """For a list of something that belongs to runs, return what a run must meet, apart from repository and date.

    If only a few runs can meet it, also return a query for those, from which the list is quickest to start.
    """
    conditions = _conditions(readable, wanted, status)
    rare = [Condition(tuple(map(_repo_term, repos_named(readable, wanted))))] if wanted.repository else []
    few = next((condition for condition in conditions + rare if _size(conn, condition) < _FEW_RUNS), None)
    return conditions, select(_first.c.run_id).where(few.on(_first)) if few else None


def repos_named(readable: Mapping[int, str], wanted: Search) -> list[int]:
    """The owner may be left out."""
    name = (wanted.repository or "").lower()
    return [
        repo_id
        for repo_id, full_name in readable.items()
        if not name or name in (full_name.lower(), full_name.lower().partition("/")[2])
    ]


def within_dates(at: ColumnElement[Any], wanted: Search) -> Iterable[ColumnElement[bool]]:
    if wanted.since:
        yield at >= datetime.combine(wanted.since, time.min, UTC)
    if wanted.until:
        yield at <= datetime.combine(wanted.until, time.max, UTC)


def _conditions(readable: Mapping[int, str], wanted: Search, status: str | None) -> list[Condition]:
    named = {
        "flow": wanted.flow,
        "environment": wanted.environment,
        "person": wanted.person and wanted.person.removeprefix("@"),
        "status": status,
    }
    found = [Condition((_term(kind, value),)) for kind, value in named.items() if value]
    if not wanted.q:
        return found
    numbers, words = _ISSUE_NUMBER.findall(wanted.q), _words(_ISSUE_NUMBER.sub(" ", wanted.q))
    found += (Condition((_term("issue", number),)) for number in numbers)
    # A repository can be renamed, so its name is not among its runs' terms.
    in_names = {repo_id: _words(name) for repo_id, name in readable.items()}
    for word in words:
        repo_ids = (repo_id for repo_id, own in in_names.items() if any(one.startswith(word) for one in own))
        found.append(Condition(tuple(map(_repo_term, repo_ids)), f"word:{word}"))
    return found if numbers or words else [Condition(())]  # no run is found by punctuation alone


def _size(conn: Connection, condition: Condition) -> int:
    """Counts no further than `_FEW_RUNS`."""
    rows = select(_first.c.run_id).where(condition.on(_first)).limit(_FEW_RUNS)
    return conn.execute(select(func.count()).select_from(rows.subquery())).scalar_one()


def _terms_of(run: Run) -> set[str]:
    origin, title, deployed_to = run.origin, outcomes.run_title(run), environments_named_by(run)
    people = {origin.starter.login, *(entry.by.login for entry in run.log if entry.by)}
    for ask in run.asks:
        people |= {*(ask.approval.approvers or ()), *(given.taker.login for given in ask.delegations)}
    texts = [
        *(run.id, str(origin.issue), origin.title, title, run.sha, origin.starter.login, *deployed_to),
        *(step.title or step.id for step in run.flow.steps),
        *(text[:1000] for text in (*origin.inputs.values(), origin.context)),
    ]
    return {
        _EVERY_RUN,
        _repo_term(origin.repo_id),
        _term("issue", str(origin.issue)),
        _term("status", run.status),
        *(_term("flow", name) for name in (run.flow.id, title)),
        *(_term("environment", name) for name in deployed_to),
        *(_term("person", login) for login in people),
        *(f"word:{word}" for word in _words(" ".join(texts))),
    }


def _repo_term(repo_id: int) -> str:
    return f"repo:{repo_id}"


def _term(kind: str, value: str) -> str:
    return f"{kind}:{_folded(value)[:_LONGEST_NAME]}"


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(word[:_LONGEST_WORD] for word in _WORD.findall(_folded(text))))[:_MOST_WORDS]


def _folded(text: str) -> str:
    """Remove case and accents, and the characters that a database may refuse."""
    letters = unicodedata.normalize("NFKD", " ".join(text.split())).casefold()
    if letters.isascii() and letters.isprintable():
        return letters
    return "".join(letter for letter in letters if letter.isprintable() and not unicodedata.combining(letter))
