"""Checks what Slack sends, and signs what the App hands out and expects back."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import jwt
from aiohttp import web
from slack_sdk.signature import Clock, SignatureVerifier

from nax_app.web.services import Services, services_of


@dataclass(frozen=True)
class Signer(Clock):
    services: Services
    secret: str

    def now(self) -> float:
        return self.services.now().timestamp()

    def is_from_slack(self, request: web.Request, body: bytes) -> bool:
        """Also false for a request over five minutes old."""
        try:
            return SignatureVerifier(self.secret, self).is_valid_request(body, dict(request.headers))
        except (ValueError, TypeError, OverflowError):  # a timestamp, signature or body that is not even text
            return False

    def sign(self, purpose: str, lasts: timedelta, **claims: Any) -> str:
        return jwt.encode({**claims, "until": int(self.now() + lasts.total_seconds())}, self._key(purpose), "HS256")

    def verify(self, purpose: str, token: str) -> dict[str, Any] | None:
        try:
            claims: dict[str, Any] = jwt.decode(token.strip(), self._key(purpose), ["HS256"])
        except (jwt.PyJWTError, ValueError):
            return None
        return claims if self.now() < claims["until"] else None

    def _key(self, purpose: str) -> bytes:
        return f"{purpose}:{self.secret}:".encode() + self.services.engine.options.record_key


def signer_of(request: web.Request) -> Signer:
    services = services_of(request)
    secret = services.settings.slack_signing_secret
    if secret is None:
        raise web.HTTPNotFound(text="Slack is off. Set NAX_SLACK_SIGNING_SECRET and NAX_SLACK_BOT_TOKEN.\n")
    return Signer(services, secret.get_secret_value())
