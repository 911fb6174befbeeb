"""Requests as the App itself, signed with its private key."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import jwt
from cachetools import LRUCache
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from nax_app.github.errors import Rejected, Unavailable, unless_gone
from nax_app.github.payloads import Account, Installation
from nax_app.github.transport import RateLimited, Reply, Transport

_CACHED_ENTRIES = 5000
_CACHED_FILE_BYTES = 8 * 1024 * 1024


class KeyRefused(Unavailable):
    """GitHub refused the App's key: the id and the private key do not match, or the clock is wrong."""


@dataclass(frozen=True)
class Identity:
    slug: str
    owner: Account
    id: int

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]"


def read_private_key(pem: str) -> RSAPrivateKey:
    # GitHub made the key, and checking its primes would add a noticeable part of a second to each start.
    key = load_pem_private_key(pem.encode(), password=None, unsafe_skip_rsa_key_validation=True)
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("not an RSA key")
    return key


class AppClient:
    def __init__(self, transport: Transport, app_id: str, private_key: str) -> None:
        self.transport = transport
        self._app_id = app_id
        self._key = read_private_key(private_key)
        self._jwt: tuple[str, datetime] | None = None  # with the time at which it was signed
        self._paused_until: datetime | None = None
        self.known_identity: Identity | None = None
        # By repository id, commit and folder, and sized by the number of entries.
        self.listings: LRUCache[tuple[int, str, str], list[dict[str, Any]]] = LRUCache(_CACHED_ENTRIES, len)
        # By repository id and hash. Each file also counts for the memory that its key takes.
        self.files_by_hash: LRUCache[tuple[int, str], bytes] = LRUCache(_CACHED_FILE_BYTES, lambda one: len(one) + 400)

    async def request(self, method: str, template: str, data: Any = None, **variables: Any) -> Reply:
        return await self.send(method, self.transport.url(template, **variables), data)

    async def find(self, template: str, **variables: Any) -> Reply | None:
        return await unless_gone(self.request("GET", template, **variables))

    async def installation_ids(self) -> list[int]:
        return [installation["id"] for installation in await self.installations()]

    async def installations(self) -> list[Any]:
        found: list[Any] = []
        url: str | None = self.transport.url("/app/installations?per_page=100")
        while url:
            reply = await self.send("GET", url)
            found += reply.json()
            url = reply.next_page
        return found

    async def identity(self, *, fresh: bool = False) -> Identity:
        """The App may be renamed, so ask for a fresh identity before concluding that something is not the App's."""
        if fresh or self.known_identity is None:
            app = (await self.request("GET", "/app")).json()
            self.known_identity = Identity(app["slug"], Account.model_validate(app["owner"]), app["id"])
        return self.known_identity

    async def installation_on(self, full_name: str) -> Reply | None:
        owner, _, name = full_name.partition("/")
        return await self.find("/repos/{owner}/{name}/installation", owner=owner, name=name)

    async def installation_id_on(self, full_name: str) -> int | None:
        found = await self.installation_on(full_name)
        return int(found.json()["id"]) if found else None

    async def installation(self, installation_id: int) -> Installation | None:
        found = await self.find("/app/installations/{id}", id=installation_id)
        return Installation.model_validate(found.json()) if found else None

    async def send(self, method: str, url: str, data: Any = None) -> Reply:
        # Tokens are limited by installation, so a limit met there must not pause the others.
        shared_limit = not url.endswith("/access_tokens")
        if shared_limit and self._paused_until and self._paused_until > self.transport.now():
            raise Unavailable("The App's rate limit was reached", self._paused_until)
        try:
            return await self.transport.send(method, url, self._signed(), data)
        except RateLimited as limited:
            self._paused_until = limited.retry_at if shared_limit else self._paused_until
            raise
        except Rejected as error:
            if error.status == 401:  # deliveries must be kept until the key or the clock is fixed
                raise KeyRefused(f"GitHub does not accept the App's id and private key: {error}") from None
            raise

    def end_pause(self) -> None:
        self._paused_until = None

    def _signed(self) -> str:
        now = self.transport.now()
        if self._jwt is None or not timedelta() <= now - self._jwt[1] < timedelta(minutes=6):
            # Backdated, and short of the ten minutes allowed, as GitHub's clock may differ from ours.
            claims = {
                "iss": self._app_id,
                "iat": now - timedelta(seconds=60),
                "exp": now + timedelta(minutes=8),
            }
            self._jwt = jwt.encode(claims, self._key, "RS256"), now
        return self._jwt[0]
