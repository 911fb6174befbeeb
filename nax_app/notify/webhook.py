"""The channels that post JSON to an address: a plain webhook, and Discord's."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime

import aiohttp
from standardwebhooks import Webhook as Signer

from nax_app.core.excerpts import Excerpt
from nax_app.core.flows.notify import DiscordChannel, WebhookChannel
from nax_app.notify.channel import ChannelError, Earlier, address_in, post
from nax_app.text.markdown import clip, printable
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


_COLORS = {"step.resolved": 0x1F883D, "run.failed": 0xCF222E, "step.failed": 0xCF222E}
_WAITING = 0xD4A72C


class Discord:
    def __init__(self, target: DiscordChannel, environ: Mapping[str, str], session: aiohttp.ClientSession) -> None:
        url = address_in(environ, target.url_env)
        # A copied address names no version, and so gets an old one whose Retry-After is in milliseconds.
        url = url.with_path(url.path.replace("/api/webhooks/", "/api/v10/webhooks/"), keep_query=True)
        # Without `wait`, Discord answers before it knows whether the message was accepted.
        self._session, self._url = session, url.update_query(wait="true")

    async def send(self, told: Notification, earlier: Earlier) -> None:
        issue, run = told.issue, told.run
        fields = {
            "Issue": issue and _escaped(f"{issue.repository}#{issue.number} {issue.title}", 500),
            "Run": run and (f"[{_escaped(run.id, 200)}]({run.url})" if run.url else _escaped(run.id, 200)),
        }
        embed = {
            "title": _escaped(told.headline, 256),
            "color": _COLORS.get(told.type, _WAITING),
            "timestamp": told.timestamp.isoformat(),
            "fields": [{"name": name, "value": value, "inline": True} for name, value in fields.items() if value],
            **({"description": _description(told.detail)} if told.detail else {}),
            **({"url": issue.url} if issue else {}),
        }
        await post(self._session, self._url, json.dumps({"embeds": [embed], "allowed_mentions": {"parse": []}}), {})


def _description(text: str) -> str:
    return Excerpt(text).fit(4000, lambda kept: _escape(str(kept)), lambda done: len(done.encode("utf-16-le")) // 2)[0]


def _escape(text: str) -> str:
    return re.sub(r"[\\*_~`|<>\[\]#@-]", r"\\\g<0>", printable(text))


def _escaped(text: str, limit: int) -> str:
    escaped = _escape(text)
    # Discord counts in UTF-16 units, of which an emoji takes two.
    fitting = escaped.encode("utf-16-le")[: 2 * limit].decode("utf-16-le", errors="ignore")
    return escaped if fitting == escaped else clip(fitting, len(fitting) - 1)
