"""Reads the environments that apply to a repository: those of its owner's policy repository, and its own."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta

from nax_app.core.flows import loading
from nax_app.core.flows.documents import InvalidFile, Problem
from nax_app.core.flows.environment_checks import Definitions
from nax_app.core.flows.environments import Environment, InForce
from nax_app.core.flows.flow import SETTINGS_PATH
from nax_app.core.rules.events import Policy
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Job
from nax_app.engine import flow_loading, installations, refs
from nax_app.engine.context import Engine
from nax_app.engine.flow_loading import Checkout, CommitFiles
from nax_app.github import access, contents
from nax_app.github.errors import GitHubError, Unavailable, Uninstalled
from nax_app.github.repo import RepoClient
from nax_app.store import repos
from nax_app.store.repos import Repo

_AFTER_AN_OUTAGE = timedelta(seconds=10)


class PolicyUnreadable(Exception):
    """Nobody can say which rules apply, so nothing may be deployed. The text says why, in whole sentences."""

    def __init__(self, why: str, problems: Sequence[Problem] = (), outage: Unavailable | None = None) -> None:
        super().__init__(" ".join([why, *map(str, problems[:3])]))
        self.problems = list(problems)
        self.outage = outage  # set if the cause will pass by itself


def policy_repo_for(engine: Engine, full_name: str) -> str | None:
    owner = full_name.partition("/")[0].lower()
    return next((name for name in engine.options.policy_repos if name.lower().startswith(f"{owner}/")), None)


async def current(engine: Engine, repo: Repo, checkout: Checkout | None = None) -> dict[str, InForce]:
    """Return the environments by their names in lower case, as the default branches have them now.

    A caller that has just read the repository's default branch passes `checkout`, which saves reading it again.
    """
    policy_repo = policy_repo_for(engine, repo.full_name)
    is_policy_repo = (policy_repo or "").lower() == repo.full_name.lower()
    with _reading(repo.full_name):
        checkout = checkout or await flow_loading.check_out(engine.api(repo))
    own = checkout.loader.settings.environments if checkout else {}
    found = _in_force(own, repo, checkout.files.commit, is_shared=is_policy_repo) if checkout else {}
    if policy_repo is None or is_policy_repo:
        return found
    with _reading(policy_repo):
        shared = await _shared(engine, policy_repo)
        if checkout and own.keys() & shared.keys():
            definitions = await asyncio.to_thread(loading.definitions_in, checkout.files, checkout.loader.settings)
            raise InvalidFile(*definitions.redefinitions(shared, f"`{policy_repo}`"))
    return shared | found


async def require_teams(engine: Engine, repo: Repo, environment: InForce) -> None:
    """Raise `PolicyUnreadable` if a team among the approvers is unknown, so that nobody waits for it in vain."""
    api, teams = engine.api(repo), environment.rules.approval.named_teams
    with _reading(environment.repository):
        sizes = await asyncio.gather(*(access.team_size(api, team) for team in teams))
        if missing := [team for team, size in zip(teams, sizes, strict=True) if size is None]:
            source = await _repo_named(engine, environment.repository) if environment.is_shared else repo
            files = CommitFiles(engine.api(source), environment.commit)
            await files.fetch_files(SETTINGS_PATH)
            file = await asyncio.to_thread(loading.load_policy, files, source.full_name)
            raise InvalidFile(*(problem for team, problem in file.teams(environment.name) if team in missing))


async def read_policy(api: RepoClient, name: str) -> tuple[Definitions, str]:
    """Return the policy repository's environments and the commit that they were read at, or raise `InvalidFile`."""
    commit = await contents.head_of(api, await contents.default_branch(api))
    files = CommitFiles(api, commit or "")
    if commit:
        await files.fetch_files(SETTINGS_PATH)
    else:
        files.contents[SETTINGS_PATH] = None
    return await asyncio.to_thread(loading.load_policy, files, name), files.commit


class PolicyReader:
    """Reads a repository's rules at most once, for all the jobs that are about to be sent."""

    def __init__(self, engine: Engine, repo: Repo) -> None:
        self._engine, self._repo, self._lock = engine, repo, asyncio.Lock()
        self._found: dict[str, InForce] | PolicyUnreadable | None = None

    async def for_job(self, run: Run, job: Job | None) -> Policy:
        if job is None or (name := job.environment or self._name_to_watch(run, job)) is None:
            return Policy()
        found = await self._read()
        if isinstance(found, PolicyUnreadable):
            retry_at = (found.outage.retry_at or self._engine.now() + _AFTER_AN_OUTAGE) if found.outage else None
            return Policy(problem=str(found), retry_at=retry_at)
        if name in found:
            return Policy(found[name].rules, in_force=found[name], bars=await self._why_barred(run, job, found[name]))
        if job.step_id in run.source.guards:  # or removing an environment would lift its freezes
            return Policy(problem=f"The environment `{job.environment}` is no longer defined. Define it again.")
        return Policy(Environment())

    def _name_to_watch(self, run: Run, job: Job) -> str | None:
        """An environment with a gate's name may be defined while the gate waits."""
        is_watched = run.protects or policy_repo_for(self._engine, self._repo.full_name)
        return run.origin.gate.name.strip().lower() if run.origin.gate and job.rerun and is_watched else None

    async def _why_barred(self, run: Run, job: Job, environment: InForce) -> str | None:
        if job.environment is None:
            return (
                f"The environment `{environment.name}` was defined after this gate asked for approval. Re-run the "
                "job, which asks again."
            )
        guard, allowed = run.source.guards.get(job.step_id), environment.rules.refs
        if job.rerun is None or (guard and guard.refs == allowed):
            return None
        pull_head = run.pull.head if run.pull else None
        return await refs.why_gate_cannot_pass(self._engine.api(self._repo), run, pull_head, allowed)

    async def _read(self) -> dict[str, InForce] | PolicyUnreadable:
        async with self._lock:
            if self._found is None:
                try:
                    self._found = await current(self._engine, self._repo)
                except PolicyUnreadable as error:
                    self._found = error
            return self._found


async def _repo_named(engine: Engine, full_name: str) -> Repo:
    repo = await engine.db.read(repos.named, full_name)
    if repo is None or not repo.active:
        repo = await installations.named(engine, full_name)
    if repo is None:
        raise Uninstalled(full_name)
    return repo


async def _shared(engine: Engine, policy_repo: str) -> dict[str, InForce]:
    repo = await _repo_named(engine, policy_repo)
    definitions, commit = await read_policy(engine.api(repo), repo.full_name)
    return _in_force(definitions.environments, repo, commit, is_shared=True)


@contextmanager
def _reading(full_name: str) -> Iterator[None]:
    try:
        yield
    except InvalidFile as invalid:
        raise PolicyUnreadable("The settings have a mistake.", invalid.problems) from None
    except Uninstalled:
        raise PolicyUnreadable(f"The App is not installed on `{full_name}`. Install it there.") from None
    except Unavailable as error:
        why = f"GitHub did not answer when the settings of `{full_name}` were read."
        raise PolicyUnreadable(why, outage=error) from error
    except GitHubError as error:
        raise PolicyUnreadable(f"GitHub refused to show the settings of `{full_name}`: {error}.") from error


def _in_force(defined: Mapping[str, Environment], repo: Repo, commit: str, *, is_shared: bool) -> dict[str, InForce]:
    return {
        name: InForce(name=name, rules=rules, repository=repo.full_name, commit=commit, is_shared=is_shared)
        for name, rules in defined.items()
    }
