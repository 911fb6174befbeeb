"""One-line accounts of where an ask or a run stands, shared by cards, replies and notices."""

from nax_app.core.flows.flow import AgentStep
from nax_app.core.run import Ask, Response, Run, Status
from nax_app.text.links import Links
from nax_app.text.markdown import code, inline, listed, paragraphs, quote

RETRY_OR_STOP = "Comment `/nax retry` to go on from there, or `/nax stop` to end the run."


def title_of(run: Run, ask: Ask) -> str:
    name = run.step_of(ask).name
    return f"{name}: a question from {ask.question.agent}" if ask.question else name


def who(response: Response) -> str:
    return inline(response.by) if response.via in ("operator", "local") else f"@{response.by}"


def how_it_ended(ask: Ask) -> str:
    """Such as "Approved by @mia"."""
    artifact = ask.artifact
    assert artifact
    if artifact.status in ("timed-out", "cancelled"):
        return "Timed out" if artifact.status == "timed-out" else "Cancelled"
    last = artifact.responses[-1]
    if last.action == "approve":
        return f"Approved by {listed([who(vote) for vote in ask.votes])}"
    if last.action == "select" and artifact.status == "approved":
        return f"{code(artifact.selected_option or '')} chosen by {who(last)}"
    verb = {
        "submit": "Submitted",
        "answer": "Answered",
        "reject": "Rejected",
        "request_changes": "Changes requested",
    }.get(last.action, "Stopped")
    return f"{verb} by {who(last)}"


def progress(ask: Ask) -> str:
    return f"{len(ask.votes)} of {ask.approval.votes_needed}"


def where_it_stands(run: Run, links: Links) -> str:
    flow = f"**{inline(run.flow.name)}**"
    if failure := run.status == Status.FAILED and (run.record_failure or run.failure):
        where = f" at {code(failure.step_id)}" if failure.step_id else ""
        last = run.visits[-1] if run.visits else None
        ran = getattr(last, "actions_run", None) if run.failure and not run.failure.entering else None
        see = f"See the [Actions run]({ran.url}). " if ran else ""
        return paragraphs(f"{flow} failed{where}.", quote(failure.cause, 6000), see + RETRY_OR_STOP)
    if ask := run.open_ask:
        votes = f" It has {progress(ask)} approvals." if ask.approval.votes_needed > 1 else ""
        title = f"[{inline(title_of(run, ask))}]({links.card(run, ask)})" if ask.card else inline(title_of(run, ask))
        return f"{flow} is waiting for a person: {title}.{votes}"
    if job := run.open_job:
        step = run.step_of(job)
        what = code(step.id if isinstance(step, AgentStep) else job.workflow)
        return (
            f"{flow} is running [{what}]({job.actions_run.url})." if job.actions_run else f"{flow} goes on with {what}."
        )
    return f"{flow} {'is complete' if run.status == Status.COMPLETED else f'was {run.status}'}."
