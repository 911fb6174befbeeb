"""Picks the database that an address names."""

import re
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from nax_app.store.database import Database
from nax_app.store.sqlite import SQLite

# The password ends at its first @. The rest of it would be taken for the host, and be quoted in errors.
_AT_IN_PASSWORD = re.compile(r"postgres[^:]*://[^:/]*:[^@]*@([^?]*|[^=]*)@")


def checked_url(address: str) -> URL:
    address = address.strip()
    if _AT_IN_PASSWORD.match(address):
        raise ValueError("an @ in the password or in the database's name must be written as %40")
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    is_a_file = url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:")
    if not is_a_file and url.get_backend_name() not in ("postgresql", "postgres"):
        raise ValueError("it must be postgresql://user:password@host/database, or sqlite:///path/to/a.db")
    return url


def open_database(address: str) -> Database:
    url = checked_url(address)
    if url.get_backend_name() == "sqlite":
        return SQLite(Path(url.database or ""))
    from nax_app.store.postgresql import PostgreSQL  # its driver would only slow the start of a server on SQLite

    return PostgreSQL(url)
