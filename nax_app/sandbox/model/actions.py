"""Workflows and their runs. Nothing executes: whoever drives the sandbox plays the job."""

from __future__ import annotations

import secrets
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import yaml

from nax_app.sandbox import shapes
from nax_app.sandbox.model.accounts import SOMEONE, User
from nax_app.sandbox.model.apps import Token
from nax_app.sandbox.model.deployments import Deployment
from nax_app.sandbox.model.jobs import Job

if TYPE_CHECKING:
    from nax_app.sandbox.model.issues import Pull
    from nax_app.sandbox.model.repos import Repo

JOB_TOKEN_LIFETIME = timedelta(hours=24)
JOB_PERMISSIONS = {"contents": "write", "metadata": "read"}
OIDC_LIFETIME_SECONDS = 300
RERUN_PERIOD = timedelta(days=30)
MAX_RERUNS = 50


class RerunRefused(Exception):
    pass


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


@lru_cache(maxsize=256)
def _parse(source: bytes) -> dict[str, Any]:
    try:
        # The base loader keeps every scalar as text; the others read the key `on` as True.
        return _mapping(yaml.load(source, yaml.BaseLoader))
    except yaml.YAMLError:
        return {}


@dataclass(frozen=True)
class Workflow:
    repo: Repo
    id: int
    file: str
    path: str
    source: bytes | None

    @property
    def name(self) -> str:
        return str(_parse(self.source or b"").get("name") or self.path)

    @property
    def is_disabled(self) -> bool:
        return self.file in self.repo.disabled_workflows

    @property
    def dispatch_inputs(self) -> dict[str, dict[str, Any]] | None:
        """The declared inputs, or None if the workflow cannot be dispatched."""
        triggers = _parse(self.source or b"").get("on", [])
        if "workflow_dispatch" not in ([triggers] if isinstance(triggers, str) else triggers):
            return None
        declared = _mapping(_mapping(triggers).get("workflow_dispatch")).get("inputs")
        return {name: _mapping(rules) for name, rules in _mapping(declared).items()}


class WorkflowRun:
    def __init__(
        self, definition: Workflow, ref: str, inputs: dict[str, Any], actor: User, event: str, pull: Pull | None = None
    ) -> None:
        self.repo = repo = definition.repo
        head_sha = repo.resolve(ref)
        if head_sha is None:
            raise ValueError(f"{repo.full_name} has no ref {ref!r}")
        self.id = repo.github.next_large_id()
        self.definition = definition
        self.workflow = definition.file
        self.number = 1 + sum(run.workflow == self.workflow for run in repo.workflow_runs)
        self.ref = ref.removeprefix("refs/heads/")
        self.pull = pull
        self.sha = head_sha
        """What the job checks out. On a pull request that is the merge commit, while the API shows the head."""
        self.head_sha = pull.head if pull else head_sha
        self.inputs = inputs
        """As they were sent. The job sees `inputs_with_defaults`."""
        self.actor = self.triggering_actor = actor
        self.event = event
        self.status = "queued"
        self.conclusion: str | None = None
        self.attempt = 1
        self.created_at = self.started_at = self.updated_at = repo.github.clock.stamp()
        self.visible_at = repo.github.visible_at()
        self.branch_heads = repo.git.branches()
        self.jobs: list[Job] = []
        """Those of the current attempt."""
        self.earlier_jobs: list[Job] = []
        self.deployments: list[Deployment] = []
        self.artifacts: dict[str, bytes] = {}
        self._tokens: list[Token] = []

    def __repr__(self) -> str:
        return f"<WorkflowRun {self.workflow} {self.conclusion or self.status} {self.inputs}>"

    @property
    def html_url(self) -> str:
        return f"{self.repo.html_url}/actions/runs/{self.id}"

    @property
    def api_url(self) -> str:
        return f"{self.repo.api_url}/actions/runs/{self.id}"

    @property
    def full_ref(self) -> str:
        return self.ref if self.ref.startswith("refs/") else f"refs/heads/{self.ref}"

    @property
    def workflow_ref(self) -> str:
        return f"{self.repo.full_name}/{self.definition.path}@{self.full_ref}"

    @property
    def inputs_with_defaults(self) -> dict[str, Any]:
        declared = self.definition.dispatch_inputs or {}
        return {name: rules["default"] for name, rules in declared.items() if "default" in rules} | self.inputs

    def announce(self, action: str) -> None:
        self.updated_at = self.repo.github.clock.stamp()
        self.repo.announce(
            "workflow_run",
            action,
            self.triggering_actor,
            lambda: {"workflow_run": shapes.workflow_run(self), "workflow": shapes.workflow(self.definition)},
        )

    def start(self) -> None:
        if self.status == "queued":
            self.status = "in_progress"
            self.announce("in_progress")

    def finish(self, conclusion: str = "success") -> None:
        """End the run, unless it has ended already: it may have been cancelled."""
        if self.status == "completed":
            return
        self.status, self.conclusion = "completed", conclusion
        for job in self.jobs:
            if job.status != "completed":
                job.conclude(conclusion)
        while self._tokens:
            self.repo.github.tokens.pop(self._tokens.pop().value, None)
        self.announce("completed")

    def add_job(self, name: str, needs: Iterable[str] = ()) -> Job:
        """Add a job, after those that it needs."""
        self.jobs.append(job := Job(self, name, [self.job(needed).name for needed in needs]))
        return job

    def request_deployment(self, job_name: str, environment: str) -> Deployment:
        """The job has come to its turn, and waits for the protection rule of its `environment`."""
        job = self.job(job_name)
        if not job.is_ready:
            raise ValueError(f"{job_name} is not about to start")
        job.status = self.status = "waiting"
        self.deployments.append(deployment := Deployment(self.repo.github.next_large_id(), job, environment))
        deployment.announce()
        return deployment

    def job(self, name: str) -> Job:
        return {job.name: job for job in self.jobs}[name]

    @property
    def all_jobs(self) -> list[Job]:
        return self.earlier_jobs + self.jobs

    def follow_jobs(self) -> None:
        """Skip each job that needs one which did not succeed, and end the run if no job is left."""
        for job in self.jobs:
            if job.is_ready and any(self.job(name).conclusion != "success" for name in job.needs):
                job.conclude("skipped")
        conclusions = {job.conclusion for job in self.jobs}
        if conclusions and None not in conclusions:
            failed = conclusions & {"failure", "timed_out"}
            self.finish("failure" if failed else "cancelled" if "cancelled" in conclusions else "success")

    def check_rerun(self) -> None:
        if self.status != "completed":
            raise RerunRefused("This workflow is already running")
        if self.repo.github.clock.now() > self.created_at + RERUN_PERIOD:
            raise RerunRefused("Unable to retry this workflow run because it was created over a month ago")
        if self.attempt > MAX_RERUNS:
            raise RerunRefused(f"This workflow run has reached the limit of {MAX_RERUNS} re-runs")
        if self.definition.is_disabled:
            raise RerunRefused("Unable to re-run a disabled workflow")

    def rerun(self, by: str | User = SOMEONE, *, job: Job | None = None) -> None:
        """Re-run one job and those that need it, or else the whole run, which loses its artifacts."""
        if self.jobs:  # without jobs, nothing tells the sandbox whether the run is still at work
            self.check_rerun()
        if job is None:
            self.artifacts.clear()
        elif job not in self.jobs:
            raise RerunRefused("Only jobs from the current attempt can be re-run")
        self._begin_attempt([job] if job else self.jobs, by)

    def rerun_failed(self, by: str | User = SOMEONE) -> None:
        self.check_rerun()
        if self.conclusion == "success":
            raise RerunRefused("This workflow run cannot be retried")
        self._begin_attempt([job for job in self.jobs if job.conclusion not in ("success", "skipped")], by)

    def _begin_attempt(self, chosen: list[Job], by: str | User) -> None:
        """A re-run keeps the run's id, commit and actor, and is not announced as `requested`."""
        github, again = self.repo.github, {job.name for job in chosen}
        for job in self.jobs:
            if again.intersection(job.needs):
                again.add(job.name)
        self.attempt += 1
        self.triggering_actor = github.user(by)
        self.status, self.conclusion = "queued", None
        self.started_at = self.updated_at = github.clock.stamp()
        self.earlier_jobs += self.jobs
        self.jobs = [Job(self, job.name, job.needs) if job.name in again else job.carried_over() for job in self.jobs]
        if not self.jobs:
            self.start()
        self.follow_jobs()
        if github.on_rerun:
            github.on_rerun(self)

    def _identity(self) -> dict[str, str]:
        """What both the OIDC claims and the `GITHUB_*` variables say, under the same names."""
        return {
            "actor": self.actor.login,
            "actor_id": str(self.actor.id),
            "base_ref": self.pull.base if self.pull else "",
            "event_name": self.event,
            "head_ref": self.pull.branch if self.pull else "",
            "ref": self.full_ref,
            "ref_protected": str(self.ref in self.repo.protected_branches).lower(),
            "ref_type": "tag" if self.ref.startswith("refs/tags/") else "branch",
            "repository": self.repo.full_name,
            "repository_id": str(self.repo.id),
            "repository_owner": self.repo.owner.login,
            "repository_owner_id": str(self.repo.owner.id),
            "run_attempt": str(self.attempt),
            "run_id": str(self.id),
            "run_number": str(self.number),
            "sha": self.sha,
            "workflow": self.definition.name,
            "workflow_ref": self.workflow_ref,
            "workflow_sha": self.sha,
        }

    def oidc_token(self, audience: str | None = None, **claim_overrides: object) -> str:
        repo, github = self.repo, self.repo.github
        now = int(github.clock.epoch())
        claims = {
            **self._identity(),
            "iss": github.oidc_issuer,
            "aud": audience or f"{github.url}/{repo.owner.login}",
            "sub": f"repo:{repo.owner.login}@{repo.owner.id}/{repo.name}@{repo.id}:ref:{self.full_ref}",
            "jti": str(uuid.uuid4()),
            "iat": now,
            "nbf": now - OIDC_LIFETIME_SECONDS,
            "exp": now + OIDC_LIFETIME_SECONDS,
            "job_workflow_ref": self.workflow_ref,
            "job_workflow_sha": self.sha,
            "repository_visibility": "private" if repo.private else "public",
            "runner_environment": "github-hosted",
        }
        return github.oidc_keys.sign(claims | claim_overrides)

    def job_env(self, job: Job | None = None) -> dict[str, str]:
        github = self.repo.github
        return {
            **{f"GITHUB_{name.upper()}": value for name, value in self._identity().items()},
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": github.api_url,
            "GITHUB_GRAPHQL_URL": github.graphql_url,
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_REF_NAME": self.full_ref.split("/", 2)[2],
            "GITHUB_TRIGGERING_ACTOR": self.triggering_actor.login,
            "GITHUB_TOKEN": self._issue_token(JOB_PERMISSIONS),
            # It has a query already, because clients append `&audience=`.
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{github.oidc_url}/request?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": self._issue_token({"id_token": "write"}, job),
        }

    def _issue_token(self, permissions: dict[str, str], job: Job | None = None) -> str:
        github = self.repo.github
        expires_at = github.clock.stamp() + JOB_TOKEN_LIFETIME
        actor = github.user("github-actions[bot]")
        token = Token("ghs_" + secrets.token_hex(18), actor, permissions, expires_at, [self.repo], run=self, job=job)
        if self.status != "completed":
            github.tokens[token.value] = token
            self._tokens.append(token)
        return token.value
