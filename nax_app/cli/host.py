"""Opens the server's settings and database for a command that runs on its host."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy.exc import SQLAlchemyError

from nax_app.cli.console import fail
from nax_app.engine import installations
from nax_app.github.errors import GitHubError
from nax_app.store.migrations import NewerDatabase
from nax_app.store.repos import Repo
from nax_app.web import logs
from nax_app.web.services import Services
from nax_app.web.settings import Settings, SettingsError, load_settings

T = TypeVar("T")


@contextmanager
def explained_errors() -> Iterator[None]:
    try:
        yield
    except (SettingsError, NewerDatabase, GitHubError) as error:
        fail(str(error))
    except SQLAlchemyError as error:
        cause = getattr(error, "orig", error)
        fail(f"The database cannot be opened: {cause}. Check NAX_DATABASE_URL and NAX_DATA_DIR.")
    except OSError as error:
        fail(f"{error}. Check NAX_HOST, NAX_PORT, NAX_DATA_DIR and NAX_DATABASE_URL.")


def configured_settings() -> Settings:
    with explained_errors():
        settings = load_settings()
    if not settings.has_credentials:
        fail("There are no credentials here. Run this on the server's host, with its settings.")
    return settings


def with_services(action: Callable[[Services], Awaitable[T]]) -> T:
    """No worker is started: the running server picks up whatever `action` saves."""

    async def run() -> T:
        logs.configure("error")
        services = Services(configured_settings())
        try:
            await services.open()
            return await action(services)
        finally:
            await services.close()

    with explained_errors():
        return asyncio.run(run())


async def repo_named(services: Services, name: str) -> Repo:
    return await installations.named(services.engine, name) or fail(f"The App is not installed on {name}.", 2)
