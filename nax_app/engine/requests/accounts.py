"""Who is signed in, and what they can see. Answers never rely on this: their access is checked live."""

import asyncio
import base64
import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from cachetools import TTLCache
from cryptography.fernet import Fernet, InvalidToken

from nax_app.core.rules.policy import Viewer
from nax_app.core.state.values import Person, Role
from nax_app.engine.context import Engine
from nax_app.github import access
from nax_app.github.errors import GitHubError
from nax_app.github.users import Grant, SignInFailed, UserClient
from nax_app.store import asks, repos, sign_ins
from nax_app.store.repos import Repo

T = TypeVar("T")

SESSION_PREFIX = "nax_"
SESSION_LENGTH = timedelta(days=30)
_REMEMBER_SECONDS = 50  # losing access has to take effect within a minute
_RENEW_BEFORE = timedelta(minutes=5)


@dataclass(frozen=True)
class Account:
    person: Person
    token: str = field(repr=False)


class Accounts:
    def __init__(self, engine: Engine, users: UserClient) -> None:
        self._engine, self.users = engine, users
        self._recent: TTLCache[tuple[object, ...], Any] = TTLCache(
            20_000, _REMEMBER_SECONDS, lambda: engine.now().timestamp()
        )
        engine.timed_caches.append(self._recent)
        self._renewing = asyncio.Lock()

    async def open_session(self, grant: Grant) -> tuple[str, Person]:
        """Return the new session's key, which is all that a browser or the CLI holds. The server keeps no copy."""
        person = await self.users.owner_of(grant.token)
        await self._engine.db.write(sign_ins.update_login, person)
        key = SESSION_PREFIX + secrets.token_urlsafe(32)
        await self._store(key, grant)
        return key, person

    async def close_session(self, key: str) -> None:
        """End the session. This also accepts a user token, which it revokes."""
        async with self._renewing:  # or a renewal under way would store the session again
            grant = await self._stored(key) if key.startswith(SESSION_PREFIX) else Grant(token=key)
            await self._engine.db.write(sign_ins.remove_session, key_hash(key))
        if grant:
            self._recent.pop(("owner", grant.token), None)
            await self.users.revoke(grant.token)

    async def account(self, credential: str, *, fresh: bool = False) -> Account:
        """Return the account for a session's key or a user token of this App, or raise `SignInFailed`."""
        token = await self._token_of(credential) if credential.startswith(SESSION_PREFIX) else credential
        return Account(await self._recall(("owner", token), lambda: self.users.owner_of(token), fresh), token)

    async def viewer(self, account: Account) -> Viewer:
        roles = await self._recall(("roles", account.token), lambda: self.users.roles(account.token))
        return await self._with_teams(account, roles)

    async def viewer_in(self, account: Account, repo: Repo, *, fresh: bool = False) -> Viewer | None:
        """Return the person as a viewer of the repository, or None if they cannot read it."""
        role = await self._recall(
            ("role", account.token, repo.id), lambda: self.users.role(account.token, repo.id), fresh
        )
        if role == Role.NONE and fresh:
            self._recent.pop(("roles", account.token), None)
        return None if role == Role.NONE else await self._with_teams(account, {repo.id: role})

    async def _with_teams(self, account: Account, roles: dict[int, Role]) -> Viewer:
        """Look up the person in each team that an open ask names, once for each team however many asks name it."""
        engine, person = self._engine, account.person

        async def is_member(team: str, repo_id: int) -> bool:
            repo = await engine.db.read(repos.get, repo_id)
            return repo.active and await access.is_member(engine.api(repo), team, person.login)

        teams = []
        for team, repo_id in (await engine.db.read(asks.teams_asked, list(roles))).items():
            with suppress(GitHubError):  # its steps are then not listed as theirs, and can still be answered
                if await self._recall(("team", person.id, team), partial(is_member, team, repo_id)):
                    teams.append(team)
        return Viewer(person, roles, frozenset(teams))

    async def _recall(self, key: tuple[object, ...], ask: Callable[[], Awaitable[T]], fresh: bool = False) -> T:
        answer: T | None = self._recent.pop(key, None) if fresh else self._recent.get(key)
        if fresh or answer is None:
            answer = self._recent[key] = await ask()
        return answer

    async def _token_of(self, key: str) -> str:
        grant = await self._stored(key)
        if grant and self._is_due(grant):
            async with self._renewing:  # a refresh token works once
                grant = await self._renewed(key)
        if grant is None:
            raise SignInFailed("The session has ended.")
        return grant.token

    async def _renewed(self, key: str) -> Grant | None:
        grant = await self._stored(key)
        if grant is None or not self._is_due(grant):
            return grant
        try:
            grant = await self.users.grant_for(grant_type="refresh_token", refresh_token=grant.refresh_token or "")
        except SignInFailed:
            return await self._stored(key)  # another replica may have been quicker
        await self._store(key, grant)
        return grant

    def _is_due(self, grant: Grant) -> bool:
        return bool(grant.refresh_token and grant.expires_at and grant.expires_at - _RENEW_BEFORE <= self._engine.now())

    async def _store(self, key: str, grant: Grant) -> None:
        sealed = _cipher(key).encrypt(grant.model_dump_json().encode()).decode()
        await self._engine.db.write(sign_ins.save_session, key_hash(key), sealed, self._engine.now() + SESSION_LENGTH)

    async def _stored(self, key: str) -> Grant | None:
        sealed = await self._engine.db.read(sign_ins.find_session, key_hash(key), self._engine.now())
        try:
            return Grant.model_validate_json(_cipher(key).decrypt(sealed)) if sealed else None
        except InvalidToken:
            return None


def key_hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _cipher(key: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(key.encode(), b"session cipher", "sha256")))
