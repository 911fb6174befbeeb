"""Requests as one installation: its tokens, its rate limit and its share of connections."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from cachetools import LRUCache
from gidgethub.sansio import RateLimit

from nax_app.github.app import AppClient
from nax_app.github.errors import Ambiguous, Rejected, Unavailable, Uninstalled
from nax_app.github.payloads import Repository
from nax_app.github.slots import Slots
from nax_app.github.transport import JSON, RateLimited, Reply

_RENEW_BEFORE = timedelta(minutes=5)
_PERMISSIONS_HOLD_FOR = timedelta(minutes=1)
# GitHub allows 100 requests at once. Cosmetic requests get few of ours, and stop when the quota is nearly spent.
_AT_ONCE, _COSMETICS_AT_ONCE = 80, 10
_QUOTA_KEPT_FOR_DECISIONS = 100


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    expires_at: datetime
    repo_name: str | None  # what the repository was called when the token was made
    permissions: dict[str, str]
    made_at: datetime


class InstallationClient:
    def __init__(self, app: AppClient, installation_id: int) -> None:
        self.app, self.id = app, installation_id
        self.transport = app.transport
        self.quota: RateLimit | None = None
        self._paused_until: datetime | None = None
        self._cosmetics_paused_until: datetime | None = None
        self._tokens: LRUCache[int | None, Token] = LRUCache(2000)
        self._minting: LRUCache[int | None, asyncio.Lock] = LRUCache(2000)
        self._slots = Slots(_AT_ONCE)
        self._cosmetic_slots = Slots(_COSMETICS_AT_ONCE)

    async def token(self, repo_id: int | None) -> Token:
        """Return a token for only this repository or, given None, a token that can only list repositories."""
        async with self._minting.setdefault(repo_id, asyncio.Lock()):
            tokens = self._tokens  # a token that is being made when all are forgotten is forgotten with them
            token = tokens.get(repo_id)
            if token is None or token.expires_at - _RENEW_BEFORE <= self.transport.now():
                token = tokens[repo_id] = await self._mint(repo_id)
            return token

    def forget_token(self, repo_id: int | None, stale: Token | None = None) -> None:
        if stale is None or self._tokens.get(repo_id) is stale:
            self._tokens.pop(repo_id, None)

    def forget_tokens(self) -> None:
        self._tokens = LRUCache(self._tokens.maxsize)

    def may_be_outdated(self, token: Token, error: Rejected) -> bool:
        """A token keeps the permissions that it was made with, and only one replica hears that there are new ones."""
        lacks_permission = error.status == 403 and "not accessible by integration" in str(error)
        return lacks_permission and self.transport.now() - token.made_at >= _PERMISSIONS_HOLD_FOR

    def end_pauses(self) -> None:
        self._paused_until = self._cosmetics_paused_until = None

    async def send(
        self,
        method: str,
        url: str,
        token: Token,
        data: Any = None,
        *,
        accept: str = JSON,
        cosmetic: bool = False,
        send_by: datetime | None = None,
        most_bytes: int | None = None,
    ) -> Reply:
        async with AsyncExitStack() as held:
            if cosmetic:
                await held.enter_async_context(self._cosmetic_slots.one_for(token.repo_name))
            await held.enter_async_context(self._slots.one_for(token.repo_name))
            self._require_quota(cosmetic)
            if send_by and self.transport.now() > send_by:
                raise Unavailable("The request waited too long to be sent")
            try:
                reply = await self.transport.send(method, url, token.value, data, accept, most_bytes)
            except RateLimited as limited:
                # When many comments hit the limit on creating content, that must not hold up dispatches.
                if cosmetic and not limited.quota_is_spent:
                    self._cosmetics_paused_until = limited.retry_at
                else:
                    self._paused_until = limited.retry_at
                raise
        if reply.headers.get("x-ratelimit-resource", "core") == "core":
            self.quota = RateLimit.from_http(reply.headers) or self.quota
        return reply

    async def repositories(self) -> list[Repository]:
        self.forget_token(None)  # an older token may not cover what was just added
        token = await self.token(None)
        found: list[Repository] = []
        url: str | None = self.transport.url("/installation/repositories?per_page=100")
        while url:
            reply = await self.send("GET", url, token)
            found += map(Repository.model_validate, reply.json()["repositories"])
            url = reply.next_page
        return found

    def _require_quota(self, cosmetic: bool) -> None:
        now = self.transport.now()
        for until in (self._paused_until, self._cosmetics_paused_until if cosmetic else None):
            if until and until > now:
                raise Unavailable("The installation's rate limit was reached", until)
        quota = self.quota
        if cosmetic and quota and quota.remaining < _QUOTA_KEPT_FOR_DECISIONS and quota.reset_datetime > now:
            raise Unavailable("The rest of the quota is kept for decisions", quota.reset_datetime)

    async def _mint(self, repo_id: int | None) -> Token:
        self._require_quota(cosmetic=False)
        scope = {"repository_ids": [repo_id]} if repo_id else {"permissions": {"metadata": "read"}}
        try:
            reply = await self.app.request("POST", "/app/installations/{id}/access_tokens", scope, id=self.id)
        except RateLimited as limited:
            self._paused_until = limited.retry_at
            raise
        except Ambiguous as error:  # whatever the token was for has certainly not been sent
            raise Unavailable(str(error)) from None
        except Rejected as error:
            # A 422 also means too many requests, or a missing permission. Nothing may be dropped for those.
            is_removed = error.status == 422 and "does not exist or is not accessible" in str(error)
            kind = Uninstalled if error.status == 404 or is_removed else Unavailable
            raise kind(f"GitHub gave no token: {error}") from None
        made = reply.json()
        name = made["repositories"][0]["full_name"] if repo_id else None
        expires_at = datetime.fromisoformat(made["expires_at"])
        return Token(made["token"], expires_at, name, made.get("permissions", {}), self.transport.now())
