"""The key with which a job started a run."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("runs", sa.Column("start_key", sa.Text()))
    has_one = sa.text("start_key IS NOT NULL")
    columns = ["repo_id", "start_key"]
    op.create_index("ix_runs_repo_id_start_key", "runs", columns, sqlite_where=has_one, postgresql_where=has_one)
