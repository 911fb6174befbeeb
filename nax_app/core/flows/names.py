"""Strings that end up in paths, URLs and mentions, and so are held to a narrow shape."""

import re
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"`{text}` {advice}")
        return text

    return AfterValidator(check)


def _without_at(name: str) -> str:
    return name.removeprefix("@")


ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
_LOGIN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,38}"
_SEGMENT = r"(?!\.\.(?:/|$))[^/\\\x00-\x1f]+"
_REF_SEGMENT = r"\w[\w.+-]*(?<!\.lock)(?<!\.)"

Id = Annotated[str, _shaped(ID_PATTERN, "may hold only letters, digits, `-` and `_`, 64 at most.")]
Login = Annotated[str, AfterValidator(_without_at), _shaped(_LOGIN, "is not a GitHub login.")]
LoginOrTeam = Annotated[
    str,
    AfterValidator(_without_at),
    _shaped(rf"{_LOGIN}(/\w[\w.-]*)?", "is not a GitHub login or a team written as `org/team`."),
]
Label = Annotated[str, _shaped(r"(?!\.+$)[^\n]{1,50}", "is not a label of 1 to 50 characters.")]
RepoPath = Annotated[
    str,
    _shaped(rf"{_SEGMENT}(/{_SEGMENT})*/?", "must be a relative path, with `/` and without `..`."),
    AfterValidator(lambda path: str(PurePosixPath(path))),  # git trees know no `./` or closing `/`
]
Ref = Annotated[
    str,
    _shaped(rf"(?!.*\.\.){_REF_SEGMENT}(/{_REF_SEGMENT})*", "is not a branch or tag name that git allows."),
]
WorkflowFile = Annotated[
    str,
    AfterValidator(lambda path: path.removeprefix(".github/workflows/")),
    _shaped(r"\w[\w. -]*\.ya?ml", "must be a file in `.github/workflows`, such as `deploy.yml`."),
]
FileName = Annotated[str, _shaped(r"\w[\w .+-]{0,99}", "must be renamed to letters, digits, `.`, `-` and `_`.")]
Starter = Annotated[
    str,
    AfterValidator(lambda path: path.removeprefix(".github/workflows/")),
    _shaped(r"\w[\w. -]*\.ya?ml(@\S+)?", "must be a file in `.github/workflows`: `plan.yml`, or `plan.yml@main`."),
]


def as_a_list(value: object) -> object:
    """One name may be written without brackets."""
    return [value] if isinstance(value, str) else value
