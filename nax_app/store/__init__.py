"""The working state, in SQLite or PostgreSQL. Queries are plain functions of a connection."""
