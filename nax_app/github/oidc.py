"""Verifies the OIDC token with which an Actions job proves who it is."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import jwt

from nax_app.core.flows import starters
from nax_app.core.rules.events import JobIdentity
from nax_app.core.state.values import Person
from nax_app.core.state.visits import ActionsRun
from nax_app.github.errors import GitHubError, Unavailable
from nax_app.github.payloads import Account, Repository
from nax_app.github.transport import Transport

_KEYS_LAST = timedelta(hours=1)
_BETWEEN_FETCHES = timedelta(seconds=10)  # or anyone could make the App fetch keys without end
_LEEWAY_SECONDS = 60


class InvalidToken(Exception):
    pass


@dataclass(frozen=True)
class VerifiedJob:
    identity: JobIdentity
    repository: Repository


class JobTokens:
    def __init__(self, transport: Transport, issuer: str, audience: str, github_url: str) -> None:
        self._transport, self._issuer, self._audience, self._github_url = transport, issuer, audience, github_url
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at: datetime | None = None
        self._fetching = asyncio.Lock()

    async def verify(self, token: str) -> VerifiedJob:
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"))
            # The times are checked below, by the clock that the rest of the App uses.
            untimed: Any = {"verify_exp": False, "verify_nbf": False, "verify_iat": False}
            claims = jwt.decode(token, key.key, ["RS256"], untimed, audience=self._audience, issuer=self._issuer)
            now = self._transport.now().timestamp()
            if not claims.get("nbf", 0) - _LEEWAY_SECONDS <= now < claims["exp"] + _LEEWAY_SECONDS:
                raise InvalidToken("The token has expired, or is not valid yet.")
            owner = Account(id=claims["repository_owner_id"], login=claims["repository_owner"])
            repository = Repository(id=claims["repository_id"], full_name=claims["repository"], owner=owner)
            return VerifiedJob(self._identity(claims), repository)
        except jwt.InvalidAudienceError:
            raise InvalidToken(
                f"The token is for another address. Set `server` to {self._audience}. "
                "If that is not the server's public address, restart the server with the right NAX_PUBLIC_URL."
            ) from None
        except (jwt.PyJWTError, KeyError, TypeError, ValueError) as error:
            raise InvalidToken(f"This is not an Actions OIDC token from {self._issuer} ({error}).") from None

    def _identity(self, claims: dict[str, Any]) -> JobIdentity:
        repository, run_id = claims["repository"], int(claims["run_id"])
        workflow = claims["workflow_ref"].removesuffix(f"@{claims['ref']}").removeprefix(f"{repository}/")
        return JobIdentity(
            repo_id=int(claims["repository_id"]),
            workflow_path=workflow,
            ref=claims["ref"],
            event_name=claims["event_name"],
            actor=Person(id=int(claims["actor_id"]), login=claims["actor"]),
            run=ActionsRun(id=run_id, url=f"{self._github_url}/{repository}/actions/runs/{run_id}"),
            attempt=int(claims["run_attempt"]),
            sha=claims["sha"],
            reusable=_reusable_workflow(claims),
            head_ref=claims.get("head_ref"),
            job_id=int(claims["check_run_id"]) if claims.get("check_run_id") else None,
        )

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        async with self._fetching:
            now = self._transport.now()
            age = now - self._fetched_at if self._fetched_at and self._fetched_at <= now else timedelta.max
            if key_id in self._keys and age < _KEYS_LAST:
                return self._keys[key_id]
            if age < _BETWEEN_FETCHES:
                raise Unavailable("The token's key is not known yet")
            self._fetched_at = self._transport.now()
            try:
                self._keys = await self._fetch_keys()
            except GitHubError as error:
                if key_id not in self._keys:  # a key that we have outlasts an outage
                    raise Unavailable(f"The keys for OIDC tokens cannot be fetched: {error}") from None
            if key_id not in self._keys:
                raise InvalidToken(f"The token is signed with a key that {self._issuer} does not list.")
            return self._keys[key_id]

    async def _fetch_keys(self) -> dict[str | None, jwt.PyJWK]:
        """An enterprise's issuer ends in its slug, and its keys are elsewhere. The discovery document says where."""
        discovery = await self._transport.send("GET", f"{self._issuer}/.well-known/openid-configuration", None)
        try:
            address = discovery.json()["jwks_uri"]
            if urlsplit(address).scheme not in ("https", urlsplit(self._issuer).scheme):
                raise Unavailable(f"{self._issuer} lists its keys at an address without HTTPS")
            reply = await self._transport.send("GET", address, None)
            return {key.key_id: key for key in jwt.PyJWKSet.from_dict(reply.json()).keys}
        except (jwt.PyJWTError, AttributeError, KeyError, TypeError, ValueError):
            raise Unavailable(f"{self._issuer} does not answer as an OIDC issuer. Check NAX_OIDC_ISSUER") from None


def _reusable_workflow(claims: dict[str, Any]) -> starters.ReusableWorkflow | None:
    """`workflow_ref` names the run's workflow, and `job_workflow_ref` the one that holds the job."""
    holder = claims.get("job_workflow_ref")
    if not holder or holder == claims["workflow_ref"]:
        return None
    repository, file, ref = starters.parse(holder)
    is_own = repository.lower() == claims["repository"].lower()
    return starters.ReusableWorkflow(repository=repository, file=file, ref=ref, is_own=is_own)
