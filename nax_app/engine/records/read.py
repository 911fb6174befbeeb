"""Reads and audits the records on a state branch. Anyone with push access can edit it, so each MAC is verified."""

import asyncio
import re
from dataclasses import dataclass, replace
from typing import Self

from nax_app.core import limits
from nax_app.core.flows import loading
from nax_app.core.flows.documents import InvalidFile
from nax_app.core.flows.flow import SETTINGS_PATH, RepoSettings
from nax_app.core.state import record
from nax_app.core.state.record import BadRecord
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask
from nax_app.github import contents
from nax_app.github.repo import RepoClient


async def configured_branch(api: RepoClient) -> str:
    try:
        content = await contents.read(api, SETTINGS_PATH, None, limits.FLOW_BYTES)
        settings = await asyncio.to_thread(loading.load_settings, content)
    except InvalidFile:
        settings = RepoSettings()
    return settings.state_branch


@dataclass(frozen=True)
class StateBranchReader:
    """A state branch at one commit."""

    api: RepoClient
    head: str
    keys: tuple[bytes, ...]

    @classmethod
    async def open(cls, api: RepoClient, branch: str, keys: tuple[bytes, ...]) -> Self | None:
        head = await contents.head_of(api, branch)
        return cls(api, head, keys) if head else None

    async def active_ids(self) -> list[str]:
        return list(await contents.tree(self.api, record.ACTIVE_FOLDER, self.head))

    async def keyed_ids(self) -> list[tuple[str, str]]:
        """Return the key's digest and the id of each run that has a key, oldest first."""
        names = await contents.tree(self.api, record.KEYS_FOLDER, self.head)
        markers = filter(None, (re.fullmatch(r"(\w+)\.([0-9]{1,20})\.(.+)", name) for name in names))
        return [(marker[1], marker[3]) for marker in sorted(markers, key=lambda marker: int(marker[2]))]

    async def folders(self) -> list[str]:
        """Return the id of every run."""
        return list(await contents.tree(self.api, record.RUNS_FOLDER, self.head))

    async def changed_since(self, commit: str | None, run_ids: list[str]) -> list[str]:
        """Return those of the runs whose folder is on the branch, and may differ from what it was at `commit`."""
        now = await contents.tree_if_whole(self.api, record.RUNS_FOLDER, self.head)
        if now is None:  # there are too many runs to list, so ask about these alone
            return [run_id for run_id in run_ids if await self.has(run_id)]
        before = (commit and await contents.tree_if_whole(self.api, record.RUNS_FOLDER, commit)) or {}
        return [run_id for run_id in run_ids if run_id in now and now[run_id] != before.get(run_id)]

    async def has(self, run_id: str) -> bool:
        return bool(await contents.tree(self.api, record.folder_of(run_id), self.head))

    async def run_file(self, run_id: str) -> bytes:
        content = await contents.read(self.api, record.run_file_of(run_id), self.head)
        if content is None:
            raise BadRecord(f"{record.RUN_FILE} is missing")
        return content

    def key_of(self, run_file: bytes) -> bytes:
        """Return the key that verifies the record. If none does, return the current key, so that `read` says why."""
        return next((key for key in self.keys if record.is_authentic(run_file, self.api.id, key)), self.keys[0])

    async def read(self, run_id: str, run_file: bytes) -> tuple[Run, dict[str, str]]:
        """Return the run and its long texts by digest, or raise `BadRecord`."""
        key = self.key_of(run_file)
        paths = list(record.listed_files(run_file, self.api.id, key))
        folder = record.folder_of(run_id)
        found = await asyncio.gather(*(contents.read(self.api, f"{folder}/{path}", self.head) for path in paths))
        files = {path: content for path, content in zip(paths, found, strict=True) if content is not None}
        run, texts = record.read(files | {record.RUN_FILE: run_file}, self.api.id, key)
        if run.id != run_id:
            raise BadRecord(f"it is a copy of the run {run.id}")
        return run, texts


@dataclass(frozen=True)
class Line:
    """A line of the audit: a response, an ask that ended without one, or a record that fails verification."""

    run: str
    issue: str = ""
    step: str = ""
    status: str = ""
    action: str = ""
    by: str = ""
    at: str = ""
    via: str = ""
    option: str = ""
    comment: str = ""
    commit: str = ""
    problem: str = ""
    gate: str = ""
    actions_run: str = ""  # of the gated job


async def audit(reader: StateBranchReader, only: str | None = None) -> list[Line]:
    lines: list[Line] = []
    for run_id in [only] if only else await reader.folders():
        try:
            lines += _decisions(await _checked(reader, run_id))
        except BadRecord as bad:
            lines.append(Line(run_id, problem=str(bad)))
    return sorted(lines, key=lambda line: line.at)


async def _checked(reader: StateBranchReader, run_id: str) -> Run:
    run_file = await reader.run_file(run_id)
    run, _ = await reader.read(run_id, run_file)
    vouched_for = {record.RUN_FILE, *record.listed_files(run_file, reader.api.id, reader.key_of(run_file))}
    present = await contents.files_below(reader.api, record.folder_of(run_id), reader.head)
    if strays := sorted(present.keys() - vouched_for):
        raise BadRecord(f"{strays[0]} is not part of it")
    return run


def _decisions(run: Run) -> list[Line]:
    lines = []
    for ask in run.asks:
        artifact = ask.artifact
        about = {
            "issue": str(run.origin.issue),
            "step": ask.step_id,
            "status": artifact.status if artifact else "waiting",
            "option": (artifact.selected_option if artifact else None) or "",
            "commit": ask.subject.sha,
        }
        for response in ask.responses:
            said = {
                "action": response.action,
                "by": response.by,
                "via": response.via,
                "comment": response.comment or "",
            }
            lines.append(Line(run.id, at=response.at.isoformat(timespec="seconds"), **about, **said))
        if artifact and ask.closed_at and artifact.status in ("timed-out", "cancelled"):
            at = ask.closed_at.isoformat(timespec="seconds")
            lines.append(Line(run.id, at=at, via="app", comment=ask.cancelled_because or "", **about))
    for entry in run.log:
        if entry.what in ("started", "retried", "delegated") or (
            entry.what == "stopped" and entry.by and not _stopped_at_an_ask(run)
        ):
            by, at = entry.by.login if entry.by else "", entry.at.isoformat(timespec="seconds")
            lines.append(
                Line(
                    run.id,
                    str(run.origin.issue),
                    action=entry.what,
                    by=by,
                    at=at,
                    via=entry.via,
                    comment=entry.detail or "",
                )
            )
    if gate := run.origin.gate:
        return [
            replace(line, gate=gate.name, actions_run=str(run.origin.source_run_id)) for line in lines + _passes(run)
        ]
    return lines


def _passes(run: Run) -> list[Line]:
    """Return a line for each attempt of the gated job that an approval let through."""
    passed_at = {entry.visit: entry.at for entry in run.log if entry.what == "claimed"}
    return [
        Line(
            run.id,
            str(run.origin.issue),
            step=job.step_id,
            status=job.conclusion or job.outcome or "running",
            action="passed",
            at=passed_at.get(job.number, job.opened_at).isoformat(timespec="seconds"),
            via="job",
            comment=f"attempt {job.rerun.passed_in}",
            commit=job.sha,
        )
        for job in run.jobs
        if job.rerun and job.rerun.passed_in
    ]


def _stopped_at_an_ask(run: Run) -> bool:
    return isinstance(run.current_visit, Ask)
