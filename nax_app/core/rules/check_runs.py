"""What a run says of a pull request's commit, and what the runs that share a check's name say together.

Only runs that have started are known, so gates that are reached one after the other need separate names.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from nax_app.core.state.run import Run, Status
from nax_app.core.state.visits import Ask

Verdict = Literal[
    "pending", "passed", "failed", "rejected", "timed-out", "changes-requested", "stopped", "cancelled",
    "other-commit",  # the run went on to another commit, or people answered about another
]  # fmt: skip
# GitHub lets `neutral` and `skipped` satisfy a required check, so neither is ever used.
Conclusion = Literal["success", "failure", "cancelled"]

_CANCELLED: tuple[Verdict, ...] = ("stopped", "cancelled", "other-commit")


@dataclass(frozen=True)
class RunResult:
    """One run's part in the check on one commit."""

    run_id: str
    title: str
    issue: int
    flow_key: str  # the same for a run and for the one that is started to repeat it
    verdict: Verdict
    started_at: datetime
    decided_at: datetime


@dataclass(frozen=True)
class Check:
    results: list[RunResult]
    forgotten: list[str]  # the flow keys of runs that had not passed, and that the database no longer has

    @property
    def conclusion(self) -> Conclusion | None:
        """It is None while the check is in progress."""
        verdicts = {result.verdict for result in self.results} - {"passed"}
        if self.forgotten or verdicts - {"pending", *_CANCELLED}:
            return "failure"
        if "pending" in verdicts:
            return None
        return "cancelled" if verdicts else "success"

    @property
    def not_passed(self) -> list[str]:
        return sorted({*self.forgotten, *(result.flow_key for result in self.results if result.verdict != "passed")})


def commit_of(run: Run) -> str | None:
    """Return the commit that the run's check is on. A gate never follows a push, and nor does a run that has ended."""
    if run.flow.check is None or run.pull is None:
        return None
    return run.sha if run.origin.gate or run.ending else run.pull.head


def result_of(run: Run) -> RunResult:
    origin = run.origin
    repeated = f"{origin.source_workflow}:{origin.gate.name}" if origin.gate else run.full_key
    flow_key = hashlib.sha256(repeated.encode()).hexdigest()[:8]
    return RunResult(run.id, run.flow.id, origin.issue, flow_key, _verdict(run), run.log[0].at, run.log[-1].at)


def _verdict(run: Run) -> Verdict:
    if run.status == Status.FAILED:
        return "failed"
    if run.blocks_its_issue:  # so no pass is shown before the record has it
        return "pending"
    answered = [ask for ask in run.asks if not ask.question and _status(ask) != "cancelled"]
    latest = {ask.step_id: ask for ask in answered}.values()
    if any(_status(ask) == "rejected" for ask in latest):
        return "rejected"
    if any(_status(ask) == "timed-out" for ask in latest):
        return "timed-out"
    if answered and _status(answered[-1]) == "changes-requested":
        return "changes-requested"
    if run.ending != "completed":
        return "stopped" if run.ending == "stopped" else "cancelled"
    # An answer from before the run's own push, such as to a plan, could not have been about the commit.
    pushed_in = max((job.number for job in run.jobs if job.pushed), default=0)
    return "other-commit" if any(ask.number > pushed_in and ask.subject.sha != run.sha for ask in latest) else "passed"


def _status(ask: Ask) -> str | None:
    return ask.artifact.status if ask.artifact else None


def combine(results: Sequence[RunResult], not_passed_before: Sequence[str]) -> Check:
    """`results` are oldest first. `not_passed_before` is what the check on GitHub remembers."""
    counted = [
        result
        for index, result in enumerate(results, start=1)
        if not any(_repeats(later, result) for later in results[index:])
    ]
    return Check(counted, sorted(set(not_passed_before) - {result.flow_key for result in results}))


def _repeats(later: RunResult, earlier: RunResult) -> bool:
    """Runs of one flow that went on side by side both count, so that one's pass cannot hide the other's rejection."""
    if later.flow_key != earlier.flow_key or earlier.verdict == "pending":
        return False
    return earlier.verdict in ("cancelled", "other-commit") or earlier.decided_at <= later.started_at
