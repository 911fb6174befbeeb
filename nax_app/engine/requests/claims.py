"""Gives a job the work for its ticket, and accepts its report."""

from sqlalchemy import Connection

from nax_app.core.flows.flow import AgentStep
from nax_app.core.job_protocol import Claimed, JobReport, OutputsReport, Receipt, Reported
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules.events import Claim, Event, JobIdentity
from nax_app.core.state import results
from nax_app.core.state.run import Run, run_id_in
from nax_app.core.state.visits import Job
from nax_app.engine.context import Engine
from nax_app.engine.saving import UnknownRun
from nax_app.store import repos, retention, runs
from nax_app.text import notices, prompts


async def claim(engine: Engine, ticket: str, identity: JobIdentity) -> Claimed:
    """Raises `Refusal` if the job may not use this ticket."""
    app_login = (await engine.app.identity()).login
    if identity.actor.login != app_login and identity.actor.login.endswith("[bot]"):
        app_login = (await engine.app.identity(fresh=True)).login
    run, job = await _apply(engine, ticket, Claim(ticket, identity, app_login))
    work = None
    if isinstance(run.step_of(job), AgentStep):
        texts = await engine.db.read(runs.load_texts, run.id, prompts.digests_needed(run, job))
        work = prompts.work_for(run, job, texts)
    answer = results.answer_for_a_job(run)
    return Claimed(
        run_id=run.id,
        sha=job.sha,
        source_run_id=run.origin.source_run_id,
        inputs=run.origin.inputs,
        answer=answer,
        approved=results.is_approved(run, job),
        environment=job.environment,
        work=work,
    )


async def report(engine: Engine, ticket: str, identity: JobIdentity, reported: JobReport) -> Receipt:
    """Raises `Refusal` if the job may not use this ticket."""
    run, job = await _apply(engine, ticket, *reported.as_event(ticket, identity))
    return Receipt(step_failed=job.outcome == "failed", summary=await engine.db.read(summary_of, engine, run))


async def report_outputs(engine: Engine, ticket: str, identity: JobIdentity, reported: OutputsReport) -> Reported:
    """Raises `Refusal` if the job may not use this ticket, or if the step would be over a limit."""
    _, job = await _apply(engine, ticket, *reported.as_event(ticket, identity))
    return Reported(outputs=list(job.outputs), attachments=list(job.attachments))


def summary_of(conn: Connection, engine: Engine, run: Run) -> str:
    return notices.summary(run, engine.saver.links(repos.get(conn, run.origin.repo_id)))


async def _apply(engine: Engine, ticket: str, event: Event, texts: dict[str, str] | None = None) -> tuple[Run, Job]:
    try:
        decision = await engine.apply(run_id_in(ticket) if ticket.isprintable() else "", event, texts=texts)
    except UnknownRun:
        pruned = await engine.db.read(retention.find, run_id_in(ticket) if ticket.isprintable() else "")
        if pruned:
            raise Refusal(Reason.TICKET_VOID) from None
        raise Refusal(Reason.WRONG_JOB, why="there is no such ticket") from None
    if decision.refusal:
        raise decision.refusal
    job = decision.run.visit(ticket)
    assert isinstance(job, Job)
    return decision.run, job
