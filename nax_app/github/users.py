"""The App's OAuth, and what a person's own token can see."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel
from yarl import URL

from nax_app.core.state.values import Person, Role
from nax_app.github.errors import GitHubError, Rejected
from nax_app.github.payloads import User
from nax_app.github.transport import Reply, Transport

_ROLES = {"admin": Role.ADMIN, "maintain": Role.MAINTAIN, "push": Role.WRITE, "triage": Role.TRIAGE}


class SignInFailed(Exception):
    """The token, code or session is invalid. The person has to sign in again."""


class Grant(BaseModel):
    token: str
    refresh_token: str | None = None
    expires_at: datetime | None = None


@dataclass(frozen=True)
class UserClient:
    transport: Transport
    github_url: str
    client_id: str
    client_secret: str = field(repr=False)

    def authorize_url(self, redirect_uri: str, state: str) -> str:
        query = {"client_id": self.client_id, "redirect_uri": redirect_uri, "state": state}
        return str(URL(f"{self.github_url}/login/oauth/authorize").with_query(query))

    async def grant_for(self, **proof: str) -> Grant:
        """Trades a code, or a refresh token, for a token."""
        data = {"client_id": self.client_id, "client_secret": self.client_secret, **proof}
        url = f"{self.github_url}/login/oauth/access_token"
        answer = (await self.transport.send("POST", url, None, data, "application/json")).json()
        if "access_token" not in answer:  # its errors come as 200
            raise SignInFailed(answer.get("error_description") or "GitHub gave no token.")
        lasts = answer.get("expires_in")
        expires_at = self.transport.now() + timedelta(seconds=int(lasts)) if lasts else None
        return Grant(token=answer["access_token"], refresh_token=answer.get("refresh_token"), expires_at=expires_at)

    async def owner_of(self, token: str) -> Person:
        """Accept only a token that was issued to this App, as another app could replay one that it was given."""
        try:
            reply = await self._about_token("POST", token)
        except Rejected as error:
            if error.status not in (404, 422):
                raise
            raise SignInFailed("The token has expired, or was not issued to this App.") from None
        return User.model_validate(reply.json()["user"]).person

    async def revoke(self, token: str) -> None:
        with suppress(GitHubError):  # the only copy is being deleted, and it expires within hours
            await self._about_token("DELETE", token)

    async def roles(self, token: str) -> dict[int, Role]:
        """Return the person's role, by repository id, in the App's repositories to which they were given access."""
        found: dict[int, Role] = {}
        async for installation in self._items(token, "/user/installations", "installations"):
            if not installation.get("suspended_at"):
                async for repo in self._items(
                    token, f"/user/installations/{int(installation['id'])}/repositories", "repositories"
                ):
                    found[repo["id"]] = _role_in(repo)
        return found

    async def role(self, token: str, repo_id: int) -> Role:
        """Return the person's role, even in a public repository, which anyone can read without being given access."""
        try:
            repo = (await self._get(token, self.transport.url("/repositories/{id}", id=repo_id))).json()
        except Rejected:
            return Role.NONE
        return _role_in(repo)

    async def _items(self, token: str, path: str, key: str) -> AsyncIterator[Any]:
        url: str | None = self.transport.url(f"{path}?per_page=100")
        while url:
            try:
                reply = await self._get(token, url)
            except Rejected as error:
                if error.status in (403, 404):  # an organization may keep them out, as for single sign-on
                    return
                raise
            for item in reply.json()[key]:
                yield item
            url = reply.next_page

    async def _get(self, token: str, url: str) -> Reply:
        try:
            return await self.transport.send("GET", url, token)
        except Rejected as error:
            if error.status == 401:
                raise SignInFailed("GitHub no longer accepts the token.") from None
            raise

    async def _about_token(self, method: str, token: str) -> Reply:
        url = self.transport.url("/applications/{id}/token", id=self.client_id)
        return await self.transport.send(method, url, (self.client_id, self.client_secret), {"access_token": token})


def _role_in(repo: dict[str, Any]) -> Role:
    permissions = repo.get("permissions") or {}
    return next((role for name, role in _ROLES.items() if permissions.get(name)), Role.READ)
