"""Decides whether a run skips a step. A condition that is in doubt never skips one, because it may be a gate."""

from nax_app.core.flows import conditions, references
from nax_app.core.flows.flow import HumanStep, Step
from nax_app.core.state import results
from nax_app.core.state.run import Run


def unmet_condition(run: Run, step: Step) -> str | None:
    """Return the first condition that does not hold. Later ones are not read, so one can guard the next."""
    for written in step.if_ or ():
        condition = conditions.parse(written)
        if isinstance(step, HumanStep) and _reads_a_failed_step(run, written):
            continue
        try:
            if not condition.holds_for(_value_for(run, step, condition.reference)):
                return written
        except results.Unresolved as error:
            raise results.Unresolved(f"The `if` of `{step.id}` cannot be decided. {error}") from None
    return None


def _reads_a_failed_step(run: Run, written: str) -> bool:
    """What a job reported before it failed may be only a part of what it would have found."""
    jobs = (results.latest_job(run, step_id) for step_id, _ in references.outputs_in(written))
    return any(job and job.outcome == "failed" for job in jobs)


def _value_for(run: Run, step: Step, reference: str) -> str:
    match reference.split("."):
        case ["steps", source, *_] if isinstance(step, HumanStep) and run.was_skipped(source):
            raise results.Unresolved(f"`${{{reference}}}` has no value, because `{source}` was skipped.")
    return results.fill(f"${{{reference}}}", run)


def goes_in_circles(run: Run, step: Step) -> bool:
    """Return whether no step has run since this one was last skipped, so that no condition can have changed."""
    return any((skip.step_id, skip.after) == (step.id, len(run.visits)) for skip in run.skips)
