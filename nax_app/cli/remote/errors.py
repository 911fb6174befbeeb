"""What stops a remote command, and the message and exit status that it ends with."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from pydantic import BaseModel

from nax_app.cli.console import fail
from nax_app.cli.local.errors import FAILED, NOT_FOUND
from nax_app.text.api_models import ErrorBody, ErrorDetail
from nax_app.text.markdown import printable

NOT_SIGNED_IN, FORBIDDEN, CONFLICT, INVALID, UNREACHABLE = 5, 6, 7, 8, 9
_EXIT_STATUS = {400: INVALID, 401: NOT_SIGNED_IN, 403: FORBIDDEN, 404: NOT_FOUND, 409: CONFLICT, 413: INVALID}


class RemoteError(Exception):
    def __init__(self, exit_status: int, code: str, message: str, fields: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.exit_status = exit_status
        self.detail = ErrorDetail(code=code, message=message, fields=fields or {})

    @classmethod
    def of(cls, http_status: int, detail: ErrorDetail) -> "RemoteError":
        exit_status = UNREACHABLE if http_status >= 500 else _EXIT_STATUS.get(http_status, FAILED)
        return cls(exit_status, detail.code, detail.message, detail.fields)

    def reworded(self, message: str) -> "RemoteError":
        return RemoteError(self.exit_status, self.detail.code, message, self.detail.fields)


def print_json(body: BaseModel) -> None:
    # Unlike pydantic's, this escapes every character that could drive a terminal.
    typer.echo(json.dumps(body.model_dump(mode="json"), indent=2))


@contextmanager
def explained(as_json: bool = False) -> Iterator[None]:
    try:
        yield
    except RemoteError as error:
        if as_json:
            print_json(ErrorBody(error=error.detail))
        fail(printable(str(error)), error.exit_status)
