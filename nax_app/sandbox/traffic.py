"""The log of requests, and the quota that they use up."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nax_app.sandbox.faults import Fault

QUOTA_WINDOW_SECONDS = 3600


@dataclass
class Request:
    method: str
    path: str
    """Decoded, without the query or the API's prefix: `/repos/acme/shop`, `/graphql`."""
    query: dict[str, str]
    at: float
    """`time.monotonic()` on arrival."""
    is_api: bool
    is_write: bool
    creates_content: bool
    body: Any = None
    installation_id: int | None = None
    status: int | None = None
    """None until it is answered, so for good if it was dropped or left hanging."""
    fault: "Fault | None" = None


@dataclass
class QuotaWindow:
    resets_at: int
    used: int = 0


class Quotas:
    """One hourly window for each caller and resource, opened by its first request."""

    def __init__(self) -> None:
        self._windows: dict[tuple[int, str], QuotaWindow] = {}

    def window(self, caller_id: int, resource: str, now: float) -> QuotaWindow:
        window = self._windows.get((caller_id, resource))
        if window is None or window.resets_at <= now:
            window = self._windows[caller_id, resource] = QuotaWindow(int(now) + QUOTA_WINDOW_SECONDS)
        return window
