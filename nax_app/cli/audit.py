"""`nax-app audit`: chooses the lines, and prints them as a table, CSV or JSON.

It exits 1 if a record does not hold, whichever environment was asked for. It exits 2 if the repository, branch, run or
environment is not found.
"""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nax_app.cli.errors import USAGE, CliError
from nax_app.cli.host import repo_named, with_services
from nax_app.engine import installations
from nax_app.engine.records.audit import Audited, NoStateBranch, audit_repo, audit_repos
from nax_app.store import repos
from nax_app.text import audit as lists
from nax_app.text.audit import Deploy, Line
from nax_app.text.markdown import clip, printable
from nax_app.web.services import Services

# A spreadsheet runs a cell that starts with one of these, in some locales also in their full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def audit(
    name: str | None,
    branch: str | None,
    run_id: str | None,
    shape: str,
    since: str | None,
    environment: str | None,
    *,
    deploys: bool,
) -> None:
    """Audit one repository, or all of them if there is no `name`."""
    start = datetime.min.replace(tzinfo=UTC) if since is None else _moment(since)
    everything = with_services(lambda services: _read(services, name, branch, run_id))
    audited = [one for one in everything if not one.ended_before(start)]
    earliest = lists.timestamp(start)
    if deploys:
        found = [deploy for one in audited for deploy in _deploys(one, earliest, environment)]
        _print(Deploy, sorted(found, key=lambda deploy: deploy.at), shape)
    else:
        lines = [line for one in audited for line in _decisions(one, earliest)]
        _print(Line, sorted(lines, key=lambda line: line.at), shape)
    if bad := sum(bool(one.problem) for one in audited):
        raise CliError(f"Records that failed verification: {bad}.")
    if environment is not None:
        _require_known(environment, everything)


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise CliError(f"`--since {text}` is not a date. Write 2026-01-31, or 2026-01-31T09:00+01:00.", USAGE) from None


async def _read(services: Services, name: str | None, branch: str | None, run_id: str | None) -> list[Audited]:
    engine = services.engine
    if name is None:
        await installations.all_repos(engine)  # this brings the database's list up to date
        return await audit_repos(engine, await engine.db.read(repos.every))
    try:
        audited = await audit_repo(engine, await repo_named(services, name), branch, run_id)
    except NoStateBranch as missing:
        raise CliError(f"{name} has no branch {missing}.", USAGE) from None
    if run_id and not audited:
        raise CliError(f"{branch or name} has no run {run_id}.", USAGE)
    return audited


def _is_same(environment: str, typed: str) -> bool:
    return environment.lower() == typed.strip().lower()


def _require_known(environment: str, audited: list[Audited]) -> None:
    """A misspelt name must not pass for an environment to which nothing was deployed."""
    known = sorted({job.environment for one in audited if one.run for job in one.run.jobs if job.environment})
    if not any(_is_same(name, environment) for name in known):
        others = f" Runs have used: {', '.join(known)}." if known else ""
        raise CliError(f"No run has used an environment `{environment}`.{others}", USAGE)


def _decisions(audited: Audited, earliest: str) -> list[Line]:
    if audited.problem or audited.run is None:
        return [Line(audited.run_id, problem=audited.problem)]
    return [line for line in lists.decisions(audited.run) if line.at >= earliest]


def _deploys(audited: Audited, earliest: str, environment: str | None) -> list[Deploy]:
    """A record that does not hold is listed under any environment, since it cannot show where it deployed."""
    chosen = [
        replace(deploy, problem=audited.problem)
        for deploy in (lists.deploys(audited.repo, audited.run) if audited.run else [])
        if deploy.at >= earliest and (environment is None or _is_same(deploy.environment, environment))
    ]
    if audited.problem and not chosen:
        return [Deploy(repo=audited.repo, run=audited.run_id, problem=audited.problem)]
    return chosen


def _print(kind: type[Line | Deploy], rows: Sequence[Line | Deploy], shape: str) -> None:
    if shape == "json":
        print(json.dumps([asdict(row) for row in rows], indent=2))
    elif shape == "csv":
        names = [field.name for field in fields(kind)]
        writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
        writer.writerow(names)
        writer.writerows([_csv_cell(getattr(row, name)) for name in names] for row in rows)
    else:
        _print_table(kind, rows)


def _csv_cell(value: str | dict[str, str] | list[object]) -> str:
    if isinstance(value, dict):  # as JSON, so that no value can pass for another input
        value = json.dumps(value, ensure_ascii=False) if value else ""
    cell = printable(_one_a_line(value) if isinstance(value, list) else value)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _one_a_line(items: Iterable[object]) -> str:
    return "\n".join(" ".join(str(item).split()) for item in items)


def _print_table(kind: type[Line | Deploy], rows: Sequence[Line | Deploy]) -> None:
    if kind is Line:
        table = Table("When", "Run", "Step", "Who", "Did", "Outcome", "Note", box=None)
    else:
        table = Table("When", "Where", "What", "Asked by", "Approved by", "Outcome", "Note", box=None)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        cells = _line_cells(row) if isinstance(row, Line) else _deploy_cells(row)
        when = row.at[:16].replace("T", " ")
        table.add_row(when, *(Text(printable(cell)) for cell in cells), style="red" if row.problem else None)
    Console().print(table)


def _line_cells(line: Line) -> list[str]:
    step = f"{line.gate}: {line.step}" if line.gate and line.step else line.gate or line.step
    outcome = "NOT VERIFIED" if line.problem else line.status
    cells = (line.run, step, line.by, f"{line.action} {line.option}", outcome, line.problem or line.comment)
    return [clip(cell, 200) for cell in cells]


def _deploy_cells(deploy: Deploy) -> list[str]:
    what = [f"{deploy.workflow} at {deploy.commit[:7]}"] if deploy.workflow else []
    inputs = (clip(f"{name}={value}", 60) for name, value in deploy.inputs.items())
    notes = [deploy.problem, *(clip(f"Override by {override}", 200) for override in deploy.overrides)]
    return [
        _one_a_line(filter(None, (deploy.repo, deploy.environment, deploy.run))),
        _one_a_line([*what, *inputs]),
        deploy.asked_by,
        _one_a_line(deploy.approvals) or ("nobody" if deploy.workflow else ""),
        _one_a_line(filter(None, (deploy.outcome, deploy.problem and "NOT VERIFIED"))),
        _one_a_line(filter(None, notes)),
    ]
