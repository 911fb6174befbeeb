"""The App as GitHub has it: credentials, grants, webhook and installations."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from nax_app.core import health
from nax_app.core.health import Finding, Grants
from nax_app.engine.context import Engine
from nax_app.engine.diagnosis import repository
from nax_app.github import registration
from nax_app.github.app import KeyRefused
from nax_app.github.errors import GitHubError
from nax_app.github.registration import Installed, Registration

_AREA = "Installation"


@dataclass(frozen=True)
class Expected:
    grants: Grants
    client_id: str | None
    has_client_secret: bool


async def examine(engine: Engine, expected: Expected, repo_name: str | None) -> AsyncIterator[Finding]:
    try:
        app = await registration.read(engine.app)
        page = app.settings_page(engine.options.github_url)
        yield Finding("ok", "Credentials", f"GitHub knows them as the App `{app.slug}` of {app.owner.login}.")
        yield health.of_grants(app.grants, expected.grants, page)
        yield health.of_webhook(await registration.webhook_url(engine.app), engine.options.public_url, page)
        attempts = await registration.newest_attempts(engine.app)
        yield health.of_deliveries([(attempt.guid, attempt.status_code or 0) for attempt in attempts], page)
        yield health.of_sign_in(expected.client_id, expected.has_client_secret, app.client_id, page)
        async for finding in _installations(engine, app, expected.grants, repo_name):
            yield finding
    except KeyRefused as error:
        fix = "Check that NAX_APP_ID and the private key are of the same App, and that this host's clock is right."
        yield Finding("problem", "Credentials", f"{str(error).rstrip('.')}.", fix)
    except GitHubError as error:
        fix = "Mend any problem above, check NAX_GITHUB_API_URL and the network, and try again."
        yield Finding("problem", "GitHub", f"{str(error).rstrip('.')}. The remaining checks were not made.", fix)


async def _installations(
    engine: Engine, app: Registration, wanted: Grants, repo_name: str | None
) -> AsyncIterator[Finding]:
    if repo_name:
        found = [each] if (each := await registration.installation_on(engine.app, repo_name)) else []
    else:
        found = await registration.installations(engine.app)
    if not found:
        what = f"The App is not installed {f'on {repo_name}, or there is no such repository' if repo_name else 'yet'}."
        yield Finding("problem", _AREA, what, f"Install it at {app.html_url}/installations/new.")
    served = [installed for installed in found if await engine.serves_for_sure(installed.account)]
    for installed in found:
        owner = installed.account.login
        if installed not in served:  # beside one that works, it may be a stranger's
            fix = f"To serve it, add {owner} to NAX_ALLOWED_OWNERS. If that is unset, add {app.owner.login} too."
            yield Finding("warning" if served else "problem", _AREA, f"The server ignores the owner {owner}.", fix)
        elif installed.suspended_at:
            yield Finding("problem", _AREA, f"It is suspended on {owner}.", f"Unsuspend it at {installed.html_url}.")
        else:
            yield _of_acceptance(installed, app, wanted)
            if repo_name:
                async for finding in repository.examine(engine, installed.id, repo_name):
                    yield finding


def _of_acceptance(installed: Installed, app: Registration, wanted: Grants) -> Finding:
    owner = installed.account
    if lacking := installed.grants.lacking(app.grants.to_accept(wanted, is_organization=owner.is_organization)):
        what = f"{owner.login} has not accepted {', '.join(lacking)}."
        return Finding("problem", _AREA, what, f"Review the request at {installed.html_url}.")
    return Finding("ok", _AREA, f"It is active on {owner.login}.")
