"""What cards, replies and summaries say about the job that waits at a gate."""

from nax_app.core.state.run import Run
from nax_app.core.state.values import Change, Gate
from nax_app.core.state.visits import Job
from nax_app.text.markdown import code, inline, moment, paragraphs

_MOST_CHANGES = 20


def job_link(run: Run, gate: Gate, job: Job | None = None) -> str:
    """Link to the job in the attempt that passed, or else to its Actions run."""
    job_id = job.rerun.job_id if job and job.rerun else None
    return f"[{code(gate.job_name)}]({run.origin.source_url}{f'/job/{job_id}' if job_id else ''})"


def which_job(run: Run, gate: Gate) -> str:
    origin = run.origin
    attempt = f" in attempt {gate.attempt}" if gate.attempt > 1 else ""
    reached = f"waits to deploy to {code(gate.name)}" if gate.protects else f"reached the gate {code(gate.name)}"
    return (
        f"The job {job_link(run, gate)} of {code(origin.source_workflow or '')} on {code(ref_name(run))} "
        f"{reached}{attempt}. The workflow was started by {inline(origin.starter.login)}."
    )


def ref_name(run: Run) -> str:
    return (run.origin.source_ref or "").removeprefix("refs/heads/").removeprefix("refs/tags/")


def what_changed(gate: Gate) -> str | None:
    if not gate.changed:
        return None
    lines = "\n".join(f"- {change}" for change in changes(gate))
    return paragraphs("**This gate asks again, and earlier answers do not count.**", lines)


def changes(gate: Gate) -> list[str]:
    """Return a sentence for each part that differs from the last time that the gate asked."""
    sentences = [_change(change) for change in gate.changed[:_MOST_CHANGES]]
    more = len(gate.changed[_MOST_CHANGES:])
    return [*sentences, f"There are {more} more changes."] if more else sentences


def _change(change: Change) -> str:
    match change.kind:
        case "earlier job":
            return f"The earlier job {code(change.name)} has run again."
        case "input" | "attachment":
            return f"The {change.kind} {code(change.name)} has changed."
        case "setting":
            return f"The step's {code(change.name)} has changed."
    return f"The {change.kind} has changed."


def what_follows(gate: Gate) -> str:
    if gate.protects:
        return (
            f"An approval lets every job of this Actions run that waits for {code(gate.name)} start, with that "
            f"environment's secrets. A rejection or a stop fails them. "
            f"This request expires on {moment(gate.expires_at)}."
        )
    meanwhile = "shows as failed" if gate.fails else "shows as successful, although it has not passed the gate"
    return (
        f"Once the gate is approved, the App re-runs {code(gate.job_name)}, and the jobs that need it follow. "
        f"Until then the job {meanwhile}. After a rejection or a stop it is not re-run. "
        f"This request expires on {moment(gate.expires_at)}, because GitHub cannot re-run the job after that."
    )


def about_the_job(run: Run, gate: Gate) -> str | None:
    """Say what has become of the job, or return None while the run has not come to it and still may."""
    job = next((job for job in reversed(run.jobs) if job.rerun), None)
    name = f"The job {job_link(run, gate, job)}"
    if job and job.rerun and job.rerun.passed_in:
        endings = {None: "is running", "succeeded": "succeeded", "cancelled": "was told to cancel"}
        ending = f"ended with {code(job.conclusion)}" if job.conclusion else endings.get(job.outcome, "failed")
        return f"{name} passed the gate in attempt {job.rerun.passed_in}, and {ending}."
    if gate.protects and (job or run.ending):
        return f"{name} starts once GitHub has the approval." if run.open_job else f"{name} was not let through."
    if run.ending == "stopped":
        return f"{name} will not be re-run."
    if job and job.outcome is None:
        return f"{name} is re-run as soon as nothing else in its Actions run is in progress."
    return f"{name} has not passed the gate." if job or run.ending else None
