"""Compares a database's schema with this version's. It upgrades nothing, as an older server may be running."""

from typing import Literal

from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from nax_app.store.migrations import config_for

Standing = Literal["empty", "older", "current", "newer"]


def standing(conn: Connection) -> Standing:
    revision = MigrationContext.configure(conn).get_current_revision()
    newest, *earlier = (script.revision for script in ScriptDirectory.from_config(config_for(conn)).walk_revisions())
    if revision is None:
        return "empty"
    if revision == newest:
        return "current"
    return "older" if revision in earlier else "newer"
