"""`nax-app self-test`: tells an operator what to do on a scratch repository, and ticks off each stage that follows."""

import asyncio
import time
from collections.abc import AsyncIterator

import typer

from nax_app.cli import host, init
from nax_app.cli.errors import CliError
from nax_app.core.health import Finding
from nax_app.engine.self_test import Failed, NeedsAnotherTry, NotYet, SelfTest, Stage
from nax_app.github import contents
from nax_app.github.errors import GitHubError
from nax_app.github.repo import RepoClient
from nax_app.text.markdown import printable
from nax_app.web.doctor import examine
from nax_app.web.services import Services

_TEMPLATES = ("deploy-gate", "gate")
_OF_THE_REPOSITORY = ("Installation", "Repository", "Flows", "Files")
_PREPARATION = f"""
The test needs a scratch repository on which the App is installed. In a clone of it, run these commands,
with your copy of nax-app in place of {init.PLACEHOLDER}:

  nax-app init deploy-gate --action {init.PLACEHOLDER}
  nax-app init gate --action {init.PLACEHOLDER}

Push the files to the default branch, and set the Actions variable NAX_SERVER to the server's address.
"""


def self_test(name: str, minutes: float) -> None:
    host.require_repo_name(name)

    async def test(services: Services) -> None:
        repo = await host.repo_named(services, name)
        await _require_no_problem(_of_files(services.engine.api(repo)))
        for stage in (await SelfTest.begin(services.engine, repo)).stages:
            if stage.instruction:
                typer.secho(f"\n{printable(stage.instruction())}", bold=True)
            host.print_finding(finding := await _wait_for(stage, minutes))
            if finding.level == "problem":
                raise CliError("The self-test failed. Mend that, and run it again with a new issue.")

    asyncio.run(_require_no_problem(examine(name)))
    host.with_services(test)
    typer.echo(f"\nEvery stage passed on {name}.")


async def _require_no_problem(findings: AsyncIterator[Finding]) -> None:
    if problems := [finding for finding in await host.print_findings(findings) if finding.level == "problem"]:
        if any(problem.area in _OF_THE_REPOSITORY for problem in problems):
            typer.echo(_PREPARATION)
        raise CliError("The self-test has not started. Mend each problem above, and run it again.")


async def _of_files(api: RepoClient) -> AsyncIterator[Finding]:
    for template in _TEMPLATES:
        for path, shipped in init.flow_and_workflows(template).items():
            content = await contents.read(api, path, None)
            text = "\n".join((content or b"").decode("utf-8-sig", "replace").splitlines())
            if content is None:
                yield Finding("problem", "Files", f"The default branch has no {path}.")
            elif f"uses: {init.PLACEHOLDER}" in text:
                fix = "Replace that with your copy of nax-app, pinned to a commit."
                yield Finding("problem", "Files", f"{path} still uses {init.PLACEHOLDER}.", fix)
            elif init.any_action(text).strip() != init.any_action(shipped).strip():
                fix = "Go on only if it deploys nothing real, because your approval will run it."
                yield Finding("warning", "Files", f"{path} differs from the template `{template}`.", fix)


async def _wait_for(stage: Stage, minutes: float) -> Finding:
    began, has_warned = time.monotonic(), False
    while True:
        try:
            return Finding("ok", stage.name, await stage.check())
        except Failed as failure:
            return Finding("problem", stage.name, str(failure))
        except (NotYet, GitHubError) as cause:
            waited = time.monotonic() - began
            if waited >= minutes * 60:
                return Finding("problem", stage.name, f"The time that --wait allows is over. {cause}")
            if isinstance(cause, NeedsAnotherTry) and not has_warned:
                host.print_finding(Finding("warning", stage.name, str(cause)))
                has_warned = True
        # Some checks use the server's quota on GitHub, so they slow down while a person takes their time.
        await asyncio.sleep(min(0.2 + waited / 10, 5))
