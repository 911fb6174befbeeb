"""Sets the demo up: the sandbox, the server, and a stand-in for Actions that runs `nax-app work` for real."""

import asyncio
import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from nax_app.cli.demo import shop
from nax_app.sandbox import App, Installation, Issue, Job, Pull, Repo, Sandbox, WorkflowRun
from nax_app.web.server import Server
from nax_app.web.settings import Settings
from nax_app.web.setup import read_manifest


def register_app(github: Sandbox, owner: str = "acme") -> App:
    """Register the App in the sandbox as its manifest describes it. The tests and benchmarks use this too."""
    manifest = read_manifest()
    return github.register_app(owner, manifest["default_permissions"], manifest["default_events"])


def app_settings(github: Sandbox, app: App) -> dict[str, str]:
    """Return the settings that connect a server to the sandbox as `app`."""
    return {
        "app_id": str(app.id),
        "private_key": app.pem,
        "webhook_secret": app.webhook_secret,
        "client_id": app.client_id,
        "client_secret": app.client_secret,
        "github_url": github.url,
        "github_api_url": github.api_url,
        "oidc_issuer": github.oidc_issuer,
    }


@dataclass
class DemoEnvironment:
    github: Sandbox
    server: Server
    repo: Repo
    issue: Issue
    folder: Path
    installation: Installation
    other_repos: list[Repo] = field(default_factory=list)
    agents_workflow: str = "nax.yml"
    ticket_inputs: dict[str, str] = field(default_factory=dict)  # by workflow, the input that it verifies
    outputs: dict[str, set[str]] = field(default_factory=dict)  # by workflow, the keys that its flows read
    has_real_workflows: bool = False
    # By the id of an Actions run, the arguments and the files of the gate in its only job.
    gates: dict[int, tuple[list[str], dict[str, str]]] = field(default_factory=dict)

    @property
    def address(self) -> str:
        return self.server.services.settings.address

    @property
    def pulls(self) -> list[Pull]:
        return [issue for issue in self.repo.issues.values() if isinstance(issue, Pull)]

    def add_repo(self, name: str, files: dict[str, str]) -> Repo:
        repo = _repo_with_people(self.github, name, files)
        self.installation.add(repo)
        self.other_repos.append(repo)
        return repo

    async def settle(self) -> None:
        webhooks, sent = self.github.webhooks, -1
        while sent != len(webhooks.deliveries) or not webhooks.is_idle:
            await webhooks.idle()
            sent = len(webhooks.deliveries)
            await self.server.services.worker.idle()

    def next_job(self) -> WorkflowRun | None:
        runs = (run for repo in (self.repo, *self.other_repos) for run in repo.workflow_runs)
        return next((run for run in runs if run.status != "completed"), None)

    async def run_job(self, run: WorkflowRun) -> str:
        """Run only nax-app's own step and return its log. The workflow's other steps are assumed to succeed."""
        if run.id in self.gates:
            return await self._run_gate(run.jobs[0], *self.gates[run.id])
        status, log = 0, ""
        if run.workflow == self.agents_workflow:
            status, log = await self.run_nax_app(run, "work", f"--ticket={run.inputs.get('ticket', '')}")
        else:
            if ticket := run.inputs.get(self.ticket_inputs.get(run.workflow, "")):
                status, log = await self.run_nax_app(run, "verify", f"--ticket={ticket}")
                if not status and (keys := sorted(self.outputs.get(run.workflow, ()))):
                    outputs = (f"--output={key}=1" for key in keys)
                    status, reported = await self.run_nax_app(run, "report", f"--ticket={ticket}", *outputs)
                    log += f"{reported}The demo reports a stand-in value of 1 for {', '.join(keys)}.\n"
            if self.has_real_workflows and not status:
                log += f"The demo does not run the steps of {run.workflow}, and takes them to succeed."
        run.finish("failure" if status else "success")
        return log

    async def _run_gate(self, job: Job, arguments: list[str], files: dict[str, str]) -> str:
        self.github.clock.advance(1)
        status, log = await self.run_nax_app(job, *arguments, files=files)
        job.finish("failure" if status else "success")
        if status or "::notice title=Waiting for approval::" in log:  # the notice is how `fail: false` waits
            return log
        return f"{log}The demo does not run the job's other steps, and takes them to succeed."

    async def run_nax_app(
        self, run: WorkflowRun | Job, *arguments: str, files: dict[str, str] | None = None
    ) -> tuple[int, str]:
        """Run nax-app as a step of `run`, in a new folder that holds `files`. Return its exit status and log."""
        workspace = Path(tempfile.mkdtemp(dir=self.folder))
        for name, text in (files or {}).items():
            (workspace / name).write_text(text)
        own = {"NAX_SERVER": self.address, "no_proxy": "127.0.0.1", "GITHUB_STEP_SUMMARY": "", "GITHUB_OUTPUT": ""}
        job = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "nax_app", *arguments),
            cwd=workspace,
            env=os.environ | run.job_env() | own,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        log, _ = await job.communicate()
        return await job.wait(), log.decode(errors="replace")


@asynccontextmanager
async def demo_environment(
    seconds_ago: int = 0, name: str = "acme/shop", files: dict[str, str] = shop.FILES
) -> AsyncIterator[DemoEnvironment]:
    with tempfile.TemporaryDirectory(prefix="nax-demo-") as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        async with Sandbox() as github:
            github.clock.advance(-seconds_ago)
            owner = name.partition("/")[0]
            app = register_app(github, owner)
            repo = _repo_with_people(github, name, files)
            values: dict[str, Any] = app_settings(github, app)
            values |= {key: SecretStr(values[key]) for key in ("private_key", "webhook_secret", "client_secret")}
            # `model_construct` does not read the environment, which may hold a real App's settings.
            settings = Settings.model_construct(port=listener.getsockname()[1], data_dir=Path(folder), **values)
            app.webhook_url = f"{settings.address}/webhook"
            server = Server(settings, github.clock.now)
            await server.start(listener)
            try:
                installation = github.install(owner, [repo])
                issue = repo.open_issue("Release 2.0", body="The docs need work first.", by="mia")
                yield DemoEnvironment(github, server, repo, issue, Path(folder), installation)
            finally:
                await server.stop()


def _repo_with_people(github: Sandbox, name: str, files: dict[str, str]) -> Repo:
    repo = github.create_repo(name, files=files)
    for login, role in shop.PEOPLE.items():
        repo.grant(login, role)
    return repo
