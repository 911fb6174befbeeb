"""Runs, saved whole and by compare-and-swap, and the long texts that they refer to."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from threading import Lock
from typing import Any

from cachetools import LRUCache
from pydantic_core import from_json
from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    LargeBinary,
    Row,
    Select,
    Text,
    any_,
    bindparam,
    case,
    cast,
    func,
    insert,
    select,
    update,
)
from sqlalchemy.exc import IntegrityError

from nax_app.core.excerpts import Excerpt
from nax_app.core.state.run import RECORD_VERSION, Run, load, why_unreadable
from nax_app.store.due import DueQuery, keys_in_repos
from nax_app.store.repos import Repo
from nax_app.store.repos import get as get_repo
from nax_app.store.set_aside import UnreadableRun, run_is_set_aside
from nax_app.store.tables import Moment, repos, run_is_unfinished, runs, texts, thread_key, upsert


class Conflict(Exception):
    """Someone else saved the run first. Read it again, and decide again."""


@dataclass(frozen=True)
class Saved:
    run: Run
    version: int


_CACHED_CHARACTERS = 2_000_000
_last_parsed = LRUCache[str, tuple[str | bytes, Run]](_CACHED_CHARACTERS, getsizeof=lambda entry: len(entry[0]))
_parsed_lock = Lock()
# SQLite can hold text that is not UTF-8, and its driver would then fail the whole query.
_STATE = cast(runs.c.state, Text().with_variant(LargeBinary, "sqlite"))
_RUNS = select(
    _STATE.label("state"), runs.c.version, runs.c.id, runs.c.repo_id, runs.c.status, run_is_set_aside.label("noted")
)
_UNFINISHED = _RUNS.where(run_is_unfinished, ~run_is_set_aside).order_by(runs.c.seq)
_ON_THE_ISSUE, _NOW = runs.c.lane == bindparam("key"), bindparam("now", type_=Moment)
_BY_ID = _RUNS.where(runs.c.id == bindparam("run_id"))
_LOCKED_BY_ID = _BY_ID.with_for_update()
# The ids go in one array, as PostgreSQL takes only 65,535 parameters and a repository may have more runs.
_LOCK = select(runs.c.id).where(runs.c.id == any_(bindparam("run_ids"))).order_by(runs.c.seq).with_for_update()
_UNFINISHED_ON_THE_ISSUE = _UNFINISHED.where(_ON_THE_ISSUE)
_HOLDING_THE_ISSUE = _RUNS.where(_ON_THE_ISSUE, run_is_unfinished).order_by(runs.c.seq)
_WITH_STALE_CARDS = _RUNS.where(_ON_THE_ISSUE, runs.c.drawn_version < runs.c.version, ~run_is_set_aside).order_by(
    runs.c.seq
)
_WITH_TIMER = (
    _RUNS.where(_ON_THE_ISSUE, run_is_unfinished, runs.c.timer_due_at <= _NOW, ~run_is_set_aside)
    .order_by(runs.c.timer_due_at, runs.c.seq)
    .limit(1)
)
_WITH_WORK = (
    _RUNS.where(runs.c.repo_id == bindparam("repo_id"), runs.c.work_due_at <= _NOW, ~run_is_set_aside)
    .order_by(runs.c.work_due_at)
    .limit(bindparam("most", type_=Integer))
)
_HANDLES = (
    select(runs.c.id, runs.c.held_lane).where(_ON_THE_ISSUE, run_is_unfinished).order_by(run_is_set_aside, runs.c.seq)
)
_CHANGE = update(runs).where(runs.c.id == bindparam("run_id"))
_CHANGE_IF_UNCHANGED = _CHANGE.where(runs.c.version == bindparam("read_version"))


def thread_key_of(run: Run) -> str:
    return thread_key(run.origin.repo_id, run.origin.issue)


def _parsed(run_id: str, state: str | bytes) -> Run:
    """Several tasks read each version of a run. They can share it, because the rules change only a copy."""
    with _parsed_lock:
        last = _last_parsed.get(run_id)
    if last and last[0] == state:
        return last[1]
    run = load(from_json(state))
    _keep_parsed(run_id, state, run)
    return run


def _keep_parsed(run_id: str, state: str | bytes, run: Run) -> None:
    if len(state) <= _CACHED_CHARACTERS:
        with _parsed_lock:
            _last_parsed[run_id] = state, run


def _load(conn: Connection, query: Select[*tuple[Any, ...]], **parameters: object) -> list[Saved]:
    """Raises `UnreadableRun`. A query that can do without such a run leaves out those that are set aside."""
    return [_parse(row) for row in conn.execute(query, parameters).all()]


def _parse(row: Row[*tuple[Any, ...]]) -> Saved:
    stored = None
    with suppress(Exception):  # a damaged row can fail in any way, and the error would quote its content
        run = _parsed(row.id, row.state)
        if (run.id, run.origin.repo_id) == (row.id, row.repo_id) and run.log:
            return Saved(run, row.version)
    with suppress(ValueError):
        stored = from_json(row.state)
    format_ = stored.get("schemaVersion") if isinstance(stored, dict) else None
    newer = (
        why_unreadable({"schemaVersion": format_}) if isinstance(format_, int) and format_ > RECORD_VERSION else None
    )
    cause = newer or "its row in the database is damaged"
    raise UnreadableRun(row.id, row.repo_id, row.version, row.status, cause, bool(newer), row.noted)


def unreadable(conn: Connection) -> list[UnreadableRun]:
    """Try to read every run that is unfinished or set aside."""
    found = []
    for row in conn.execute(_RUNS.where(run_is_unfinished | run_is_set_aside)):
        try:
            _parse(row)
        except UnreadableRun as bad:
            found.append(bad)
    return found


def readable_in(conn: Connection, repo_id: int, only: str | None) -> list[Run]:
    """Return all of the repository's runs, or the one with this id, without those that cannot be read."""
    query = _RUNS.where(runs.c.repo_id == repo_id).order_by(runs.c.seq)
    found = []
    for row in conn.execute(query.where(runs.c.id == only) if only else query):
        with suppress(UnreadableRun):
            found.append(_parse(row).run)
    return found


def _first(conn: Connection, query: Select[*tuple[Any, ...]], **parameters: object) -> Saved | None:
    return next(iter(_load(conn, query, **parameters)), None)


def find(conn: Connection, run_id: str, *, lock: bool = False) -> Saved | None:
    return _first(conn, _LOCKED_BY_ID if lock else _BY_ID, run_id=run_id)


def lock(conn: Connection, *run_ids: str) -> None:
    """Lock the runs, oldest first. Saving a run locks it and then its issue, so the opposite order can deadlock."""
    if conn.dialect.name == "postgresql":  # SQLite has only one writer
        conn.execute(_LOCK, {"run_ids": list(run_ids)})


def with_repos(conn: Connection, run_ids: list[str]) -> dict[str, tuple[Run, Repo]]:
    found = [saved.run for saved in _load(conn, _RUNS.where(runs.c.id.in_(run_ids)))]
    homes = {repo_id: get_repo(conn, repo_id) for repo_id in {run.origin.repo_id for run in found}}
    return {run.id: (run, homes[run.origin.repo_id]) for run in found}


def latest_in(conn: Connection, key: str) -> Saved | None:
    """Return the issue's newest unfinished run, or else the one that started last."""
    return _first(conn, _RUNS.where(runs.c.lane == key).order_by(~run_is_unfinished, runs.c.seq.desc()).limit(1))


def unfinished_in(conn: Connection, key: str) -> list[Saved]:
    """Return the issue's unfinished runs, oldest first, without those that are set aside."""
    return _load(conn, _UNFINISHED_ON_THE_ISSUE, key=key)


def publishers_of(conn: Connection, repo_id: int, pull: int) -> list[Run]:
    """Return the run that opened this pull request, finished or not, unless it is set aside."""
    bound = _RUNS.where(runs.c.repo_id == repo_id, runs.c.pull == pull, ~run_is_set_aside).order_by(runs.c.seq)
    return [saved.run for saved in _load(conn, bound) if saved.run.published_pull]


def set_aside_for_pull(conn: Connection, repo_id: int, pull: int) -> dict[str, str]:
    """Return, by id, the handles of unreadable runs that are bound to this pull request, and so may have opened it."""
    bound = (runs.c.repo_id == repo_id, runs.c.pull == pull, run_is_unfinished, run_is_set_aside)
    rows = conn.execute(select(runs.c.id, runs.c.held_lane).where(*bound))
    return {run_id: lane.partition(" ")[2] for run_id, lane in rows}


def lock_others_on_issue(conn: Connection, run: Run) -> list[Saved]:
    return _load(conn, _UNFINISHED.where(runs.c.lane == thread_key_of(run), runs.c.id != run.id).with_for_update())


def handles_in(conn: Connection, key: str) -> dict[str, str]:
    """Return the handles of the issue's unfinished runs by id. Those that are set aside are included, and come last."""
    rows = conn.execute(_HANDLES, {"key": key})
    return {run_id: lane.partition(" ")[2] for run_id, lane in rows}


def last_finished_in(conn: Connection, key: str) -> list[Run]:
    query = _RUNS.where(runs.c.lane == key, ~run_is_unfinished, ~run_is_set_aside).order_by(runs.c.seq.desc())
    return [saved.run for saved in _load(conn, query.limit(20))]


def last_started_before(conn: Connection, repo_id: int, moment: datetime) -> Run | None:
    """Return one of the repository's latest runs that started before `moment` and has a record."""
    latest = _RUNS.where(runs.c.repo_id == repo_id, ~run_is_set_aside).order_by(runs.c.seq.desc()).limit(20)
    return next((one.run for one in _load(conn, latest) if one.run.recorded and one.run.origin.at < moment), None)


def with_stale_cards(conn: Connection, key: str) -> list[Saved]:
    return _load(conn, _WITH_STALE_CARDS, key=key)


def holding_issue(conn: Connection, key: str) -> list[Run]:
    """Return the issue's runs that have not ended or whose completion is not recorded yet, oldest first."""
    return [saved.run for saved in _load(conn, _HOLDING_THE_ISSUE, key=key)]


def mark_cards_current(conn: Connection, saved: Saved) -> None:
    conn.execute(_CHANGE, {"run_id": saved.run.id, "drawn_version": saved.version})


def mark_cards_stale(conn: Connection, run_id: str) -> None:
    conn.execute(_CHANGE, {"run_id": run_id, "drawn_version": 0})


def take_unindexed(conn: Connection, most: int) -> list[str]:
    """Return the ids of some runs that need indexing. The caller indexes them in this transaction."""
    run_ids = list(conn.scalars(select(runs.c.id).where(runs.c.needs_indexing.is_not(None)).limit(most)))
    conn.execute(update(runs).where(runs.c.id.in_(run_ids)).values(needs_indexing=None))
    return run_ids


def unfinished_ids(conn: Connection, repo_id: int, pull: int | None = None) -> list[str]:
    """Those that are set aside come last, so that a caller gets through the others first."""
    query = select(runs.c.id).where(runs.c.repo_id == repo_id, run_is_unfinished).order_by(run_is_set_aside)
    return list(conn.scalars(query.where(runs.c.pull == pull) if pull else query))


def with_same_key(conn: Connection, run: Run) -> list[Run]:
    """The last few runs that a job started with this run's flow and key."""
    if not run.origin.key:
        return []
    same = _RUNS.where(runs.c.repo_id == run.origin.repo_id, runs.c.start_key == start_key(run))
    return [saved.run for saved in _load(conn, same.order_by(runs.c.seq.desc()).limit(20))]


def gates_in(conn: Connection, repo_id: int, actions_run_id: int, protecting: bool = False) -> list[Run]:
    """Return the runs of every gate's step in an Actions run, or those of its protected deployments."""
    query = _RUNS.where(runs.c.repo_id == repo_id, runs.c.gate_in == actions_run_id)
    return [saved.run for saved in _load(conn, query) if bool(saved.run.protects) == protecting]


def has_unfinished_gate(conn: Connection, repo_id: int, actions_run_id: int) -> bool:
    waiting = (runs.c.repo_id == repo_id, runs.c.gate_in == actions_run_id, run_is_unfinished, ~run_is_set_aside)
    return conn.scalar(select(runs.c.id).where(*waiting).limit(1)) is not None


def rival_gates(conn: Connection, run: Run) -> list[Run]:
    """Return the runs with this gate's key that are newer, or that are unfinished or may still have a job at work."""
    matters = (runs.c.gate_in > run.origin.source_run_id) | run_is_unfinished | runs.c.work_due_at.is_not(None)
    query = _RUNS.where(runs.c.repo_id == run.origin.repo_id, runs.c.start_key == start_key(run), matters)
    return [saved.run for saved in _load(conn, query)] if run.origin.key else []


def start_key(run: Run) -> str | None:
    return run.full_key if run.origin.key else None


def repos_with_work(now: object) -> DueQuery:
    due = keys_in_repos(cast(runs.c.repo_id, Text), runs.c.repo_id)
    return due.where(runs.c.work_due_at <= now, repos.c.active, ~run_is_set_aside).order_by(runs.c.work_due_at)


def with_work(conn: Connection, repo_id: int, now: datetime, limit: int) -> list[Run]:
    return [saved.run for saved in _load(conn, _WITH_WORK, repo_id=repo_id, now=now, most=limit)]


def queues_with_timers(now: object) -> DueQuery:
    due = keys_in_repos(runs.c.lane, runs.c.repo_id)
    return due.where(runs.c.timer_due_at <= now, repos.c.active, ~run_is_set_aside).order_by(runs.c.timer_due_at)


def with_timer(conn: Connection, key: str, now: datetime) -> Saved | None:
    """Return the issue's run whose timer has been due the longest."""
    return _first(conn, _WITH_TIMER, key=key, now=now)


def postpone_timer(conn: Connection, saved: Saved, until: datetime) -> None:
    conn.execute(update(runs).where(runs.c.id == saved.run.id, runs.c.timer_due_at < until).values(timer_due_at=until))


def save(
    conn: Connection,
    run: Run,
    version: int | None,
    work_due_at: datetime | None,
    timer_due_at: datetime | None,
) -> None:
    """Save the run. `version` is the version that was read, or None for a new run."""
    key, failure = thread_key_of(run), run.failure or run.record_failure
    state = run.model_dump_json(exclude_none=True)
    values = {
        "held_lane": f"{key} {run.handle or ''}".strip() if run.blocks_its_issue else None,
        "pull": run.pull.number if run.pull and (run.pull.published or not run.finished) else None,
        "gate_in": run.origin.source_run_id if run.origin.gate else None,
        "status": run.status.value,
        "version": (version or 0) + 1,
        "work_due_at": work_due_at,
        "timer_due_at": timer_due_at,
        "kept_since": run.log[-1].at if run.finished else None,
        "failed_at": failure.at if failure and not run.finished else None,
        "state": state,
    }
    if version is None:
        try:
            conn.execute(
                insert(runs),
                {"id": run.id, "repo_id": run.origin.repo_id, "lane": key, "start_key": start_key(run), **values},
            )
        except IntegrityError:
            raise Conflict from None
    elif conn.execute(_CHANGE_IF_UNCHANGED, {"run_id": run.id, "read_version": version, **values}).rowcount:
        # The next task would parse what was just written. SQLite gives the state back as bytes.
        _keep_parsed(run.id, state.encode() if conn.dialect.name == "sqlite" else state, run)
    else:
        raise Conflict


def add_texts(conn: Connection, run_id: str, by_digest: Mapping[str, str]) -> None:
    for digest, text in by_digest.items():
        row = {"run_id": run_id, "digest": digest, "content": text.encode()}
        conn.execute(upsert(conn, texts).on_conflict_do_nothing(), row)


def load_texts(conn: Connection, run_id: str, digests: Iterable[str]) -> dict[str, str]:
    return {digest: content.decode() for digest, content in _text_rows(conn, run_id, digests, texts.c.content)}


def load_excerpts(conn: Connection, run_id: str, digests: Iterable[str], characters: int) -> dict[str, Excerpt]:
    """Load enough from both ends of each text to show `characters` of it."""
    if not (digests := set(digests)):
        return {}
    each = 4 * characters  # bytes
    size = func.length(texts.c.content)
    start = func.substr(texts.c.content, 1, each, type_=LargeBinary)
    end = func.substr(texts.c.content, case((size > 2 * each, size - each), else_=each) + 1, type_=LargeBinary)
    rows = _text_rows(conn, run_id, digests, start, end, size)
    return {digest: _excerpt(head or b"", tail or b"", total) for digest, head, tail, total in rows}


def _excerpt(start: bytes, end: bytes, size: int) -> Excerpt:
    if len(start) + len(end) == size:
        return Excerpt((start + end).decode())
    head, tail = start.decode(errors="ignore"), end.decode(errors="ignore")  # a cut can fall inside a character
    return Excerpt(head, tail, size - len((head + tail).encode()))


def _text_rows(conn: Connection, run_id: str, digests: Iterable[str], *columns: ColumnElement[Any]) -> Iterable[Any]:
    wanted = set(digests)
    query = select(texts.c.digest, *columns).where(texts.c.run_id == run_id, texts.c.digest.in_(wanted))
    return conn.execute(query) if wanted else ()
