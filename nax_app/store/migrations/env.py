"""Alembic's entry point. The caller owns the connection and its transaction."""

from alembic import context

from nax_app.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
