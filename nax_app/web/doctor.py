"""Checks a server, starting with its settings, and goes on for as long as each part lets it reach the next."""

from collections.abc import AsyncIterator

import aiohttp

from nax_app.core.health import Finding, Grants, bare_url
from nax_app.engine import doctor
from nax_app.engine.records import keys
from nax_app.web.services import Services
from nax_app.web.settings import Settings, SettingsError, load_settings
from nax_app.web.setup import is_reachable, read_manifest


async def examine(repo_name: str | None) -> AsyncIterator[Finding]:
    try:
        settings = load_settings()
    except SettingsError as error:
        for line in str(error).splitlines():
            yield Finding("problem", "Settings", line, "Correct that in the server's environment.")
        return
    yield _of_the_address(settings)
    yield (of_the_database := await doctor.check_database(settings.database))
    if of_the_database.level == "ok":
        for finding in await doctor.check_runs(settings.database):
            yield finding
    if not settings.has_credentials:
        fix = (
            "Run `nax-app serve` and open the /setup link that it prints. "
            "If the App exists, run this with the server's NAX_DATA_DIR and other variables."
        )
        yield Finding("problem", "Credentials", f"There are none in the environment or in {settings.data_dir}.", fix)
    elif of_the_database.level == "problem":
        yield Finding("warning", "GitHub", "The App was not checked.", "Fix the database, and run this again.")
    else:
        manifest = read_manifest()
        grants = Grants(manifest["default_permissions"], manifest["default_events"])
        expected = doctor.Expected(grants, settings.client_id, bool(settings.client_secret))
        services = Services(settings)
        try:
            services.configure(settings)  # and not `open`, which would upgrade the database
            for finding in await services.db.read(keys.findings, services.engine.options):
                yield finding
            yield await _of_the_server(services.channels.session, settings.address)
            async for finding in doctor.check_app(services.engine, expected, repo_name):
                yield finding
        finally:
            await services.close()


def _of_the_address(settings: Settings) -> Finding:
    # An Enterprise Server may well reach a private address.
    if settings.github_url == "https://github.com" and not is_reachable(settings.address):
        fix = "Run this and the server with NAX_PUBLIC_URL set to its public address. On a laptop, use a tunnel's."
        return Finding("problem", "Settings", f"GitHub cannot reach {bare_url(settings.address)}.", fix)
    return Finding("ok", "Settings", "They can be read.")


async def _of_the_server(session: aiohttp.ClientSession, address: str) -> Finding:
    """This is only a warning, because some networks do not let a host reach its own public address."""
    url = f"{address}/readyz"
    try:
        async with session.get(url, allow_redirects=False) as response:
            if response.status == 200:
                return Finding("ok", "Server", f"It is ready at {bare_url(address)}.")
            what = f"{bare_url(url)} answers with HTTP {response.status}."
    except (aiohttp.ClientError, TimeoutError):
        what = f"{bare_url(url)} cannot be reached from here."
    return Finding("warning", "Server", what, "Check that `nax-app serve` runs, and that NAX_PUBLIC_URL leads to it.")
