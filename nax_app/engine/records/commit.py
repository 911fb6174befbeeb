"""Commits runs to the state branch. Those that are due together share one commit."""

import asyncio
import json
from dataclasses import dataclass, replace

import structlog
from sqlalchemy import Connection

from nax_app.core.rules.events import Event, Recorded, RecordRefused
from nax_app.core.state import record
from nax_app.core.state.run import Run, why_unreadable
from nax_app.engine.context import Engine
from nax_app.github import contents, state_branch
from nax_app.github.errors import Rejected
from nax_app.github.repo import RepoClient
from nax_app.github.state_branch import BranchMoved
from nax_app.store import leases, repos, runs
from nax_app.store.leases import Lease
from nax_app.store.repos import Repo

log = structlog.get_logger()

_BYTES_A_COMMIT = 10 * 1024 * 1024


@dataclass(frozen=True)
class _Change:
    run: Run
    files: dict[str, bytes]  # by path in the run's folder
    has_marker: bool


class _NewerRecord(Exception):
    def __init__(self, run_id: str, why: str) -> None:
        super().__init__(f"A newer nax-app has written this run's record: {why}.")
        self.run_id = run_id


async def commit_runs(
    engine: Engine, repo: Repo, lease: Lease, branch: str, head: str | None, unrecorded: list[Run]
) -> list[Run]:
    """Commit the runs, and return the updated ones that were handled. `head` is the App's last commit."""
    if not unrecorded:
        return []
    api = engine.api(repo)
    changes = await _changes(engine, unrecorded)
    try:
        try:
            head = await _write(api, branch, head, changes)
        except (BranchMoved, Rejected):  # a refusal may be about a marker that someone has removed
            head = await _write_after_looking(engine, api, branch, changes)
    except _NewerRecord as newer:
        # The other runs are still due, and get a commit without this one.
        return await engine.db.write(_save, engine, lease, {newer.run_id: RecordRefused(str(newer))})
    except Rejected as refused:
        cause = (
            f"GitHub refused the commit to `{branch}`: {refused}\n"
            "If a ruleset covers that branch, let the App bypass it. Nothing that was decided is lost."
        )
        log.warning("commit refused", cause=str(refused))
        return await engine.db.write(_save, engine, lease, {change.run.id: RecordRefused(cause) for change in changes})

    def save(conn: Connection) -> list[Run]:
        repos.remember_head(conn, repo.id, branch, head)
        return _save(conn, engine, lease, {change.run.id: Recorded(len(change.run.log), head) for change in changes})

    log.info("committed", commit=head, runs=len(changes))
    return await engine.db.write(save)


async def _changes(engine: Engine, unrecorded: list[Run]) -> list[_Change]:
    """Collect the changes of as many runs as fit in one commit, and of at least one run."""
    changes: list[_Change] = []
    size = 0
    for run in unrecorded:
        change = await _change(engine, run)
        size += sum(map(len, change.files.values()))
        if changes and size > _BYTES_A_COMMIT:
            break
        changes.append(change)
    return changes


async def _change(engine: Engine, run: Run) -> _Change:
    digests = [text.digest for text in record.long_texts(run, run.recorded).values()]
    texts = await engine.db.read(runs.load_texts, run.id, digests) if digests else {}
    return _Change(run, record.write(run, texts, engine.options.record_key), has_marker=record.was_active(run))


async def _write(api: RepoClient, branch: str, head: str | None, changes: list[_Change]) -> str:
    if head is None:
        raise BranchMoved("The branch has not been seen yet")
    files: dict[str, bytes] = {}
    deletions = []
    for change in changes:
        run = change.run
        files |= {f"{record.folder_of(run.id)}/{path}": content for path, content in change.files.items()}
        if not run.finished:
            files[record.marker_of(run.id)] = f"{record.folder_of(run.id)}\n".encode()
        elif change.has_marker:
            deletions.append(record.marker_of(run.id))
    lines = [f"{change.run.id}: {change.run.status}" for change in changes]
    message = lines[0] if len(lines) == 1 else "\n".join([f"Record {len(lines)} runs\n", *lines])
    return await state_branch.commit(api, branch, head, message, files, deletions)


async def _write_after_looking(engine: Engine, api: RepoClient, branch: str, changes: list[_Change]) -> str:
    """Reread the branch and then write. It has moved, perhaps by a commit of ours whose response was lost."""
    head = await state_branch.find_or_create(api, branch)

    async def still_to_write(change: _Change) -> _Change | None:
        run = change.run
        found = await contents.read(api, record.run_file_of(run.id), head)
        if found == change.files[record.RUN_FILE]:
            return None
        if found and any(record.is_ahead_of(run, found, key) for key in engine.options.record_keys):
            if why := why_unreadable(json.loads(found)):
                raise _NewerRecord(run.id, why)
            await engine.db.write(repos.mark_unchecked, engine.now(), api.id)
            raise BranchMoved(f"The state branch knows more of {run.id} than the database does")
        if run.recorded and record.entries_in(found) < run.recorded:  # the branch was rewound or deleted
            change = await _change(engine, run.model_copy(update={"recorded": 0}))
        has_marker = run.finished and await contents.read(api, record.marker_of(run.id), head) is not None
        return replace(change, has_marker=has_marker)

    missing = list(filter(None, await asyncio.gather(*map(still_to_write, changes))))
    return await _write(api, branch, head, missing) if missing else head


def _save(conn: Connection, engine: Engine, lease: Lease, events: dict[str, Event]) -> list[Run]:
    leases.require(conn, lease)
    return [engine.saver.apply(conn, run_id, events[run_id], engine.now()).run for run_id in sorted(events)]
