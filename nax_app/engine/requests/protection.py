"""Handles GitHub's request to approve a deployment: opens a run for it, or answers from a run that exists."""

from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core.job_protocol import GateRequest
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import gates, protection
from nax_app.core.rules.events import Cancel, JobIdentity
from nax_app.core.state.run import Run, run_id_in
from nax_app.core.state.visits import ActionsRun, Job
from nax_app.engine.context import Engine, RetryInOrder, RetryOutOfOrder
from nax_app.engine.records import restore
from nax_app.engine.requests import gates as gate_requests
from nax_app.engine.sync.protection import look
from nax_app.github import actions, contents, deployments, issues
from nax_app.github.payloads import WorkflowRun
from nax_app.github.repo import RepoClient
from nax_app.store import deliveries, dispatches, runs
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict
from nax_app.text import protection as wording

log = structlog.get_logger()

_SOON = timedelta(seconds=2)
_UNTIL_MENDED = timedelta(minutes=5)
_LISTS_CATCH_UP = timedelta(minutes=2)


async def requested(engine: Engine, repo: Repo, actions_run_id: int, environment: str, received_at: datetime) -> None:
    """The webhook only says where to look. It may be late, and each leg of a matrix sends its own."""
    await restore.ensure_current(engine, repo)
    api = engine.api(repo)
    actions_run = await actions.find(api, actions_run_id)
    if actions_run is None:
        return _look_again(engine, received_at)
    in_actions_run = await engine.db.read(runs.gates_in, repo.id, actions_run_id, True)
    before = protection.latest_run(environment, in_actions_run)
    if before and (job := before.open_job) and job.claimed:
        before = (await engine.apply(before.id, seen := await look(api, before, job))).run
        if seen.is_pending and before.open_job:  # if its jobs end before this one is answered, this one has to ask
            raise RetryOutOfOrder(engine.now() + min(max(_SOON, engine.now() - received_at), _UNTIL_MENDED))
    if before and protection.answers_for(before, actions_run.run_attempt):
        return None
    if before and before.reject_at:  # that answer goes first, and may be this job's too
        raise RetryOutOfOrder(engine.now() + _SOON)
    if not await deployments.is_pending(api, actions_run_id, environment):
        return None if before or actions_run.status == "completed" else _look_again(engine, received_at)

    sender, sent, is_in_doubt = await engine.db.read(_dispatched_by, repo, actions_run)
    if is_in_doubt:  # this may be the Actions run of a flow's step
        _look_again(engine, received_at)
    try:
        if sender and sent and protection.is_approved_by(sender, sent, environment, actions_run.run_attempt):
            comment = wording.approved(sender, engine.saver.links(repo))
            await deployments.review(api, actions_run_id, environment, "approved", comment)
            return None
        try:
            call = await _call_for(api, actions_run, environment, sender)
            if call is None:
                return _look_again(engine, received_at)
            await gate_requests.ask(engine, repo, call, in_actions_run, before)
        except Refusal as refusal:
            if refusal.reason in (Reason.POLICY_UNREADABLE, Reason.INVALID_FLOW):
                await _say_why_it_waits(engine, api, actions_run, environment, refusal)
                raise RetryOutOfOrder(engine.now() + _UNTIL_MENDED) from None
            log.info("deployment refused", actions_run=actions_run_id, reason=refusal.reason.name)
            await deployments.review(api, actions_run_id, environment, "rejected", wording.refused(refusal))
    except Conflict:
        raise RetryInOrder(engine.now() + _SOON) from None
    return None


async def _say_why_it_waits(
    engine: Engine, api: RepoClient, actions_run: WorkflowRun, environment: str, refusal: Refusal
) -> None:
    """There is no card yet. GitHub takes only ten such comments on a deployment, so this is said once."""
    log.warning("deployment waits for its rules", actions_run=actions_run.id, reason=refusal.reason.name)
    if await engine.db.write(deliveries.add_receipt, f"rules:{actions_run.id}:{actions_run.run_attempt}:{environment}"):
        await deployments.review(api, actions_run.id, environment, None, wording.waits_for_rules(refusal))


def _look_again(engine: Engine, received_at: datetime) -> None:
    """A webhook can be ahead of what GitHub lists, and nothing else would bring the App back to the deployment."""
    waited = engine.now() - received_at
    if waited < _LISTS_CATCH_UP:
        raise RetryOutOfOrder(engine.now() + max(_SOON, waited))


def _dispatched_by(conn: Connection, repo: Repo, actions_run: WorkflowRun) -> tuple[Run | None, Job | None, bool]:
    """Return the run and the job that started the Actions run, or else whether one may yet turn out to have."""
    if ticket := dispatches.owners(conn, [actions_run.id]).get(actions_run.id):
        saved = runs.find(conn, run_id_in(ticket))
        if saved and isinstance(job := saved.run.visit(ticket), Job):
            return saved.run, job, False
    in_doubt = actions_run.is_dispatched_by_a_bot and dispatches.in_doubt(conn, repo.id, actions_run.workflow)
    return None, None, bool(in_doubt)


async def _call_for(api: RepoClient, found: WorkflowRun, environment: str, sender: Run | None) -> gates.Call | None:
    """Put together what a gate's step would have sent from the waiting jobs, or return None if none is listed."""
    waiting = [job for job in await actions.jobs_of(api, found.id, found.run_attempt) if job.status == "waiting"]
    if not (waiting and found.actor and found.head_sha):
        return None
    identity = JobIdentity(
        repo_id=api.id,
        workflow_path=found.path.partition("@")[0],
        ref=await _ref_of(api, found),
        event_name=found.event,
        # Whoever started the flow asked for this deployment, although the App dispatched it.
        actor=sender.origin.starter if sender else found.actor.person,
        run=ActionsRun(id=found.id, url=found.html_url),
        attempt=found.run_attempt,
        sha=found.head_sha,
    )
    name = ", ".join(job.name for job in waiting)[:200]
    job = gates.ListedJob(max(job.id for job in waiting), name, None, None, None, None)
    request = GateRequest(name=" ".join(environment.split())[:200])
    return gates.Call(identity, request, job, jobs=[], protects=environment)


async def _ref_of(api: RepoClient, found: WorkflowRun) -> str:
    """An Actions run gives only a short name, which could be that of a branch, a tag or a branch in a fork."""
    name = found.head_branch or ""
    if found.event.startswith("pull_request"):
        pulls = await issues.recent_pulls_from(api, name)
        pull = next((pull for pull in pulls if pull.head.sha == found.head_sha), None)
        if pull is None:
            raise Refusal(Reason.PULL_MOVED)
        return f"refs/pull/{pull.number}/merge"
    return f"refs/heads/{name}" if await contents.head_of(api, name) else f"refs/tags/{name}"


async def actions_run_ended(engine: Engine, repo: Repo, ended: WorkflowRun) -> None:
    """End the asks about an attempt that was cancelled, or that an admin let past the rule."""
    for run in await engine.db.read(runs.gates_in, repo.id, ended.id, True):
        has_passed = any(job.may_have_started for job in run.jobs)
        if not (run.ending or has_passed) and protection.gate_of(run).attempt <= ended.run_attempt:
            await engine.apply(run.id, Cancel(protection.NO_LONGER_WAITS))
