"""Makes a check on a pull request's commit match the runs that share its name."""

from datetime import timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core.rules import check_runs as rules
from nax_app.engine.context import Engine
from nax_app.engine.records import restore
from nax_app.github import check_runs
from nax_app.github.errors import Rejected
from nax_app.store import check_runs as stored
from nax_app.store import deliveries, leases, repos, threads
from nax_app.store.check_runs import StoredCheck
from nax_app.store.leases import Lease, LeaseLost
from nax_app.store.repos import Repo
from nax_app.store.tables import thread_key
from nax_app.store.threads import Post
from nax_app.text import check_runs as wording

log = structlog.get_logger()

_AFTER_A_REFUSAL = timedelta(minutes=10)
_MOST_REMEMBERED = 25  # keeps `external_id` short


async def update(engine: Engine, lease: Lease) -> None:
    if (check := await engine.db.read(stored.find, lease.key)) is None:
        return
    repo = await engine.db.read(repos.get, check.repo_id)
    if repo.is_unchecked:
        await restore.ensure_current(engine, repo)
        return  # it is still due, and is picked up again in its current state

    def finish(conn: Connection) -> None:
        leases.require(conn, lease)
        stored.finish_update(conn, check, None)

    try:
        await _write(engine, repo, check)
        await engine.db.write(finish)
    except Rejected as error:
        log.warning("the check was refused", cause=str(error))
        await engine.db.write(_note_refusal, engine, check, str(error))
    except LeaseLost:  # this worker stalled, and may have written over a newer result
        await engine.db.write(stored.schedule_update, lease.key, engine.now())
        raise


async def _write(engine: Engine, repo: Repo, check: StoredCheck) -> None:
    api, links = engine.api(repo), engine.saver.links(repo)
    existing = await check_runs.latest(api, check.sha, check.name)
    # The check itself remembers what has not passed, so that a rejection outlasts pruning and a lost database.
    combined = rules.combine(check.results, (existing.external_id or "").split()[1:] if existing else [])
    to_look_at = min(combined.results, key=lambda result: result.verdict == "passed")
    state = {"status": "completed", "conclusion": combined.conclusion} if combined.conclusion else {}
    fields = {
        "status": "in_progress",
        **state,
        "external_id": " ".join(["nax", *combined.not_passed[:_MOST_REMEMBERED]]),
        "details_url": links.issue(to_look_at.issue),
        "output": wording.output(combined, links),
    }
    await check_runs.write(api, check.sha, check.name, existing, fields)


def _note_refusal(conn: Connection, engine: Engine, check: StoredCheck, cause: str) -> None:
    now, newest = engine.now(), check.results[-1]
    stored.finish_update(conn, check, now + _AFTER_A_REFUSAL)
    name = f"notice:{newest.run_id}:check-refused"
    if deliveries.add_receipt(conn, name):
        notice = Post(name, "comment", wording.refused(check.name, cause))
        threads.add_writes(conn, thread_key(check.repo_id, newest.issue), notice)
        threads.schedule_update(conn, check.repo_id, newest.issue, now)
