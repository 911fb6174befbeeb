"""Answers a gate's step: opens a run for it, tells it to wait, or lets it pass."""

from sqlalchemy import Connection

from nax_app.core.flows import loading
from nax_app.core.flows.inputs import Given
from nax_app.core.job_protocol import Claimed, GateAnswer, GateRequest
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import gates, lifecycle
from nax_app.core.rules.events import Cancel, Facts, GateReached, JobEnded, JobIdentity, Policy, RejectionTried
from nax_app.core.rules.gates import Call, ListedJob
from nax_app.core.rules.machine import decide
from nax_app.core.state import results
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import FlowSnapshot, Pull
from nax_app.engine import flow_loading, guards, refs
from nax_app.engine.context import Engine
from nax_app.engine.environments import PolicyReader
from nax_app.engine.records import restore
from nax_app.engine.requests import discussion, start, submit
from nax_app.github import access, actions
from nax_app.github.errors import Unavailable, unless_gone
from nax_app.github.payloads import PullRequest, Repository, WorkflowRun
from nax_app.github.repo import RepoClient
from nax_app.store import locks, repos, retention, runs
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict
from nax_app.text import notices, refusals

_UNTIL_RECORDED_SECONDS = 1.0


async def reach(engine: Engine, job: JobIdentity, repository: Repository, request: GateRequest) -> GateAnswer:
    """Raises `Refusal` if the gate is broken or has ended. The same attempt may repeat its call."""
    repo = await start.installed(engine, repository)
    await restore.ensure_current(engine, repo)
    api = engine.api(repo)
    call = await _call_from(api, job, request)
    in_actions_run = await engine.db.read(runs.gates_in, repo.id, job.run.id)
    run = gates.latest_run(call, in_actions_run)
    try:
        if run and not gates.asks_again(run, call):
            facts = await submit.facts_about_the_pull(api, run)
            policy = await PolicyReader(engine, repo).for_job(run, run.open_job)
            run = await engine.db.write(_try_to_pass, engine, run.id, call, facts, policy)
        else:
            run = await ask(engine, repo, call, in_actions_run, run)
    except Conflict:
        raise Unavailable("The gate's run was changing at the same moment") from None
    engine.new_work.set()
    return _answer(engine, repo, run, call)


async def _call_from(api: RepoClient, job: JobIdentity, request: GateRequest) -> Call:
    found = await unless_gone(actions.jobs_of(api, job.run.id, job.attempt)) or []
    if job.job_id and not any(one.id == job.job_id for one in found):
        raise Unavailable("GitHub does not list this job yet")
    listed = [
        ListedJob(one.id, one.name, one.runner_name, one.started_at, one.completed_at, one.conclusion) for one in found
    ]
    return gates.call_from(job, request, listed)


def _try_to_pass(conn: Connection, engine: Engine, run_id: str, call: Call, facts: Facts, policy: Policy) -> Run:
    repos.lock(conn, call.identity.repo_id)  # or an older and a newer gate could each miss the other
    saved, now = runs.find(conn, run_id, lock=True), engine.now()
    if saved is None:
        raise Conflict
    rivals, environment = runs.rival_gates(conn, saved.run), locks.facts_before_sending(conn, saved.run, now)
    decision = decide(saved.run, GateReached(call.identity, call.job.id, rivals, environment, policy), facts, now)
    engine.saver.save(conn, decision, saved.version, now)
    return decision.run


async def ask(engine: Engine, repo: Repo, call: Call, in_actions_run: list[Run], before: Run | None) -> Run:
    api, job, request = engine.api(repo), call.identity, call.request
    await start.require_actor(engine, api, job)
    source = await _flow_for(engine, repo, call)
    if await start.is_on_record(engine, api, source, call.run_id):
        saved = await engine.db.read(runs.find, call.run_id)
        if saved and all(run.id != call.run_id for run in in_actions_run):
            raise Unavailable("A repeat of this call has just started the gate's run")
        raise Refusal(Reason.GATE_ENDED, run=None)
    actions_run = await actions.find(api, job.run.id)
    if actions_run is None:
        raise Unavailable("GitHub does not list this Actions run yet")
    pull = await start.pull_of(api, job, request)
    if pull and await _was_pushed_to(api, job, actions_run, pull, before):
        raise Refusal(Reason.PULL_MOVED)
    if before and not call.protects:
        before = await _with_its_outcome(engine, api, before)

    number = request.issue or (pull.number if pull else None)
    # The App closes an issue that it opened when the run there ends, so only an unfinished run can hand one on.
    handed_on = before.origin.issue if before and before.origin.opened_issue and not before.ending else None
    origin = (await start.origin_of(engine, api, job, request, pull)).model_copy(
        update={
            "gate": gates.describe(call, in_actions_run, before, actions_run.created_at),
            "key": call.key,
            "context": request.instructions or "",  # which is shown as text, with no `${…}` replaced
            "opened_issue": number is None,
        }
    )

    # Run every check that can refuse the gate now, before an issue is opened for it.
    trial = lifecycle.start(call.run_id, origin, source, job.sha, None, engine.now())
    await start.require_permissions(api, source)
    await refs.require_allowed_source(api, trial, pull.head.sha if pull else None)
    await engine.db.read(_replaced_by, trial)
    survey = None
    if trial.open_ask and trial.open_ask.approval.approvers:
        survey = await access.look_up_approvers(api, trial.open_ask.approval)
        gates.require_reachable_count(trial, survey)
    issue = await start.issue_for(engine, api, trial, number or handed_on)
    origin, pull_there = await start.placed_on(issue, api, origin)
    origin = await discussion.added_to(origin, api, issue, trial.flow)
    # A job that did not build a pull request runs its own commit, wherever its card is.
    if pull is None and pull_there and job.ref == f"refs/heads/{origin.pull_branch}":
        if job.sha != pull_there.head.sha:
            raise Refusal(Reason.PULL_MOVED)
        pull = pull_there
    bound_to = Pull(number=pull.number, head=pull.head.sha, from_fork=pull.is_from_fork_of(api.id)) if pull else None
    run = lifecycle.start(call.run_id, origin, source, job.sha, bound_to, engine.now())
    if run.open_ask:
        run.open_ask.survey = survey
    run = await engine.db.write(_save, engine, run, call)
    engine.new_work.set()
    return await start.once_its_card_was_tried(engine, run) if issue.locked else run


async def _flow_for(engine: Engine, repo: Repo, call: Call) -> FlowSnapshot:
    with loading.refusing_invalid_files():
        checkout = await flow_loading.check_out(engine.api(repo))
    if checkout is None:
        raise Unavailable("GitHub does not show the default branch")
    request, settings, branch = call.request, checkout.loader.settings, checkout.loader.branch
    if environment := gates.environment_for(request, await guards.in_force(engine, repo, checkout)):
        await guards.require_teams(engine, repo, environment)
        source = gates.flow_of(environment, request, settings, branch)
    elif request.flow is not None:
        source, _ = await guards.load_flow(engine, repo, request.flow, Given(request.inputs), checkout)
    else:
        source = gates.own_flow(request, settings, branch)
    return gates.with_gated_job(source, call, environment)


async def _was_pushed_to(
    api: RepoClient, job: JobIdentity, actions_run: WorkflowRun, pull: PullRequest, before: Run | None
) -> bool:
    """A re-run keeps the old commit, so it must never ask about a newer head."""
    if before and before.pull and before.sha != pull.head.sha:
        return True
    if job.ref.startswith("refs/pull/"):
        return await start.merged_an_older_head(api, job, pull)
    return actions_run.head_sha not in (pull.head.sha, job.sha)  # on `pull_request_target`, the token names the base


async def _with_its_outcome(engine: Engine, api: RepoClient, run: Run) -> Run:
    """A re-run by hand can arrive before the news that the attempt which passed has ended."""
    job = run.open_job
    if not (job and job.rerun and job.rerun.passed_in and job.actions_run):
        return run
    listed = await actions.jobs_of(api, job.actions_run.id, job.rerun.passed_in)
    conclusion = next((one.conclusion for one in listed if one.id == job.rerun.job_id), None)
    if conclusion is None:
        raise Unavailable("GitHub does not show how the job's last attempt ended")
    return (await engine.apply(run.id, JobEnded(run.id_of(job), job.actions_run.id, conclusion))).run


def _replaced_by(conn: Connection, run: Run) -> list[Run]:
    # Read in this order, a run that is pruned meanwhile is found by one query or the other.
    return gates.replaced_by(run, runs.rival_gates(conn, run), retention.newest_with_same_key(conn, run))


def _save(conn: Connection, engine: Engine, run: Run, call: Call) -> Run:
    now, identity = engine.now(), call.identity
    repos.lock(conn, identity.repo_id)  # or two gates with one name or key could each miss the other
    before = gates.latest_run(call, runs.gates_in(conn, identity.repo_id, identity.run.id, bool(call.protects)))
    if before and before.id == run.id:
        return before
    start.supersede(conn, engine, run, _replaced_by(conn, run), before)
    if before:
        if before.ending and before.origin.opened_issue and run.origin.issue == before.origin.issue:
            raise Conflict  # it ended meanwhile, so its issue is being closed
        engine.saver.apply(conn, before.id, Cancel(gates.why_replaced(run)), now)
        if before.protects:  # a rejection would hit the job that the new run asks about
            engine.saver.apply(conn, before.id, RejectionTried(), now)
    start.save_new(conn, engine, run, call.request)
    return run


def _answer(engine: Engine, repo: Repo, run: Run, call: Call) -> GateAnswer:
    links = engine.saver.links(repo)
    url, job = links.issue(run.origin.issue), gates.job_that_passed(run, call.identity.attempt)
    if job is None and (run.ending or run.status == Status.FAILED):
        raise Refusal(Reason.GATE_ENDED, run=run, url=url)
    answer = GateAnswer(
        run_id=run.id, url=url, message=refusals.gate_message(run, url), summary=notices.summary(run, links)
    )
    if job:
        answer.passed = Claimed(
            run_id=run.id,
            sha=job.sha,
            source_run_id=run.origin.source_run_id,
            inputs=run.origin.inputs,
            answer=results.answer_for_a_job(run),
            approved=True,
            environment=job.environment,
        )
    elif run.open_job and run.open_job.rerun and run.unrecorded:
        answer.ask_again_in = _UNTIL_RECORDED_SECONDS
    return answer
