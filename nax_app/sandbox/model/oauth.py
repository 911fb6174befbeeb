"""People's tokens, and the codes that they are traded for."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from nax_app.sandbox.model.accounts import User
from nax_app.sandbox.model.apps import App, Installation, Token, allows

if TYPE_CHECKING:
    from nax_app.sandbox.github import Sandbox
    from nax_app.sandbox.model.repos import Repo

CODE_LIFETIME = timedelta(minutes=10)
DEVICE_CODE_LIFETIME = timedelta(minutes=15)
USER_TOKEN_LIFETIME = timedelta(hours=8)
REFRESH_TOKEN_LIFETIME = timedelta(days=184)
PERSONAL_TOKEN_LIFETIME = timedelta(days=366)


@dataclass(eq=False, kw_only=True)
class UserToken(Token):
    """Reaches what both the person and the App do. Here it only reads."""

    id: int
    app: App | None
    """None for a personal token."""
    created_at: datetime
    refresh_token: str = field(default_factory=lambda: "ghr_" + secrets.token_hex(38), repr=False)

    @property
    def installations(self) -> list[Installation]:
        return [
            each
            for each in self.actor.github.installations.values()
            if each.app is self.app and (each.account is self.actor or self.repos_in(each))
        ]

    def repos_in(self, installation: Installation) -> list[Repo]:
        return [repo for repo in installation.repos if repo.is_collaborator(self.actor)]

    def reaches(self, repo: Repo) -> bool:
        if self.app is None:
            return repo.is_collaborator(self.actor)
        return any(repo in self.repos_in(each) for each in self.installations if not each.suspended_at)

    def may(self, name: str, level: str) -> bool:
        return level == "read" and (self.app is None or allows(self.app.permissions, name, level))


@dataclass
class WebCode:
    app: App
    user: User
    redirect_uri: str
    expires_at: datetime


@dataclass
class Device:
    app: App
    user_code: str
    expires_at: datetime
    interval: int
    polled_at: datetime | None = None
    user: User | None = None
    denied: bool = False


class OAuth:
    def __init__(self, github: Sandbox) -> None:
        self._github = github
        self.codes: dict[str, WebCode] = {}
        self.devices: dict[str, Device] = {}
        self.renewable: dict[str, UserToken] = {}
        """By refresh token."""

    def issue_code(self, app: App, user: User, redirect_uri: str) -> str:
        code = secrets.token_hex(10)
        self.codes[code] = WebCode(app, user, redirect_uri, self._github.clock.now() + CODE_LIFETIME)
        return code

    def issue_device_code(self, app: App) -> str:
        github, code = self._github, secrets.token_hex(20)
        user_code = f"{secrets.token_hex(2)}-{secrets.token_hex(2)}".upper()
        self.devices[code] = Device(app, user_code, github.clock.now() + DEVICE_CODE_LIFETIME, github.device_interval)
        return code

    def waiting_device(self, user_code: str | None) -> Device:
        """The one that shows this code, or else the newest."""
        for device in reversed(self.devices.values()):
            is_open = not (device.user or device.denied) and self._github.clock.now() < device.expires_at
            if is_open and (user_code is None or user_code.strip().upper() == device.user_code):
                return device
        raise LookupError("No device is waiting with that code.")

    def issue_token(self, user: User, app: App | None) -> UserToken:
        github, now = self._github, self._github.clock.stamp()
        prefix, lifetime = ("ghu_", USER_TOKEN_LIFETIME) if app else ("ghp_", PERSONAL_TOKEN_LIFETIME)
        value = prefix + secrets.token_hex(18)
        token = UserToken(value, user, {}, now + lifetime, None, id=github.next_id(), app=app, created_at=now)
        github.tokens[value] = token
        if app:
            self.renewable[token.refresh_token] = token
        return token

    def revoke(self, token: UserToken) -> None:
        del self._github.tokens[token.value]
        self.renewable.pop(token.refresh_token, None)
