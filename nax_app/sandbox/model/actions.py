"""Workflows and their runs. Nothing executes: whoever drives the sandbox plays the job."""

from __future__ import annotations

import secrets
import uuid
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import yaml

from nax_app.sandbox import shapes
from nax_app.sandbox.model.accounts import SOMEONE, User
from nax_app.sandbox.model.apps import Token

if TYPE_CHECKING:
    from nax_app.sandbox.model.repos import Repo

JOB_TOKEN_LIFETIME = timedelta(hours=24)
JOB_PERMISSIONS = {"contents": "write", "metadata": "read"}
OIDC_LIFETIME_SECONDS = 300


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
    def dispatch_inputs(self) -> dict[str, dict[str, Any]] | None:
        """The declared inputs, or None if the workflow cannot be dispatched."""
        triggers = _parse(self.source or b"").get("on", [])
        if "workflow_dispatch" not in ([triggers] if isinstance(triggers, str) else triggers):
            return None
        declared = _mapping(_mapping(triggers).get("workflow_dispatch")).get("inputs")
        return {name: _mapping(rules) for name, rules in _mapping(declared).items()}


class WorkflowRun:
    def __init__(self, definition: Workflow, ref: str, inputs: dict[str, Any], actor: User, event: str) -> None:
        self.repo = repo = definition.repo
        head_sha = repo.resolve(ref)
        if head_sha is None:
            raise ValueError(f"{repo.full_name} has no ref {ref!r}")
        self.id = repo.github.next_large_id()
        self.definition = definition
        self.workflow = definition.file
        self.number = 1 + sum(run.workflow == self.workflow for run in repo.workflow_runs)
        self.ref = ref.removeprefix("refs/heads/")
        self.head_sha = head_sha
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
        while self._tokens:
            self.repo.github.tokens.pop(self._tokens.pop().value, None)
        self.announce("completed")

    def rerun(self, by: str | User = SOMEONE) -> None:
        """A re-run keeps the run's id and actor, and is not announced as `requested`."""
        self.attempt += 1
        self.triggering_actor = self.repo.github.user(by)
        self.status, self.conclusion = "queued", None
        self.started_at = self.repo.github.clock.stamp()
        self.start()

    def _identity(self) -> dict[str, str]:
        """What both the OIDC claims and the `GITHUB_*` variables say, under the same names."""
        return {
            "actor": self.actor.login,
            "actor_id": str(self.actor.id),
            "base_ref": "",
            "event_name": self.event,
            "head_ref": "",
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
            "sha": self.head_sha,
            "workflow": self.definition.name,
            "workflow_ref": self.workflow_ref,
            "workflow_sha": self.head_sha,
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
            "job_workflow_sha": self.head_sha,
            "repository_visibility": "private" if repo.private else "public",
            "runner_environment": "github-hosted",
        }
        return github.oidc_keys.sign(claims | claim_overrides)

    def job_env(self) -> dict[str, str]:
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
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": self._issue_token({"id_token": "write"}),
        }

    def _issue_token(self, permissions: dict[str, str]) -> str:
        github = self.repo.github
        expires_at = github.clock.stamp() + JOB_TOKEN_LIFETIME
        actor = github.user("github-actions[bot]")
        token = Token("ghs_" + secrets.token_hex(18), actor, permissions, expires_at, [self.repo], run=self)
        if self.status != "completed":
            github.tokens[token.value] = token
            self._tokens.append(token)
        return token.value
