"""Checks a repository's records, and compares them with the database, which alone knows of one that is gone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from nax_app.core.state.record import BadRecord
from nax_app.core.state.run import Run
from nax_app.engine.context import Engine
from nax_app.engine.records.read import StateBranchReader, configured_branch
from nax_app.github.errors import GitHubError, Rejected, Uninstalled
from nax_app.store import recorded_runs, repos
from nax_app.store.recorded_runs import RecordedRun
from nax_app.store.repos import Repo


@dataclass(frozen=True)
class Audited:
    repo: str
    run_id: str  # empty if the problem is with the whole repository
    run: Run | None  # None if neither the branch nor the database has a version that can be trusted
    problem: str = ""

    def ended_before(self, moment: datetime) -> bool:
        return self.run is not None and self.run.finished and self.run.log[-1].at < moment


class NoStateBranch(Exception):
    """The branch does not exist, and the database knows of no run that should be on it."""


async def audit_repo(engine: Engine, repo: Repo, branch: str | None = None, only: str | None = None) -> list[Audited]:
    """Audit one state branch, or else all that the App has written to. `only` is a run's id."""
    # The database is read first, so that whatever it counts as recorded is on the branch by the time that is read.
    expected = await engine.db.read(recorded_runs.of_repo, repo.id, only)
    if branch:
        names = [branch]
        expected = {run_id: one for run_id, one in expected.items() if one.branch == branch}
    else:
        names = sorted({await configured_branch(engine.api(repo)), *await engine.db.read(repos.heads, repo.id)})
    readers = await _open(engine, repo, names)
    if not readers and not expected:
        raise NoStateBranch(names[0])
    audited = await _compare(repo, readers, expected, [only] if only else None)
    # GitHub may have named an older head, which would make the newest records look deleted or rewound.
    if doubted := [run_id for run_id, one in audited.items() if one.problem and run_id in expected]:
        newer = await _open(engine, repo, names)
        if [reader.head for reader in newer] != [reader.head for reader in readers]:
            audited |= await _compare(repo, newer, {run_id: expected[run_id] for run_id in doubted}, doubted)
    return list(audited.values())


async def audit_repos(engine: Engine, chosen: Iterable[Repo]) -> list[Audited]:
    """One repository that cannot be read does not end the audit. Its runs are then listed from the database."""
    audited: list[Audited] = []
    for repo in chosen:
        try:
            audited += await audit_repo(engine, repo)
        except NoStateBranch:
            continue
        except GitHubError as error:
            if repo.active and not isinstance(error, Rejected | Uninstalled):
                raise
            unread = Audited(repo.full_name, "", None, f"its repository cannot be read: {error}")
            expected = await engine.db.read(recorded_runs.of_repo, repo.id, None)
            audited += (replace(unread, run_id=run_id, run=one.run) for run_id, one in expected.items())
            if repo.active and not expected:
                audited.append(unread)
    return audited


async def _open(engine: Engine, repo: Repo, names: list[str]) -> list[StateBranchReader]:
    readers = [await StateBranchReader.open(engine.api(repo), name, engine.options.record_keys) for name in names]
    return list(filter(None, readers))


async def _compare(
    repo: Repo, readers: list[StateBranchReader], expected: dict[str, RecordedRun], only: list[str] | None
) -> dict[str, Audited]:
    copies: dict[str, list[Run | BadRecord]] = {run_id: [] for run_id in expected}
    for reader in readers:
        for run_id, found in (await reader.check(only)).items():
            copies.setdefault(run_id, []).append(found)
    return {run_id: _judge(repo, run_id, found, expected.get(run_id)) for run_id, found in copies.items()}


def _judge(repo: Repo, run_id: str, copies: list[Run | BadRecord], expected: RecordedRun | None) -> Audited:
    """A run has several copies if one state branch was made from another. The longest is then its record."""
    stored = expected.run if expected else None
    recorded = max((copy for copy in copies if isinstance(copy, Run)), key=lambda run: len(run.log), default=None)
    problem = next((str(copy) for copy in copies if isinstance(copy, BadRecord)), "")
    if expected and not problem:
        problem = _difference(recorded, expected)
    # Only the database knows of a job that is under way, and the branch may know more than a restored backup.
    is_branch_ahead = recorded is not None and stored is not None and len(recorded.log) > len(stored.log)
    return Audited(repo.full_name, run_id, recorded if is_branch_ahead and not problem else stored or recorded, problem)


def _difference(recorded: Run | None, expected: RecordedRun) -> str:
    if recorded is None:
        return "its record was deleted from the state branch"
    if expected.is_pruned and not recorded.ending:
        return "its record was rewound: the run has ended, and the record does not show that"
    if stored := expected.run:
        if len(recorded.log) < stored.recorded:
            return f"its record was rewound: it has {len(recorded.log)} of {stored.recorded} committed events"
        if recorded.log[: stored.recorded] != stored.log[: stored.recorded]:
            return "its record was rewritten: its events are not those that the database has"
    return ""
