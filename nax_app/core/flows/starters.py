"""The entries of a flow's `startedBy`, and which jobs each of them allows."""

import re
from typing import NamedTuple

from nax_app.core.model import Value

_FOLDER = "/.github/workflows/"
_BRANCH, _TAG = "refs/heads/", "refs/tags/"


class Entry(NamedTuple):
    """`[owner/repo/.github/workflows/]file[@ref]`. A part that was left out is empty."""

    repository: str
    file: str
    ref: str

    @property
    def allows_branches_and_tags(self) -> bool:
        return "*" in self.ref and not self.ref.startswith("refs/")


class ReusableWorkflow(Value):
    """The workflow that holds a job, when the job's Actions run called it from another workflow."""

    repository: str
    file: str
    ref: str
    is_own: bool  # it is in the repository of the Actions run

    def __str__(self) -> str:
        return f"{self.repository}{_FOLDER}{self.file}@{self.ref}"


def parse(text: str) -> Entry:
    path, _, ref = text.partition("@")
    repository, _, file = path.rpartition(_FOLDER)
    return Entry(repository, file, ref)


def allows(text: str, workflow: str, ref: str, reusable: ReusableWorkflow | None) -> bool:
    """Return whether the entry allows a job whose Actions run is of `workflow`, on the full ref `ref`.

    A job in a reusable workflow is allowed if the entry names either that workflow or the one that the run began with.
    """
    entry = parse(text)
    # A plain name is never a tag, because any writer can push a tag with the name of a protected branch.
    prefixes = (_BRANCH, _TAG) if entry.allows_branches_and_tags else (_BRANCH,)
    if not entry.repository and entry.file == workflow and _fits(entry.ref, ref, prefixes):
        return True
    if reusable is None or entry.file != reusable.file:
        return False
    is_named = entry.repository.lower() == reusable.repository.lower()
    if reusable.is_own:
        # Any branch can call `main`'s copy, and the run would then be about that branch's commit.
        fits = _fits(entry.ref, reusable.ref, prefixes) and _fits(entry.ref, ref, prefixes)
        return fits and (is_named or not entry.repository)
    return is_named and (entry.ref == reusable.ref or _fits(entry.ref, reusable.ref, (_BRANCH, _TAG)))


def allows_ref(pattern: str, ref: str) -> bool:
    """Return whether a pattern allows the full ref, as it would after the `@` of an entry."""
    return _fits(pattern, ref, (_BRANCH, _TAG) if "*" in pattern else (_BRANCH,))


def _fits(pattern: str, ref: str, prefixes: tuple[str, ...]) -> bool:
    """As in a workflow's `branches` filter, `*` stops at a slash and `**` does not."""
    if not pattern:
        return True
    regex = re.escape(pattern).replace(r"\*\*", ".*").replace(r"\*", "[^/]*")
    return any(re.fullmatch(prefix + regex, ref) for prefix in (("",) if pattern.startswith("refs/") else prefixes))
