"""The ways a request can fail, grouped by what the caller may conclude."""

from collections.abc import Awaitable
from datetime import datetime
from typing import TypeVar

T = TypeVar("T")


class GitHubError(Exception):
    pass


class Unavailable(GitHubError):
    """Try again later. The request had no effect."""

    def __init__(self, message: str, retry_at: datetime | None = None) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class Ambiguous(Unavailable):
    """Try again later, but the request may have had its effect: a 5xx, a time-out, a dropped connection."""


class Uninstalled(Unavailable):
    """The installation is gone, or no longer includes the repository."""


class Rejected(GitHubError):
    """GitHub refused the request, and will refuse it again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def gone(self) -> bool:
        """Return whether the resource was deleted or, for an issue, transferred."""
        return self.status in (301, 307, 404, 410)


class Redirected(Rejected):
    """What was asked for is at a signed address, which must not be logged."""

    def __init__(self, location: str) -> None:
        super().__init__(302, "HTTP 302")
        self.location = location


async def unless_gone(request: Awaitable[T]) -> T | None:
    """Return the request's result, or None if the resource does not exist."""
    try:
        return await request
    except Rejected as error:
        if error.gone:
            return None
        raise
