"""The schema. A change here needs a migration in `migrations/versions`."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Dialect,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.dialects import postgresql, sqlite

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def in_microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _TICK


class Moment(TypeDecorator[datetime]):
    """Whole microseconds since 1970, which both databases compare exactly as Python does."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else in_microseconds(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _TICK


def upsert(conn: Connection, table: Table) -> Any:
    return insert_in(conn.dialect.name, table)


def insert_in(dialect: str, table: Table) -> Any:
    """An insert with `on_conflict_…`, which SQLAlchemy offers once for each database."""
    return (sqlite if dialect == "sqlite" else postgresql).insert(table)


def insert_or_skip(conn: Connection, table: Table) -> Any:
    """An insert that passes over a row that is already there."""
    return _insert_or_skip(conn.dialect.name, table)


def insert_or_update(conn: Connection, table: Table, key: str, changed: Iterable[str]) -> Any:
    """An insert that overwrites the `changed` columns of the row with the same `key`, if there is one."""
    return _insert_or_update(conn.dialect.name, table, key, tuple(changed))


# Building a statement costs more than running it, so the store builds those that every decision needs only once.
@cache
def _insert_or_skip(dialect: str, table: Table) -> Any:
    return insert_in(dialect, table).on_conflict_do_nothing()


@cache
def _insert_or_update(dialect: str, table: Table, key: str, changed: tuple[str, ...]) -> Any:
    insert = insert_in(dialect, table)
    return insert.on_conflict_do_update(index_elements=[key], set_={name: insert.excluded[name] for name in changed})


def thread_key(repo_id: int, issue: int) -> str:
    """Return the key of an issue's queue."""
    return f"{repo_id}#{issue}"


def _when_set(table: Table, *columns: str) -> Index:
    """An index of only the rows that have work to do, so that waiting runs cost the worker nothing."""
    has_work = table.c[columns[-1]].is_not(None)
    name = f"ix_{table.name}_{'_'.join(columns)}"
    return Index(name, *(table.c[column] for column in columns), sqlite_where=has_work, postgresql_where=has_work)


_Serial = BigInteger().with_variant(Integer, "sqlite")
metadata = MetaData()

repos = Table(
    "repos",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("installation_id", BigInteger, nullable=False, index=True),
    Column("full_name", Text, nullable=False),
    Column("active", Boolean, nullable=False),
    Column("labels_due_at", Moment),
    Column("doubted_at", Moment),  # set until its runs have been compared with the state branch
    Column("found_moved_at", Moment),  # when a state branch was last found moved, or a run was restored from it
)
_when_set(repos, "doubted_at")
_when_set(repos, "labels_due_at")

branch_heads = Table(
    "branch_heads",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("branch", Text, primary_key=True),
    Column("head", Text, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("seq", _Serial, primary_key=True),
    Column("guid", Text, nullable=False, unique=True),
    Column("lane", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("payload", Text, nullable=False),
    Column("received_at", Moment, nullable=False),
    Column("due_at", Moment),  # null once it is done
    Column("errors", Integer, nullable=False, default=0),
    # The worker shares its places by these. Each is 0 if the delivery has none, or an earlier release stored it.
    Column("installation_id", BigInteger, nullable=False, server_default="0"),
    Column("repo_id", BigInteger, nullable=False, server_default="0"),
)
_when_set(deliveries, "due_at")
_when_set(deliveries, "lane", "due_at")

missed = Table(
    "missed",
    metadata,
    Column("guid", Text, primary_key=True),
    Column("attempt_id", BigInteger, nullable=False),
    Column("event", Text, nullable=False),
    Column("delivered_at", Moment, nullable=False),
    Column("installation_id", BigInteger, nullable=False, server_default="0"),  # 0 if it is not known
    Column("wanted", Boolean),  # null once there is nothing to fetch
    Column("found_after", Moment),  # how far the log had been read before the sweep that found it
)
_when_set(missed, "wanted")

sweep = Table(
    "sweep",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # there is one row
    Column("swept_until", Moment),
    Column("began_at", Moment),
    Column("cursor", Text),
)

# Outlives its delivery, so that a comment counts once however it is found again.
receipts = Table("receipts", metadata, Column("name", Text, primary_key=True))

runs = Table(
    "runs",
    metadata,
    Column("seq", _Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("lane", Text, nullable=False, index=True),
    Column("held_lane", Text, unique=True),  # an unfinished run's lane and handle, which no two may share
    Column("pull", Integer),
    Column("start_key", Text),
    Column("status", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("drawn_version", Integer, nullable=False, default=0),
    Column("work_due_at", Moment),
    Column("timer_due_at", Moment),
    Column("state", Text, nullable=False),
    Column("kept_since", Moment),  # retention counts from here; null until the run has finished
    Column("gate_in", BigInteger),  # the Actions run whose gate opened it
    Column("failed_at", Moment),  # set while it is failed
    Column("needs_indexing", Boolean),  # set while `run_terms` lacks a run that an earlier release stored
)
# A completed run counts as unfinished until its last decision is on the state branch.
run_is_unfinished = runs.c.held_lane.is_not(None)
_when_set(runs, "work_due_at")
_when_set(runs, "timer_due_at")
_when_set(runs, "repo_id", "work_due_at")
_when_set(runs, "repo_id", "pull")
_when_set(runs, "repo_id", "start_key")
_when_set(runs, "kept_since")
_when_set(runs, "gate_in")
_when_set(runs, "failed_at")
_when_set(runs, "needs_indexing")

run_terms = Table(
    "run_terms",
    metadata,
    Column("run_id", Text, primary_key=True),
    # Only in the order of their bytes do the terms that start alike stand together.
    Column("term", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("started_at", Moment, nullable=False),
    Index("ix_run_terms_term", "term", "started_at", "run_id", "repo_id"),
    sqlite_with_rowid=False,
)

# What stays of a pruned run: enough to say where its record is, and to refuse a repeated or older start.
pruned_runs = Table(
    "pruned_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("branch", Text, nullable=False),
    Column("start_key", Text),
    Column("source_run_id", BigInteger),
)
_when_set(pruned_runs, "repo_id", "start_key")

check_results = Table(
    "check_results",
    metadata,
    Column("seq", _Serial, primary_key=True),
    Column("check_key", Text, nullable=False, index=True),  # the repository's id, the commit and the check's name
    Column("run_id", Text, nullable=False),
    Column("repo_id", BigInteger, nullable=False),
    Column("title", Text, nullable=False),
    Column("issue", Integer, nullable=False),
    Column("flow_key", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("started_at", Moment, nullable=False),
    Column("decided_at", Moment, nullable=False),
    Column("version", Integer, nullable=False),
    Column("due_at", Moment),  # null once GitHub has been told
    Index("ix_check_results_run_id_check_key", "run_id", "check_key", unique=True),
)
_when_set(check_results, "due_at")

record_keys = Table(
    "record_keys",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("replaced_at", Moment),  # null for the key of the server that started last
    Column("rotated", Boolean, nullable=False),  # the operator has shown that it was replaced on purpose
    # Only for the first release's key, whose fingerprint is unknown: a `run.json` that it signed.
    Column("sample", LargeBinary),
    Column("sample_repo_id", BigInteger),
)

texts = Table(
    "texts",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

dispatches = Table(
    "dispatches",
    metadata,
    Column("ticket", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("workflow", Text, nullable=False),
    Column("actions_run_id", BigInteger, index=True),
    Column("intent_at", Moment),  # null once its fate is known
    Column("claims", Boolean, nullable=False),
    Column("looking", Boolean, nullable=False),
    Column("gated_run_id", BigInteger),  # the Actions run of a gated job, for as long as its end matters
)
_when_set(dispatches, "gated_run_id")
_when_set(dispatches, "repo_id", "workflow", "intent_at")

# The columns are those of `core.rules.locks.Place`.
environment_runs = Table(
    "environment_runs",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("environment", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("issue", Integer, nullable=False),
    Column("started_at", Moment, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("source_run_id", BigInteger),
    Column("holds", Boolean, nullable=False),
    Column("deployed", Boolean, nullable=False),
    Column("pending", Boolean, nullable=False),
    Column("ready_at", Moment),
    Column("behind", Text),
    Column("hold_kind", Text),
    Column("held_since", Moment),
    Column("is_overridden", Boolean, nullable=False),
    Index("ix_environment_runs_repo_id_environment", "repo_id", "environment"),
)
_when_set(environment_runs, "held_since")

threads = Table(
    "threads",
    metadata,
    Column("lane", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("issue", Integer, nullable=False),
    Column("version", Integer, nullable=False),
    Column("due_at", Moment),
    Column("marks", Text, nullable=False, default="{}"),
)
_when_set(threads, "due_at")

posts = Table(
    "posts",
    metadata,
    Column("seq", _Serial, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("lane", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("tried_at", Moment),
)

leases = Table(
    "leases",
    metadata,
    Column("duty", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("owner", Text),  # null while the work only waits for its next try
    Column("token", Text, nullable=False),
    Column("until", Moment, nullable=False),
    Column("failures", Integer, nullable=False),
)

allowances = Table(
    "allowances",
    metadata,
    Column("name", Text, primary_key=True),
    Column("used", Integer, nullable=False),
    Column("until", Moment, nullable=False),
)

clock = Table(
    "clock",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # there is one row
    Column("read_at", Moment, nullable=False),
)

chores = Table(
    "chores",
    metadata,
    Column("name", Text, primary_key=True),
    Column("due_at", Moment),
)

asks = Table(
    "asks",
    metadata,
    Column("id", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("pending", Boolean, nullable=False),
    Column("opened_at", Moment, nullable=False),
    Column("due_at", Moment),
    Column("least_role", Integer),
    Column("run_id", Text, index=True),
    # These are in the inbox's orders, so its first page costs the same however many asks there are.
    Index("ix_asks_pending", "pending", "opened_at", "id", "repo_id", "least_role"),
    Index("ix_asks_opened_at", "opened_at", "id", "repo_id"),
    Index("ix_asks_due_at", "pending", "due_at", "opened_at", "id"),
)

ask_people = Table(
    "ask_people",
    metadata,
    Column("ask_id", Text, primary_key=True),
    Column("relation", Text, primary_key=True),  # seated, team, filled, barred or answered
    Column("name", Text, primary_key=True),
    Column("answered_at", Moment),  # their latest answer, if the relation is `answered`
    Index("ix_ask_people_relation", "relation", "name"),
)
_when_set(ask_people, "name", "answered_at")

sessions = Table(
    "sessions",
    metadata,
    Column("key_hash", Text, primary_key=True),
    Column("sealed", Text, nullable=False),
    Column("until", Moment, nullable=False),
)

notifications = Table(
    "notifications",
    metadata,
    Column("seq", _Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("line", Text, nullable=False),
    Column("channel", Text, nullable=False),
    Column("run_id", Text, nullable=False, index=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("ask_id", Text),
    Column("occasion", Text, nullable=False),
    Column("amends", Boolean, nullable=False),
    Column("target", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("due_at", Moment),
    Column("tries", Integer, nullable=False),
    Column("error", Text),
    Column("receipt", Text),
)
_when_set(notifications, "due_at")
_when_set(notifications, "line", "due_at")

slack_links = Table(
    "slack_links",
    metadata,
    Column("slack_user", Text, primary_key=True),  # the workspace's id and the user's
    Column("user_id", BigInteger, nullable=False, index=True),
    Column("login", Text, nullable=False),
    Column("slack_name", Text),
)

slack_link_codes = Table(
    "slack_link_codes",
    metadata,
    Column("code_hash", Text, primary_key=True),
    Column("slack_user", Text, nullable=False),  # the only one who can enter it
    Column("session", Text, nullable=False),  # the `key_hash` of the session that asked for it
    Column("user_id", BigInteger, nullable=False),
    Column("login", Text, nullable=False),
    Column("until", Moment, nullable=False),
)

set_aside = Table(
    "set_aside",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("part", Text, primary_key=True),  # "row" if it cannot be read, or else what cannot be rendered
    Column("cause", Text, nullable=False),
    Column("format", Integer, nullable=False),  # the newest that the server which wrote this can read
    Column("due_at", Moment),  # when to look at it again; null means at once
)
