"""The commands that run on the server's host, with its settings and database."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import typer
from sqlalchemy.exc import SQLAlchemyError

from nax_app.cli import git
from nax_app.cli.console import show_markdown
from nax_app.cli.errors import NOT_FOUND, USAGE, CliError
from nax_app.core import commands
from nax_app.core.health import Finding
from nax_app.core.refusals import Refusal
from nax_app.engine import installations
from nax_app.engine.records.restore import restore_repo
from nax_app.engine.requests import operator
from nax_app.engine.saving import UnknownRun
from nax_app.github.errors import GitHubError
from nax_app.store.database import CannotConnect
from nax_app.store.migrations import NewerDatabase
from nax_app.store.repos import Repo
from nax_app.store.set_aside import UnreadableRun
from nax_app.text import refusals, replies, reports
from nax_app.text.markdown import paragraphs, plain_text, printable, quote
from nax_app.web import logs
from nax_app.web.doctor import examine
from nax_app.web.services import Services
from nax_app.web.settings import Settings, SettingsError, load_settings

T = TypeVar("T")


@contextmanager
def host_errors() -> Iterator[None]:
    """Turn a failure of the settings, the database, the network or GitHub into a `CliError`."""
    try:
        yield
    except (SettingsError, CannotConnect, NewerDatabase, UnreadableRun, GitHubError) as error:
        raise CliError(str(error)) from None
    except SQLAlchemyError as error:
        cause = getattr(error, "orig", error)
        raise CliError(f"The database cannot be opened: {cause}. Check NAX_DATABASE_URL and NAX_DATA_DIR.") from None
    except OSError as error:
        raise CliError(f"{error}. Check NAX_HOST, NAX_PORT, NAX_DATA_DIR and NAX_DATABASE_URL.") from None


def configured_settings() -> Settings:
    with host_errors():
        settings = load_settings()
    if not settings.has_credentials:
        raise CliError("There are no credentials here. Run this on the server's host, with its settings.")
    return settings


def with_services(action: Callable[[Services], Awaitable[T]]) -> T:
    """No worker is started: the running server picks up whatever `action` saves."""

    async def run() -> T:
        logs.configure("error")
        services = Services(configured_settings())
        try:
            await services.open()
            return await action(services)
        finally:
            await services.close()

    with host_errors():
        return asyncio.run(run())


async def repo_named(services: Services, name: str) -> Repo:
    if repo := await installations.named(services.engine, name):
        return repo
    raise CliError(f"The App is not installed on {name}.", USAGE)


def restore(name: str | None) -> None:
    async def act(services: Services) -> bool:
        engine, all_accepted = services.engine, True
        for repo in [await repo_named(services, name)] if name else await installations.all_repos(engine):
            findings = await restore_repo(engine, repo, thorough=True)
            print(f"{repo.full_name}: {len(findings)} unfinished on the state branch")
            for finding in findings:
                print(printable(f"  {finding.run_id}: {finding.outcome} ({finding.detail})"))
                all_accepted &= finding.outcome != "refused"
        return all_accepted

    if not with_services(act):
        raise CliError("Some records were refused, and nothing was taken from them.")


def respond(run_or_ask_id: str, reply: str) -> None:
    """Answer as the server's operator. With no reply, show what the run asks."""
    command = commands.parse_reply(reply) if reply else None
    if isinstance(command, Refusal):
        raise CliError(plain_text(refusals.explain(command)), USAGE)

    async def act(services: Services) -> tuple[str, bool]:
        run, repo = await services.db.read(operator.find, run_or_ask_id)
        links = services.engine.saver.links(repo)
        if command is None or command.verb == "status":
            question = run.open_ask.question if run.open_ask else None
            return paragraphs(quote(question.text, 20_000) if question else None, replies.status(run, links)), True
        decision = await operator.respond(services.engine, run_or_ask_id, command, git.account())
        return replies.for_decision(decision, links) or replies.status(decision.run, links), not decision.refusal

    try:
        said, done = with_services(act)
    except UnknownRun:
        raise CliError(f"There is no run or step {run_or_ask_id} in this server's database.", NOT_FOUND) from None
    if not done:
        raise CliError(plain_text(said))
    show_markdown(said)


def require_repo_name(name: str) -> None:
    if not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", name):
        raise CliError("Name the repository as owner/name.", USAGE)


def doctor(repo: str | None) -> None:
    if repo is not None:
        require_repo_name(repo)
    found = asyncio.run(print_findings(examine(repo)))
    print(f"\n{reports.findings_summary(found)}")
    if repo is None:
        print("To check a repository's flows and state branch too: nax-app doctor owner/name")
    raise typer.Exit(int(any(finding.level == "problem" for finding in found)))


async def print_findings(coming: AsyncIterator[Finding]) -> list[Finding]:
    found = []
    async for finding in coming:
        print_finding(finding)
        found.append(finding)
    return found


def print_finding(finding: Finding) -> None:
    typer.secho(reports.finding_lines(finding), fg={"problem": "red", "warning": "yellow"}.get(finding.level))
