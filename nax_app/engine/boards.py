"""The project board as a channel. It lives here because it speaks through the App's own GitHub client."""

from dataclasses import dataclass

from nax_app.core.flows.notify import Project
from nax_app.core.spelling import fold, suggest
from nax_app.github import projects
from nax_app.github.errors import Ambiguous, Rejected, Unavailable
from nax_app.github.repo import RepoClient
from nax_app.notify.channel import ChannelError, Earlier
from nax_app.text.notifications import Notification

NO_PERMISSION = (
    "The App may not write to project boards. Give it the optional organization permission Projects (read and write) "
    "in its settings, and accept that on the installation. A board that a user owns is out of any App's reach."
)


@dataclass(frozen=True)
class ProjectBoard:
    api: RepoClient
    target: Project

    async def send(self, told: Notification, earlier: Earlier) -> str | None:
        """The receipt is the status that the issue had before, which is where amending takes it back."""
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
