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
from nax_app.web.settings import CREDENTIALS_FILE, SettingsError

log = structlog.get_logger()

TOKEN_FILE = "setup-token"
_CREDENTIALS_BYTES = 4096
_WHERE_THE_LINK_IS = (
    "`nax-app serve` prints the current link each time it starts, and `docker logs` or `docker compose logs app` "
    "shows it too. Open the newest one, with all of its token."
)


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


def _why_unwritable(folder: Path) -> str | None:
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile(dir=folder) as trial:
            trial.write(bytes(_CREDENTIALS_BYTES))
            trial.flush()
            os.fsync(trial.fileno())
    except OSError as error:
        return f"The server cannot save credentials in `{folder}` ({error.strerror})."
    return None


def _organization_in(typed: str, github_url: str) -> str | None:
    """Return the login in `acme`, `@acme` or its address on GitHub, "" if nothing was typed, or else None."""
    address = rf"(?:https?://)?{re.escape(github_url.partition('://')[2])}/(?:orgs/|organizations/)?"
    found = re.fullmatch(
        rf"@?({LOGIN_PATTERN})/?|{address}({LOGIN_PATTERN})(?:[/?#].*)?|", typed.strip(), re.IGNORECASE
    )
    return found and (found[1] or found[2] or "")


def _is_same(given: str | None, expected: str) -> bool:
    return secrets.compare_digest(ascii(given), ascii(expected))


class Setup:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._pending = not services.settings.has_credentials
        self._starting = asyncio.Lock()
        self._finishing = asyncio.Lock()
        self._unsaved: dict[str, dict[str, Any]] = {}  # by code, because GitHub hands the credentials over only once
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
        if self._services.configured:
            return _already_set_up()
        if not _is_same(request.query.get("token", "").strip(), self.token):
            return page("message.html", 403, title="This is not the current set-up link", text=_WHERE_THE_LINK_IS)
        settings = self._services.settings
        if problem := _why_unwritable(settings.data_dir):
            return _unwritable(f"{problem} Make that folder writable, or set `NAX_DATA_DIR`, and reload this page.")
        public = request.query.get("visibility") == "public"
        typed = request.query.get("organization", "")
        owner = _organization_in(typed, settings.github_url)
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
            400 if owner is None else 200,
            posts_to=settings.github_url,
            action=f"{settings.github_url}{prefix}/settings/apps/new?state={self._state(public)}",
            manifest=json.dumps(manifest),
            permissions=manifest["default_permissions"],
            chosen="organization" in request.query and "again" not in request.query and owner is not None,
            typed=typed,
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
        async with self._finishing:  # a reload waits, because GitHub would refuse the code a second time
            if self._services.configured:
                return _already_set_up(" If you have created a second App, as in another tab, delete it on GitHub.")
            if not public and not _is_same(state, self._state(public=False)):
                text = (
                    f"The server cannot use the new App, so delete it on GitHub and start again. {_WHERE_THE_LINK_IS}"
                )
                return page("message.html", 403, title="This set-up began with another link", text=text)
            return await self._save_app(request.query.get("code") or "none", public)

    async def _save_app(self, code: str, public: bool) -> web.Response:
        settings, transport = self._services.settings, self._services.transport
        if code not in self._unsaved:
            if problem := _why_unwritable(settings.data_dir):
                advice = "GitHub keeps them for an hour. Make that folder writable, and reload this page."
                return _unwritable(f"{problem} {advice}")
            try:
                url = transport.url("/app-manifests/{code}/conversions", code=code)
                self._unsaved[code] = (await transport.send("POST", url, None)).json()
            except GitHubError as error:
                text = f"{error}. Reload this page; if that fails too, delete the App on GitHub and start again."
                return page("message.html", 502, title="GitHub did not hand over the credentials", text=text)
        created = self._unsaved[code]
        saved = {
            "app_id": str(created["id"]),
            "private_key": created["pem"],
            "webhook_secret": created["webhook_secret"],
            "client_id": created["client_id"],
            "client_secret": created["client_secret"],
        }
        if public:  # by id, because a login that its owner gives up can be taken by anyone
            saved["allowed_owners"] = f"id:{created['owner']['id']}"
        install = f"{created['html_url']}/installations/new"
        try:
            settings.save_credentials(saved)
        except OSError as error:
            log.warning("the App's credentials are not saved yet", slug=created["slug"], cause=error.strerror)
            return page(
                "setup_unsaved.html",
                503,
                path=settings.data_dir / CREDENTIALS_FILE,
                cause=error.strerror,
                credentials=json.dumps(saved, indent=2),
                install=install,
            )
        del self._unsaved[code]
        log.info("App created", slug=created["slug"], public=public)
        (settings.data_dir / TOKEN_FILE).unlink(missing_ok=True)
        await self._start_if_saved()
        raise web.HTTPSeeOther(install)

    async def _start_if_saved(self) -> None:
        services = self._services
        async with self._starting:
            with suppress(OSError):  # /setup says what is wrong with the folder
                if not services.configured and (settings := services.settings.with_saved_credentials()).has_credentials:
                    services.configure(settings)
            if services.configured and self._pending:
                await services.start_working()  # if the database is down, the next request tries again
                self._pending = False

    def _state(self, public: bool) -> str:
        """This goes through GitHub and back, so it is not the token. It also tells which kind of App was chosen."""
        return hmac.new(self.token.encode(), b"public" if public else b"private", "sha256").hexdigest()


def _already_set_up(advice: str = "") -> web.Response:
    text = "This server has its GitHub App. `nax-app doctor` shows whether it is installed, and where to install it."
    inbox = ("Open the inbox", "/approvals")
    return page("message.html", 404, title="Set-up is finished", text=text + advice, link=inbox)


def _unwritable(text: str) -> web.Response:
    return page("message.html", 503, title="The data folder cannot be written", text=text)
