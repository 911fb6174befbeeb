"""Posts a step's announcement to Slack, threads its reminders under it, and edits it as the step goes on."""

from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from nax_app.network.sessions import cause_of
from nax_app.network.settings import USER_AGENT
from nax_app.notify.channel import ChannelError, Earlier, seconds
from nax_app.text import slack
from nax_app.text.notifications import Notification

_PASSING = ("ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout")
_ADVICE = {
    "channel_not_found": "Check the channel's name, and invite the Slack app to it.",
    "not_in_channel": "Invite the Slack app to the channel.",
    "invalid_auth": "Check NAX_SLACK_BOT_TOKEN.",
}


@dataclass(frozen=True)
class Slack:
    client: AsyncWebClient = field(repr=False)
    channel: str

    async def send(self, told: Notification, earlier: Earlier) -> str | None:
        content: dict[str, Any] = {"text": slack.escaped(told.headline, 300), "blocks": slack.message(told)}
        channel, _, announced_at = (earlier.receipt or "").partition(" ")
        if earlier.amend:
            if announced_at:
                await call(self.client.chat_update(channel=channel, ts=announced_at, **content))
            return None
        if announced_at and told.type in ("step.reminder", "step.overdue", "step.escalated"):
            content |= {"thread_ts": announced_at, "reply_broadcast": True}
        posted = await call(
            self.client.chat_postMessage(channel=self.channel, unfurl_links=False, mrkdwn=False, **content)
        )
        return f"{posted['channel']} {posted['ts']}"


def client_for(token: str | None, api_url: str, session: aiohttp.ClientSession) -> AsyncWebClient:
    if not token:
        raise ChannelError("`NAX_SLACK_BOT_TOKEN` is not set on the server.", lasting=True)
    client = AsyncWebClient(token, f"{api_url}/", session=session, retry_handlers=[], user_agent_prefix=USER_AGENT)
    client.proxy = None  # The SDK reads HTTPS_PROXY but not NO_PROXY, so the session chooses instead.
    return client


async def call(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    try:
        return await request
    except SlackApiError as error:
        response = error.response
        status = getattr(response, "status_code", None) or getattr(response, "status", 500)
        data = getattr(response, "data", None)
        code = str(data.get("error", "")) if isinstance(data, dict) else ""
        raise ChannelError(
            f"Slack answered {code[:60] or f'HTTP {status}'}. {_ADVICE.get(code, '')}".strip(),
            lasting=status == 200 and code not in ("", *_PASSING),
            retry_after=seconds(response.headers.get("Retry-After", "")),
        ) from None
    except (SlackClientError, aiohttp.ClientError, TimeoutError) as error:
        raise ChannelError(f"Slack did not answer ({cause_of(error)}).") from None
