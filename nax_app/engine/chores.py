"""What the server does at each start and then on a timer."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from nax_app.engine import installations, sweep
from nax_app.engine.context import Engine
from nax_app.store import chores, repos
from nax_app.store.leases import Lease

# GitHub can redeliver for three days, and Enterprise Server for seven.
_KEEP_DELIVERIES = timedelta(days=8)


async def _sweep(engine: Engine) -> timedelta:
    await sweep.sweep_past(engine, engine.now())
    return engine.options.sweep_every


async def _prune(engine: Engine) -> timedelta:
    more = await engine.db.write(chores.prune, engine.now(), _KEEP_DELIVERIES)
    return timedelta(seconds=1) if more else timedelta(hours=1)


async def _discover(engine: Engine) -> timedelta:
    """Finds the installations that the database lacks, as a new or lost one lacks them all."""
    known = await engine.db.read(repos.installation_ids)
    for installation_id in set(await engine.app.installation_ids()) - known:
        await installations.sync_installation(engine, installation_id)
    return timedelta(days=1)


_CHORES = {sweep.NAME: _sweep, "prune": _prune, "discover": _discover}


def schedule_for_start(conn: Connection, now: datetime) -> None:
    for name in _CHORES:
        chores.make_due(conn, name, now)
    repos.doubt(conn, now)  # the database may be a backup that was put back


async def perform(engine: Engine, lease: Lease) -> None:
    pause = await _CHORES[lease.key](engine)
    await engine.db.write(chores.make_due, lease.key, engine.now() + pause)
