"""GitHub's time, which a test can move."""

from datetime import UTC, datetime, timedelta


class Clock:
    """Real time plus an offset. A frozen clock moves only when it is advanced."""

    def __init__(self, *, frozen: bool = False) -> None:
        self._frozen_at = datetime.now(UTC).replace(microsecond=0) if frozen else None
        self._offset = timedelta()

    def now(self) -> datetime:
        return (self._frozen_at or datetime.now(UTC)) + self._offset

    def advance(self, seconds: float) -> None:
        self._offset += timedelta(seconds=seconds)

    def stamp(self) -> datetime:
        """The time as GitHub stores it: in whole seconds."""
        return self.now().replace(microsecond=0)

    def epoch(self) -> float:
        return self.now().timestamp()
