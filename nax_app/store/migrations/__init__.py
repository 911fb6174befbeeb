"""Brings a database up to this version's schema."""

from pathlib import Path
from typing import Literal

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, func, select


class NewerDatabase(Exception):
    pass


def config_for(conn: Connection) -> Config:
    config = Config(attributes={"connection": conn})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(conn: Connection) -> None:
    if conn.dialect.name == "postgresql":  # replicas that start together take turns; SQLite's write lock does the same
        conn.execute(select(func.pg_advisory_xact_lock(func.hashtext("nax-app migrations"))))
        conn.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
    try:
        command.upgrade(config_for(conn), "head")
    except CommandError as error:
        raise NewerDatabase(f"A newer nax-app wrote this database ({error}). Upgrade nax-app.") from None


Standing = Literal["empty", "older", "current", "newer"]


def standing(conn: Connection) -> Standing:
    """Compare the schema with this version's, and upgrade nothing, as an older server may be running."""
    revision = MigrationContext.configure(conn).get_current_revision()
    newest, *earlier = (script.revision for script in ScriptDirectory.from_config(config_for(conn)).walk_revisions())
    if revision is None:
        return "empty"
    if revision == newest:
        return "current"
    return "older" if revision in earlier else "newer"
