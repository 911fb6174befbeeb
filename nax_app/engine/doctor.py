"""Gathers what `nax-app doctor` reports about the database, the App and a repository. It only reads."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from nax_app.core import health
from nax_app.core.flows.documents import InvalidFile
from nax_app.core.flows.environment_checks import Definitions
from nax_app.core.flows.notify import Project, Target
from nax_app.core.flows.repo_check import check_repo
from nax_app.core.health import Finding, Grants
from nax_app.core.state.record import BadRecord
from nax_app.engine import environments
from nax_app.engine.context import Engine, listed_as
from nax_app.engine.flow_loading import CommitFiles
from nax_app.engine.records.read import StateBranchReader
from nax_app.engine.sync import notifier
from nax_app.github import access, contents, projects, registration
from nax_app.github.app import KeyRefused
from nax_app.github.errors import GitHubError
from nax_app.github.registration import Installed, Registration
from nax_app.github.repo import RepoClient
from nax_app.store import runs as stored_runs
from nax_app.store import set_aside
from nax_app.store.database import CannotConnect
from nax_app.store.migrations import Standing, standing
from nax_app.store.opening import open_database
from nax_app.text import reports

_FINDINGS: dict[Standing, Finding] = {
    "current": Finding("ok", "Database", "It opens, and has this version's tables."),
    "empty": Finding(
        "warning",
        "Database",
        "It is empty, so no server has run with these settings.",
        "Start `nax-app serve`. If it runs already, use its NAX_DATA_DIR and NAX_DATABASE_URL here.",
    ),
    "older": Finding(
        "warning", "Database", "An older nax-app wrote it.", "Restart `nax-app serve`, which upgrades it."
    ),
    "newer": Finding("problem", "Database", "A newer nax-app wrote it.", "Upgrade nax-app."),
}


async def check_database(address: str) -> Finding:
    try:
        db = open_database(address)
        try:
            return _FINDINGS[await db.read(standing)]
        finally:
            await db.close()
    except CannotConnect as error:
        return Finding("problem", "Database", f"It cannot be opened: {error.cause}.", f"{error.advice}.")
    except Exception as error:  # while connecting, each driver raises errors of its own
        cause = str(getattr(error, "orig", error)) or type(error).__name__
        return Finding(
            "problem", "Database", f"It cannot be opened: {cause}.", "Check NAX_DATABASE_URL and NAX_DATA_DIR."
        )


async def check_runs(address: str) -> list[Finding]:
    """Name the runs that cannot be read or rendered. The database must have this version's tables."""
    db = open_database(address)
    try:
        unreadable, notes = await db.read(stored_runs.unreadable), await db.read(set_aside.notes)
    finally:
        await db.close()
    restore = "Run `nax-app restore`, which takes it from the state branch or says why it cannot."
    report = "Look for `run cannot be rendered` in the server's log, and report it as a bug."
    return [
        *(Finding("problem", "Runs", str(bad), "Upgrade nax-app." if bad.is_newer else restore) for bad in unreadable),
        *(
            Finding(
                "warning",
                "Runs",
                f"The {note.part} text of {note.run_id} could not be rendered ({note.cause}).",
                report,
            )
            for note in notes
            if note.part != "row"
        ),
    ]


@dataclass(frozen=True)
class Expected:
    grants: Grants
    client_id: str | None
    has_client_secret: bool


async def check_app(engine: Engine, expected: Expected, repo_name: str | None) -> AsyncIterator[Finding]:
    try:
        app = await registration.read(engine.app)
        page = app.settings_page(engine.options.github_url)
        yield Finding("ok", "Credentials", f"GitHub knows them as the App `{app.slug}` of {app.owner.login}.")
        yield health.of_grants(app.grants, expected.grants, page)
        yield health.of_webhook(await registration.webhook_url(engine.app), engine.options.public_url, page)
        attempts = await registration.newest_attempts(engine.app)
        yield health.of_deliveries([(attempt.guid, attempt.status_code or 0) for attempt in attempts], page)
        yield health.of_sign_in(expected.client_id, expected.has_client_secret, app.client_id, page)
        policies: dict[str, Definitions] = {}
        for name in engine.options.policy_repos:
            findings, policy = await _of_policy(engine, name, with_rules=repo_name is None)
            policies |= {name: policy} if policy else {}
            for finding in findings:
                yield finding
        policy_repo = environments.policy_repo_for(engine, repo_name or "")
        is_another = policy_repo and policy_repo.lower() != (repo_name or "").lower()
        policy = policies.get(policy_repo or "") if is_another else None
        async for finding in _installations(engine, app, expected.grants, repo_name, policy):
            yield finding
    except KeyRefused as error:
        fix = (
            "Check that NAX_GITHUB_API_URL names the App's site, that its id and private key are of the same App, "
            "and that this host's clock is right."
        )
        yield Finding("problem", "Credentials", f"{str(error).rstrip('.')}.", fix)
    except GitHubError as error:
        fix = "Fix any problem above, check NAX_GITHUB_API_URL and the network, and try again."
        yield Finding("problem", "GitHub", f"{str(error).rstrip('.')}. The remaining checks were not made.", fix)


async def _installations(
    engine: Engine, app: Registration, wanted: Grants, repo_name: str | None, policy: Definitions | None
) -> AsyncIterator[Finding]:
    if repo_name:
        found = [each] if (each := await registration.installation_on(engine.app, repo_name)) else []
    else:
        found = await registration.installations(engine.app)
    if not found:
        what = f"The App is not installed {f'on {repo_name}, or there is no such repository' if repo_name else 'yet'}."
        fix = f"Install it at {app.html_url}/installations/new."
        if repo_name and (owner := repo_name.partition("/")[0]).lower() != app.owner.login.lower():
            fix += f" The App belongs to {app.owner.login}, so if it is private, transfer it to {owner} first."
        yield Finding("problem", "Installation", what, fix)
    served = [installed for installed in found if await engine.serves_for_sure(installed.account)]
    for installed in found:
        owner = installed.account.login
        if installed not in served:  # beside one that works, it may be a stranger's
            theirs, ours = listed_as(installed.account), listed_as(app.owner)
            fix = f"To serve it, add {theirs} to NAX_ALLOWED_OWNERS. If that is unset, add {ours} too."
            yield Finding(
                "warning" if served else "problem", "Installation", f"The server ignores the owner {owner}.", fix
            )
        elif installed.suspended_at:
            yield Finding(
                "problem", "Installation", f"It is suspended on {owner}.", f"Unsuspend it at {installed.html_url}."
            )
        else:
            yield _of_acceptance(installed, app, wanted)
            if repo_name:
                async for finding in _check_repository(engine, installed.id, repo_name, policy):
                    yield finding


def _of_acceptance(installed: Installed, app: Registration, wanted: Grants) -> Finding:
    owner = installed.account
    if lacking := installed.grants.lacking(app.grants.to_accept(wanted, is_organization=owner.is_organization)):
        fix = f"Review the request at {installed.html_url}."
        return health.of_lacking("Installation", f"{owner.login} has not accepted", lacking, fix)
    return Finding("ok", "Installation", f"It is active on {owner.login}.")


_MOST_RECORDS = 50  # each takes several requests of the quota that the server lives on


async def _check_repository(
    engine: Engine, installation_id: int, name: str, policy: Definitions | None
) -> AsyncIterator[Finding]:
    installation = engine.installation(installation_id)
    repo = next((each for each in await installation.repositories() if each.full_name.lower() == name.lower()), None)
    if repo is None:
        yield Finding("problem", "Repository", f"The installation does not list {name}.", "Use its current name.")
        return
    if repo.archived:
        yield Finding("problem", "Repository", f"{name} is archived, so nothing runs in it.", "Unarchive it.")
    api = RepoClient(installation, repo.id)
    branch = await contents.default_branch(api)
    if (commit := await contents.head_of(api, branch)) is None:
        yield Finding("problem", "Repository", f"{name} is empty.", "Run `nax-app init` in a clone, and push.")
        return
    app_login = (await engine.app.identity()).login
    found = await asyncio.to_thread(check_repo, _FetchOnRead(api, commit), app_login, policy)
    for finding in (*health.of_flows(found, branch), *await _of_channels(engine, api, found.targets)):
        yield finding
    for finding in await _of_environments(api, found.environments):
        yield finding
    if found.settings:
        for finding in await _of_state_branch(engine, api, found.settings.state_branch, name):
            yield finding


async def _of_policy(engine: Engine, name: str, *, with_rules: bool) -> tuple[list[Finding], Definitions | None]:
    installed = await registration.installation_on(engine.app, name)
    listed = await engine.installation(installed.id).repositories() if installed else []
    repo = next((each for each in listed if each.full_name.lower() == name.lower()), None)
    held = f"Until then, nothing of {name.partition('/')[0]} deploys to an environment."
    if not installed or not repo:
        what = f"The App is not installed on {name}, or no repository has that name now."
        return [Finding("problem", "Policy", what, f"Install it there, or correct NAX_POLICY_REPO. {held}")], None
    api = RepoClient(engine.installation(installed.id), repo.id)
    try:
        policy, _ = await environments.read_policy(api, repo.full_name)
    except InvalidFile as invalid:
        return [Finding("problem", "Policy", f"{problem} {held}") for problem in invalid.problems], None
    if not policy.environments:
        return [Finding("warning", "Policy", f"{name} defines no environment.", "Add `environments` there.")], policy
    rules = await _of_environments(api, dict.fromkeys(policy.environments, policy)) if with_rules else []
    return [Finding("ok", "Policy", f"{name} defines {', '.join(policy.environments)}."), *rules], policy


async def _of_environments(api: RepoClient, defined: dict[str, Definitions]) -> list[Finding]:
    named = [each for name, file in defined.items() for each in file.teams(name)]
    missing = [team for team in {team for team, _ in named} if await access.team_size(api, team) is None]
    return [
        *(Finding("ok", "Environment", reports.rules_of(name, file)) for name, file in defined.items()),
        *(Finding("problem", "Environment", str(problem)) for team, problem in named if team in missing),
    ]


async def _of_channels(engine: Engine, api: RepoClient, targets: list[Target]) -> list[Finding]:
    fix = "Set it in the server's environment and restart the server, or remove the channel from `notify`."
    missing = dict.fromkeys(filter(None, map(engine.channels.what_is_missing, targets)))
    findings = [Finding("problem", "Channels", what, fix) for what in missing]
    if any(isinstance(target, Project) for target in targets) and not await projects.may_write(api):
        findings.append(Finding("problem", "Channels", notifier.NO_PERMISSION))
    if targets and not findings:
        return [Finding("ok", "Channels", "They are set up. `nax-app notify test` sends to each.")]
    return findings


async def _of_state_branch(engine: Engine, api: RepoClient, branch: str, repo_name: str) -> list[Finding]:
    area = "State branch"
    reader = await StateBranchReader.open(api, branch, engine.options.record_keys)
    if reader is None:
        parts = branch.split("/")
        for parent in ("/".join(parts[:length]) for length in range(1, len(parts))):
            if await contents.head_of(api, parent):
                fix = f"Rename the branch `{parent}`, or set `stateBranch` in `.github/nax.yml`."
                return [Finding("problem", area, f"Git cannot hold both `{parent}` and `{branch}`.", fix)]
        return [Finding("ok", area, f"`{branch}` is not there yet. The first run creates it.")]
    runs, active = await reader.folders(), set(await reader.active_ids())
    chosen = sorted(runs, key=lambda run_id: run_id not in active)[:_MOST_RECORDS]
    bad = {run_id: found for run_id, found in (await reader.check(chosen)).items() if isinstance(found, BadRecord)}
    fix = (
        "If the record key or the webhook secret has changed, add the old record key to NAX_EARLIER_RECORD_KEYS. "
        f"Otherwise, find the edit in the history of `{branch}`, and revert it."
    )
    rest = f" `nax-app audit {repo_name}` checks them all." if len(chosen) < len(runs) else ""
    return [
        Finding("problem", area, (f"The record of {run_id} failed verification: {why}."), fix)
        for run_id, why in bad.items()
    ] or [Finding("ok", area, f"The records on `{branch}` hold: {len(chosen)} of {len(runs)} checked.{rest}")]


class _FetchOnRead(CommitFiles):
    """Fetches each file when `check_repo` reads it. This blocks a thread, so the server must not use it."""

    def __init__(self, api: RepoClient, commit: str) -> None:
        super().__init__(api, commit)
        self._loop = asyncio.get_running_loop()

    def read(self, path: str) -> bytes | None:
        if path not in self.contents:
            asyncio.run_coroutine_threadsafe(self.fetch_files(path), self._loop).result()
        return super().read(path)

    def entries(self, folder: str) -> dict[str, bool]:
        if folder not in self.listings:
            asyncio.run_coroutine_threadsafe(self.fetch_folders(folder), self._loop).result()
        return super().entries(folder)
