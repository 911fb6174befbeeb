"""Brings a database up to this version's schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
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
