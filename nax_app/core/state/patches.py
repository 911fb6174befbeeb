"""The changes that agents made to files and did not publish."""

from nax_app.core.flows.flow import AgentStep
from nax_app.core.state.run import Run
from nax_app.core.state.values import Shown
from nax_app.core.state.visits import Job


def kept_by(run: Run, job: Job) -> dict[str, Shown]:
    """Return the job's patches by agent, including those of agents that failed or asked a question."""
    step = run.step_of(job)
    several = isinstance(step, AgentStep) and len(step.roster) > 1
    names = {agent: f"{agent}.changes.patch" if several else "changes.patch" for agent in job.patches}
    return {
        agent: Shown(title=name, path=f"{job.folder}/{name}", text=job.patches[agent]) for agent, name in names.items()
    }


def of_step(run: Run, step_id: str) -> dict[str, Shown]:
    """Return, by agent, the finished patches of the step's latest round. An earlier round's never stand in for them."""
    jobs = [] if run.was_skipped(step_id) else [job for job in run.jobs if job.step_id == step_id]
    finishing = {agent: job for job in jobs if job.round == jobs[-1].round for agent in job.results}
    return {agent: kept_by(run, job)[agent] for agent, job in finishing.items() if agent in job.patches}


def to_apply(run: Run, step: AgentStep) -> Shown | None:
    return next(iter(of_step(run, step.patch).values()), None) if step.patch else None


def unpublished(run: Run) -> list[Shown]:
    """Return the finished patches that no later step has applied."""
    latest = {job.step_id: job.number for job in run.jobs if job.patches}
    applied_at = {
        step.patch: job.number
        for job in run.jobs
        if job.outcome == "succeeded" and isinstance(step := run.step_of(job), AgentStep)
    }
    left = (step_id for step_id, number in latest.items() if applied_at.get(step_id, 0) < number)
    return [shown for step_id in left for shown in of_step(run, step_id).values()]
