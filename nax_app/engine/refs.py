"""Asks GitHub whether a deploy is from one of its environment's `refs`."""

from nax_app.core.flows import environment_gates
from nax_app.core.flows.flow import WorkflowStep
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import guards
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Job
from nax_app.github import contents
from nax_app.github.repo import RepoClient


async def why_not_dispatched(api: RepoClient, run: Run, job: Job, allowed: list[str] | None) -> str | None:
    step = run.step_of(job)
    if not (job.environment and allowed and isinstance(step, WorkflowStep)):
        return None
    # A name can be a branch and a tag at once, and GitHub does not say which of them it would run.
    for name in environment_gates.full_names(job.ref):
        if not environment_gates.allows(allowed, name) and await contents.commit_at(api, name):
            return environment_gates.wrong_ref(job.environment, allowed, name)
    if guards.deploys_the_commit(run, step):
        refs = guards.refs_to_search(run, job.ref, allowed)
        if not await _is_on_any(api, job.sha, refs):
            return environment_gates.wrong_commit(job.environment, allowed, job.sha)
    return None


async def require_allowed_source(api: RepoClient, run: Run, pull_head: str | None) -> None:
    """Refuse a gate whose job is not on one of its environment's `refs`, before anyone is asked."""
    guard = run.source.guards.get(run.flow.steps[-1].id)
    if guard and (why := await why_gate_cannot_pass(api, run, pull_head, guard.refs)):
        raise Refusal(Reason.WRONG_ENVIRONMENT, why=why)


async def why_gate_cannot_pass(
    api: RepoClient, run: Run, pull_head: str | None, allowed: list[str] | None
) -> str | None:
    name, ref = environment_gates.environment_of(run.flow.steps[-1]), run.origin.source_ref or ""
    if not (name and allowed):
        return None
    if not environment_gates.allows(allowed, ref):
        return environment_gates.wrong_ref(name, allowed, ref)
    # On `pull_request_target` the token names the base, and the approval is for the head. A protection rule has no
    # token, and only a short name for the ref, which a tag can share with a branch.
    sha = pull_head or (run.sha if run.protects else None)
    if sha and not await _is_on_any(api, sha, guards.refs_to_search(run, ref, allowed)):
        return environment_gates.wrong_commit(name, allowed, sha)
    return None


async def _is_on_any(api: RepoClient, sha: str, refs: list[str]) -> bool:
    for ref in refs:
        if (head := await contents.commit_at(api, ref)) and await contents.is_ancestor(api, sha, of=head):
            return True
    return False
