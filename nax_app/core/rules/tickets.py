"""The rules for a job's side of a step: claiming its ticket and reporting what its agents did."""

from datetime import datetime

from nax_app.core import limits
from nax_app.core.flows.flow import AgentStep
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import dispatch, failures, locks, outputs, steps
from nax_app.core.rules.events import Claim, JobIdentity, OutputsReported, Published, Report
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Pull
from nax_app.core.state.visits import Job


def claim(run: Run, job: Job, event: Claim, now: datetime) -> None:
    identity = event.identity
    _require_ticket(job)
    if wrong := _wrong_claim(run, job, event):
        raise Refusal(Reason.WRONG_JOB, why=wrong)
    if job.claimed and not _is_claimer(run, job, identity):
        raise Refusal(Reason.TICKET_TAKEN)
    if job is not run.open_job or run.status != Status.RUNNING or not job.claims or not job.sends or job.reported:
        raise Refusal(Reason.TICKET_VOID)
    if job.environment and not locks.holds(run, job):  # its dispatch was given up, and another run may be deploying
        raise Refusal(Reason.TICKET_VOID)
    if not job.claimed:
        job.claimed, job.actions_run, job.intent_at = True, identity.run, None
        job.check_at = dispatch.next_poll(job, now)
        job.hold = None
    run.note("claimed", now, job, via="job", detail=identity.run.url)


def report(run: Run, job: Job, event: Report, now: datetime) -> None:
    step = run.step_of(job)
    _require_ticket(job)
    if not run.is_local and not (event.identity and job.claimed and _is_claimer(run, job, event.identity)):
        raise Refusal(Reason.WRONG_JOB, why="only the job that claimed the ticket may report")
    if job.reported:  # the answer to the first report was lost
        return
    if job is not run.open_job or not isinstance(step, AgentStep):
        raise Refusal(Reason.TICKET_VOID)
    job.reported = True
    job.outputs = outputs.of_finished_agents(run, job)
    causes = _unless_excused(job, step, _keep_results(job, event))
    if step.patch and not run.is_local and not event.pushed:
        causes = [event.error or "The job did not apply the patch. Update the action in its workflow."]
    if not causes and not job.questions and step.publish and not run.is_local and not event.pushed:
        unchanged = _with_its_words("The agent changed no file, so there is nothing to publish.", event, *job.agents)
        causes = [] if run.pull and run.pull.published else [unchanged]
    if causes:
        failures.handle(run, job, "\n".join(causes), now)
    elif job.questions:
        job.outcome, job.check_at = "needs_human", None
        run.note("job-ended", now, job, detail=job.outcome)
        steps.open_question(run, job, job.questions[0], now)
    elif step.publish and event.pushed:
        job.pushed, job.check_at = event.pushed, now
    else:
        dispatch.succeed(run, job, now)
    if not step.publish or job.outcome == "succeeded":
        _consume_answers(run, job)


def report_outputs(run: Run, job: Job, event: OutputsReported, now: datetime) -> None:
    _require_ticket(job)
    if not (job.claimed and _is_claimer(run, job, event.identity)):
        raise Refusal(Reason.WRONG_JOB, why="only the Actions run that has verified the ticket may report")
    if isinstance(run.step_of(job), AgentStep):
        raise Refusal(Reason.WRONG_JOB, why="it is for an agent step, whose agents write outputs to NAX_OUTPUT_FILE")
    if job is not run.open_job:
        raise Refusal(Reason.TICKET_VOID)
    if outputs.add_reported(run, job, event.outputs, event.attachments):
        run.note("reported", now, job, via="job")


def published(run: Run, job: Job, event: Published, now: datetime) -> None:
    if job is run.open_job and job.pushed:
        run.sha = job.pushed
        run.pull = Pull(number=event.pull, head=job.pushed, published=True)
        run.note("published", now, job, detail=str(event.pull))
        _consume_answers(run, job)
        dispatch.succeed(run, job, now)


def _require_ticket(job: Job) -> None:
    if job.rerun:
        raise Refusal(Reason.WRONG_JOB, why="a gated job has no ticket, and passes only through its `gate` step")


def _wrong_claim(run: Run, job: Job, event: Claim) -> str | None:
    identity = event.identity
    if identity.repo_id != run.origin.repo_id:
        return "the ticket belongs to another repository"
    if identity.workflow_path != f".github/workflows/{job.workflow}":
        return f"the ticket is for the workflow {job.workflow}"
    if identity.ref not in (job.ref, f"refs/heads/{job.ref}", f"refs/tags/{job.ref}"):
        return f"the ticket is for the ref {job.ref}"
    if identity.event_name != "workflow_dispatch" or identity.actor.login != event.app_login:
        return "the App did not dispatch this job"
    if identity.attempt != 1:
        return "a re-run gets no work; comment /nax retry on the issue"
    return None


def _is_claimer(run: Run, job: Job, identity: JobIdentity) -> bool:
    claimer = (run.origin.repo_id, job.actions_run.id if job.actions_run else None, 1)
    return claimer == (identity.repo_id, identity.run.id, identity.attempt)


def _keep_results(job: Job, event: Report) -> dict[str, str]:
    """Keep each agent's result or question, and return by agent why the others failed."""
    questions = {question.agent: question for question in event.questions}
    causes = {}
    for agent in job.agents:
        result = event.results.get(agent)
        patch = event.patches.get(agent)
        if patch and patch.size <= limits.RESULT_BYTES:
            job.patches[agent] = patch
        if patch and agent not in job.patches:
            causes[agent] = f"Its patch is over the limit of {limits.RESULT_BYTES >> 20} MB, and was not kept."
        elif agent in event.failures:
            causes[agent] = _with_its_words(event.failures[agent], event, agent)
        elif agent in questions:
            job.questions.append(questions[agent])
        elif result is None:
            causes[agent] = "The job reported nothing for it."
        elif result.size > limits.RESULT_BYTES:
            causes[agent] = f"Its result is over the limit of {limits.RESULT_BYTES >> 20} MB."
        elif not (
            agent in event.excerpts or patch or event.pushed or event.may_have_edited or event.outputs.get(agent)
        ):
            causes[agent] = "It printed nothing and changed no file. Check its command line, and the job's log."
        else:
            try:
                job.outputs = outputs.with_those_of_an_agent(job.outputs, event.outputs.get(agent, {}))
                job.results[agent] = result
            except outputs.UnfitOutputs as error:
                causes[agent] = str(error)
        printed = event.printed.get(agent, result)
        if agent in causes and agent in event.excerpts and printed and printed.size <= limits.RESULT_BYTES:
            job.printed = {**job.printed, agent: printed}
    return causes


def _with_its_words(cause: str, event: Report, agent: str) -> str:
    return f"{cause} It printed:\n\n{event.excerpts[agent]}\n" if agent in event.excerpts else cause


def _unless_excused(job: Job, step: AgentStep, causes: dict[str, str]) -> list[str]:
    """Return the causes that fail the step. With `minResults` there are none while enough agents can still succeed."""
    lines = [f"`{agent}`: {cause}" for agent, cause in causes.items()]
    if step.min_results is None or not causes:
        return lines
    if len(step.roster) - len(causes) < step.min_results:
        return [f"`minResults` is {step.min_results}, and {len(causes)} of {len(step.roster)} agents failed.", *lines]
    job.excused = causes
    return []


def _consume_answers(run: Run, job: Job) -> None:
    for ask in run.asks:
        if ask.step_id == job.step_id and ask.question and ask.question.agent in job.results and ask.artifact:
            ask.consumed = ask.is_settled
