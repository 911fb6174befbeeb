"""What fails a job."""

from __future__ import annotations


class JobError(Exception):
    """The message is one line that says what to change. `code` and `fields` are set if the server refused."""

    def __init__(self, message: str, code: str = "", fields: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.code, self.fields = code, fields or {}


class Waiting(Exception):
    """The job stops at a gate that is not approved yet, and has already said so."""
