"""The part of a run's latest card that says where the run is, step by step."""

from nax_app.core.flows.flow import Step
from nax_app.core.rules.upcoming import upcoming
from nax_app.core.state import results
from nax_app.core.state.run import Run, Status
from nax_app.core.state.visits import Ask, Job, Wait
from nax_app.text import outcomes
from nax_app.text.markdown import code, inline, paragraphs

_MOST_STEPS = 15


def shown_on(run: Run) -> Ask | None:
    """Return the ask whose card follows the run. One that ended before its card was posted never gets a card."""
    return next((ask for ask in reversed(run.asks) if ask.card or not ask.artifact), None)


def of(run: Run) -> str:
    return paragraphs(_steps(run), _ending(run))


def _ending(run: Run) -> str | None:
    flow = f"**{inline(outcomes.run_title(run))}**"
    if run.status == Status.FAILED:
        return f"{flow} has failed."
    if run.ending == "completed":
        return f"{flow} is complete."
    if wait := run.open_wait:
        return outcomes.until_when(run, wait)
    return run.ending and f"{flow} was {run.ending}."


def _steps(run: Run) -> str:
    steps, current = run.flow.steps, run.current_visit
    assert current
    latest = {visit.step_id: visit for visit in run.visits}
    ahead = {step.id: "to come" if is_certain else "may follow" for step, is_certain in upcoming(run)}
    first = max(min(run.flow.positions[current.step_id] - _MOST_STEPS // 2, len(steps) - _MOST_STEPS), 0)
    shown = steps[first : first + _MOST_STEPS]
    lines = [_line(run, step, latest.get(step.id), ahead.get(step.id, "not run")) for step in shown]
    rest = f"The run's page shows all {len(steps)} steps." if len(shown) < len(steps) else None
    return paragraphs("\n".join(lines), rest)


def _line(run: Run, step: Step, visit: Ask | Job | Wait | None, outlook: str) -> str:
    if run.failure and run.failure.step_id == step.id and not run.finished:
        mark, state = "❌", "failed"
    elif run.was_skipped(step.id):
        mark, state = "⏭️", "skipped"
    elif visit:
        mark, state = _state_of(visit)
    else:
        mark, state = "▫️", outlook
    if isinstance(visit, Job) and visit.actions_run and state != "skipped":
        state = f"[{state}]({visit.actions_run.url})"
    if step is run.gated_step and run.origin.gate:
        return f"- {mark} The job {code(run.origin.gate.job_name)}: {state}"
    title = results.visit_title(run, visit) if visit else results.step_title(run, step)
    return f"- {mark} {inline(title, 100)}: {state}"


def _state_of(visit: Ask | Job | Wait) -> tuple[str, str]:
    outcome = (visit.artifact and visit.artifact.status) if isinstance(visit, Ask) else visit.outcome
    match outcome:
        case None if isinstance(visit, Job):
            has_started = visit.rerun.passed_in if visit.rerun else visit.actions_run or visit.claimed
            return "⏳", "running" if has_started else "waiting to start"
        case None:
            return "⏳", "waiting"
        case "approved" if isinstance(visit, Ask) and visit.question:
            return "✅", "answered"
        case "approved" | "succeeded" | "elapsed":
            return "✅", "done"
        case "failed" | "rejected":
            return "❌", outcome
        case "needs_human":
            return "⏳", "waiting"
    return "⏹️", str(outcome).replace("-", " ")
