"""The inbox's index of asks, and sign-ins."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "asks",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("pending", sa.Boolean(), nullable=False),
        sa.Column("opened_at", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.BigInteger()),
        sa.Column("least_role", sa.Integer()),
    )
    op.create_index("ix_asks_pending", "asks", ["pending", "opened_at", "id", "repo_id", "least_role"])
    op.create_index("ix_asks_opened_at", "asks", ["opened_at", "id", "repo_id"])
    op.create_table(
        "ask_people",
        sa.Column("ask_id", sa.Text(), primary_key=True),
        sa.Column("relation", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
    )
    op.create_index("ix_ask_people_relation", "ask_people", ["relation", "name"])
    op.create_table(
        "sessions",
        sa.Column("key_hash", sa.Text(), primary_key=True),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
    )
