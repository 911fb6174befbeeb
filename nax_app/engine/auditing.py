"""Checks every record on a state branch, and lists who decided what."""

from dataclasses import dataclass

from nax_app.core import record
from nax_app.core.record import BadRecord
from nax_app.core.run import Run
from nax_app.engine.archive import Archive
from nax_app.github import contents


@dataclass(frozen=True)
class Line:
    """One response, one ask that ended without any, or one record that does not hold."""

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


async def audit(archive: Archive, only: str | None = None) -> list[Line]:
    lines: list[Line] = []
    for run_id in await archive.folders():
        if only in (None, run_id):
            try:
                lines += _decisions(await _checked(archive, run_id))
            except BadRecord as bad:
                lines.append(Line(run_id, problem=str(bad)))
    return sorted(lines, key=lambda line: line.at)


async def _checked(archive: Archive, run_id: str) -> Run:
    run_file = await archive.run_file(run_id)
    run, _ = await archive.read(run_id, run_file)
    vouched_for = {record.RUN_FILE, *record.listed_files(run_file, archive.api.id, archive.key_of(run_file))}
    present = await contents.tree(archive.api, record.folder_of(run_id), archive.head, files_below=True)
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
    return lines


def _stopped_at_an_ask(run: Run) -> bool:
    return bool(run.asks) and run.visits[-1] is run.asks[-1]
