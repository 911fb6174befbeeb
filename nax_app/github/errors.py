"""The ways a request fails, sorted by what the caller may conclude."""

from datetime import datetime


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
    """GitHub said no, and will say so again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def gone(self) -> bool:
        """Deleted, or for an issue transferred."""
        return self.status in (301, 307, 404, 410)
