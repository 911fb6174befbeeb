"""Logs a failure that keeps happening less and less often, so that an outage does not flood the log."""

import structlog

log = structlog.get_logger()

_LONGEST_GAP = 512  # about four minutes of looking for work


class FailureLog:
    """Catches what its block raises, and logs the 1st, 2nd, 4th, 8th… failure in a row, and then the recovery."""

    def __init__(self, event: str) -> None:
        self._event = event
        self._in_a_row = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if isinstance(error, Exception):
            self._in_a_row += 1
            if self._in_a_row.bit_count() == 1 or self._in_a_row % _LONGEST_GAP == 0:
                log.error(self._event, failures=self._in_a_row, exc_info=error)
            return True
        if error is None and self._in_a_row:
            log.info("working again", after=self._event, failures=self._in_a_row)
            self._in_a_row = 0
        return False
