"""Notices that the record key is not the one that this database was used with."""

from datetime import datetime

import structlog
from sqlalchemy import Connection

from nax_app.core.health import Finding
from nax_app.core.state import record
from nax_app.engine.context import CLOCK_SKEW, Engine, Options
from nax_app.github import contents
from nax_app.store import migrations, record_keys, repos, runs
from nax_app.store.repos import Repo

log = structlog.get_logger()


async def note_start(engine: Engine) -> None:
    options = engine.options
    await engine.db.write(record_keys.note_start, options.record_keys, options.retired_keys, engine.now())
    await _warn(engine)


async def check_after_upgrade(engine: Engine, repo: Repo) -> None:
    """The first release stored no fingerprint, so look at a record that it wrote. Call this before any commit."""
    if not (upgraded_at := await engine.db.read(record_keys.sample_wanted_before)):
        return
    run = await engine.db.read(runs.last_started_before, repo.id, upgraded_at)
    if not run or not (head := (await engine.db.read(repos.heads, repo.id)).get(run.source.settings.state_branch)):
        return
    run_file = await contents.read(engine.api(repo), record.run_file_of(run.id), head)
    if run_file is None:
        return
    if await engine.db.write(record_keys.add_sample, engine.options.record_keys, repo.id, run_file):
        await _warn(engine)


async def _warn(engine: Engine) -> None:
    for finding in await engine.db.read(findings, engine.options):
        log.warning("the record key has changed", detail=finding.what, fix=finding.fix)


def findings(conn: Connection, options: Options) -> list[Finding]:
    if migrations.standing(conn) != "current":  # `doctor` upgrades nothing
        return []
    return [
        Finding(
            "problem",
            "Record key",
            f"This database was used with a record key that is no longer set (fingerprint {key.fingerprint}). "
            "Unless NAX_RECORD_KEY is set, the key changes with the webhook secret. "
            "Cards that the former key sealed are replaced when answered, and its records cannot be restored.",
            "Run `nax-app record-key` with the former NAX_WEBHOOK_SECRET or NAX_RECORD_KEY, add what it prints to "
            "NAX_EARLIER_RECORD_KEYS, and restart. "
            f"If that key leaked or is lost, add {key.fingerprint} to NAX_RETIRED_RECORD_KEYS instead.",
        )
        for key in record_keys.missing(conn, options.record_keys)
        if not key.rotated and key.fingerprint not in options.retired_keys
    ]


async def changed_since(engine: Engine, moment: datetime) -> bool:
    """Return whether a key that this server lacks may have signed something at or after `moment`."""
    missing = await engine.db.read(record_keys.missing, engine.options.record_keys)
    return any(key.replaced_at is None or moment <= key.replaced_at + CLOCK_SKEW for key in missing)
