"""A job in one attempt of a workflow run."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nax_app.sandbox.model.actions import WorkflowRun


class Job:
    def __init__(self, run: WorkflowRun, name: str, needs: Iterable[str]) -> None:
        self.run = run
        self.id = run.repo.github.next_large_id()
        self.name = name
        self.needs = tuple(needs)
        self.attempt = run.attempt
        self.status = "queued"
        self.conclusion: str | None = None
        self.created_at = self.started_at = run.repo.github.clock.stamp()
        self.completed_at: datetime | None = None
        self.runner_id: int | None = None
        self.outputs: dict[str, str] = {}
        self.is_carried_over = False
        self.log = ""
        """What its steps printed. GitHub adds the timestamps."""

    def __repr__(self) -> str:
        return f"<Job {self.name} attempt {self.attempt} {self.conclusion or self.status}>"

    @property
    def html_url(self) -> str:
        return f"{self.run.html_url}/job/{self.id}"

    @property
    def runner_name(self) -> str | None:
        return f"GitHub Actions {self.runner_id}" if self.runner_id else None

    @property
    def is_listed(self) -> bool:
        """GitHub shows a job only when those that it needs have ended."""
        return self.status != "queued" or all(self.run.job(name).status == "completed" for name in self.needs)

    @property
    def is_ready(self) -> bool:
        return self.status == "queued" and self.is_listed

    def start(self) -> None:
        if self.status == "waiting":
            raise ValueError(f"{self.name} waits for a protection rule")
        if self.status != "queued":
            return
        if not self.is_ready:
            raise ValueError(f"{self.name} cannot start before {', '.join(self.needs)}")
        github = self.run.repo.github
        self.status, self.started_at, self.runner_id = "in_progress", github.clock.stamp(), github.next_id()
        self.run.start()

    def finish(self, conclusion: str = "success") -> None:
        """End the job, unless it has ended already. The run ends with its last job."""
        if self.status != "completed":
            if conclusion != "skipped":
                self.start()
            self.conclude(conclusion)
            self.run.follow_jobs()

    def conclude(self, conclusion: str) -> None:
        self.status, self.conclusion = "completed", conclusion
        self.completed_at = self.run.repo.github.clock.stamp()

    def log_file(self) -> bytes:
        stamp = f"{self.started_at:%Y-%m-%dT%H:%M:%S}.0000000Z"
        return "".join(f"{stamp} {line}\n" for line in self.log.splitlines()).encode("utf-8-sig")

    def carried_over(self) -> Job:
        """A job that a re-run leaves out shows in the new attempt too, with a new id and its old times."""
        copy = Job(self.run, self.name, self.needs)
        copy.status, copy.conclusion, copy.outputs = self.status, self.conclusion, self.outputs
        copy.started_at, copy.completed_at, copy.runner_id = self.started_at, self.completed_at, self.runner_id
        copy.is_carried_over = True
        return copy

    def oidc_token(self, audience: str | None = None, **claim_overrides: object) -> str:
        claims: dict[str, object] = {"run_attempt": str(self.attempt)}
        if not self.run.repo.github.enterprise_server:
            claims["check_run_id"] = str(self.id)
        return self.run.oidc_token(audience, **(claims | claim_overrides))

    def job_env(self) -> dict[str, str]:
        """Start the job, and return what its runner would set."""
        self.start()
        return self.run.job_env(self) | {"GITHUB_JOB": self.name, "RUNNER_NAME": self.runner_name or ""}
