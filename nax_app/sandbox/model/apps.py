"""GitHub Apps, their installations and their tokens."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from nax_app.sandbox import shapes
from nax_app.sandbox.keys import pem_of
from nax_app.sandbox.model.accounts import SOMEONE, User

if TYPE_CHECKING:
    from nax_app.sandbox.github import Sandbox
    from nax_app.sandbox.model.actions import WorkflowRun
    from nax_app.sandbox.model.jobs import Job
    from nax_app.sandbox.model.repos import Repo

PERMISSION_FOR_EVENT = {
    "deployment_protection_rule": "deployments",
    "issue_comment": "issues",
    "issues": "issues",
    "pull_request": "pull_requests",
    "pull_request_review": "pull_requests",
    "repository": "metadata",
    "workflow_run": "actions",
}
_LEVELS = ("none", "read", "write", "admin")


def allows(permissions: Mapping[str, str], name: str, level: str) -> bool:
    return level in _LEVELS and _LEVELS.index(permissions.get(name, "none")) >= _LEVELS.index(level)


@dataclass(eq=False)
class App:
    id: int
    name: str
    slug: str
    owner: User
    bot: User
    permissions: dict[str, str]
    events: list[str]
    created_at: datetime
    key: RSAPrivateKey = field(repr=False)
    webhook_url: str | None = None
    webhook_secret: str = field(default_factory=lambda: secrets.token_hex(20), repr=False)
    client_id: str = field(default_factory=lambda: "Iv23li" + secrets.token_hex(7))
    client_secret: str = field(default_factory=lambda: secrets.token_hex(20), repr=False)
    callback_urls: list[str] = field(default_factory=list)
    """With none, sign-in may return to any address, where GitHub would allow none."""
    device_flow: bool = True
    public: bool = True
    """An App made from a manifest is private unless the manifest says otherwise."""

    def admits(self, user: User) -> bool:
        """Return whether the user may sign in. Access to a repository does not make anyone a member."""
        return self.public or user is self.owner or user in self.owner.members

    @property
    def pem(self) -> str:
        return pem_of(self.key)


@dataclass(eq=False)
class Installation:
    github: Sandbox = field(repr=False)
    id: int
    app: App
    account: User
    repos: list[Repo]
    covers_all: bool
    permissions: dict[str, str]
    created_at: datetime
    suspended_at: datetime | None = None
    suspended_by: User | None = None

    @property
    def is_installed(self) -> bool:
        return self.id in self.github.installations

    def hears(self, event: str, repo: Repo) -> bool:
        return (
            self.suspended_at is None
            and event in self.app.events
            and allows(self.permissions, PERMISSION_FOR_EVENT[event], "read")
            and repo in self.repos
        )

    def add(self, repo: Repo, by: str | User = SOMEONE) -> None:
        self.repos.append(repo)
        self._announce_repos("added", repo, by)

    def remove(self, repo: Repo, by: str | User = SOMEONE) -> None:
        self.repos.remove(repo)
        self._announce_repos("removed", repo, by)

    def suspend(self, by: str | User = SOMEONE) -> None:
        self.suspended_at, self.suspended_by = self.github.clock.stamp(), self.github.user(by)
        self.announce("suspend", by)

    def unsuspend(self, by: str | User = SOMEONE) -> None:
        self.suspended_at = self.suspended_by = None
        self.announce("unsuspend", by)

    def accept_permissions(self, by: str | User = SOMEONE) -> None:
        """Grant what the App now asks for. Earlier tokens do not gain it."""
        self.permissions = dict(self.app.permissions)
        self.announce("new_permissions_accepted", by)

    def uninstall(self, by: str | User = SOMEONE) -> None:
        del self.github.installations[self.id]
        self.announce("deleted", by)

    def issue_token(self, repos: list[Repo] | None = None, permissions: Mapping[str, str] | None = None) -> Token:
        # GitHub's are about this long and hold dots, which a careless redaction pattern stops at.
        value = f"ghs_{self.app.id}_" + ".".join(secrets.token_urlsafe(size) for size in (27, 290, 64))
        token = Token(
            value,
            self.app.bot,
            {"metadata": "read", **(permissions or self.permissions)},
            self.github.clock.stamp() + self.github.token_lifetime,
            repos,
            installation=self,
        )
        self.github.tokens[value] = token
        return token

    def announce(self, action: str, by: str | User) -> None:
        listed = action in ("created", "deleted")
        details = {"repositories": [shapes.repo_summary(repo) for repo in self.repos]} if listed else {}
        self._send("installation", action, by, details)

    def _announce_repos(self, action: str, repo: Repo, by: str | User) -> None:
        details = {
            "repository_selection": "all" if self.covers_all else "selected",
            "repositories_added": [],
            "repositories_removed": [],
            f"repositories_{action}": [shapes.repo_summary(repo)],
            "requester": None,
        }
        self._send("installation_repositories", action, by, details)

    def _send(self, event: str, action: str, by: str | User, details: Mapping[str, Any]) -> None:
        payload = {
            "action": action,
            "installation": shapes.installation(self),
            **details,
            "sender": shapes.user(self.github.user(by)),
        }
        self.github.webhooks.queue(self.app, event, payload)


@dataclass(eq=False)
class Token:
    """An installation's token, or a job's `GITHUB_TOKEN`."""

    value: str = field(repr=False)
    actor: User
    permissions: dict[str, str]
    expires_at: datetime
    repos: list[Repo] | None
    """None if it is not narrowed."""
    installation: Installation | None = None
    run: WorkflowRun | None = None
    job: Job | None = None

    def is_live(self, now: datetime) -> bool:
        return now < self.expires_at and (self.installation is None or self.installation.is_installed)

    def reaches(self, repo: Repo) -> bool:
        in_installation = self.installation is None or repo in self.installation.repos
        return in_installation and (self.repos is None or repo in self.repos)

    def may(self, name: str, level: str) -> bool:
        still_granted = self.installation is None or allows(self.installation.permissions, name, level)
        return still_granted and allows(self.permissions, name, level)
