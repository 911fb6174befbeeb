"""Posts the notification as JSON, signed as Standard Webhooks when there is a secret."""

from collections.abc import Mapping
from datetime import UTC, datetime

import aiohttp
from standardwebhooks import Webhook as Signer

from nax_app.core.flows.notify import WebhookChannel
from nax_app.notify.channel import ChannelError, Earlier, address_in, post
from nax_app.text.notifications import Notification

DEFAULT_SECRET = "NAX_NOTIFY_WEBHOOK_SECRET"


class Webhook:
    def __init__(self, target: WebhookChannel, environ: Mapping[str, str], session: aiohttp.ClientSession) -> None:
        self._session, self._url = session, address_in(environ, target.url_env)
        name = target.secret_env or DEFAULT_SECRET
        secret = environ.get(name, "").strip()
        if target.secret_env and not secret:
            raise ChannelError(f"`{name}` is not set on the server.", lasting=True)
        try:
            self._signer = Signer(secret) if secret else None
        except (ValueError, RuntimeError):
            raise ChannelError(f"`{name}` must be base64, with or without `whsec_` before it.", lasting=True) from None

    async def send(self, told: Notification, earlier: Earlier) -> None:
        body, sent_at = told.model_dump_json(), datetime.now(UTC)
        headers = {"webhook-id": told.id, "webhook-timestamp": str(int(sent_at.timestamp()))}
        if self._signer:
            headers["webhook-signature"] = self._signer.sign(told.id, sent_at, body)
        await post(self._session, self._url, body, headers)
