"""Holds the engine and its workers, which are created once the App has credentials."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from aiohttp import web

from nax_app.engine import tasks
from nax_app.engine.context import Engine
from nax_app.engine.records import keys
from nax_app.engine.requests.accounts import Accounts
from nax_app.engine.tasks import TASKS
from nax_app.engine.webhooks.intake import Intake
from nax_app.engine.worker import Worker
from nax_app.github.app import AppClient
from nax_app.github.oidc import JobTokens
from nax_app.github.transport import Transport
from nax_app.github.users import UserClient
from nax_app.notify.factory import new_session
from nax_app.store import migrations
from nax_app.store.opening import open_database
from nax_app.web.api.errors import ApiError
from nax_app.web.settings import Settings


def system_clock() -> datetime:
    return datetime.now(UTC)


class Services:
    """`engine`, `intake` and `worker` exist only once `configure` has been given credentials."""

    def __init__(self, settings: Settings, now: Callable[[], datetime] = system_clock) -> None:
        self.settings, self.now = settings, now
        self.db = open_database(settings.database)
        self.transport = Transport(settings.github_api_url, now, settings.github_timeout_seconds)
        self.channels = settings.channels(new_session())
        self.configured = False

    async def open(self) -> None:
        await self.db.write(migrations.upgrade)
        if self.settings.has_credentials:
            self.configure(self.settings)

    def configure(self, settings: Settings) -> None:
        assert settings.app_id
        self.settings = settings
        app = AppClient(self.transport, settings.app_id, settings.pem)
        self.engine = Engine(self.db, app, self.channels, settings.engine_options(), self.now)
        self.job_tokens = JobTokens(self.transport, settings.oidc_issuer, settings.address, settings.github_url)
        self.accounts = None
        if settings.client_id and settings.client_secret:
            secret = settings.client_secret.get_secret_value()
            self.accounts = Accounts(
                self.engine, UserClient(self.transport, settings.github_url, settings.client_id, secret)
            )
        self.intake = Intake(self.engine)
        self.worker = Worker(self.engine, TASKS, timedelta(seconds=settings.lease_seconds))
        self.configured = True

    async def start_working(self) -> None:
        await keys.note_start(self.engine)
        await self.db.write(tasks.schedule_for_start, self.now())
        await self.worker.start()

    async def close(self, grace_seconds: float = 0) -> None:
        if self.configured:
            await self.worker.stop(grace_seconds)
        await self.transport.session.close()
        await self.channels.session.close()
        await self.db.close()


SERVICES = web.AppKey("services", Services)


def services_of(request: web.Request) -> Services:
    services = request.app[SERVICES]
    if not services.configured:
        raise ApiError(503, "NOT_SET_UP", "nax-app has no credentials yet. Open the /setup link in its log.")
    return services


def accounts_of(request: web.Request) -> Accounts:
    if accounts := services_of(request).accounts:
        return accounts
    raise ApiError(503, "SIGN_IN_OFF", "Sign-in is off. Set NAX_CLIENT_ID and NAX_CLIENT_SECRET on the server.")
