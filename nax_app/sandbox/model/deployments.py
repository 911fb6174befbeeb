"""A job's request to deploy to an environment that an App protects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nax_app.sandbox import shapes

if TYPE_CHECKING:
    from nax_app.sandbox.model.jobs import Job


@dataclass
class Deployment:
    id: int
    job: Job
    environment: str
    state: str = "pending"
    """The rule's answer: `pending`, `approved` or `rejected`."""
    comment: str = ""

    @property
    def is_waiting(self) -> bool:
        return self.job.status == "waiting"

    def announce(self) -> None:
        run = self.job.run
        run.repo.announce(
            "deployment_protection_rule", "requested", run.triggering_actor, lambda: shapes.protection_request(self)
        )

    def review(self, state: str, comment: str = "") -> None:
        """Answer for the rule, or as an admin who bypasses it."""
        self.state, self.comment = state, comment
        job = self.job
        if state == "approved":
            job.status, job.run.status = "queued", "in_progress"
        else:
            job.conclude("failure")
