"""`nax-app doctor`. It prints each finding as it comes, as GitHub may be slow to answer."""

import asyncio
import re
from collections.abc import AsyncIterator

import typer

from nax_app.cli.console import fail
from nax_app.core.health import Finding
from nax_app.text import reports
from nax_app.web.doctor import examine


def doctor(repo: str | None) -> None:
    if repo is not None and not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", repo):
        fail("Name the repository as owner/name.", 2)
    found = asyncio.run(_shown(examine(repo)))
    print(f"\n{reports.findings_summary(found)}")
    if repo is None:
        print("To check a repository's flows and state branch too: nax-app doctor owner/name")
    raise typer.Exit(int(any(finding.level == "problem" for finding in found)))


async def _shown(coming: AsyncIterator[Finding]) -> list[Finding]:
    found = []
    async for finding in coming:
        color = {"problem": "red", "warning": "yellow"}.get(finding.level)
        typer.secho(reports.finding_lines(finding), fg=color)
        found.append(finding)
    return found
