"""Opens the channel for a target, with the addresses and secrets that only this process holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient

from nax_app.core.flows.notify import DiscordChannel, Project, SlackChannel, Target, WebhookChannel
from nax_app.network.sessions import open_session
from nax_app.notify import slack
from nax_app.notify.channel import TIMEOUT, Channel, ChannelError
from nax_app.notify.webhook import Discord, Webhook

SLACK_API_URL = "https://slack.com/api"


def new_session() -> aiohttp.ClientSession:
    return open_session(TIMEOUT)


@dataclass(frozen=True)
class ChannelFactory:
    session: aiohttp.ClientSession
    environ: Mapping[str, str] = field(repr=False)
    slack_token: str | None = field(default=None, repr=False)
    slack_api_url: str = SLACK_API_URL

    def open(self, target: WebhookChannel | DiscordChannel | SlackChannel) -> Channel:
        """Raises `ChannelError` if it is not set up."""
        match target:
            case WebhookChannel():
                return Webhook(target, self.environ, self.session)
            case DiscordChannel():
                return Discord(target, self.environ, self.session)
        return slack.Slack(self.slack(), target.channel)

    def slack(self) -> AsyncWebClient:
        return slack.client_for(self.slack_token, self.slack_api_url, self.session)

    def what_is_missing(self, target: Target) -> str | None:
        try:
            if not isinstance(target, Project):
                self.open(target)
        except ChannelError as error:
            return str(error)
        return None
