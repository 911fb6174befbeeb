"""How the App and its installations are set up on GitHub."""

from pydantic import BaseModel

from nax_app.core.health import Grants
from nax_app.github.app import AppClient, KeyRefused
from nax_app.github.errors import Rejected
from nax_app.github.hook_log import Attempt
from nax_app.github.payloads import Account
from nax_app.github.transport import Reply


class Owner(Account):
    type: str = ""

    @property
    def is_organization(self) -> bool:
        return self.type == "Organization"


class _Granted(BaseModel):
    permissions: dict[str, str]
    events: list[str]
    html_url: str

    @property
    def grants(self) -> Grants:
        return Grants(self.permissions, self.events)


class Registration(_Granted):
    slug: str
    owner: Owner
    client_id: str | None = None

    def settings_page(self, github_url: str) -> str:
        prefix = f"/organizations/{self.owner.login}" if self.owner.is_organization else ""
        return f"{github_url}{prefix}/settings/apps/{self.slug}"


class Installed(_Granted):
    id: int
    account: Owner
    suspended_at: str | None = None


async def read(app: AppClient) -> Registration:
    if (reply := await _find(app, "/app")) is None:
        raise KeyRefused(f"{app.transport.api_url} knows no App with this id")
    return Registration.model_validate(reply.json())


async def webhook_url(app: AppClient) -> str | None:
    reply = await _find(app, "/app/hook/config")
    return reply.json().get("url") if reply else None


async def newest_attempts(app: AppClient) -> list[Attempt]:
    reply = await _find(app, "/app/hook/deliveries?per_page=100")
    return [Attempt.model_validate(attempt) for attempt in reply.json()] if reply else []


async def installations(app: AppClient) -> list[Installed]:
    found: list[Installed] = []
    url: str | None = app.transport.url("/app/installations?per_page=100")
    while url:
        reply = await app.send("GET", url)
        found += (Installed.model_validate(each) for each in reply.json() if each["account"])
        url = reply.next_page
    return found


async def installation_on(app: AppClient, full_name: str) -> Installed | None:
    owner, _, name = full_name.partition("/")
    reply = await _find(app, "/repos/{owner}/{name}/installation", owner=owner, name=name)
    return Installed.model_validate(reply.json()) if reply else None


async def _find(app: AppClient, template: str, **variables: str) -> Reply | None:
    try:
        return await app.request("GET", template, **variables)
    except Rejected as error:
        if error.gone:
            return None
        raise
