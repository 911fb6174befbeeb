"""The sandbox itself: GitHub's state, its switches and the server that shows them."""

from __future__ import annotations

import itertools
import re
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from aiohttp import web

from nax_app.sandbox.api.gateway import Gateway
from nax_app.sandbox.clock import Clock
from nax_app.sandbox.faults import QUICK_FAULTS, Fault, Faults, Hooks, Match
from nax_app.sandbox.keys import rsa_key
from nax_app.sandbox.model.accounts import SOMEONE, Team, User
from nax_app.sandbox.model.actions import WorkflowRun
from nax_app.sandbox.model.apps import App, Installation, Token
from nax_app.sandbox.model.git import Changes
from nax_app.sandbox.model.oauth import OAuth
from nax_app.sandbox.model.oidc import OidcKeys
from nax_app.sandbox.model.projects import Project
from nax_app.sandbox.model.repos import Repo
from nax_app.sandbox.traffic import Quotas, Request
from nax_app.sandbox.webhooks import Webhooks

HOST = "127.0.0.1"
# GitHub's ids for issues, comments and runs no longer fit in 32 bits.
LARGE_ID_OFFSET = 5_000_000_000


class Sandbox:
    """Use it as `async with Sandbox() as github`, and call its verbs on the event loop's thread.

    A verb does what it is told: only requests over HTTP are checked for access.
    """

    url: str
    folder: Path

    def __init__(self, port: int = 0, *, frozen: bool = False) -> None:
        self.clock = Clock(frozen=frozen)
        self.started_at = self.clock.stamp()
        self.webhooks = Webhooks(self.clock)

        self.delay = 0.0
        self.read_lag = 0.0
        self.quota = 5000
        self.concurrency_limit = 100
        self.most_objects_a_query: int | None = None
        """GitHub refuses a GraphQL query that costs too much, and does not say where that limit lies."""
        self.limit_seconds = 60
        self.token_lifetime = timedelta(hours=1)
        self.returns_run_details = True
        self.enterprise_server = False
        """Dispatch as Enterprise Server 3.20 does. The sandbox's addresses always have that server's layout."""
        self.oidc_slug: str | None = None
        """An enterprise's slug, which ends the issuer's address but is no part of the keys' address."""
        self.device_interval = 5
        self.on_rerun: Callable[[WorkflowRun], object] | None = None
        self.on_dispatch: Callable[[WorkflowRun], object] | None = None

        self.requests: list[Request] = []
        self.unknown_routes: list[str] = []
        self.most_concurrent_requests = 0
        self.crashes: list[Exception] = []
        """What a route or a hook raised. Leaving the sandbox raises the first, lest it pass for a 500."""

        self.apps: list[App] = []
        self.installations: dict[int, Installation] = {}
        self.repos: dict[int, Repo] = {}
        self.repo_names: dict[str, int] = {}
        """Present and former names, in lower case."""
        self.accounts: dict[str, User] = {}
        self.projects: list[Project] = []
        self.teams: dict[str, Team] = {}
        self.tokens: dict[str, Token] = {}
        self.downloads: dict[str, tuple[datetime, bytes]] = {}  # by signature, with when it expires
        self.manifest_codes: dict[str, App] = {}
        self.oauth = OAuth(self)
        self.oidc_keys = OidcKeys()
        self.quotas = Quotas()
        self.faults = Faults()
        self.hooks_before = Hooks()
        self.hooks_after = Hooks()

        self._port = port
        self._ids = itertools.count(1001)
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as cleanup:
            listener = cleanup.enter_context(socket.create_server((HOST, self._port)))
            self.url = f"http://{HOST}:{listener.getsockname()[1]}"
            self.folder = Path(tempfile.mkdtemp(prefix="nax-sandbox-"))
            cleanup.callback(self._remove_repos)
            self.webhooks.open()
            cleanup.push_async_callback(self.webhooks.close)
            runner = web.AppRunner(Gateway(self).application(), access_log=None, shutdown_timeout=1)
            await runner.setup()
            cleanup.push_async_callback(runner.cleanup)
            await web.SockSite(runner, listener, backlog=1024).start()
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._cleanup.aclose()
        if self.crashes:
            raise self.crashes[0]

    def _remove_repos(self) -> None:
        for repo in self.repos.values():
            repo.git.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def api_url(self) -> str:
        return self.url + "/api/v3"

    @property
    def graphql_url(self) -> str:
        return self.url + "/api/graphql"

    @property
    def oidc_url(self) -> str:
        return self.url + "/_services/token"

    @property
    def oidc_issuer(self) -> str:
        return f"{self.oidc_url}/{self.oidc_slug}" if self.oidc_slug else self.oidc_url

    def next_id(self) -> int:
        return next(self._ids)

    def next_large_id(self) -> int:
        return LARGE_ID_OFFSET + self.next_id()

    def visible_at(self) -> float:
        """When reads will show what is written now."""
        return self.clock.epoch() + self.read_lag if self.read_lag else 0.0

    # Accounts

    def user(self, login: str | User) -> User:
        """The account of that name: a person or, if it ends in `[bot]`, a bot, made on first use."""
        if isinstance(login, User):
            return login
        if login.lower() not in self.accounts:
            is_bot = login.endswith("[bot]")
            self.accounts[login.lower()] = User(self, self.next_id(), login, "Bot" if is_bot else "User")
        return self.accounts[login.lower()]

    def owner(self, login: str) -> User:
        """The account of that name: an organization, unless it is already known as a person."""
        if login.lower() not in self.accounts:
            self.accounts[login.lower()] = User(self, self.next_id(), login, "Organization")
        return self.accounts[login.lower()]

    def team(self, name: str, members: Iterable[str] = (), pending: Iterable[str] = ()) -> Team:
        """The team `org/slug`, made on first use, with these people added."""
        organization, slug = name.split("/")
        if name.lower() not in self.teams:
            self.teams[name.lower()] = Team(self.next_id(), self.owner(organization), slug, set(), set())
        team = self.teams[name.lower()]
        team.members.update(self.user(login).login for login in members)
        team.pending.update(self.user(login).login for login in pending)
        return team

    def project(self, owner: str, number: int, statuses: Iterable[str]) -> Project:
        self.projects.append(Project(self.next_id(), self.owner(owner).login, number, list(statuses)))
        return self.projects[-1]

    # Repositories

    def create_repo(
        self, full_name: str, files: Changes | None = None, private: bool = True, *, empty: bool = False
    ) -> Repo:
        owner, name = full_name.split("/")
        repo = self.add_repo(Repo(self, self.owner(owner), name, private=private))
        if not empty:
            repo.push(files or {"README.md": f"# {name}\n"}, message="Initial commit")
        for installation in self.installations.values():
            if installation.covers_all and installation.account is repo.owner:
                installation.add(repo)
        repo.announce("repository", "created", SOMEONE)
        return repo

    def add_repo(self, repo: Repo) -> Repo:
        self.repos[repo.id] = repo
        self.repo_names[repo.full_name.lower()] = repo.id
        return repo

    def find_repo(self, full_name: str) -> Repo | None:
        return self.repos.get(self.repo_names.get(full_name.lower(), 0))

    # Apps

    def register_app(
        self,
        owner: str = "acme",
        permissions: Mapping[str, str] | None = None,
        events: Iterable[str] = (),
        name: str = "nax-app",
        webhook_url: str | None = None,
    ) -> App:
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
        app = App(
            id=self.next_id(),
            name=name,
            slug=slug,
            owner=self.owner(owner),
            bot=self.user(f"{slug}[bot]"),
            permissions={"metadata": "read", **(permissions or {})},
            events=list(events),
            created_at=self.clock.stamp(),
            key=rsa_key(f"app-{len(self.apps)}"),
            webhook_url=webhook_url,
        )
        self.apps.append(app)
        return app

    def install(
        self,
        owner: str = "acme",
        repos: Iterable[Repo] | None = None,
        app: App | None = None,
        by: str | User = SOMEONE,
    ) -> Installation:
        """Install `app` (the newest by default) on `repos` (by default all, present and future)."""
        app, account = app or self.apps[-1], self.owner(owner)
        owned = [repo for repo in self.repos.values() if repo.owner is account]
        installation = Installation(
            github=self,
            id=self.next_id(),
            app=app,
            account=account,
            repos=owned if repos is None else list(repos),
            covers_all=repos is None,
            permissions=dict(app.permissions),
            created_at=self.clock.stamp(),
        )
        self.installations[installation.id] = installation
        installation.announce("created", by)
        return installation

    # Signing in

    def user_token(self, login: str, app: App | None = None) -> str:
        """What signing in to `app` (the newest by default) would give."""
        return self.oauth.issue_token(self.user(login), app or self.apps[-1]).value

    def personal_token(self, login: str) -> str:
        return self.oauth.issue_token(self.user(login), None).value

    def approve_device(self, login: str, user_code: str | None = None) -> None:
        """Let in the device that shows this code, by default the newest."""
        self.oauth.waiting_device(user_code).user = self.user(login)

    def deny_device(self, user_code: str | None = None) -> None:
        self.oauth.waiting_device(user_code).denied = True

    # Faults

    def fail(
        self,
        method: str,
        pattern: str,
        fault: Fault = Fault.ERROR_BEFORE,
        times: int | None = 1,
        installation: Installation | int | None = None,
    ) -> None:
        """Spoil the next requests whose path holds `pattern`; with `times=None`, all until `heal`."""
        self.faults.add(Match(method, pattern, installation), fault, times)

    def fail_randomly(self, rate: float = 0.1, seed: int = 1, faults: Iterable[Fault] = QUICK_FAULTS) -> None:
        self.faults.randomize(rate, seed, faults)

    def heal(self) -> None:
        self.faults.clear()

    def before(self, method: str, pattern: str, callback: Callable[[], object]) -> None:
        """Call back once, just before a matching request takes effect."""
        self.hooks_before.add(Match(method, pattern), callback)

    def after(self, method: str, pattern: str, callback: Callable[[], object]) -> None:
        """Call back once, between a matching request's effect and its answer."""
        self.hooks_after.add(Match(method, pattern), callback)

    def expire_tokens(self) -> None:
        """End every installation token before its time."""
        for token in self.tokens.values():
            if token.installation:
                token.expires_at = self.clock.stamp()

    def rotate_oidc_key(self, keep_old: bool = True) -> None:
        self.oidc_keys.rotate(keep_old)
