"""/setup creates the GitHub App from `app.yml` and saves its credentials. It is gone once there are any."""

import ipaddress
import json
import re
import secrets
from importlib import resources
from pathlib import Path
from typing import Any

import structlog
import yaml
from aiohttp import web
from yarl import URL

from nax_app.core.flows.names import LOGIN_PATTERN
from nax_app.github.errors import GitHubError
from nax_app.web.pages import page
from nax_app.web.services import SERVICES, Services

log = structlog.get_logger()


def read_manifest() -> dict[str, Any]:
    packaged = resources.files("nax_app") / "app.yml"  # a wheel holds a copy; a checkout has it at the top
    manifest: dict[str, Any] = yaml.safe_load(
        (packaged if packaged.is_file() else Path(__file__).parents[2] / "app.yml").read_bytes()
    )
    return manifest


def is_reachable(address: str) -> bool:
    """Return whether GitHub could send a webhook to the address, judging only by its host name."""
    host = URL(address).host or ""
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return host != "localhost"


class Setup:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self._state = secrets.token_urlsafe(24)  # goes through GitHub and back, so it is not the token
        self.routes = [web.get("/setup", self.begin), web.get("/setup/callback", self.finish)]

    async def begin(self, request: web.Request) -> web.Response:
        settings = self._services(request, "token", self.token).settings
        owner = request.query.get("organization", "").strip().removeprefix("@")
        if owner and not re.fullmatch(LOGIN_PATTERN, owner):
            return page("message.html", 400, title="That is not an organization", text="Go back, and type its login.")
        address = settings.address
        manifest = read_manifest() | {
            "url": address,
            "hook_attributes": {"url": f"{address}/webhook"},
            "redirect_url": f"{address}/setup/callback",
            "callback_urls": [f"{address}/auth/callback"],
        }
        prefix = f"/organizations/{owner}" if owner else ""
        return page(
            "setup.html",
            posts_to=settings.github_url,
            action=f"{settings.github_url}{prefix}/settings/apps/new?state={self._state}",
            manifest=json.dumps(manifest),
            permissions=manifest["default_permissions"],
            owner=owner,
            token=self.token,
            address=address,
            reachable=is_reachable(address),
        )

    async def finish(self, request: web.Request) -> web.Response:
        services = self._services(request, "state", self._state)
        transport = services.transport
        try:
            url = transport.url("/app-manifests/{code}/conversions", code=request.query.get("code") or "none")
            created = (await transport.send("POST", url, None)).json()
        except GitHubError as error:
            text = f"{error}. Reload this page; if that fails too, delete the App on GitHub and start again."
            return page("message.html", 502, title="GitHub did not hand over the credentials", text=text)
        services.settings.save_credentials(
            {
                "app_id": str(created["id"]),
                "private_key": created["pem"],
                "webhook_secret": created["webhook_secret"],
                "client_id": created["client_id"],
                "client_secret": created["client_secret"],
            }
        )
        services.configure(services.settings.with_saved_credentials())
        await services.start_working()
        log.info("App created", slug=created["slug"])
        raise web.HTTPSeeOther(f"{created['html_url']}/installations/new")

    def _services(self, request: web.Request, parameter: str, expected: str) -> Services:
        services = request.app[SERVICES]
        if services.configured:
            raise web.HTTPNotFound
        if not secrets.compare_digest(ascii(request.query.get(parameter)), ascii(expected)):
            raise web.HTTPForbidden(
                text="Open the whole /setup link that `nax-app serve` printed when it last started.\n"
            )
        return services
