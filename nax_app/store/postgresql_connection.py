"""Connects to the PostgreSQL that a URL names, or says in one line what to change.

It has been tested with PostgreSQL 15, and with PgBouncer 1.18 in transaction mode.
"""

import asyncio
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from sqlalchemy import URL
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.exc import ArgumentError

from nax_app.store.database import CannotConnect

_STATEMENT_SECONDS = 60
_DEFAULTS: dict[str, Any] = {"connect_timeout": 5, "application_name": "nax-app", "client_encoding": "utf8"}

# The first release took these names from its driver. Some providers add `pgbouncer` for other clients.
_RENAMED = {"ssl": "sslmode", "database": "dbname"}
_IGNORED = ("prepared_statement_cache_size", "timeout", "command_timeout", "pgbouncer")

# A failure to connect has no error code, so its words pick the advice. The first match counts.
_ADVICE = {
    "invalid connection option": "Correct or remove that parameter in NAX_DATABASE_URL",
    "unsupported startup parameter": "PgBouncer refuses it, so remove it from NAX_DATABASE_URL and use ALTER ROLE",
    "invalid sslmode": "Set sslmode in NAX_DATABASE_URL to verify-full, verify-ca, require, prefer or disable",
    "does not match host name": "Use the host name of the server's certificate in NAX_DATABASE_URL",
    "root certificate": "Set sslrootcert in NAX_DATABASE_URL to the PEM file of the database's certificate authority",
    "verify failed": "Set sslrootcert in NAX_DATABASE_URL to the PEM file of the database's certificate authority",
    "does not support SSL": "Turn on TLS in the database, or change sslmode in NAX_DATABASE_URL",
    "channel binding": "Connect with TLS and a SCRAM password, or remove channel_binding from NAX_DATABASE_URL",
    "authentication failed": "Correct the user and the password in NAX_DATABASE_URL",
}
_OTHERWISE = "Check NAX_DATABASE_URL, and that the database is running"


class Connection(psycopg.AsyncConnection[Any]):
    async def wait(self, *args: Any, **kwargs: Any) -> Any:
        """Every exchange ends in time. The server's own statement_timeout would not help once the server froze."""
        async with asyncio.timeout(_STATEMENT_SECONDS):
            return await super().wait(*args, **kwargs)


async def connect(url: URL) -> Connection:
    try:
        # Behind PgBouncer each transaction may get another session, which would lack the prepared statements.
        return await Connection.connect(_conninfo(url), prepare_threshold=None)
    except (psycopg.Error, ArgumentError, UnicodeError) as error:
        cause = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
        advice = next((advice for words, advice in _ADVICE.items() if words in cause), _OTHERWISE)
        raise CannotConnect(cause, advice) from None


def _conninfo(url: URL) -> str:
    _, given = PGDialect_psycopg().create_connect_args(url)  # type: ignore[no-untyped-call]
    parameters = {_RENAMED.get(name, name): value for name, value in given.items() if name not in _IGNORED}
    if mode := parameters.get("sslmode"):
        parameters["sslmode"] = "require" if mode == "true" else str(mode).replace("_", "-")
    for name in ("sslrootcert", "sslcert", "sslkey"):
        if (path := str(parameters.get(name, "system"))) != "system":
            try:
                open(path).close()  # libpq passes over a missing file, and with sslmode=require then checks nothing
            except OSError as error:
                advice = f"Set {name} in NAX_DATABASE_URL to a file that this user can read"
                raise CannotConnect(f"{path}: {error.strerror}", advice) from None
    return make_conninfo("", **_DEFAULTS | parameters)
