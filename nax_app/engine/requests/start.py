"""Starts a run, for a command on an issue, a person's request to the API, or an Actions job."""

import asyncio
import json
import re
import secrets
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from nax_app.core.commands import Command
from nax_app.core.flows.inputs import Given
from nax_app.core.job_protocol import SentByJob, Started, StartRequest
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import handles, lifecycle, policy, superseding
from nax_app.core.rules.events import Facts, JobIdentity, Sender, Superseded
from nax_app.core.rules.machine import Decision
from nax_app.core.state import record
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import FlowSnapshot, Origin, Person, Pull, Text
from nax_app.engine import guards, installations
from nax_app.engine.context import Engine, RetryInOrder
from nax_app.engine.records import restore
from nax_app.engine.requests import discussion, submit
from nax_app.engine.requests.messages import Message
from nax_app.engine.sync import comments
from nax_app.github import actions, check_runs, contents, issues
from nax_app.github.errors import Ambiguous, GitHubError, Rejected, Unavailable, unless_gone
from nax_app.github.payloads import Issue, PullRequest, Repository
from nax_app.github.repo import RepoClient
from nax_app.store import repos, retention, runs, threads
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict, thread_key_of
from nax_app.store.tables import thread_key
from nax_app.store.threads import Post
from nax_app.text import notices, signatures
from nax_app.text.api_models import PersonsStart

_LOOKS_FOR_A_CARD = 80


async def from_issue(engine: Engine, message: Message, command: Command, facts: Facts) -> Run | None:
    """Return the new run for the caller to save, or None if this very command has started one before."""
    api, sender = engine.api(message.repo), message.sender
    name, context = command.split()
    policy.require_write(sender, facts)
    source, commit = await guards.load_flow(engine, message.repo, name, Given(typed=context, trailer=command.trailer))
    await engine.db.read(_require_free, engine, message.thread_key, source.flow.id)
    run_id = lifecycle.run_id(source.flow.id, message.repo.id, message.name)
    if await is_on_record(engine, api, source, run_id):
        return None
    origin = Origin(starter=sender.person, at=sender.at, via=sender.via, repo_id=message.repo.id, context=context)
    return await _new_run_on(message.issue, engine, api, run_id, origin, source, commit, trailer=command.trailer)


async def from_person(engine: Engine, repo: Repo, sender: Sender, request: PersonsStart) -> str:
    """Start a run as `/nax run` would, and return its id. Repeating a request returns the same id."""
    if not repo.active:
        raise submit.Inactive
    await restore.ensure_current(engine, repo)
    api = engine.api(repo)
    policy.require_write(sender, await submit.facts_about_people(api, None, sender))
    source, commit = await guards.load_flow(engine, repo, request.flow, Given(request.inputs, request.context))
    asked = json.dumps(request.model_dump(exclude={"repository", "flow"}), sort_keys=True)
    run_id = lifecycle.run_id(source.flow.id, repo.id, f"person:{sender.person.id}:{asked}")
    origin = Origin(
        starter=sender.person,
        at=sender.at.replace(microsecond=0),  # it is compared with GitHub's timestamps
        via=sender.via,
        repo_id=repo.id,
        context=request.context.strip(),
        inputs=request.inputs,
    )
    try:
        await engine.db.read(_require_free, engine, thread_key(repo.id, request.issue), source.flow.id)
        if await engine.db.read(runs.find, run_id) or await is_on_record(engine, api, source, run_id):
            raise Refusal(Reason.RUN_FINISHED)
        issue = await _existing_issue(api, request.issue)
        run = await _new_run_on(issue, engine, api, run_id, origin, source, commit)
        await engine.db.write(save_for_a_person, engine, run)
    except (Refusal, RetryInOrder, Conflict) as error:
        if await engine.db.read(runs.find, run_id):  # what stands in the way is this request's own run
            return run_id
        if isinstance(error, Refusal):
            raise
        raise Unavailable("Another run on the issue was starting or ending at the same moment") from None
    engine.new_work.set()
    return run_id


def save_for_a_person(conn: Connection, engine: Engine, run: Run) -> None:
    repos.lock(conn, run.origin.repo_id)  # a job or another request may be starting the same flow
    if other := repeated_by(conn, run):
        raise already_running(other)
    engine.saver.save(conn, Decision(None, run), None, engine.now())


def _require_free(conn: Connection, engine: Engine, key: str, flow_id: str) -> None:
    held = [saved.run for saved in runs.unfinished_in(conn, key)]
    if other := handles.same_flow(flow_id, [run for run in held if not run.finished]):
        raise already_running(other)
    if any(run.finished for run in held):  # complete, and about to be recorded
        raise RetryInOrder(engine.now() + timedelta(seconds=1))


def already_running(other: Run) -> Refusal:
    return Refusal(Reason.ALREADY_RUNNING, failed=other.status == Status.FAILED, run=other)


async def is_on_record(engine: Engine, api: RepoClient, source: FlowSnapshot, run_id: str) -> bool:
    """Look for the run on the state branch, which still records its start if the database was lost."""
    if await engine.db.read(retention.find, run_id):
        return True
    return await contents.read(api, record.run_file_of(run_id), source.settings.state_branch) is not None


async def _new_run_on(
    issue: Issue,
    engine: Engine,
    api: RepoClient,
    run_id: str,
    origin: Origin,
    source: FlowSnapshot,
    sha: str,
    jobs_pull: PullRequest | None = None,
    trailer: str = "",
) -> Run:
    await require_permissions(api, source)
    origin, pull = await placed_on(issue, api, origin)
    origin = await discussion.added_to(origin, api, issue, source.flow)
    # What a job sends was built from its own pull request, wherever the run waits.
    pull = jobs_pull or pull
    bound_to = Pull(number=pull.number, head=pull.head.sha, from_fork=pull.is_from_fork_of(api.id)) if pull else None
    return lifecycle.start(run_id, origin, source, sha, bound_to, engine.now(), trailer)


async def require_permissions(api: RepoClient, source: FlowSnapshot) -> None:
    """An App that an earlier release created lacks the permissions that only some flows need."""
    if source.flow.check and not await check_runs.may_write(api):
        raise Refusal(Reason.NO_CHECKS_PERMISSION)


async def placed_on(issue: Issue, api: RepoClient, origin: Origin) -> tuple[Origin, PullRequest | None]:
    """Return the origin with its issue filled in, and the pull request if that issue is one."""
    place: dict[str, object] = {"issue": issue.number, "title": issue.title, "body": issue.body or ""}
    pull = await issues.pull(api, issue.number) if issue.is_pull else None
    if pull:
        branch = None if pull.is_from_fork_of(api.id) else pull.head.ref
        place |= {"pull_author": pull.user and pull.user.person, "pull_branch": branch}
    return origin.model_copy(update=place), pull


async def from_job(engine: Engine, job: JobIdentity, repository: Repository, request: StartRequest) -> Started:
    """Start a run or raise a refusal. Repeating a request from the same job returns the same run."""
    repo = await installed(engine, repository)
    api = engine.api(repo)
    await require_actor(engine, api, job)
    source, _ = await guards.load_flow(engine, repo, request.flow, Given(request.inputs))
    event = f"job:{job.run.id}:{job.attempt}:{request.digest}"
    run_id = lifecycle.run_id(source.flow.id, repo.id, event)
    # GitHub is asked before the database, because a repeat of this request may start the run in the meantime.
    has_started = await is_on_record(engine, api, source, run_id)
    if saved := await engine.db.read(runs.find, run_id):
        return _receipt(engine, repo, saved.run)
    if has_started:
        raise Refusal(Reason.RUN_FINISHED)

    jobs_pull = await pull_of(api, job, request)
    origin = await origin_of(engine, api, job, request, jobs_pull)

    # Run every check that can refuse the start now, before an issue is opened for the run.
    trial = lifecycle.start(run_id, origin, source, job.sha, None, engine.now())
    await require_permissions(api, source)
    await engine.db.read(_superseded, trial)
    if jobs_pull and job.ref.startswith("refs/pull/") and await merged_an_older_head(api, job, jobs_pull):
        raise Refusal(Reason.PULL_MOVED)
    # What the job found out about one commit must not earn a pass for the next.
    if jobs_pull and source.flow.check and await _began_on_an_older_head(api, job, jobs_pull):
        raise Refusal(Reason.PULL_MOVED)
    issue = await issue_for(engine, api, trial, request.issue)
    run = await _new_run_on(issue, engine, api, run_id, origin, source, job.sha, jobs_pull)
    if job.ref == f"refs/heads/{run.origin.pull_branch}" and job.sha != run.sha:
        raise Refusal(Reason.PULL_MOVED)
    try:
        run = await engine.db.write(_save, engine, run, request)
    except Conflict:
        raise Unavailable("Another run was starting at the same moment") from None
    engine.new_work.set()
    return _receipt(engine, repo, await once_its_card_was_tried(engine, run) if issue.locked else run)


async def require_actor(engine: Engine, api: RepoClient, job: JobIdentity) -> None:
    sender = Sender(job.actor, "job", engine.now())
    if refusal := policy.why_job_may_not_start(sender, await submit.facts_about_people(api, None, sender)):
        raise refusal


async def origin_of(
    engine: Engine, api: RepoClient, job: JobIdentity, request: SentByJob, jobs_pull: PullRequest | None
) -> Origin:
    if jobs_pull and jobs_pull.closed_unmerged_at and not await _is_for_the_close(api, job, jobs_pull):
        raise Refusal(Reason.PULL_CLOSED)
    return Origin(
        starter=job.actor,
        at=engine.now().replace(microsecond=0),  # it is compared with GitHub's timestamps
        via="job",
        repo_id=api.id,
        inputs=request.inputs,
        attachments={name: Text.of(text) for name, text in request.attachments.items()},
        source_run_id=job.run.id,
        source_workflow=job.workflow_path.removeprefix(".github/workflows/"),
        source_ref=job.ref,
        source_reusable=job.reusable,
        source_url=job.run.url,
        source_is_fork=jobs_pull is not None and jobs_pull.is_from_fork_of(api.id),
        source_author=await _author_behind(api, job, jobs_pull),
        key=request.key,
        opened_issue=request.issue is None,
    )


async def issue_for(engine: Engine, api: RepoClient, run: Run, number: int | None) -> Issue:
    return await _existing_issue(api, number) if number else await _open_issue(engine, api, run)


async def _existing_issue(api: RepoClient, number: int) -> Issue:
    issue = await issues.find(api, number)
    if issue is None:
        raise Refusal(Reason.NO_ISSUE, why=f"There is no issue {number} here")
    return issue


async def installed(engine: Engine, repository: Repository) -> Repo:
    known = await engine.db.read(repos.find, repository.id)
    installation_id = (
        known.installation_id if known and known.active else await engine.app.installation_id_on(repository.full_name)
    )
    if installation_id is None:
        raise Refusal(Reason.NOT_INSTALLED)
    return await installations.confirmed(engine, Repo(repository.id, installation_id, repository.full_name))


async def pull_of(api: RepoClient, job: JobIdentity, request: SentByJob) -> PullRequest | None:
    if job.ref.startswith("refs/pull/"):
        return await issues.pull(api, int(job.ref.split("/")[2]))
    if job.event_name != "pull_request_target":
        return None
    # This event's token names the pull request's branch but not its number, and forks can share a branch name.
    issue = await issues.find(api, request.issue) if request.issue else None
    pull = await issues.pull(api, issue.number) if issue and issue.is_pull else None
    if pull and (not job.head_ref or job.head_ref == pull.head.ref):
        return pull
    alike = await issues.recent_pulls_from(api, job.head_ref or "")
    candidates = [pull for pull in alike if pull.state == "open"] or alike[:1]
    if len(candidates) != 1:
        raise Refusal(Reason.PULL_NOT_NAMED)
    return await issues.pull(api, candidates[0].number)  # the list does not say whether it was merged


async def _author_behind(api: RepoClient, job: JobIdentity, pull: PullRequest | None) -> Person | None:
    """A merge queue's job may have a bot as its actor, and names its pull request only in its branch."""
    if queued := re.fullmatch(r"refs/heads/gh-readonly-queue/.+/pr-([0-9]+)-[0-9a-f]+", job.ref):
        pull = await unless_gone(issues.pull(api, int(queued[1])))
    return pull.user.person if pull and pull.user else None


async def _is_for_the_close(api: RepoClient, job: JobIdentity, pull: PullRequest) -> bool:
    """A workflow that the close started, say to remove a preview, may still start a run."""
    found = await actions.find(api, job.run.id)
    return found is not None and pull.closed_at is not None and found.created_at >= pull.closed_at


async def _began_on_an_older_head(api: RepoClient, job: JobIdentity, pull: PullRequest) -> bool:
    """On `pull_request_target` the token names the base, so only the Actions run says which head it is for."""
    if job.event_name != "pull_request_target":
        return False
    if (found := await actions.find(api, job.run.id)) is None:
        raise Unavailable("GitHub does not list this Actions run yet")
    return found.head_sha not in (pull.head.sha, job.sha)


async def merged_an_older_head(api: RepoClient, job: JobIdentity, pull: PullRequest) -> bool:
    """A job on a pull request builds GitHub's test merge, which has the head of that moment as a parent."""
    return job.sha not in (pull.head.sha, pull.base.sha) and pull.head.sha not in await contents.parents(api, job.sha)


async def once_its_card_was_tried(engine: Engine, run: Run) -> Run:
    """Wait briefly to learn whether GitHub takes the card, so that the job can fail if it does not."""
    for _ in range(_LOOKS_FOR_A_CARD):
        if run.open_ask is None or run.open_ask.answerable_since:
            break
        await asyncio.sleep(0.1)
        run = saved.run if (saved := await engine.db.read(runs.find, run.id)) else run
    return run


def repeated_by(conn: Connection, run: Run) -> Run | None:
    """Return the unfinished run of the same flow that keeps a run with no key off its issue."""
    if run.origin.key or run.origin.gate:
        return None
    # This also reads a run that is set aside, and so fails: it may be of the same flow.
    found = (runs.find(conn, run_id) for run_id in runs.handles_in(conn, thread_key_of(run)))
    return handles.same_flow(run.flow.id, [saved.run for saved in found if saved and not saved.run.finished])


def _superseded(conn: Connection, run: Run) -> list[Run]:
    # Read in this order, a run that is pruned meanwhile is found by one query or the other.
    return superseding.replaced_by(run, runs.with_same_key(conn, run), retention.newest_with_same_key(conn, run))


def _save(conn: Connection, engine: Engine, run: Run, request: StartRequest) -> Run:
    repos.lock(conn, run.origin.repo_id)  # or two starts with one key could each miss the other
    if saved := runs.find(conn, run.id):
        return saved.run
    supersede(conn, engine, run, _superseded(conn, run))
    if other := repeated_by(conn, run):
        raise Refusal(Reason.ISSUE_TAKEN, run=other)
    save_new(conn, engine, run, request)
    return run


def supersede(conn: Connection, engine: Engine, run: Run, older: list[Run], before: Run | None = None) -> None:
    """Cancel the older runs. The runs that change next are locked with them: `before`, and those on the same issue."""
    changing = [one.id for one in (*older, before) if one]
    runs.lock(conn, *changing, *runs.handles_in(conn, runs.thread_key_of(run)))
    for one in older:
        engine.saver.apply(conn, one.id, Superseded(run.id), engine.now())


def save_new(conn: Connection, engine: Engine, run: Run, request: SentByJob) -> None:
    texts = {run.origin.attachments[name].digest: text for name, text in request.attachments.items()}
    engine.saver.save(conn, Decision(None, run), None, engine.now(), texts)
    threads.remove_posts(conn, [_opening_name(run)])


async def _open_issue(engine: Engine, api: RepoClient, run: Run) -> Issue:
    """The attempt is saved first, so that a repeated request looks for the issue before it opens another."""
    name = _opening_name(run)

    def begin(conn: Connection) -> datetime | None:
        # Without the lock, a repeat could save the run and remove its attempt just after this look.
        repos.lock(conn, run.origin.repo_id)
        if runs.find(conn, run.id):
            raise Unavailable("A repeat of this call has just started the run")
        return threads.begin_opening_issue(conn, name, secrets.token_hex(8), engine.now())

    if tried_at := await engine.db.write(begin):
        try:
            if issue := await comments.find_created(engine, name, tried_at, partial(issues.opened_by, api)):
                return issue
        except RetryInOrder:
            raise Unavailable("The run's issue may have been opened, and is not listed yet") from None
        await engine.db.write(threads.save_post, name, Post(name, "issue", tried_at=engine.now()))
    try:
        body = signatures.sign(name, notices.issue_body(run), engine.options.record_key)
        return await issues.open_issue(api, notices.issue_title(run), body)
    except GitHubError as error:
        if not isinstance(error, Ambiguous):
            await engine.db.write(threads.remove_posts, [name])
        if isinstance(error, Rejected):
            raise Refusal(Reason.NO_ISSUE, why=f"GitHub would not open an issue ({error})") from None
        raise


def _opening_name(run: Run) -> str:
    return f"issue:{run.id}"


def _receipt(engine: Engine, repo: Repo, run: Run) -> Started:
    links, issue = engine.saver.links(repo), run.origin.issue
    failed = run.status == Status.FAILED
    return Started(
        run_id=run.id, issue=issue, url=links.issue(issue), step_failed=failed, summary=notices.summary(run, links)
    )
