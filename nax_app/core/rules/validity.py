"""The rules for `validFor`: which approvals a job rests on, when they lapse, and where a renewed one leads."""

from datetime import datetime

from nax_app.core.flows.flow import WorkflowStep
from nax_app.core.flows.names import span
from nax_app.core.flows.routes import RouteMap
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask, Job, Visit

LAPSED = "lapsed"


def valid_until(ask: Ask) -> datetime | None:
    """With several approvers, the time counts from the first of them."""
    if not (ask.approval.valid_for and ask.artifact and ask.artifact.approved_at):
        return None
    return min([ask.artifact.approved_at, *(vote.at for vote in ask.votes)]) + span(ask.approval.valid_for)


def lapsed_by(run: Run, job: Job, moment: datetime) -> Ask | None:
    """Return an approval that the job rests on, and that is no longer valid at that moment."""
    if all(ask.approval.valid_for is None for ask in run.asks):
        return None
    return next((ask for ask in _rests_on(run, job) if (until := valid_until(ask)) and until < moment), None)


def drop_lapsed_votes(run: Run, ask: Ask, answered_at: datetime, now: datetime) -> None:
    for vote in ask.votes:
        if ask.approval.valid_for and vote.at + span(ask.approval.valid_for) < answered_at:
            ask.responses.remove(vote)
            run.note("vote-dropped", now, ask, by=vote.person, detail=LAPSED)


def renewed_for(run: Run, ask: Ask) -> Job | None:
    """Return the job for which this ask was opened again, if it was."""
    for visit in reversed(run.visits[: ask.number - 1]):
        if isinstance(visit, Job):
            return visit if visit.lapsed and run.visits[visit.lapsed - 1].step_id == ask.step_id else None
        if not (isinstance(visit, Ask) and visit.step_id == ask.step_id and visit.cancelled_because):
            break
    return None


def job_to_resume(run: Run, visit: Visit) -> Job | None:
    """The same answer about the same commit leads straight back to the job, so the steps between are not repeated."""
    if not (isinstance(visit, Ask) and (job := renewed_for(run, visit)) and job.lapsed):
        return None
    earlier = run.visits[job.lapsed - 1]
    assert isinstance(earlier, Ask)
    return job if _answer(visit) == _answer(earlier) and run.sha == job.sha else None


def _answer(ask: Ask) -> object:
    return ask.artifact and (ask.artifact.status, ask.artifact.selected_option, ask.artifact.values, ask.subject.sha)


def _rests_on(run: Run, job: Job) -> list[Ask]:
    """Return the latest decisions of the human steps that lead up to the job, back to a workflow before them."""
    step, before = run.step_of(job), run.visits[: job.number - 1]
    if before and isinstance(before[-1], Ask) and before[-1].question:  # an agent goes on with what it was told
        return []
    step_ids: list[str] = []
    is_after_a_failure = False
    for visit in reversed(before):
        if isinstance(visit, Ask) and not visit.question and not renewed_for(run, visit):
            step_ids.append(visit.step_id)
        elif isinstance(visit, Job) and step_ids:
            if visit.step_id != step.id and visit.sends and isinstance(run.step_of(visit), WorkflowStep):
                break
        elif isinstance(visit, Job) and visit.routed_to:
            is_after_a_failure = True
    # A rollback must not wait for a person because the deploy before it was slow.
    if is_after_a_failure and RouteMap(run.flow).is_for_trouble(step):
        return []
    for_other_steps = {guard.gate_id for step_id, guard in run.source.guards.items() if step_id != step.id}
    latest = {ask.step_id: ask for ask in run.asks if ask.step_id in step_ids and ask.step_id not in for_other_steps}
    return [ask for ask in latest.values() if not run.was_skipped(ask.step_id)]
