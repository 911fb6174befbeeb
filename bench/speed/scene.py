"""The sandbox, the real server with its durable defaults, and repositories whose runs wait at a gate."""

import asyncio
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.harness import SERVE, Cluster, ServerProcess
from nax_app.cli.demo.setup import register_app
from nax_app.sandbox import App, Installation, Issue, Repo, Sandbox

_GATE = """\
steps:
  - id: gate
    type: human
    notify: {onWait: {github: {assign: [noor]}}}
  - {id: ship, type: workflow, workflow: deploy.yml, inputs: INPUTS}
"""
_FILES = {
    ".github/workflows/deploy.yml": "on: {workflow_dispatch: {inputs: {sha: {}, ticket: {}}}}\njobs: {}\n",
    ".github/nax-flows/plain/flow.yml": _GATE.replace("INPUTS", '{sha: "${run.sha}"}'),
    ".github/nax-flows/numbered/flow.yml": _GATE.replace("INPUTS", '{sha: "${run.issue}"}'),
    ".github/nax-flows/ticketed/flow.yml": _GATE.replace("INPUTS", '{ticket: "${ticket}"}'),
    ".github/nax-flows/timed/flow.yml": _GATE.replace("INPUTS", "{}").replace(
        "type: human", "type: human\n    approval: {timeout: 1h, onTimeout: stop}"
    ),
}
_QUIET_SECONDS = 0.4


async def until(condition: Callable[[], object], seconds: float = 120) -> None:
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110  the sandbox has no event for "anything changed"
            await asyncio.sleep(0.005)


@dataclass
class Scene:
    github: Sandbox
    app: App
    installation: Installation
    repos: list[Repo]
    cluster: Cluster
    folder: Path

    @property
    def server(self) -> ServerProcess:
        return self.cluster.servers[0]

    async def quiet(self) -> None:
        def is_quiet() -> bool:
            last = self.github.requests[-1]
            idle_for = time.monotonic() - last.at - self.github.delay
            return self.github.webhooks.is_idle and last.status is not None and idle_for > _QUIET_SECONDS

        await until(is_quiet)

    async def waiting(self, count: int, flow: str = "plain", repos: Sequence[Repo] = ()) -> list[Issue]:
        """Issues, spread over the repositories, whose card has been there for over a second."""
        delay, self.github.delay = self.github.delay, 0
        repos = repos or self.repos
        issues = [repos[number % len(repos)].open_issue("Ship") for number in range(count)]
        for issue in issues:
            issue.comment(f"/nax run {flow}")
        await until(lambda: all(issue.assignees for issue in issues))
        await asyncio.sleep(1.1)
        self.github.delay = delay
        return issues

    async def seconds_to_dispatch(self, issues: list[Issue], text: str = "/nax approve") -> float:
        """From the comments to the moment that the last dispatch's answer is back."""
        dispatched: list[float] = []
        self.github.on_dispatch = lambda _: dispatched.append(time.monotonic())
        started = time.monotonic()
        for issue in issues:
            issue.comment(text)
        await until(lambda: len(dispatched) >= len(issues))
        return dispatched[-1] + self.github.delay / 2 - started

    @asynccontextmanager
    async def baseline(self, name: str) -> AsyncIterator[ServerProcess]:
        settings = {
            "NAX_WEBHOOK_SECRET": self.app.webhook_secret,
            "NAX_GITHUB_API_URL": self.github.api_url,
            "TOKEN": self.installation.issue_token().value,
        }
        server = ServerProcess(
            (sys.executable, "-m", "bench.speed.baselines", name), settings, self.folder / "baseline.log"
        )
        try:
            await server.start()
            yield server
        finally:
            await server.kill()


def create_repos(github: Sandbox, owner: str, count: int) -> list[Repo]:
    repos = [github.create_repo(f"{owner}/shop-{number}", files=_FILES) for number in range(count)]
    for repo in repos:
        repo.grant("mia", "write")
        repo.grant("noor", "write")
    return repos


@asynccontextmanager
async def scene(
    repos: int = 1,
    replicas: int = 1,
    database_url: str | None = None,
    settings: Mapping[str, str] | None = None,
    command: Sequence[str] = SERVE,
) -> AsyncIterator[Scene]:
    with tempfile.TemporaryDirectory(prefix="nax-bench-") as folder:
        async with Sandbox() as github:
            github.quota = 10**7
            app = register_app(github)
            made = create_repos(github, "acme", repos)
            async with Cluster(
                github,
                app,
                Path(folder),
                replicas=replicas,
                database_url=database_url,
                settings=settings,
                command=command,
            ) as cluster:
                if database_url is None:  # the proxy is for replicas, and SQLite has none
                    app.webhook_url = f"{cluster.servers[0].url}/webhook"
                yield Scene(github, app, github.install("acme", made), made, cluster, Path(folder))
