"""Notifications, and Slack users' links to GitHub accounts."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "notifications",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False, index=True),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("ask_id", sa.Text()),
        sa.Column("occasion", sa.Text(), nullable=False),
        sa.Column("amends", sa.Boolean(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.BigInteger()),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("receipt", sa.Text()),
    )
    unsent = sa.text("due_at IS NOT NULL")
    for columns in (["due_at"], ["line", "due_at"]):
        name = f"ix_notifications_{'_'.join(columns)}"
        op.create_index(name, "notifications", columns, sqlite_where=unsent, postgresql_where=unsent)
    op.create_table(
        "slack_links",
        sa.Column("slack_user", sa.Text(), primary_key=True),
        sa.Column("user_id", sa.BigInteger(), nullable=False, index=True),
        sa.Column("login", sa.Text(), nullable=False),
    )
