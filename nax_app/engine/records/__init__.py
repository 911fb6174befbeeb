"""The state branch: committing runs to it, reading them back, and restoring the database from it."""
