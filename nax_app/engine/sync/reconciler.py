"""Makes a repository match its runs: first the record, then the jobs. `sync.comments` then updates the issue."""

import asyncio

from sqlalchemy import Connection

from nax_app.core.rules import dispatch, events
from nax_app.core.rules.locks import environments_of
from nax_app.core.state.run import Run
from nax_app.engine.context import Engine
from nax_app.engine.records import commit, restore
from nax_app.engine.sync import jobs
from nax_app.store import locks, repos, runs
from nax_app.store.leases import Lease
from nax_app.store.repos import Repo

_RUNS_AT_ONCE = 100


async def reconcile(engine: Engine, lease: Lease) -> None:
    repo, heads, due = await engine.db.read(_load, engine, int(lease.key))
    if repo.is_unchecked:
        await restore.ensure_current(engine, repo)
        return  # whatever is still due is picked up again in its current state
    # A run whose job has ended stays due until that is committed, so up to here no crash can lose the next one's turn.
    await _update_queues(engine, due)
    current = {run.id: run for run in due}
    dispatcher = jobs.JobDispatcher(engine, repo, lease)
    looking = asyncio.create_task(dispatcher.gates.look_ahead(due))
    try:
        for branch in {run.source.settings.state_branch for run in due}:
            unrecorded = [
                run for run in due if dispatch.needs_commit(run) and run.source.settings.state_branch == branch
            ]
            recorded = await commit.commit_runs(engine, repo, lease, branch, heads.get(branch), unrecorded)
            current |= {run.id: run for run in recorded}
        await looking
    except Exception:
        # Jobs that are already recorded need not wait for the other runs. The core lets no unrecorded job be sent.
        await _advance_jobs(engine, dispatcher, list(current.values()))
        raise
    finally:
        looking.cancel()
    await _advance_jobs(engine, dispatcher, list(current.values()))


def _load(conn: Connection, engine: Engine, repo_id: int) -> tuple[Repo, dict[str, str], list[Run]]:
    return (
        repos.get(conn, repo_id),
        repos.heads(conn, repo_id),
        runs.with_work(conn, repo_id, engine.now(), _RUNS_AT_ONCE),
    )


async def _advance_jobs(engine: Engine, dispatcher: jobs.JobDispatcher, due: list[Run]) -> None:
    now = engine.now()
    turns = (dispatcher.advance(run, job) for run in due for job in run.jobs if job.check_at and job.check_at <= now)
    rejections = (
        dispatcher.deployments.reject(run) for run in due if (at := dispatch.rejection_due(run)) and at <= now
    )
    for outcome in await asyncio.gather(*turns, *rejections, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
    await _update_queues(engine, due)


async def _update_queues(engine: Engine, due: list[Run]) -> None:
    """Wake the runs whose turn has come in an environment, and cancel those that a deploy has superseded."""
    if not any(environments_of(run) for run in due):
        return
    repo_id = due[0].origin.repo_id

    def update(conn: Connection) -> None:
        repos.lock(conn, repo_id)
        now = engine.now()
        changed = locks.out_of_date(conn, repo_id, now)
        runs.lock(conn, *(place.run_id for place, _ in changed))
        for place, facts in changed:
            engine.saver.apply(conn, place.run_id, events.EnvironmentChanged(place.environment, facts), now)

    if await engine.db.read(locks.out_of_date, repo_id, engine.now()):
        await engine.db.write(update)
        engine.new_work.set()
