"""One-line accounts of where an ask or a run stands, shared by cards, replies and notices."""

from nax_app.core.flows.flow import AgentStep
from nax_app.core.state import offers, patches, results
from nax_app.core.state.run import Run, Status
from nax_app.core.state.visits import Ask, Job, Response, Skip, Wait
from nax_app.text import failures, gates, holds
from nax_app.text.links import Links
from nax_app.text.markdown import code, inline, listed, moment, paragraphs, quote
from nax_app.text.usage import spelling_for


def title_of(run: Run, ask: Ask) -> str:
    name = _with_gate(run, results.visit_title(run, ask))
    return f"{name}: a question from {ask.question.agent}" if ask.question else name


def run_title(run: Run) -> str:
    return _with_gate(run, results.flow_title(run))


def _with_gate(run: Run, title: str) -> str:
    """Several gates can use one flow, and then only their names tell them apart."""
    gate = run.origin.gate
    return f"{title} ({gate.name})" if gate and gate.name not in title else title


def who(response: Response) -> str:
    return inline(response.by) if response.via in ("operator", "local") else f"@{response.by}"


def verdict(ask: Ask) -> str:
    artifact = ask.artifact
    assert artifact
    if artifact.status != "approved":
        return artifact.status.replace("-", " ").capitalize()
    if artifact.selected_option:
        return f"{code(','.join(offers.chosen(ask)) or artifact.selected_option)} chosen"
    return {"submit": "Submitted", "answer": "Answered"}.get(artifact.responses[-1].action, "Approved")


def how_it_ended(ask: Ask) -> str:
    """Such as "Approved by @mia"."""
    assert ask.artifact
    if ask.artifact.status in ("timed-out", "cancelled"):
        return verdict(ask)
    deciders = ask.votes if ask.responses[-1].action == "approve" else ask.responses[-1:]
    return f"{verdict(ask)} by {listed([who(response) for response in deciders])}"


def in_full(ask: Ask) -> str:
    """Return everything in a decision that later steps may read, as plain lines."""
    artifact = ask.artifact
    assert artifact
    lines = {
        "Status": artifact.status,
        "By": artifact.approved_by,
        "Selected option": artifact.selected_option,
        **{f"- {key}": results.as_text(value) for key, value in artifact.values_as_typed.items()},
        "Note": results.passed_on_note(ask),
    }
    return "\n".join(f"{name}: {value}" for name, value in lines.items() if value)


def progress(ask: Ask) -> str:
    return f"{len(ask.votes)} of {ask.approval.votes_needed}"


def skipped(skip: Skip) -> str:
    return f"{code(skip.step_id)} was skipped, because {code(skip.condition)} was false."


def skipped_before(run: Run, ask: Ask) -> str | None:
    """Name the steps that were skipped since a person was last asked."""
    since = max((other.number for other in run.asks if other.number < ask.number and other.responses), default=0)
    return _skipped_steps([skip for skip in run.skips if since <= skip.after < ask.number])


def excused(job: Job) -> str:
    names = listed([code(agent) for agent in job.excused])
    return f"{code(job.step_id)} went on without {names}, which failed."


def excused_before(run: Run, ask: Ask) -> str | None:
    """Name the agents whose results are missing from the latest turn of each earlier step."""
    latest = {job.step_id: job for job in run.jobs if job.number < ask.number}
    return " ".join([excused(job) for job in latest.values() if job.excused][-3:]) or None


def skipped_in_the_end(run: Run) -> str | None:
    return _skipped_steps([skip for skip in run.skips if run.was_skipped(skip.step_id)])


def unpublished_patches(run: Run, links: Links) -> str | None:
    files = [f"[{code(shown.path)}]({links.recorded(run, shown.path)})" for shown in patches.unpublished(run)]
    files[20:] = [f"{len(files) - 20} more"] if files[20:] else []
    return f"Changes to files were not pushed, and are kept in {listed(files)}." if files else None


def _skipped_steps(skips: list[Skip]) -> str | None:
    names = [code(step_id) for step_id in dict.fromkeys(skip.step_id for skip in skips)]
    names[20:] = [f"{len(names) - 20} more"] if names[20:] else []
    return f"Skipped: {listed(names)}." if names else None


def who_stopped(run: Run) -> str:
    """Say who stopped a run that had no card to show it, why, and what becomes of its job."""
    entry = next(entry for entry in run.log if entry.what == "stopped")
    by = (inline(entry.by.login) if entry.via == "operator" else f"@{entry.by.login}") if entry.by else "the App"
    job = run.jobs[-1] if run.jobs else None
    cancelling = (
        job and job.outcome == "cancelled" and job.may_have_started and f" {_job_name(job)} is being cancelled."
    )
    if gate := run.origin.gate:
        cancelling = f" {gates.about_the_job(run, gate)}"
    said = f"**{inline(_with_gate(run, run.flow.name))}** was stopped by {by}.{cancelling or ''}"
    return paragraphs(said, quote(entry.detail, 2000) if entry.detail else None)


def ended_despite_cancel(run: Run, job: Job) -> str:
    return (
        f"**{inline(run.flow.name)}** was {run.ending}, but {_job_name(job)} was not cancelled in time. "
        f"It ended with {code(job.conclusion or '')}."
    )


def handled_failure(run: Run, job: Job) -> str:
    see = f"See the [Actions run]({job.actions_run.url}). " if job.actions_run else ""
    said = f"**{inline(run_title(run))}** had a failure at {code(job.step_id)}."
    return paragraphs(said, quote(job.cause or "", 6000), see + failures.what_follows(run, job))


def job_timed_out(job: Job) -> str:
    return f"{_job_name(job)} has passed its `timeout`, and is being cancelled. The run waits until it has ended."


def _job_name(job: Job) -> str:
    return f"[{code(job.workflow)}]({job.actions_run.url})" if job.actions_run else code(job.workflow)


def until_when(run: Run, wait: Wait) -> str:
    flow, stop = f"**{inline(run_title(run))}**", spelling_for(run)("stop")
    return f"{flow} waits at {code(wait.step_id)} until {moment(wait.until)}. To end the run, send {stop}."


def where_it_stands(run: Run, links: Links) -> str:
    flow, gate = f"**{inline(run_title(run))}**", run.origin.gate
    if failure := run.status == Status.FAILED and (run.record_failure or run.failure):
        where = f" at {code(failure.step_id)}" if failure.step_id else ""
        last = run.current_visit
        if gate and isinstance(last, Job) and last.rerun and failure is run.failure and not failure.entering:
            spell = spelling_for(run)
            again = f"Comment {spell('retry')} to re-run it with the same approval, or {spell('stop')} to give up."
            if gate.protects and last.claimed:
                again = f"Re-run the job in Actions, which asks again, or comment {spell('stop')} to give up."
            said = f"{flow} failed at the job {gates.job_link(run, gate, last)}."
            return paragraphs(said, quote(failure.cause, 6000), again)
        ran = getattr(last, "actions_run", None) if run.failure and not run.failure.entering else None
        see = f"See the [Actions run]({ran.url}). " if ran else ""
        advice = failures.how_to_start_afresh(run) if failure.is_the_flows_fault else spelling_for(run).retry_or_stop
        return paragraphs(f"{flow} failed{where}.", quote(failure.cause, 6000), see + advice)
    if ask := run.open_ask:
        votes = f" It has {progress(ask)} approvals." if ask.approval.votes_needed > 1 else ""
        title = f"[{inline(title_of(run, ask))}]({links.card(run, ask)})" if ask.card else inline(title_of(run, ask))
        return f"{flow} is waiting for a person: {title}.{votes}"
    if wait := run.open_wait:
        return until_when(run, wait)
    if job := run.open_job:
        if held := holds.why_it_waits(run, links):
            return f"{flow} is approved. {held}"
        if gate and job.rerun:
            return f"{flow} goes on. {gates.about_the_job(run, gate)}"
        step = run.step_of(job)
        what = code(step.id if isinstance(step, AgentStep) else job.workflow)
        return (
            f"{flow} is running [{what}]({job.actions_run.url})." if job.actions_run else f"{flow} goes on with {what}."
        )
    ended = f"{flow} {'is complete' if run.status == Status.COMPLETED else f'was {run.status}'}."
    return f"{ended} {gates.about_the_job(run, gate)}" if gate else ended
