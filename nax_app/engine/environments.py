"""Reads the environments that apply to a repository: those of its owner's policy repository, and its own."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from nax_app.core.flows.documents import InvalidFile, Problem, read_document
from nax_app.core.flows.environments import InForce
from nax_app.core.flows.flow import SETTINGS_PATH
from nax_app.engine import flow_loading, installations
from nax_app.engine.context import Engine
from nax_app.engine.flow_loading import Checkout
from nax_app.github.errors import GitHubError, Unavailable, Uninstalled
from nax_app.store import repos
from nax_app.store.repos import Repo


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
    checkout = checkout or await _check_out(engine, repo, "")
    own = _defined_in(checkout, repo, is_shared=is_policy_repo) if checkout else {}
    if policy_repo is None or is_policy_repo:
        return own
    shared = await _shared(engine, policy_repo)
    if checkout and (redefined := sorted(own.keys() & shared.keys())):
        document = await asyncio.to_thread(read_document, SETTINGS_PATH, checkout.files.read(SETTINGS_PATH) or b"")
        advice = f"is defined in `{policy_repo}`, and a repository cannot redefine it. Remove it here."
        problems = [
            document.problem(("environments", name), f"`{name}` {advice}")
            for name in document.data["environments"]
            if name.lower() in redefined
        ]
        raise PolicyUnreadable("The settings have a mistake.", problems)
    return shared | own


async def _shared(engine: Engine, policy_repo: str) -> dict[str, InForce]:
    repo = await engine.db.read(repos.named, policy_repo)
    if repo is None or not repo.active:
        try:
            repo = await installations.named(engine, policy_repo)
        except GitHubError as error:
            raise _not_read(policy_repo, error) from error
    if repo is None:
        raise PolicyUnreadable(f"The App is not installed on the policy repository `{policy_repo}`. Install it there.")
    checkout = await _check_out(engine, repo, f"{repo.full_name}/")
    # Were a missing file to mean no rules, renaming it would let each repository write its own.
    if checkout is None or checkout.files.read(SETTINGS_PATH) is None:
        raise PolicyUnreadable(f"The policy repository `{policy_repo}` has no `{SETTINGS_PATH}`. Add it.")
    return _defined_in(checkout, repo, is_shared=True)


async def _check_out(engine: Engine, repo: Repo, prefix: str) -> Checkout | None:
    try:
        return await flow_loading.check_out(engine.api(repo))
    except InvalidFile as invalid:
        problems = [replace(problem, file=prefix + problem.file) for problem in invalid.problems]
        raise PolicyUnreadable("The settings have a mistake.", problems) from None
    except GitHubError as error:
        raise _not_read(repo.full_name, error) from error


def _not_read(full_name: str, error: GitHubError) -> PolicyUnreadable:
    if isinstance(error, Uninstalled):
        return PolicyUnreadable(f"The App is not installed on `{full_name}`. Install it there.")
    if isinstance(error, Unavailable):
        return PolicyUnreadable(f"GitHub did not answer when the settings of `{full_name}` were read.", outage=error)
    return PolicyUnreadable(f"GitHub refused to show the settings of `{full_name}`: {error}.")


def _defined_in(checkout: Checkout, repo: Repo, *, is_shared: bool) -> dict[str, InForce]:
    commit = checkout.files.commit
    return {
        name: InForce(name=name, rules=rules, repository=repo.full_name, commit=commit, is_shared=is_shared)
        for name, rules in checkout.loader.settings.environments.items()
    }
