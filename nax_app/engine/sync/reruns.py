"""Re-runs and follows a repository's gated jobs, as `core.rules.reruns` directs."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core.rules import dispatch, events, superseding
from nax_app.core.rules.dispatch import Move
from nax_app.core.rules.events import RerunAnswered, SeenJob, SeenRun
from nax_app.core.state.run import Run, run_id_in
from nax_app.core.state.visits import Job
from nax_app.engine.context import Engine
from nax_app.engine.environments import PolicyReader
from nax_app.github import actions
from nax_app.github.errors import Ambiguous, Rejected, Unavailable, unless_gone
from nax_app.github.payloads import WorkflowJob
from nax_app.store import dispatches, leases, runs
from nax_app.store.leases import Lease
from nax_app.store.repos import Repo
from nax_app.text import refusals

log = structlog.get_logger()

_AFTER_A_FAULT = timedelta(seconds=5)


@dataclass
class _Turn:
    """GitHub runs one attempt of an Actions run at a time, so its gates take turns."""

    lock: asyncio.Lock
    taken: bool = False


class Rerunner:
    """Handles one repository's gated jobs for one pass of the reconciler."""

    def __init__(self, engine: Engine, repo: Repo, lease: Lease, policy: PolicyReader) -> None:
        self._policy = policy
        self._engine, self._lease, self._api = engine, lease, engine.api(repo)
        self._turns: defaultdict[int | None, _Turn] = defaultdict(lambda: _Turn(asyncio.Lock()))
        self._seen_early: dict[str, SeenRun] = {}

    async def look_ahead(self, due: list[Run]) -> None:
        """Look up the jobs whose approval is being committed, so that each re-run can follow its commit at once."""
        due = [run for run in due if not run.protects]
        approved = [(run, job) for run in due if dispatch.needs_commit(run) and (job := run.open_job) and job.rerun]
        # A look that fails here is made again after the commit, and its error is handled there.
        looks = await asyncio.gather(*(self._look(*pair) for pair in approved), return_exceptions=True)
        self._seen_early = {seen.ticket: seen for seen in looks if isinstance(seen, SeenRun)}

    async def rerun(self, run: Run, job: Job, ticket: str) -> list[events.Event]:
        engine = self._engine
        if run.log[-1].what == "held" and await engine.db.read(_is_still_held, run, job):
            return [events.CheckLater(ticket, engine.now() + dispatch.WHILE_HELD)]
        seen = self._seen_early.pop(ticket, None) or await self._look(run, job)
        if seen.status == "ended":
            seen = replace(seen, policy=await self._policy.for_job(run, job))
        turn = self._turns[run.origin.source_run_id]
        async with turn.lock:
            if turn.taken:
                seen = replace(seen, status="busy")
            send_by = engine.now() + engine.options.read_lag / 2
            if not await engine.db.write(self._record_intent, run, seen):
                engine.new_work.set()
                return []
            assert seen.job
            try:
                await actions.rerun_job(self._api, seen.job.id, send_by)
            except Ambiguous as error:
                log.warning("re-run in doubt", ticket=ticket, cause=str(error))
                turn.taken = True
                return []
            except Unavailable as error:
                return [RerunAnswered(ticket, seen.wakes, retry_at=error.retry_at or engine.now() + _AFTER_A_FAULT)]
            except Rejected as error:
                return [await self._refused(run, job, seen, error)]
            turn.taken = True
        log.info("job re-run", ticket=ticket, actions_run=run.origin.source_run_id)
        engine.observe_dispatch(run, job)
        return [RerunAnswered(ticket, seen.wakes, accepted=True)]

    async def follow(self, run: Run, job: Job, ticket: str) -> list[events.Event]:
        return [await self._look(run, job)]

    async def is_still_running(self, run: Run, job: Job) -> bool:
        """Once the gate's own job has ended, a cancel could only hit other jobs, or a later attempt."""
        after = (await self._engine.apply(run.id, await self._look(run, job))).run
        return dispatch.next_move(after, after.jobs[-1]) == Move.CANCEL

    async def _look(self, run: Run, job: Job) -> SeenRun:
        gate, run_id, rerun = run.origin.gate, run.origin.source_run_id, job.rerun
        assert gate
        assert run_id
        assert rerun
        seen = SeenRun(run.id_of(job), rerun.wakes, rerun.passed_in, self._engine.options.read_lag)
        listing = unless_gone(actions.jobs_of(self._api, run_id, rerun.passed_in))
        if rerun.passed_in:
            listed, is_busy = await listing, False
        else:  # a job that waits for another is not listed yet, so the list cannot say that the attempt has ended
            listed, whole = await asyncio.gather(listing, actions.find(self._api, run_id))
            is_busy = whole is not None and whole.status != "completed"
        if listed is None:
            return replace(seen, status="busy" if is_busy else "deleted")
        is_busy |= any(other.status != "completed" for other in listed)
        named = [other for other in listed if other.name == gate.job_name]
        own = next((other for other in listed if other.id == rerun.job_id), named[-1] if named else None)
        return replace(seen, status="busy" if is_busy else "ended", job=_as_seen(own) if own else None)

    def _record_intent(self, conn: Connection, run: Run, seen: SeenRun) -> bool:
        leases.require(conn, self._lease)
        return self._engine.saver.apply_before_sending(conn, run, seen, self._engine.now())

    async def _refused(self, run: Run, job: Job, before: SeenRun, error: Rejected) -> RerunAnswered:
        """Someone may have re-run or deleted the Actions run since the look, and the next look deals with that."""
        after = await self._look(run, job)
        if (after.status, after.job) != (before.status, before.job):
            return RerunAnswered(before.ticket, before.wakes, retry_at=self._engine.now())
        if actions.says_to_wait(error):  # GitHub's lists are behind
            return RerunAnswered(before.ticket, before.wakes)
        return RerunAnswered(before.ticket, before.wakes, failure=refusals.rerun_refused(run, str(error)))


async def wake(engine: Engine, actions_run_id: int) -> None:
    for ticket in await engine.db.read(dispatches.gates_in, actions_run_id):
        await engine.apply(run_id_in(ticket), events.ActionsRunEnded(ticket))


def _is_still_held(conn: Connection, run: Run, job: Job) -> bool:
    return superseding.still_at_the_step(run, job, runs.with_same_key(conn, run)) is not None


def _as_seen(job: WorkflowJob) -> SeenJob:
    return SeenJob(job.id, job.started_at, (job.conclusion or "unknown") if job.status == "completed" else None)
