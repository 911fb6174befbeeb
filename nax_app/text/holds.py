"""Why an approved job has not started yet."""

from nax_app.core.state.run import Run
from nax_app.text.links import Links
from nax_app.text.markdown import code, inline, moment


def why_it_waits(run: Run, links: Links | None = None) -> str | None:
    job = run.open_job
    if job is None or (hold := job.hold) is None:
        return None
    environment = code(job.environment or "")
    until = f" until {moment(hold.until)}" if hold.until else ""
    match hold.kind:
        case "queue":
            ahead = code(hold.behind or "")
            ahead = f"[{ahead}]({links.issue(hold.behind_issue)})" if links and hold.behind_issue else ahead
            return f"The deploy to {environment} is queued behind run {ahead}. It starts by itself in its turn."
        case "window":
            return f"The deploy waits{until}, because {environment} is outside its window. It then starts by itself."
        case "freeze":
            reason = f" ({inline(hold.reason)})" if hold.reason else ""
            return f"The deploy waits{until}, because {environment} is frozen{reason}. It then starts by itself."
    said = f"The deploy waits, because the rules for {environment} cannot be read. It goes on by itself once they can."
    return f"{said} {inline(hold.reason, 1000)}" if hold.reason else said
