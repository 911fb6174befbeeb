"""The error that stops a command, the exit statuses, and the one place that reports an error."""

import functools
from collections.abc import Callable
from typing import Any

import typer

from nax_app.core.flows.documents import InvalidFile
from nax_app.core.refusals import Refusal
from nax_app.text.markdown import printable

FAILED, USAGE, NEEDS_AN_ANSWER, NOT_FOUND = 1, 2, 3, 4
NOT_SIGNED_IN, FORBIDDEN, CONFLICT, INVALID, UNREACHABLE = 5, 6, 7, 8, 9


class CliError(Exception):
    """The remote commands also set `code` and `fields`, which `--json` prints in the API's error format."""

    def __init__(
        self, message: str, exit_status: int = FAILED, code: str | None = None, fields: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.exit_status, self.code, self.fields = exit_status, code, fields or {}

    def reworded(self, message: str) -> "CliError":
        return CliError(message, self.exit_status, self.code, self.fields)


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command end with a message and an exit status when it raises an expected error."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            return command(**arguments)
        except CliError as raised:
            error = raised
        except Refusal as refusal:
            from nax_app.text import local

            error = CliError(local.explain(refusal))
        except BrokenPipeError:  # Typer exits quietly when the reader, such as `head`, has gone.
            raise
        except (InvalidFile, OSError) as raised:
            error = CliError(str(raised))
        if error.code is not None and arguments.get("as_json"):
            from nax_app.cli.console import print_json
            from nax_app.text.api_models import ErrorBody, ErrorDetail

            print_json(ErrorBody(error=ErrorDetail(code=error.code, message=str(error), fields=error.fields)))
        typer.echo(f"nax-app: {printable(str(error))}", err=True)
        raise typer.Exit(error.exit_status)

    return run
