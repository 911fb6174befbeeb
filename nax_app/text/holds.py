"""Why an approved job has not started yet."""

from nax_app.core.rules import validity
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask
from nax_app.text.links import Links
from nax_app.text.markdown import code, inline, moment


def why_it_waits(run: Run, links: Links | None = None) -> str | None:
    job = run.open_job
    if job is None or (hold := job.hold) is None:
        return None
    environment = code(job.environment or (run.origin.gate.name if run.origin.gate else ""))
    until = f" until {moment(hold.until)}" if hold.until else ""
    then = "It then starts by itself."
    if hold.until and validity.lapsed_by(run, job, hold.until):
        then = "The approval will have expired by then, so the App will ask for a new one."
    match hold.kind:
        case "queue":
            ahead = code(hold.behind or "")
            ahead = f"[{ahead}]({links.issue(hold.behind_issue)})" if links and hold.behind_issue else ahead
            return (
                f"The deploy to {environment} is queued behind run {ahead}. It starts by itself when the deploys "
                "ahead of it have ended."
            )
        case "window":
            return f"The deploy waits{until}, because {environment} is outside its deploy window. {then}"
        case "freeze":
            reason = f" ({inline(hold.reason)})" if hold.reason else ""
            return f"The deploy waits{until}, because {environment} is frozen{reason}. {then}"
    said = f"The deploy waits, because the rules for {environment} cannot be read. It goes on by itself once they can."
    return f"{said} {inline(hold.reason, 1000)}" if hold.reason else said


def who_overrode(run: Run, ask: Ask) -> str | None:
    """Name the override of the job that followed this approval."""
    later_asks = [other.number for other in run.asks if other.number > ask.number]
    jobs = run.visits[ask.number : later_asks[0] - 1 if later_asks else None]
    given = next((job.override for job in reversed(jobs) if job.kind == "job" and job.override), None)
    return f"{code(given.by.login)} overrode the wait: {inline(given.reason, 1000)}" if given else None


def why_asked_again(run: Run, ask: Ask) -> str | None:
    if (job := validity.renewed_for(run, ask)) is None:
        return None
    if any(earlier.number == job.lapsed and earlier.approval != ask.approval for earlier in run.asks):
        return (
            f"The rules for {code(job.environment or '')} have changed since the earlier approval, and are now "
            "stricter."
        )
    return f"The earlier approval was valid for {ask.approval.valid_for}, and expired before the next step could start."
