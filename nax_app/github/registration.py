"""How the App and its installations are set up on GitHub."""

from pydantic import BaseModel

from nax_app.core.health import Grants
from nax_app.github.app import AppClient, KeyRefused
from nax_app.github.hook_log import Attempt
from nax_app.github.payloads import Account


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
    if (reply := await app.find("/app")) is None:
        raise KeyRefused(f"{app.transport.api_url} knows no App with this id")
    return Registration.model_validate(reply.json())


async def webhook_url(app: AppClient) -> str | None:
    reply = await app.find("/app/hook/config")
    return reply.json().get("url") if reply else None


async def newest_attempts(app: AppClient) -> list[Attempt]:
    reply = await app.find("/app/hook/deliveries?per_page=100")
    return [Attempt.model_validate(attempt) for attempt in reply.json()] if reply else []


async def installations(app: AppClient) -> list[Installed]:
    return [Installed.model_validate(each) for each in await app.installations() if each["account"]]


async def installation_on(app: AppClient, full_name: str) -> Installed | None:
    reply = await app.installation_on(full_name)
    return Installed.model_validate(reply.json()) if reply else None
