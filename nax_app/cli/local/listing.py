"""`nax-app status`. It changes nothing, so it works while another process has the run."""

import json
from pathlib import Path
from typing import Any

import typer

from nax_app.cli.local import screen
from nax_app.cli.local.errors import LocalError
from nax_app.cli.local.records import Records
from nax_app.core.state import record, results
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask, Job
from nax_app.text import local
from nax_app.text.markdown import moment


def status(run_id: str | None, as_json: bool) -> None:
    records = Records(Path.cwd())
    if run_id:
        records.require(run_id)
        _show_one(records, records.load(run_id)[0], as_json)
    elif as_json:
        runs, damaged = _load_all(records, records.ids())
        unreadable = [{"id": id_, "status": "unreadable", "error": error} for id_, error in damaged.items()]
        typer.echo(json.dumps([*(_summary(records, run) for run in runs), *unreadable], indent=2))
    elif ids := records.ids():
        show_list(records, ids)
    else:
        screen.say("There are no runs here. Start one with `nax-app run <flow>`.")


def show_list(records: Records, ids: list[str]) -> None:
    runs, damaged = _load_all(records, ids)
    screen.rows((run.id, moment(run.origin.at), local.standing(run, driven=records.is_driven(run.id))) for run in runs)
    for error in damaged.values():
        screen.say(error, "red")


def _show_one(records: Records, run: Run, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(_summary(records, run), indent=2))
        return
    screen.say(f"Run {run.id}, started by {run.origin.starter.login} at {moment(run.origin.at)}")
    screen.rows((f"{visit.number:02}", visit.step_id, local.outcome_of(visit)) for visit in run.visits)
    screen.show_standing(run, driven=records.is_driven(run.id))
    screen.say(local.deadline(run.open_ask) if run.open_ask else None)


def _load_all(records: Records, ids: list[str]) -> tuple[list[Run], dict[str, str]]:
    """The runs, oldest first, and what is wrong with the others: one damaged record must not hide the rest."""
    runs, damaged = [], {}
    for run_id in ids:
        try:
            runs.append(records.load(run_id)[0])
        except LocalError as error:
            damaged[run_id] = str(error)
    return sorted(runs, key=lambda run: run.origin.at), damaged


def _summary(records: Records, run: Run) -> dict[str, Any]:
    current, ask = run.failure or run.open_ask or run.open_job, run.open_ask
    return {
        "id": run.id,
        "flow": run.flow.id,
        "status": run.status.value,
        "inUse": records.is_driven(run.id),
        "step": current.step_id if current else None,
        "cause": run.failure.cause if run.failure else None,
        "question": ask.question.text if ask and ask.question else None,
        "replies": [reply for reply, _ in local.replies_for(ask)] if ask else [],
        "path": record.folder_of(run.id),
        "startedBy": run.origin.starter.login,
        "startedAt": run.origin.at.isoformat(),
        "visits": [_visit(visit) for visit in run.visits],
    }


def _visit(visit: Ask | Job) -> dict[str, Any]:
    if isinstance(visit, Job):
        files = [results.result_path(visit, agent) for agent in visit.results]
        return {"step": visit.step_id, "outcome": visit.outcome, "files": files}
    outcome = visit.artifact.status if visit.artifact else None
    return {"step": visit.step_id, "outcome": outcome, "files": [record.artifact_path(visit)] if outcome else []}
