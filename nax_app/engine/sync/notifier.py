"""Sends the queued notifications. It has workers of its own, so it never holds up a decision."""

from dataclasses import dataclass
from datetime import timedelta

import structlog

from nax_app.core.flows.notify import DiscordChannel, Project, SlackChannel, Target, WebhookChannel
from nax_app.core.spelling import fold, suggest
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask
from nax_app.engine.context import Engine, RetryInOrder
from nax_app.engine.requests import slack_clicks
from nax_app.github import projects
from nax_app.github.errors import Ambiguous, GitHubError, Rejected, Unavailable
from nax_app.github.repo import RepoClient
from nax_app.notify.channel import Channel, ChannelError, Earlier
from nax_app.store import notifications, repos, set_aside
from nax_app.store.database import DATABASE_TROUBLE
from nax_app.store.leases import Lease
from nax_app.store.notifications import Outgoing
from nax_app.text.notifications import Notification

log = structlog.get_logger()


_TARGETS: dict[str, type[Target]] = {
    "project": Project,
    "webhook": WebhookChannel,
    "discord": DiscordChannel,
    "slack": SlackChannel,
}
_GIVE_UP_AFTER = timedelta(days=1)
_LONGEST_WAIT_SECONDS = 1800
NO_PERMISSION = (
    "The App may not write to project boards. Give it the optional organization permission Projects (read and "
    "write) in its settings, and accept that on the installation. No GitHub App can write to a board that a user "
    "owns."
)


def channel_for(engine: Engine, api: RepoClient, target: Target) -> Channel:
    return ProjectBoard(api.for_cosmetics(), target) if isinstance(target, Project) else engine.channels.open(target)


async def warnings(engine: Engine, api: RepoClient, run: Run, ask: Ask) -> list[str]:
    """Return the card's warnings about this step's channels that are not set up."""
    targets = run.step_of(ask).notify.all_targets
    found = [
        (f"{missing} Nothing is sent to that channel.")
        for missing in map(engine.channels.what_is_missing, targets)
        if missing
    ]
    if any(isinstance(target, Project) for target in targets) and not await projects.may_write(api):
        found.append(NO_PERMISSION)
    return list(dict.fromkeys(found))


async def send_line(engine: Engine, lease: Lease) -> None:
    for outgoing in await engine.db.read(notifications.unsent_in, lease.key):
        tries = outgoing.tries + 1
        try:
            receipt = await _send(engine, outgoing)
        except ChannelError as error:
            now = engine.now()
            give_up = error.lasting or now - outgoing.created_at > _GIVE_UP_AFTER
            wait = error.retry_after or min(5 * 2 ** min(outgoing.tries, 12), _LONGEST_WAIT_SECONDS)
            retry_at = None if give_up else now + timedelta(seconds=max(wait, 1))
            log.warning("notification not sent", channel=outgoing.channel, cause=str(error), given_up=give_up)
            failed = {
                "due_at": retry_at,
                "tries": tries,
                "error": str(error),
                "receipt": error.receipt or outgoing.receipt,
            }
            await engine.db.write(notifications.change, outgoing, **failed)
            if retry_at:
                raise RetryInOrder(retry_at) from None
        else:
            sent = {"due_at": None, "tries": tries, "error": None, "receipt": receipt, "content": ""}
            await engine.db.write(notifications.change, outgoing, **sent)


async def _send(engine: Engine, outgoing: Outgoing) -> str | None:
    if outgoing.occasion == notifications.CLICK_OUTCOME:
        await slack_clicks.tell_outcome(engine, outgoing)
        return None
    repo = await engine.db.read(repos.get, outgoing.repo_id)
    channel = channel_for(engine, engine.api(repo), _TARGETS[outgoing.channel].model_validate_json(outgoing.target))
    earlier = Earlier(await engine.db.read(notifications.first_receipt, outgoing), outgoing.amends)
    try:
        return await channel.send(Notification.model_validate_json(outgoing.content), earlier)
    except (ChannelError, GitHubError, *DATABASE_TROUBLE):
        raise
    except Exception as error:  # it would fail the same way each time, and hold up the run's later notifications
        await engine.db.write(set_aside.note_not_rendered, outgoing.run_id, "notification", error, engine.now())
        raise ChannelError("The App could not write the message. Its log has the cause.", lasting=True) from None


@dataclass(frozen=True)
class ProjectBoard:
    api: RepoClient
    target: Project

    async def send(self, told: Notification, earlier: Earlier) -> str | None:
        """Set the issue's status. The receipt is its previous status, which an amendment restores."""
        try:
            return await self._move(told, earlier)
        except Unavailable as error:
            raise ChannelError(f"{error}.") from None
        except Rejected as error:
            raise ChannelError(str(error), lasting=True) from None

    async def _move(self, told: Notification, earlier: Earlier) -> str | None:
        if earlier.amend and earlier.receipt is None:
            return None
        if not await projects.may_write(self.api):
            await self.api.fresh_name()  # with a new token, in case it was granted since
        if not await projects.may_write(self.api):
            raise ChannelError(NO_PERMISSION, lasting=True)
        board = await projects.Board.open(self.api, self.target.number)
        status = next((name for name in board.statuses if fold(name) == fold(self.target.status)), None)
        if status is None:
            hint = suggest(self.target.status, board.statuses)
            raise ChannelError(
                f"Project {self.target.number} has no status `{self.target.status}`. {hint}", lasting=True
            )
        if told.issue is None:
            return None
        item, current = await board.add(told.issue.number)
        if not earlier.amend:
            before = (earlier.receipt if current == status else current) or ""
            try:
                await board.set_status(item, status)
            except Ambiguous as error:  # the next try may find the earlier status gone
                raise ChannelError(f"{error}.", receipt=before) from None
            return before
        if current == status:  # unless someone has moved it on already
            await board.set_status(item, earlier.receipt if earlier.receipt in board.statuses else None)
        return None
