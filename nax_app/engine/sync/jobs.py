"""Sends, finds, follows and cancels the Actions runs of a repository's jobs, as `core.rules.dispatch` directs."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import partial

import structlog
from sqlalchemy import Connection

from nax_app.core.rules import asks, dispatch, environments, events, failures
from nax_app.core.rules.dispatch import Move
from nax_app.core.state.run import Run, run_id_in
from nax_app.core.state.values import Text
from nax_app.core.state.visits import ActionsRun, Job
from nax_app.engine import refs
from nax_app.engine.context import CLOCK_SKEW, Engine, RetryOutOfOrder
from nax_app.engine.environments import PolicyReader
from nax_app.engine.requests import submit
from nax_app.engine.sync import protection, reruns
from nax_app.github import actions, issues, job_logs
from nax_app.github.errors import Ambiguous, Rejected, Unavailable, unless_gone
from nax_app.github.payloads import WorkflowRun
from nax_app.github.repo import RepoClient
from nax_app.store import dispatches, leases, runs
from nax_app.store.leases import Lease, LeaseLost
from nax_app.store.repos import Repo
from nax_app.text import notices, refusals

log = structlog.get_logger()

_SOON = timedelta(seconds=1)
_AFTER_A_FAULT = timedelta(seconds=5)
_KEEP_CANCELLING = timedelta(minutes=5)


class JobDispatcher:
    """Handles one repository's jobs for one pass of the reconciler."""

    def __init__(self, engine: Engine, repo: Repo, lease: Lease) -> None:
        self._engine, self._repo, self._lease = engine, repo, lease
        self._api = engine.api(repo)
        self._workflows: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._logs: dict[str, str] = {}  # by digest
        self._policy = PolicyReader(engine, repo)
        self.gates = reruns.Rerunner(engine, repo, lease, self._policy)
        self.deployments = protection.DeploymentReviewer(engine, repo, lease, self._policy)

    async def advance(self, run: Run, job: Job) -> None:
        move, ticket = dispatch.next_move(run, job), run.id_of(job)
        if move is None:
            return
        if move == Move.SEND and await self._stays_closed(run, job):
            return
        names_runs = self._engine.github_names_runs
        moves: dict[Move, Callable[[Run, Job, str], Awaitable[list[events.Event]]]] = {
            Move.SEND: self.gates.rerun if job.rerun else partial(self._send, names_runs=names_runs),
            Move.LOOK: self._look,
            Move.POLL: self.gates.follow if job.rerun else self._poll,
            Move.PUBLISH: self._publish,
            Move.CANCEL: self._cancel,
        }
        if run.protects:
            moves |= {Move.SEND: self._approve_deployment, Move.POLL: self.deployments.advance}
        # A search can tell a workflow's runs apart only if one at a time is in doubt.
        one_at_a_time = move == Move.LOOK or (move == Move.SEND and _may_need_a_search(job, names_runs))
        async with self._workflows[job.workflow] if one_at_a_time else nullcontext():
            try:
                news = await moves[move](run, job, ticket)
            except Unavailable as error:
                log.warning("GitHub is unavailable", ticket=ticket, cause=str(error))
                news = [events.CheckLater(ticket, error.retry_at or self._engine.now() + _AFTER_A_FAULT)]
            except LeaseLost:
                raise
            except Exception:
                log.exception("job step failed", ticket=ticket, move=move.name)
                news = [events.CheckLater(ticket)]
            # Save GitHub's response even if the lease is lost: it is still true, and the dispatch would stay in doubt.
            if news:
                await self._engine.apply(run.id, *news, texts=self._logs)

    async def _approve_deployment(self, run: Run, job: Job, ticket: str) -> list[events.Event]:
        if dispatch.may_have_missed_a_close(run) and (await self._check_pull(run)).finished:
            return []
        return await self.deployments.advance(run, job, ticket)

    async def _stays_closed(self, run: Run, job: Job) -> bool:
        """A freeze can last for weeks, so nothing but the rules is read until they give another answer."""
        if job.hold is None or job.hold.kind == "queue":
            return False
        policy, now = await self._policy.for_job(run, job), self._engine.now()
        if environments.why_not_now(job, policy, now) != job.hold:
            return False
        await self._engine.apply(run.id, events.StillHeld(run.id_of(job), policy))
        return True

    async def _send(self, run: Run, job: Job, ticket: str, names_runs: bool) -> list[events.Event]:
        engine = self._engine
        await self._api.name()  # get a token first, so that failing to get one leaves no dispatch in doubt
        if dispatch.may_have_missed_a_close(run):
            await self._check_pull(run)
        policy = await self._policy.for_job(run, job)
        allowed = policy.rules.refs if policy.rules else None
        # Once a dispatch may have started, failing the job would free the environment under it.
        if not job.may_have_started and (why := await refs.why_not_dispatched(self._api, run, job, allowed)):
            return [events.JobFailed(ticket, why)]
        intent_at, send_by = await self._github_time(), engine.now() + engine.options.settle / 4
        if not await engine.db.write(
            self._record_intent, run, job, events.Sending(ticket, at=intent_at, names_runs=names_runs, policy=policy)
        ):
            return []
        try:
            # A worker that stalls here must not send after another has given the dispatch up for lost.
            started = await actions.dispatch(self._api, job, send_by=send_by, ask_for_run=names_runs)
        except actions.RunDetailsRefused:
            log.info("GitHub does not name the runs that it starts, so each will be searched for")
            engine.github_names_runs = False
            return [events.NotSent(ticket, engine.now())]
        except Ambiguous as error:
            log.warning("dispatch in doubt", ticket=ticket, cause=str(error))
            return []
        except Unavailable as error:
            return [events.NotSent(ticket, error.retry_at or engine.now() + _AFTER_A_FAULT)]
        except Rejected as error:
            return [events.JobFailed(ticket, refusals.dispatch_refused(job, str(error)))]
        log.info("dispatched", ticket=ticket, workflow=job.workflow, actions_run=started and started.id)
        engine.observe_dispatch(run, job)
        return [events.Dispatched(ticket, started) if started else events.SentUnnamed(ticket)]

    async def _check_pull(self, run: Run) -> Run:
        """Ask GitHub about the run's pull request, because the webhook of its close may be late or lost."""
        assert run.pull
        pull = await issues.pull(self._api, run.pull.number)
        if pull.closed_unmerged_at and asks.close_depends_on_the_closer(run, pull.closed_unmerged_at):
            await submit.apply_missed_close(self._engine, self._repo, run)
        changed = events.PullChanged(pull.number, pull.head.sha, pull.closed_unmerged_at)
        return (await self._engine.apply(run.id, changed)).run

    async def _github_time(self) -> datetime:
        """A search by the server's clock would miss the Actions run if that clock was ahead at the send."""
        transport = self._engine.app.transport
        if transport.github_time() is None:
            await self._api.find("")
        return transport.github_time() or self._engine.now()

    def _record_intent(self, conn: Connection, run: Run, job: Job, intent: events.Sending) -> bool:
        leases.require(conn, self._lease)
        saver, now, ticket = self._engine.saver, self._engine.now(), intent.ticket
        if _may_need_a_search(job, intent.names_runs) and any(
            other.looking for other in dispatches.in_doubt(conn, self._repo.id, job.workflow)
        ):
            saver.apply(conn, run.id, events.CheckLater(ticket, now + _SOON), now)
            return False
        return saver.apply_before_sending(conn, run, intent, now)

    async def _look(self, run: Run, job: Job, ticket: str) -> list[events.Event]:
        engine = self._engine
        assert job.intent_at
        listed = await unless_gone(actions.runs_since(self._api, job.workflow, job.intent_at - CLOCK_SKEW)) or []
        app_login = (await engine.app.identity(fresh=True)).login
        ref = job.ref.removeprefix("refs/heads/").removeprefix("refs/tags/")
        alike = [
            found
            for found in listed
            if found.actor
            and (found.actor.login, found.event, found.head_branch) == (app_login, "workflow_dispatch", ref)
        ]
        found = await engine.db.read(self._first_unowned, job, alike)
        if found is None:
            return [events.NotFound(ticket, engine.options.settle, await self._github_time())]
        log.info("dispatch adopted", ticket=ticket, actions_run=found.id)
        ending = await _ending(self._api, run, job, found, self._logs)
        return [events.Dispatched(ticket, ActionsRun(id=found.id, url=found.html_url)), *ending]

    def _first_unowned(self, conn: Connection, job: Job, alike: list[WorkflowRun]) -> WorkflowRun | None:
        assert job.intent_at
        owned = dispatches.owners(conn, [found.id for found in alike])
        # In a retry's last search, a run that started after a later unconfirmed send may belong to that send.
        others = dispatches.in_doubt(conn, self._repo.id, job.workflow)
        later = [other.intent_at.replace(microsecond=0) for other in others if other.intent_at > job.intent_at]
        unowned = (found for found in alike if found.id not in owned)
        return next((found for found in unowned if all(found.created_at < moment for moment in later)), None)

    async def _poll(self, run: Run, job: Job, ticket: str) -> list[events.Event]:
        assert job.actions_run
        found = await actions.find(self._api, job.actions_run.id)
        if found is None:
            return [events.CheckLater(ticket), events.JobEnded(ticket, job.actions_run.id, "deleted")]
        ending = await _ending(self._api, run, job, found, self._logs)
        return [events.CheckLater(ticket), *ending] if ending else [events.StillRunning(ticket)]

    async def _publish(self, run: Run, job: Job, ticket: str) -> list[events.Event]:
        if run.pull and (await self._check_pull(run)).finished:
            return []
        base = run.origin.pull_branch or run.source.default_branch
        body = notices.pull_body(run, self._engine.saver.links(self._repo))
        try:
            return [
                events.Published(
                    ticket, await issues.open_pull(self._api, run.branch, base, notices.pull_title(run), body)
                )
            ]
        except Rejected as error:
            if "already exists" in str(error):  # ours, from a request whose answer was lost, and not listed yet
                raise Unavailable(str(error)) from None
            return [events.JobFailed(ticket, f"GitHub would not open the pull request from `{run.branch}`: {error}")]

    async def _cancel(self, run: Run, job: Job, ticket: str) -> list[events.Event]:
        assert job.actions_run
        if job.rerun and not await (self.deployments if run.protects else self.gates).is_still_running(run, job):
            return []
        try:
            now = self._engine.now()
            if not await actions.cancel(self._api, job.actions_run.id) and now < run.log[-1].at + _KEEP_CANCELLING:
                return [events.CheckLater(ticket, now + _AFTER_A_FAULT)]
        except Rejected as error:
            log.warning("Actions run not cancelled", ticket=ticket, cause=str(error))
        return [events.CancelSent(ticket)]


async def actions_run_ended(engine: Engine, repo: Repo, ended: WorkflowRun, received_at: datetime) -> None:
    def find(conn: Connection) -> tuple[str | None, Run | None, bool]:
        ticket = dispatches.owners(conn, [ended.id]).get(ended.id)
        saved = runs.find(conn, run_id_in(ticket)) if ticket else None
        return ticket, saved.run if saved else None, bool(dispatches.in_doubt(conn, repo.id, ended.workflow))

    await reruns.wake(engine, ended.id)
    if not ended.is_dispatched_by_a_bot:
        return
    ticket, run, any_in_doubt = await engine.db.read(find)
    logs: dict[str, str] = {}
    job = run.visit(ticket) if run and ticket else None
    if run and isinstance(job, Job) and (news := await _ending(engine.api(repo), run, job, ended, logs)):
        await engine.apply(run.id, *news, texts=logs)
    elif any_in_doubt and engine.now() < received_at + _AFTER_A_FAULT:
        # A quick run can end before its id is saved. Past this, polling finds it.
        raise RetryOutOfOrder(engine.now() + _SOON)


def _may_need_a_search(job: Job, names_runs: bool) -> bool:
    return not (job.rerun or (job.claims and names_runs))


async def _ending(api: RepoClient, run: Run, job: Job, found: WorkflowRun, logs: dict[str, str]) -> list[events.Event]:
    """Return the news that the Actions run has ended, if it has. Add its log to `logs`, if a step will read it."""
    if found.status != "completed":
        return []
    conclusion, kept = found.conclusion or "unknown", None
    if failures.needs_log(run, job, conclusion):
        text = await job_logs.of_failed_jobs(api, found.id)
        kept = Text.of(text)
        logs[kept.digest] = text
    return [events.JobEnded(run.id_of(job), found.id, conclusion, kept)]
