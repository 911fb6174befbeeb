"""What stops a local command, and the message and exit status that it ends with."""

from collections.abc import Iterator
from contextlib import contextmanager

from nax_app.cli.console import fail
from nax_app.core.flows.problems import InvalidFile
from nax_app.core.refusals import Refusal
from nax_app.text import local
from nax_app.text.markdown import printable

FAILED, USAGE, NEEDS_AN_ANSWER, NOT_FOUND = 1, 2, 3, 4


class LocalError(Exception):
    def __init__(self, message: str, code: int = FAILED) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except LocalError as error:
        fail(printable(str(error)), error.code)
    except Refusal as refusal:
        fail(printable(local.explain(refusal)))
    except BrokenPipeError:  # as under `| head`, which Typer ends quietly
        raise
    except (InvalidFile, OSError) as error:
        fail(printable(str(error)))
