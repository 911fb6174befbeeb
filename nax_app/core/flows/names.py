"""The restricted strings in a flow: names that end up in paths, URLs and mentions, and durations."""

import re
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"`{text}` {advice}")
        return text

    return AfterValidator(check)


def _without_at(name: str) -> str:
    return name.removeprefix("@")


ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
LOGIN_PATTERN = r"[A-Za-z0-9-][A-Za-z0-9_-]{0,38}"  # an old account's may begin or end with `-`
_SEGMENT = r"(?!\.\.(?:/|$))[^/\\\x00-\x1f]+"
# The rules of `git check-ref-format --branch`.
_REF_SEGMENT = r"(?!\.)[^/\x00-\x20\x7f~^:?*\[\\]+(?<!\.lock)"
REF_PATTERN = rf"(?!-|@\Z|.*\.\.|.*@\{{){_REF_SEGMENT}(/{_REF_SEGMENT})*(?<!\.)"

Id = Annotated[str, _shaped(ID_PATTERN, "may hold only letters, digits, `-` and `_`, 64 at most.")]
Login = Annotated[str, AfterValidator(_without_at), _shaped(LOGIN_PATTERN, "is not a GitHub login.")]
LoginOrTeam = Annotated[
    str,
    AfterValidator(_without_at),
    _shaped(rf"{LOGIN_PATTERN}(/\w[\w.-]*)?", "is not a GitHub login or a team written as `org/team`."),
]
BotLogin = Annotated[
    str,
    AfterValidator(_without_at),
    _shaped(
        r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}\[bot\]",
        'is not the login of a bot. Write it in full and in quotes, such as `"dependabot[bot]"`. '
        "A person needs write access instead.",
    ),
]
Label = Annotated[str, _shaped(r"(?!\.+$)[^\n]{1,50}", "is not a label of 1 to 50 characters.")]
CheckName = Annotated[
    str,
    AfterValidator(str.strip),
    _shaped(r"[^\x00-\x1f]{1,100}", "is not a check's name, which is one line of 1 to 100 characters."),
    _shaped(r"(?!(?i:true|false)\Z).*", "is not a name. Write what to call the check, such as `approval`."),
    _shaped(r"(?!.*\$\{).*", "holds a reference, which is not replaced here. A required check needs a fixed name."),
]
RepoPath = Annotated[
    str,
    _shaped(rf"{_SEGMENT}(/{_SEGMENT})*/?", "must be a relative path, with `/` and without `..`."),
    AfterValidator(lambda path: str(PurePosixPath(path))),  # git trees know no `./` or closing `/`
]
Ref = Annotated[
    str,
    _shaped(REF_PATTERN, "is not a branch or tag name that git allows."),
    # git would take `${run.sha}` as a name, and the mistake would show only at the dispatch.
    _shaped(r"(?!.*\$\{).*", "holds a reference, which is not replaced here. Name a branch or tag."),
]
RefWithReferences = Annotated[
    str,
    _shaped(REF_PATTERN, "is not a branch or tag name that git allows."),
    _shaped(r"(?!\$\{run\.sha\}\Z).*", "is a commit, and GitHub runs a workflow only on a branch or tag. Name one."),
]
WorkflowFile = Annotated[
    str,
    AfterValidator(lambda path: path.removeprefix(".github/workflows/")),
    _shaped(r"\w[\w. -]*\.ya?ml", "must be a file in `.github/workflows`, such as `deploy.yml`."),
]
FileName = Annotated[str, _shaped(r"\w[\w .+-]{0,99}", "must be renamed to letters, digits, `.`, `-` and `_`.")]
Starter = Annotated[
    str,
    AfterValidator(lambda path: path.removeprefix("./").removeprefix(".github/workflows/")),
    _shaped(
        r"([\w-]+/[\w.-]+/\.github/workflows/)?\w[\w. -]*\.ya?ml(@\S+)?",
        "must be a file in `.github/workflows`: `plan.yml`, `plan.yml@main`, "
        "or `owner/repo/.github/workflows/plan.yml@v1` for a reusable workflow of another repository.",
    ),
    _shaped(r"[^?\[\\^~:]*", "can match no branch or tag. The only wildcards are `*` and `**`."),
]


def as_a_list(value: object) -> object:
    """One name may be written without brackets."""
    return [value] if isinstance(value, str) else value


_UNITS = {
    "seconds": "s|secs?|seconds?",
    "minutes": "m|mins?|minutes?",
    "hours": "h|hrs?|hours?",
    "days": "d|days?",
    "weeks": "w|weeks?",
}
_DURATION = re.compile(r"([0-9]{1,7}(?:\.[0-9]+)?)\s*([A-Za-z]+)")
_LONGEST = timedelta(days=3650)


def span(text: str) -> timedelta:
    # A capital M could be months, so it is not read as minutes.
    if (match := _DURATION.fullmatch(text.strip())) and match[2] != "M":
        for unit, spellings in _UNITS.items():
            if re.fullmatch(spellings, match[2].lower()):
                length = timedelta(**{unit: float(match[1])})
                if timedelta(seconds=1) <= length <= _LONGEST:
                    return length
                raise ValueError(f"`{text}` must be between one second and ten years.")
    raise ValueError(f"`{text}` is not a length of time. Write a number and a unit: `30m`, `1.5h` or `7d`.")


def _checked(text: str) -> str:
    span(text)
    return text


Duration = Annotated[
    str,
    AfterValidator(_checked),
    WithJsonSchema({"type": "string", "pattern": f"^{_DURATION.pattern}$", "examples": ["30m", "24h", "7d"]}),
]
