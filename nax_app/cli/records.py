"""`nax-app restore` and `nax-app audit`: reading a state branch back."""

import csv
import json
import sys
from dataclasses import asdict, fields

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nax_app.cli.console import fail
from nax_app.cli.host import repo_named, with_services
from nax_app.engine import installations
from nax_app.engine.records import read
from nax_app.engine.records.read import Line, StateBranchReader, configured_branch
from nax_app.engine.records.restore import restore_repo
from nax_app.text.markdown import clip, printable
from nax_app.web.services import Services


def restore(name: str | None) -> None:
    async def act(services: Services) -> bool:
        engine, all_held = services.engine, True
        for repo in [await repo_named(services, name)] if name else await installations.all_repos(engine):
            findings = await restore_repo(engine, repo, thorough=True)
            print(f"{repo.full_name}: {len(findings)} unfinished on the state branch")
            for finding in findings:
                print(printable(f"  {finding.run_id}: {finding.outcome} ({finding.detail})"))
                all_held &= finding.outcome != "refused"
        return all_held

    if not with_services(act):
        fail("Some records were refused, and nothing was taken from them.")


def audit(name: str, branch: str | None, run_id: str | None, shape: str) -> None:
    async def act(services: Services) -> list[Line]:
        api = services.engine.api(await repo_named(services, name))
        wanted = branch or await configured_branch(api)
        reader = await StateBranchReader.open(api, wanted, services.engine.options.record_keys)
        if reader is None:
            fail(f"{name} has no branch {wanted}.", 2)
        if run_id and run_id not in await reader.folders():
            fail(f"{wanted} has no run {run_id}.", 2)
        return await read.audit(reader, run_id)

    lines = with_services(act)
    {"table": _as_table, "json": _as_json, "csv": _as_csv}[shape](lines)
    if bad := sum(bool(line.problem) for line in lines):
        fail(f"Records that do not hold: {bad}.")


def _as_table(lines: list[Line]) -> None:
    table = Table("When", "Run", "Step", "Who", "Did", "Outcome", "Note", box=None)
    for column in table.columns:
        column.overflow = "fold"
    for line in lines:
        did, outcome = f"{line.action} {line.option}", "DOES NOT HOLD" if line.problem else line.status
        cells = (
            line.at[:16].replace("T", " "),
            line.run,
            line.step,
            line.by,
            did,
            outcome,
            line.problem or line.comment,
        )
        table.add_row(*(Text(clip(printable(cell), 200)) for cell in cells), style="red" if line.problem else None)
    Console().print(table)


def _as_json(lines: list[Line]) -> None:
    print(json.dumps([asdict(line) for line in lines], indent=2))


def _as_csv(lines: list[Line]) -> None:
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    writer.writerow(field.name for field in fields(Line))
    for line in lines:
        cells = map(printable, asdict(line).values())
        # A spreadsheet would run a cell that starts like a formula.
        writer.writerow(f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell for cell in cells)
