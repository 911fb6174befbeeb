"""Loads a flow with the gates of its environments, and asks GitHub whether a deploy is from an allowed ref."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from nax_app.core.flows import environment_gates
from nax_app.core.flows.documents import MOST_PROBLEMS, read_document
from nax_app.core.flows.environments import InForce
from nax_app.core.flows.flow import WorkflowStep
from nax_app.core.flows.inputs import Given
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import guards
from nax_app.core.state.run import Run
from nax_app.core.state.values import FlowSnapshot
from nax_app.core.state.visits import Job
from nax_app.engine import environments, flow_loading
from nax_app.engine.context import Engine
from nax_app.engine.flow_loading import Checkout
from nax_app.github import contents
from nax_app.github.repo import RepoClient
from nax_app.store.repos import Repo


async def load_flow(
    engine: Engine, repo: Repo, name: str, given: Given, checkout: Checkout | None = None
) -> tuple[FlowSnapshot, str]:
    """Return the flow that a run starts with and the commit that it was read at, or raise a `Refusal`."""
    source, checkout = await flow_loading.load(engine.api(repo), name, given, checkout)
    if any(map(environment_gates.environment_of, source.flow.steps)):
        known = await in_force(engine, repo, checkout)
        if mistakes := list(islice(environment_gates.mistakes(source, known), MOST_PROBLEMS)):
            path = checkout.loader.flow_path(source.folder)
            document = await asyncio.to_thread(read_document, path, checkout.files.read(path) or b"")
            raise Refusal(Reason.INVALID_FLOW, problems=[document.problem(at, message) for at, message in mistakes])
        used = set(map(environment_gates.environment_of, source.flow.steps))
        await require_teams(engine, repo, *(known[name] for name in known if name in used))
        source = environment_gates.with_gates(source, known)
    return source, checkout.files.commit


async def in_force(engine: Engine, repo: Repo, checkout: Checkout) -> dict[str, InForce]:
    with _refusing_the_start():
        return await environments.current(engine, repo, checkout)


async def require_teams(engine: Engine, repo: Repo, *used: InForce) -> None:
    with _refusing_the_start():
        for environment in used:
            await environments.require_teams(engine, repo, environment)


@contextmanager
def _refusing_the_start() -> Iterator[None]:
    """Without the rules nobody can be asked, so a start is refused, or tried again after an outage."""
    try:
        yield
    except environments.PolicyUnreadable as error:
        raise error.outage or Refusal(Reason.POLICY_UNREADABLE, why=str(error)) from None


async def why_not_from_here(api: RepoClient, run: Run, job: Job) -> str | None:
    """Return why the `refs` of the job's environment do not allow its dispatch, if they do not."""
    step, guard = run.step_of(job), run.source.guards.get(job.step_id)
    if not (job.environment and guard and guard.refs and isinstance(step, WorkflowStep)):
        return None
    # A name can be a branch and a tag at once, and GitHub does not say which of them it would run.
    for name in environment_gates.full_names(job.ref):
        if not environment_gates.allows(guard.refs, name) and await contents.commit_at(api, name):
            return environment_gates.wrong_ref(job.environment, guard.refs, name)
    if guards.deploys_the_commit(run, step):
        refs = guards.refs_to_search(run, job.ref, guard.refs)
        if not await _is_on_any(api, job.sha, refs):
            return environment_gates.wrong_commit(job.environment, guard.refs, job.sha)
    return None


async def require_allowed_source(api: RepoClient, run: Run, pull_head: str | None) -> None:
    """Refuse a gate whose job is not on one of its environment's `refs`, before anyone is asked."""
    step, ref = run.flow.steps[-1], run.origin.source_ref or ""
    name, guard = environment_gates.environment_of(step), run.source.guards.get(step.id)
    if not (name and guard and guard.refs):
        return
    if not environment_gates.allows(guard.refs, ref):
        raise Refusal(Reason.WRONG_ENVIRONMENT, why=environment_gates.wrong_ref(name, guard.refs, ref))
    # On `pull_request_target` the token names the base, and the approval is for the head. A protection rule has no
    # token, and only a short name for the ref, which a tag can share with a branch.
    sha = pull_head or (run.sha if run.protects else None)
    if sha and not await _is_on_any(api, sha, guards.refs_to_search(run, ref, guard.refs)):
        raise Refusal(Reason.WRONG_ENVIRONMENT, why=environment_gates.wrong_commit(name, guard.refs, sha))


async def _is_on_any(api: RepoClient, sha: str, refs: list[str]) -> bool:
    for ref in refs:
        if (head := await contents.commit_at(api, ref)) and await contents.is_ancestor(api, sha, of=head):
            return True
    return False
