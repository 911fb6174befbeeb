"""Notices a flood of webhooks. GitHub gives up on one after ten seconds, so storing then goes before handling."""

import time

_DELIVERIES_IN_ONE_COMMIT = 8
LULL_SECONDS = 0.05


class Crowd:
    def __init__(self) -> None:
        self._gone_at = 0.0

    def note(self, stored_together: int) -> None:
        if stored_together >= _DELIVERIES_IN_ONE_COMMIT:
            self._gone_at = time.monotonic() + LULL_SECONDS

    @property
    def is_at_the_door(self) -> bool:
        return time.monotonic() < self._gone_at
