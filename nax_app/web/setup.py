"""/setup creates the GitHub App from `app.yml` and saves its credentials. It is gone once there are any.

Replicas that share a data folder are set up together: they take the link's token from it, and later the credentials.
"""

import asyncio
import hmac
import ipaddress
import json
import os
import re
import secrets
import tempfile
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

import structlog
import yaml
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from nax_app.core.flows.names import LOGIN_PATTERN
from nax_app.github.errors import GitHubError
from nax_app.web.pages import page
from nax_app.web.services import Services
from nax_app.web.settings import SettingsError

log = structlog.get_logger()

TOKEN_FILE = "setup-token"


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


def _shared_token(folder: Path) -> str:
    """Writing it also proves that the credentials can be saved, before GitHub hands them over for the only time."""
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(24))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, folder / TOKEN_FILE)  # of replicas that start together, only the first succeeds
        token = (folder / TOKEN_FILE).read_text().strip()
    except OSError as error:
        raise SettingsError(
            f"NAX_DATA_DIR: /setup cannot save credentials in {folder} ({error.strerror}). Name a writable folder."
        ) from None
    if not token:
        raise SettingsError(f"{folder / TOKEN_FILE} is empty. Delete it, and start again.")
    return token


def _is_same(given: str | None, expected: str) -> bool:
    return secrets.compare_digest(ascii(given), ascii(expected))


class Setup:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._pending = not services.settings.has_credentials
        self._starting = asyncio.Lock()
        self.token = ""
        self.routes = [web.get("/setup", self.begin), web.get("/setup/callback", self.finish)]

    def open(self) -> None:
        if self._pending:
            self.token = _shared_token(self._services.settings.data_dir)

    @web.middleware
    async def notice_credentials(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Any request, such as a health check, starts a replica whose credentials another one has saved."""
        if self._pending:
            await self._start_if_saved()
        return await handler(request)

    async def begin(self, request: web.Request) -> web.Response:
        self._require(_is_same(request.query.get("token"), self.token))
        settings = self._services.settings
        public = request.query.get("visibility") == "public"
        owner = request.query.get("organization", "").strip().removeprefix("@")
        if owner and not re.fullmatch(LOGIN_PATTERN, owner):
            return page("message.html", 400, title="That is not an organization", text="Go back, and type its login.")
        address = settings.address
        manifest = read_manifest() | {
            "public": public,
            "url": address,
            "hook_attributes": {"url": f"{address}/webhook"},
            "redirect_url": f"{address}/setup/callback",
            "callback_urls": [f"{address}/auth/callback"],
        }
        prefix = f"/organizations/{owner}" if owner else ""
        return page(
            "setup.html",
            posts_to=settings.github_url,
            action=f"{settings.github_url}{prefix}/settings/apps/new?state={self._state(public)}",
            manifest=json.dumps(manifest),
            permissions=manifest["default_permissions"],
            chosen="organization" in request.query,
            owner=owner,
            public=public,
            allowed_owners=settings.allowed_owners.replace(",", " ").split(),
            token=self.token,
            address=address,
            reachable=is_reachable(address),
        )

    async def finish(self, request: web.Request) -> web.Response:
        state = request.query.get("state")
        public = _is_same(state, self._state(public=True))
        self._require(public or _is_same(state, self._state(public=False)))
        settings, transport = self._services.settings, self._services.transport
        try:
            url = transport.url("/app-manifests/{code}/conversions", code=request.query.get("code") or "none")
            created = (await transport.send("POST", url, None)).json()
        except GitHubError as error:
            text = f"{error}. Reload this page; if that fails too, delete the App on GitHub and start again."
            return page("message.html", 502, title="GitHub did not hand over the credentials", text=text)
        saved = {
            "app_id": str(created["id"]),
            "private_key": created["pem"],
            "webhook_secret": created["webhook_secret"],
            "client_id": created["client_id"],
            "client_secret": created["client_secret"],
        }
        if public:  # by id, because a login that its owner gives up can be taken by anyone
            saved["allowed_owners"] = f"id:{created['owner']['id']}"
        settings.save_credentials(saved)
        log.info("App created", slug=created["slug"], public=public)
        (settings.data_dir / TOKEN_FILE).unlink(missing_ok=True)
        await self._start_if_saved()
        raise web.HTTPSeeOther(f"{created['html_url']}/installations/new")

    async def _start_if_saved(self) -> None:
        services = self._services
        async with self._starting:
            if not services.configured and (settings := services.settings.with_saved_credentials()).has_credentials:
                services.configure(settings)
            if services.configured and self._pending:
                await services.start_working()  # if the database is down, the next request tries again
                self._pending = False

    def _state(self, public: bool) -> str:
        """This goes through GitHub and back, so it is not the token. It also tells which kind of App was chosen."""
        return hmac.new(self.token.encode(), b"public" if public else b"private", "sha256").hexdigest()

    def _require(self, has_the_secret: bool) -> None:
        if self._services.configured:
            raise web.HTTPNotFound
        if not has_the_secret:
            raise web.HTTPForbidden(text="Open the whole /setup link that `nax-app serve` printed.\n")
