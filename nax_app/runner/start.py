"""`nax-app start`: starts a flow from a job, which then ends without waiting."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nax_app.runner import actions
from nax_app.runner.client import ServerClient
from nax_app.runner.errors import JobError
from nax_app.runner.protocol import RESULT_BYTES, Started


def run(server: ServerClient, flow: str, issue: str, inputs: list[str], attach: list[str], key: str) -> None:
    request = {"flow": flow.strip(), **request_from(issue, inputs, attach, key)}
    with naming_the_input({}):
        started = server.post("/api/v1/runs", request, Started)
    actions.log(f"Run {started['runId']} is on {started['url']}")
    actions.set_outputs({"run-id": started["runId"], "issue": str(started["issue"]), "url": started["url"]})
    actions.write_summary(started["summary"])
    if started["stepFailed"]:
        raise JobError(f"The run failed at its first step. {started['url']} says why.")


@contextmanager
def naming_the_input(input_by_field: dict[str, str]) -> Iterator[None]:
    """Turn the server's list of invalid fields into one line about the first."""
    try:
        yield
    except JobError as error:
        if error.code != "INVALID_VALUE" or not error.fields:
            raise
        path, problem = next(iter(error.fields.items()))
        field = path.partition(".")[0]
        raise JobError(f"`{input_by_field.get(field, field)}`: {problem.removeprefix('Value error, ')}") from None


def request_from(issue: str, inputs: list[str], attach: list[str], key: str) -> dict[str, object]:
    """Read the options that describe a run. The server checks their values."""
    return {
        "issue": issue.strip().removeprefix("#") or None,
        "inputs": read_pairs(inputs, "input"),
        "attachments": read_attachments([Path(path) for path in attach]),
        "key": key.strip() or None,
    }


def read_pairs(pairs: list[str], noun: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise JobError(f"The {noun} `{key[:60]}` has no `=`. Write each as key=value.")
        if values.setdefault(key, value) != value:
            raise JobError(f"The {noun} `{key[:60]}` is given twice. Keep one.")
    return values


def read_attachments(paths: list[Path]) -> dict[str, str]:
    attachments: dict[str, str] = {}
    for path in paths:
        if path.name in attachments:
            raise JobError(f"Two attachments are named {path.name}. Rename one.")
        try:
            with path.open("rb") as file:
                content = file.read(RESULT_BYTES + 1)
            if len(content) > RESULT_BYTES:
                raise JobError(f"{path} is over the limit of {RESULT_BYTES >> 20} MB. Attach a summary of it.")
            attachments[path.name] = content.decode("utf-8-sig")
        except OSError as error:
            raise JobError(f"{path} cannot be attached: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise JobError(
                f"{path} is not UTF-8 text. Attach a text form of it, and upload the file as an artifact."
            ) from None
    return attachments
