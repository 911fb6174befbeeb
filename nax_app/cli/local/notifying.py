"""Tells a local run's webhook and Discord channels. There is no server to try again, so each gets one try."""

import asyncio
import os

from nax_app.cli.local import screen
from nax_app.core.flows.notify import DiscordChannel, WebhookChannel
from nax_app.core.rules import announcements
from nax_app.core.rules.machine import Decision
from nax_app.text.notifications import Notification, notification_for

_Message = tuple[str, WebhookChannel | DiscordChannel, Notification]


def announce(decision: Decision) -> None:
    run = decision.run
    messages = [
        (channel, target, notification_for(run, position, None, None))
        for position, entry in decision.numbered_entries
        for channel, target, _ in announcements.listeners(run, entry)
        if isinstance(target, WebhookChannel | DiscordChannel)
    ]
    if messages:
        asyncio.run(_send(messages))


async def _send(messages: list[_Message]) -> None:
    from nax_app.notify.channel import ChannelError, Earlier
    from nax_app.notify.factory import ChannelFactory, new_session

    async with new_session() as session:
        for channel, target, told in messages:
            try:
                await ChannelFactory(session, os.environ).open(target).send(told, Earlier())
            except ChannelError as error:
                screen.say(f"The {channel} channel was not told. {error}", "yellow")
