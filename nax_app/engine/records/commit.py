"""Commits runs to the state branch. Those that are due together share one commit, if GitHub takes it."""

import json
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, Self

import structlog
from sqlalchemy import Connection

from nax_app.core.rules import locks
from nax_app.core.rules.events import Event, Recorded, RecordRefused
from nax_app.core.state import record
from nax_app.core.state.run import Run, why_unreadable
from nax_app.engine.context import CLOCK_SKEW, Engine
from nax_app.github import contents, git_objects, state_branch
from nax_app.github.errors import Rejected, Unavailable
from nax_app.github.git_objects import Blob
from nax_app.github.repo import RepoClient
from nax_app.github.state_branch import BranchMoved
from nax_app.store import leases, repos, runs
from nax_app.store.leases import Lease
from nax_app.store.repos import Repo

log = structlog.get_logger()

# GitHub documents no limit, but is reported to refuse a commit of 40 MB, and it ends any request after ten seconds.
_BYTES_A_COMMIT = 10 * 1024 * 1024


@dataclass(frozen=True)
class _Change:
    run: Run
    files: dict[str, bytes]  # by path in the run's folder
    has_marker: bool

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))

    def without(self, paths: Collection[str]) -> Self:
        return replace(self, files={path: content for path, content in self.files.items() if path not in paths})


class _OnBranch(NamedTuple):
    run_file: bytes | None
    has_marker: bool  # looked up only for a run that has finished


class _Unwritable(Exception):
    def __init__(self, run_id: str, cause: str) -> None:
        super().__init__(cause)
        self.run_id = run_id


async def commit_runs(
    engine: Engine, repo: Repo, lease: Lease, branch: str, head: str | None, unrecorded: list[Run]
) -> list[Run]:
    """Commit the runs, and return the updated ones that were handled. `head` is the App's last commit."""
    if not unrecorded:
        return []
    writer = _Writer(engine, engine.api(repo), lease, branch, head, repo.found_moved_at)
    try:
        await writer.write(await _changes(engine, unrecorded))
    except _Unwritable as bad:  # the other runs are still due, and get a commit without this one
        await writer.save({bad.run_id: RecordRefused(str(bad))})
    except Unavailable as error:
        if not writer.handled:
            raise
        # GitHub has just answered for some runs, so those that are still due do not wait out a longer backoff.
        log.warning("GitHub is unavailable", cause=str(error))
    return writer.handled


async def _changes(engine: Engine, unrecorded: list[Run]) -> list[_Change]:
    """Collect the changes of as many runs as fit in one commit, and of at least one run."""
    changes: list[_Change] = []
    size = 0
    for run in unrecorded:
        change = await _change(engine, run)
        size += change.size
        if changes and size > _BYTES_A_COMMIT:
            break
        changes.append(change)
    return changes


async def _change(engine: Engine, run: Run) -> _Change:
    digests = [text.digest for text in record.long_texts(run, run.recorded).values()]
    texts = await engine.db.read(runs.load_texts, run.id, digests) if digests else {}
    try:
        return _Change(run, record.write(run, texts, engine.options.record_key), has_marker=record.was_active(run))
    except Exception as error:  # such as a result that is missing from the database
        log.exception("record cannot be written", run=run.id)
        cause = "The server could not write this run's record, and its log says why. Stop the run and start another."
        raise _Unwritable(run.id, cause) from error


async def _on_branch(api: RepoClient, head: str, due: list[Run]) -> dict[str, _OnBranch]:
    """Read the runs' files together, because with a request for each, a long backlog would rarely escape a fault."""
    paths = {run.id: record.run_file_of(run.id) for run in due}
    markers = [record.marker_of(run.id) for run in due if run.finished]
    blobs = await git_objects.blobs_at(api, head, [*paths.values(), *markers])
    listed = {run_id: blobs[path] for run_id, path in paths.items() if path in blobs}
    read = await git_objects.read_blobs(api, listed.values())
    if any(blob.sha not in read for blob in listed.values()):
        raise Unavailable("GitHub lists a record that it cannot show yet")
    run_files = {run_id: read[blob.sha] for run_id, blob in listed.items()}
    return {run.id: _OnBranch(run_files.get(run.id), record.marker_of(run.id) in blobs) for run in due}


@dataclass
class _Writer:
    """Writes to one branch, and saves what became of each run as soon as that is known."""

    engine: Engine
    api: RepoClient
    lease: Lease
    branch: str
    head: str | None
    found_moved_at: datetime | None
    handled: list[Run] = field(default_factory=list)
    has_moved: bool = False

    async def write(self, changes: list[_Change]) -> None:
        # If a run ended before any commit of it was confirmed, only the branch can say whether it has a marker.
        if not any(change.run.finished and not change.run.recorded for change in changes):
            with suppress(BranchMoved, Rejected):  # a refusal may be about a marker that someone has removed
                if not await self._has_other_records([change.run for change in changes]):
                    await self._commit_runs(changes)
                    return
        # The branch has moved, perhaps by a commit of ours whose response was lost.
        try:
            head = await state_branch.find_or_create(self.api, self.branch)
            self.has_moved, self.head = self.head not in (None, head), head
            lacking = await self._compare_with_branch(changes, head)
        except Rejected as refusal:
            await self._save_refused(changes, refusal)
            return
        if written := [change for change, missing in zip(changes, lacking, strict=True) if missing is None]:
            await self._save_recorded(written)
        if missing := list(filter(None, lacking)):
            await self._commit_or_fail(missing)

    async def _has_other_records(self, due: list[Run]) -> bool:
        """Look at the runs that were not due when the branch was found moved, as that may have changed them too."""
        moved_at = self.found_moved_at
        if moved_at is None or self.head is None:
            return False
        # A run's last commit came after the last log entry in it.
        older = [run for run in due if run.recorded and run.log[run.recorded - 1].at <= moved_at + CLOCK_SKEW]
        found = await _on_branch(self.api, self.head, older)
        pairs = ((run, found[run.id].run_file) for run in older)
        return any(record.entries_in(file) < run.recorded or self._is_ahead_of(run, file) for run, file in pairs)

    def _is_ahead_of(self, run: Run, found: bytes | None) -> bool:
        return found is not None and any(record.is_ahead_of(run, found, key) for key in self.engine.options.record_keys)

    async def _compare_with_branch(self, changes: list[_Change], head: str) -> list[_Change | None]:
        """Return what the branch lacks of each change."""
        found = await _on_branch(self.api, head, [change.run for change in changes])
        return [await self._still_to_write(change, head, *found[change.run.id]) for change in changes]

    async def _still_to_write(
        self, change: _Change, head: str, found: bytes | None, has_marker: bool
    ) -> _Change | None:
        engine, api, run = self.engine, self.api, change.run
        if found == change.files[record.RUN_FILE]:
            return None
        if found and self._is_ahead_of(run, found):
            if why := why_unreadable(json.loads(found)):
                raise _Unwritable(run.id, f"A newer nax-app has written this run's record: {why}.")
            await engine.db.write(repos.mark_unchecked, engine.now(), api.id)
            raise BranchMoved(f"The state branch knows more of {run.id} than the database does")
        if run.recorded and record.entries_in(found) < run.recorded:  # the branch was rewound or deleted
            change = await _change(engine, run.model_copy(update={"recorded": 0}))
        if change.size > _BYTES_A_COMMIT:  # an earlier attempt may have sent some of its texts
            present = await contents.files_below(api, record.folder_of(run.id), head)
            change = change.without([path for path, text in _texts(change) if present.get(path) == Blob.of(text)])
        return replace(change, has_marker=has_marker)

    async def _commit_or_fail(self, changes: list[_Change]) -> None:
        """Commit the runs. If GitHub refuses what one of them holds, halve them until only that one fails.

        Both halves are tried before either is halved again, so a fault along the way holds up as few runs as possible.
        """
        batches, branch_is_open = deque([changes]), False
        while batches:
            batch = batches.popleft()
            if len(batch) == 1 or sum(change.size for change in batch) <= _BYTES_A_COMMIT:
                try:
                    await self._commit_runs(batch)
                    continue
                except Rejected as refusal:
                    if len(batch) == 1 or not (branch_is_open or await self._takes_an_empty_commit()):
                        await self._save_refused(batch, refusal)
                        continue
                    branch_is_open = True
            middle = len(batch) // 2
            batches += [batch[:middle], batch[middle:]]

    async def _takes_an_empty_commit(self) -> bool:
        """GitHub's errors do not reliably tell a rule about content from one about the branch, but this does."""
        try:
            await self._commit("Check that the branch takes commits", {}, [])
        except Rejected:
            return False
        return True

    async def _commit_runs(self, changes: list[_Change]) -> None:
        files: dict[str, bytes] = {}
        deletions = []
        for change in changes:
            run = change.run
            files |= _in_folder(run, (await self._send_texts_ahead(change)).files)
            if run.origin.key and not run.recorded:
                files[record.key_marker_of(run)] = f"{record.folder_of(run.id)}\n".encode()
            for environment in [] if run.recorded else locks.environments_of(run):
                marker = record.environment_marker_of(run, environment, locks.started_at(run))
                files[marker] = f"{record.folder_of(run.id)}\n".encode()
            if not run.finished:
                files[record.marker_of(run.id)] = f"{record.folder_of(run.id)}\n".encode()
            elif change.has_marker:
                deletions.append(record.marker_of(run.id))
        lines = [f"{change.run.id}: {change.run.status}" for change in changes]
        message = lines[0] if len(lines) == 1 else "\n".join([f"Record {len(lines)} runs\n", *lines])
        await self._commit(message, files, deletions)
        log.info("committed", commit=self.head, runs=len(changes))
        await self._save_recorded(changes)

    async def _send_texts_ahead(self, change: _Change) -> _Change:
        """Commit results and attachments one by one until the rest fits in a commit, and return that rest.

        The decision and `run.json` stay in the rest, so the run does not count as recorded before it is whole.
        """
        for path, text in _texts(change):
            if change.size <= _BYTES_A_COMMIT:
                break
            await self._commit(f"{change.run.id}: add {path}", _in_folder(change.run, {path: text}), [])
            change = change.without([path])
        return change

    async def _commit(self, message: str, files: dict[str, bytes], deletions: list[str]) -> None:
        if self.head is None:
            raise BranchMoved("The branch has not been seen yet")
        self.head = await state_branch.commit(self.api, self.branch, self.head, message, files, deletions)

    async def _save_recorded(self, changes: list[_Change]) -> None:
        await self.save({change.run.id: Recorded(len(change.run.log), self.head) for change in changes}, self.head)

    async def _save_refused(self, changes: list[_Change], refusal: Rejected) -> None:
        cause = (
            f"GitHub refused the commit to `{self.branch}`: {refusal}\n"
            "If a ruleset covers that branch, let the App bypass it. If GitHub objects to something that this run "
            "holds, such as a secret, stop the run and start another without it. Nothing that was decided is lost."
        )
        log.warning("commit refused", cause=str(refusal), runs=len(changes))
        await self.save({change.run.id: RecordRefused(cause) for change in changes})

    async def save(self, events: dict[str, Event], head: str | None = None) -> None:
        engine = self.engine

        def save(conn: Connection) -> list[Run]:
            if head:
                repos.remember_head(conn, self.api.id, self.branch, head)
            leases.require(conn, self.lease)
            if self.has_moved:
                repos.mark_found_moved(conn, self.api.id, engine.now())
            runs.lock(conn, *events)
            return [engine.saver.apply(conn, run_id, events[run_id], engine.now()).run for run_id in sorted(events)]

        self.handled += await engine.db.write(save)


def _texts(change: _Change) -> list[tuple[str, bytes]]:
    return [(path, change.files[path]) for path in record.long_texts(change.run) if path in change.files]


def _in_folder(run: Run, files: dict[str, bytes]) -> dict[str, bytes]:
    return {f"{record.folder_of(run.id)}/{path}": content for path, content in files.items()}
