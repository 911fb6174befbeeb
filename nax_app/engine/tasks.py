"""All the work that the server does by itself: the list of its tasks, and those that run on a timer.

Work is derived from the stored runs, with no job queue. Of the libraries that were considered, Procrastinate and
PgQueuer do not run on SQLite. DBOS does, but in a trial it took in webhooks far more slowly than a table with group
commit, and its pending work stalled after a change to the code.
"""

from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import Connection

from nax_app.engine import installations
from nax_app.engine.context import Engine
from nax_app.engine.records import restore
from nax_app.engine.sync import check_runs, comments, labels, notifier, reconciler
from nax_app.engine.webhooks import missed, queues
from nax_app.engine.worker import Task
from nax_app.store import asks, chores, deliveries, notifications, repos, retention, runs, search, set_aside, threads
from nax_app.store import check_runs as stored_checks
from nax_app.store.leases import Lease

# GitHub can redeliver for three days, and Enterprise Server for seven.
_KEEP_DELIVERIES = timedelta(days=8)
_INDEXED_AT_ONCE = 25  # decisions wait for this transaction on SQLite


async def _sweep(engine: Engine) -> timedelta:
    more = await missed.sweep(engine)
    return timedelta() if more else engine.options.sweep_every


async def _prune(engine: Engine) -> timedelta:
    more = await engine.db.write(chores.prune, engine.now(), _KEEP_DELIVERIES)
    if keep := engine.options.keep_runs:
        more |= await engine.db.write(retention.prune, engine.now() - keep)
    return timedelta(seconds=1) if more else timedelta(hours=1)


async def _discover(engine: Engine) -> timedelta:
    """Find the installations that are missing from the database. A new or lost database lacks all of them."""
    known = await engine.db.read(repos.installation_ids)
    for installation_id in set(await engine.app.installation_ids()) - known:
        await installations.sync_installation(engine, installation_id)
    return timedelta(days=1)


async def _index(engine: Engine) -> timedelta:
    """Make the runs that an earlier release stored searchable."""
    return timedelta() if await engine.db.write(_index_some) else timedelta(days=1)


def _index_some(conn: Connection) -> bool:
    run_ids = runs.take_unindexed(conn, _INDEXED_AT_ONCE)
    for run_id in run_ids:
        with suppress(set_aside.UnreadableRun):  # it is indexed when it is restored
            if saved := runs.find(conn, run_id, lock=True):
                asks.index(conn, saved.run, None)
                search.index_again(conn, saved.run)
    return len(run_ids) == _INDEXED_AT_ONCE


_PERIODIC_TASKS = {missed.NAME: _sweep, "prune": _prune, "discover": _discover, "index": _index}


def schedule_for_start(conn: Connection, now: datetime) -> None:
    for name in _PERIODIC_TASKS:
        chores.make_due(conn, name, now)
    set_aside.make_due(conn)  # this release may be able to read them
    repos.mark_unchecked(conn, now)  # the database may be a backup that was put back


async def perform(engine: Engine, lease: Lease) -> None:
    pause = await _PERIODIC_TASKS[lease.key](engine)
    await engine.db.write(chores.make_due, lease.key, engine.now() + pause)


TASKS = [
    Task("repo", [runs.repos_with_work], reconciler.reconcile),
    Task("lane", [deliveries.due_queues, runs.queues_with_timers], queues.process_queue),
    Task("issue", [threads.due_keys], comments.update),
    Task("check", [stored_checks.due_keys], check_runs.update, at_once=75),
    Task("notify", [notifications.due_lines], notifier.send_line, at_once=75),
    Task("labels", [repos.needing_labels], labels.create, at_once=10),
    Task("restore", [repos.needing_restore_check], restore.check_next, at_once=10),
    Task("aside", [set_aside.due], restore.check_set_aside, at_once=5),
    Task("chore", [chores.due], perform),
]
