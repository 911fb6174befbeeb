"""The second schema. Each function adds what one feature stores."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "set_aside",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("run_id", "part"),
    )
    for name in ("installation_id", "repo_id"):
        op.add_column("deliveries", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("missed", sa.Column("installation_id", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("missed", sa.Column("found_after", sa.BigInteger()))
    op.add_column("repos", sa.Column("found_moved_at", sa.BigInteger()))
    op.create_table(
        "clock",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("read_at", sa.BigInteger(), nullable=False),
    )
    _retention()
    _record_keys()
    _reruns()
    _slack_link_codes()
    _gates()
    _check_results()
    _environment_runs()
    _failure_times()
    _search()


def _retention() -> None:
    op.add_column("runs", sa.Column("kept_since", sa.BigInteger(), nullable=True))
    # Pruning reads each run before it deletes it, and puts the true time in place of this one.
    op.execute("UPDATE runs SET kept_since = 0 WHERE held_lane IS NULL")
    op.create_index("ix_runs_kept_since", "runs", ["kept_since"], **_where_set("kept_since"))
    op.create_table(
        "pruned_runs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("branch", sa.Text(), nullable=False),
        sa.Column("start_key", sa.Text(), nullable=True),
        sa.Column("source_run_id", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "ix_pruned_runs_repo_id_start_key", "pruned_runs", ["repo_id", "start_key"], **_where_set("start_key")
    )


def _gates() -> None:
    op.add_column("runs", sa.Column("gate_in", sa.BigInteger(), nullable=True))
    op.create_index("ix_runs_gate_in", "runs", ["gate_in"], **_where_set("gate_in"))


def _check_results() -> None:
    op.create_table(
        "check_results",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("check_key", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("issue", sa.Integer(), nullable=False),
        sa.Column("flow_key", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("decided_at", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("ix_check_results_check_key", "check_results", ["check_key"])
    op.create_index("ix_check_results_run_id_check_key", "check_results", ["run_id", "check_key"], unique=True)
    op.create_index("ix_check_results_due_at", "check_results", ["due_at"], **_where_set("due_at"))


def _environment_runs() -> None:
    op.create_table(
        "environment_runs",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("issue", sa.Integer(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("source_run_id", sa.BigInteger(), nullable=True),
        sa.Column("holds", sa.Boolean(), nullable=False),
        sa.Column("deployed", sa.Boolean(), nullable=False),
        sa.Column("pending", sa.Boolean(), nullable=False),
        sa.Column("ready_at", sa.BigInteger(), nullable=True),
        sa.Column("behind", sa.Text(), nullable=True),
        sa.Column("hold_kind", sa.Text(), nullable=True),
        sa.Column("held_since", sa.BigInteger(), nullable=True),
        sa.Column("is_overridden", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "environment"),
    )
    op.create_index("ix_environment_runs_repo_id_environment", "environment_runs", ["repo_id", "environment"])
    op.create_index("ix_environment_runs_held_since", "environment_runs", ["held_since"], **_where_set("held_since"))


def _failure_times() -> None:
    op.add_column("runs", sa.Column("failed_at", sa.BigInteger(), nullable=True))
    op.create_index("ix_runs_failed_at", "runs", ["failed_at"], **_where_set("failed_at"))
    conn = op.get_bind()
    # SQLite can hold text that is not UTF-8, and its driver would then fail the whole query.
    state = sa.cast(sa.column("state"), sa.Text().with_variant(sa.LargeBinary, "sqlite"))
    runs = sa.table("runs", sa.column("id"), sa.column("status"))
    failed = sa.select(runs.c.id, state).where(runs.c.status == "failed")
    for run_id, stored in conn.execute(failed).all():
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # a damaged row is set aside later
            run = json.loads(stored)
            at = datetime.fromisoformat((run.get("failure") or run["recordFailure"])["at"])
            values = {"at": int(at.timestamp() * 1_000_000), "id": run_id}
            conn.execute(sa.text("UPDATE runs SET failed_at = :at WHERE id = :id"), values)


def _search() -> None:
    op.create_table(
        "run_terms",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("term", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "term"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_run_terms_term", "run_terms", ["term", "started_at", "run_id", "repo_id"])
    # The server indexes these runs a few at a time after it has started, which also gives answers their true times.
    op.add_column("runs", sa.Column("needs_indexing", sa.Boolean(), nullable=True))
    op.execute("UPDATE runs SET needs_indexing = true")
    op.create_index("ix_runs_needs_indexing", "runs", ["needs_indexing"], **_where_set("needs_indexing"))
    op.add_column("asks", sa.Column("run_id", sa.Text(), nullable=True))
    op.create_index("ix_asks_run_id", "asks", ["run_id"])
    op.create_index("ix_asks_due_at", "asks", ["pending", "due_at", "opened_at", "id"])
    op.add_column("ask_people", sa.Column("answered_at", sa.BigInteger(), nullable=True))
    op.execute(
        "UPDATE ask_people SET answered_at = (SELECT opened_at FROM asks WHERE id = ask_id) WHERE relation = 'answered'"
    )
    op.create_index(
        "ix_ask_people_name_answered_at", "ask_people", ["name", "answered_at"], **_where_set("answered_at")
    )


def _record_keys() -> None:
    op.create_table(
        "record_keys",
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("replaced_at", sa.BigInteger(), nullable=True),
        sa.Column("rotated", sa.Boolean(), nullable=False),
        sa.Column("sample", sa.LargeBinary(), nullable=True),
        sa.Column("sample_repo_id", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("fingerprint"),
    )
    op.execute(
        "INSERT INTO record_keys (fingerprint, rotated) SELECT '000000000000', false WHERE EXISTS (SELECT 1 FROM runs)"
    )


def _reruns() -> None:
    op.add_column("dispatches", sa.Column("gated_run_id", sa.BigInteger(), nullable=True))
    op.create_index("ix_dispatches_gated_run_id", "dispatches", ["gated_run_id"], **_where_set("gated_run_id"))


def _slack_link_codes() -> None:
    op.add_column("slack_links", sa.Column("slack_name", sa.Text(), nullable=True))
    op.create_table(
        "slack_link_codes",
        sa.Column("code_hash", sa.Text(), nullable=False),
        sa.Column("slack_user", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("user_id", sa.BigInteger(), nullable=False),
        sa.Column("login", sa.Text(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("code_hash"),
    )


def _where_set(column: str) -> dict[str, Any]:
    condition = sa.text(f"{column} IS NOT NULL")
    return {"sqlite_where": condition, "postgresql_where": condition}
