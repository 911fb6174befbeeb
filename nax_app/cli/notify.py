"""`nax-app notify test` sends a sample to each configured channel and prints the result."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from nax_app.cli.errors import CliError
from nax_app.cli.host import host_errors, repo_named, with_services
from nax_app.cli.local.sources import loader_at
from nax_app.core.flows.flow import RepoSettings
from nax_app.core.flows.loading import FlowLoader
from nax_app.core.flows.notify import DiscordChannel, Project, SlackChannel, Target
from nax_app.core.state.values import FlowSnapshot
from nax_app.engine import flow_loading
from nax_app.engine.sync import notifier
from nax_app.notify.channel import Channel, ChannelError, Earlier
from nax_app.notify.factory import new_session
from nax_app.text import notifications
from nax_app.text.markdown import printable
from nax_app.web.services import Services, system_clock
from nax_app.web.settings import load_settings


def send(repo_name: str | None) -> None:
    async def from_github(services: Services) -> int:
        api = services.engine.api(await repo_named(services, repo_name or ""))
        checkout = await flow_loading.check_out(api)
        if checkout is None:
            raise CliError(f"{repo_name} is empty.")
        flows = [await checkout.snapshot(folder) for folder in (await checkout.folders()).values()]
        return await _try_each(
            checkout.loader.settings, flows, lambda target: notifier.channel_for(services.engine, api, target)
        )

    failures = with_services(from_github) if repo_name else asyncio.run(_from_folder(loader_at(Path.cwd())))
    if failures:
        raise CliError(f"Channels that were not reached: {failures}.")


async def _from_folder(loader: FlowLoader) -> int:
    flows = [loader.snapshot(folder) for folder in loader.folders().values()]
    with host_errors():
        settings = load_settings()
    async with new_session() as session:
        channels = settings.channels(session)
        return await _try_each(
            loader.settings, flows, lambda target: None if isinstance(target, Project) else channels.open(target)
        )


async def _try_each(
    settings: RepoSettings, flows: list[FlowSnapshot], channel_for: Callable[[Target], Channel | None]
) -> int:
    blocks = [settings.notify, *(part.notify for source in flows for part in (source.flow, *source.flow.steps))]
    targets = dict.fromkeys(target for notify in blocks for target in notify.all_targets)
    if not targets:
        raise CliError("No flow or setting names a webhook, Discord, Slack or project channel. Add one under `notify`.")
    failures = 0
    for target in targets:
        try:
            if channel := channel_for(target):
                await channel.send(notifications.sample(system_clock()), Earlier())
                outcome = "found; nothing was moved" if isinstance(target, Project) else "sent"
            else:
                outcome = "skipped; to check a board, name the repository on the server's host"
        except ChannelError as error:
            failures, outcome = failures + 1, f"FAILED. {error}"
        print(printable(f"{_name(target)}: {outcome}"))
    return failures


def _name(target: Target) -> str:
    match target:
        case Project():
            return f"project {target.number} ({target.status})"
        case SlackChannel():
            return f"slack {target.channel}"
    return f"{'discord' if isinstance(target, DiscordChannel) else 'webhook'} {target.url_env}"
