"""What follows when a step's job fails: another attempt, the step's `onFailure`, or a wait for a person."""

from datetime import datetime

from nax_app.core.flows.flow import AgentStep, HumanStep, JobStep
from nax_app.core.flows.routes import after_failure
from nax_app.core.rules import steps
from nax_app.core.state.run import Run
from nax_app.core.state.values import Text
from nax_app.core.state.visits import Job

_ENDED_BADLY = ("failure", "timed_out", "startup_failure")


def is_certain(job: Job, conclusion: str) -> bool:
    """Return whether the work itself went wrong. A job that the App did not cancel was cancelled on purpose."""
    return conclusion in _ENDED_BADLY or (conclusion == "cancelled" and job.timed_out)


def needs_log(run: Run, job: Job, conclusion: str) -> bool:
    readers = (step for step in run.flow.steps if isinstance(step, AgentStep | HumanStep))
    is_read = any(wanted.step == job.step_id for step in readers for wanted in step.input)
    return is_read and job is run.open_job and is_certain(job, conclusion)


def hold(run: Run, job: Job, cause: str, now: datetime) -> None:
    """Fail the job, and wait for a person whatever the step says."""
    _end(run, job, now)
    steps.fail(run, cause, now, job.step_id)


def handle(run: Run, job: Job, cause: str, now: datetime, log: Text | None = None) -> None:
    """Fail a job that has certainly ended badly, and do what its step says."""
    step = run.step_of(job)
    assert isinstance(step, JobStep)
    job.cause, job.log = cause, log
    has_attempts_left = attempt_of(run, job) < step.attempts
    target = None if has_attempts_left else after_failure(step, _routed_in_a_row(run, job))
    if not (has_attempts_left or target):
        hold(run, job, cause, now)
    elif reason := _reason_to_go_no_further(run):
        hold(run, job, f"{cause}\nThe run has not gone on by itself, because {reason}.", now)
    else:
        _end(run, job, now)
        job.routed_to = target
        run.note("step-failed", now, job, detail=cause)
        if target:
            steps.go(run, step.id, target, now)
        else:
            steps.open_visit(run, step.id, job.round, now)


def attempt_of(run: Run, job: Job) -> int:
    """Count from 1. An agent's question, and a failure that was not certain, use up no attempt."""
    earlier = (other for other in run.jobs if other.number < job.number and other.cause)
    return 1 + sum((other.step_id, other.round) == (job.step_id, job.round) for other in earlier)


def _end(run: Run, job: Job, now: datetime) -> None:
    job.outcome, job.check_at = "failed", None
    run.note("job-ended", now, job, detail=job.outcome)


def _routed_in_a_row(run: Run, job: Job) -> int:
    count = 0
    for other in run.jobs:
        if other.step_id == job.step_id:
            count = 0 if other.outcome == "succeeded" else count + bool(other.routed_to)
    return count


def _reason_to_go_no_further(run: Run) -> str | None:
    """These spare a job that is under way, but not the next. A rollback could undo a newer release, too."""
    if run.superseded_by:
        return f"a newer run, {run.superseded_by}, has the same key"
    if run.pull and run.pull.closed:
        return "its pull request was closed"
    return "its pull request has a new commit" if run.has_outdated_plan else None
