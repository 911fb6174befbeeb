"""Notices a flood of webhooks. GitHub gives up on one after ten seconds, so storing then goes before handling."""

import time

_A_CROWD = 8
LULL_SECONDS = 0.05


class Crowd:
    """Each delivery is inside it, by `with`, while it waits to be stored."""

    def __init__(self) -> None:
        self._waiting = 0
        self._gone_at = 0.0

    def __enter__(self) -> None:
        self._waiting += 1

    def __exit__(self, *error: object) -> None:
        if self._waiting >= _A_CROWD:
            self._gone_at = time.monotonic() + LULL_SECONDS
        self._waiting -= 1

    @property
    def is_at_the_door(self) -> bool:
        return self._waiting >= _A_CROWD or time.monotonic() < self._gone_at
