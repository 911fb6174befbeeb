"""What is said about a failure that the flow handles by itself, and about one that no retry can mend."""

from nax_app.core.flows.approval import STOP
from nax_app.core.flows.flow import JobStep
from nax_app.core.rules import failures
from nax_app.core.state.run import Failure, Run
from nax_app.core.state.visits import Job
from nax_app.text.markdown import code, fenced, paragraphs
from nax_app.text.usage import spelling_for

NO_RETRY = "A retry cannot succeed, because the run keeps its own copy of the flow."


def what_follows(run: Run, job: Job) -> str:
    if job.routed_to == STOP:
        return "The flow stops here."
    if job.routed_to:
        return f"The flow goes on with {code(job.routed_to)}."
    step = run.step_of(job)
    assert isinstance(step, JobStep)
    return f"Attempt {failures.attempt_of(run, job) + 1} of {step.attempts} follows."


def tries_again(run: Run, job: Job) -> bool:
    """Return whether the flow repeats the step or an earlier one, so that nobody needs to be called yet."""
    positions = run.flow.positions
    return positions.get(job.routed_to or job.step_id, len(positions)) <= positions[job.step_id]


def in_full(failure: Failure) -> str:
    """Return the cause as plain text, for where the issue's commands do not apply."""
    advice = f"\n{NO_RETRY} Correct the flow, stop this run and start another."
    return failure.cause + (advice if failure.is_the_flows_fault else "")


def flow_name(run: Run) -> str:
    return run.source.folder.rpartition("/")[2]


def how_to_start_afresh(run: Run) -> str:
    origin = run.origin
    first = f"{NO_RETRY} Correct the flow on the default branch, comment {spelling_for(run)('stop')}, and then"
    if origin.source_workflow:
        return f"{first} start {code(origin.source_workflow)} again."
    command = f"/nax run {flow_name(run)}"
    lines = [f'{key}: "{value}"' for key, value in origin.inputs.items() if value]
    if not lines:
        return f"{first} {code(command)}."
    return paragraphs(f"{first} comment:", fenced("\n".join([command, *lines])))
