"""Answers and follows the deployments that wait for the App, as `core.rules.protection` directs."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core.rules import dispatch, events, protection
from nax_app.core.rules.dispatch import Move
from nax_app.core.rules.events import DeployingJob, DeploymentAnswered, RejectionTried, SeenDeployment
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Job
from nax_app.engine.context import Engine
from nax_app.engine.environments import PolicyReader
from nax_app.github import actions, deployments
from nax_app.github.errors import Ambiguous, Rejected, Unavailable, unless_gone
from nax_app.github.repo import RepoClient
from nax_app.store import leases
from nax_app.store.leases import Lease
from nax_app.store.repos import Repo
from nax_app.text import protection as wording

log = structlog.get_logger()

_AFTER_A_FAULT = timedelta(seconds=5)


class DeploymentReviewer:
    """Handles one repository's deployments for one pass of the reconciler."""

    def __init__(self, engine: Engine, repo: Repo, lease: Lease, policy: PolicyReader) -> None:
        self._policy = policy
        self._engine, self._repo, self._lease, self._api = engine, repo, lease, engine.api(repo)

    async def advance(self, run: Run, job: Job, ticket: str) -> list[events.Event]:
        """Look at the deployment, and approve it if the rules say so."""
        engine = self._engine
        seen = await look(self._api, run, job)
        if not job.claimed:
            seen = replace(seen, policy=await self._policy.for_job(run, job))
        send_by = engine.now() + _AFTER_A_FAULT / 2
        if not await engine.db.write(self._record_intent, run, seen):
            engine.new_work.set()
            return []
        actions_run_id, environment = _place(run)
        comment = wording.approved(run, engine.saver.links(self._repo))
        try:
            was_awaited = await deployments.review(self._api, actions_run_id, environment, "approved", comment, send_by)
        except Ambiguous as error:
            log.warning("approval of a deployment in doubt", ticket=ticket, cause=str(error))
            return []
        except Unavailable as error:
            return [DeploymentAnswered(ticket, seen.wakes, retry_at=error.retry_at or engine.now() + _AFTER_A_FAULT)]
        except Rejected as error:
            return [DeploymentAnswered(ticket, seen.wakes, failure=wording.answer_refused(str(error)))]
        if not job.claimed:
            log.info("deployment approved", ticket=ticket, actions_run=actions_run_id)
            engine.observe_dispatch(run, job)
        return [DeploymentAnswered(ticket, seen.wakes, was_awaited=was_awaited)]

    async def is_still_running(self, run: Run, job: Job) -> bool:
        """Once the approved jobs have ended, a cancel could only hit other jobs, or a later attempt."""
        after = (await self._engine.apply(run.id, await look(self._api, run, job))).run
        return dispatch.next_move(after, after.jobs[-1]) == Move.CANCEL

    async def reject(self, run: Run) -> None:
        engine, retry_at = self._engine, None
        actions_run_id, environment = _place(run)
        try:
            if await _still_waits(self._api, run):
                comment = wording.rejected(run, engine.saver.links(self._repo))
                await deployments.review(self._api, actions_run_id, environment, "rejected", comment)
        except Unavailable as error:
            retry_at = error.retry_at or engine.now() + _AFTER_A_FAULT
        except Rejected as error:  # the job stays locked, until someone cancels it or GitHub gives up
            log.warning("deployment not rejected", run=run.id, cause=str(error))
        await engine.apply(run.id, RejectionTried(retry_at))

    def _record_intent(self, conn: Connection, run: Run, seen: SeenDeployment) -> bool:
        leases.require(conn, self._lease)
        return self._engine.saver.apply_before_sending(conn, run, replace(seen, may_send=True), self._engine.now())


async def look(api: RepoClient, run: Run, job: Job) -> SeenDeployment:
    assert job.rerun
    # In this order, a job that waits for the environment is in the list.
    is_pending = await _still_waits(api, run)
    listed = await unless_gone(actions.jobs_of(api, _place(run)[0], protection.gate_of(run).attempt)) or []
    jobs = [
        DeployingJob(one.id, one.status, (one.conclusion or "unknown") if one.status == "completed" else None)
        for one in listed
    ]
    return SeenDeployment(run.id_of(job), job.sends, job.rerun.wakes, is_pending, jobs)


async def _still_waits(api: RepoClient, run: Run) -> bool:
    """GitHub's answer names no attempt, and a later attempt must not get this run's answer."""
    actions_run_id, environment = _place(run)
    is_pending, whole = await asyncio.gather(
        deployments.is_pending(api, actions_run_id, environment), actions.find(api, actions_run_id)
    )
    return is_pending and whole is not None and whole.run_attempt == protection.gate_of(run).attempt


def _place(run: Run) -> tuple[int, str]:
    assert run.origin.source_run_id
    assert run.protects
    return run.origin.source_run_id, run.protects
