"""The summary of an Actions job: where the run went, and what a person should do next."""

from nax_app.core.events import Facts, Published
from nax_app.core.machine import decide
from nax_app.core.run import Run, Status
from nax_app.core.visits import Ask
from nax_app.text import outcomes, usage
from nax_app.text.links import Links
from nax_app.text.markdown import code, fenced, inline, paragraphs, quote


def summary(run: Run, links: Links) -> str:
    issue = f"[issue {run.origin.issue}]({links.issue(run.origin.issue)})"
    if run.status == Status.FAILED:
        return paragraphs("## Failed", outcomes.where_it_stands(run, links), f"The run is on {issue}.")
    ask = run.open_ask or _gate_after_publishing(run)
    if ask is None:
        return paragraphs("## Done", outcomes.where_it_stands(run, links), f"Follow it on {issue}.")
    if run.source.settings.hitl.enabled:
        how = f"Answer on {issue}, by starting a comment with a command."
    else:
        how = paragraphs(
            f"`hitl.enabled` is off, so {issue} shows nothing and takes no answer. On the server's host, run",
            fenced(f'nax-app respond --operator {run.id} "<command>"'),
            "with one of these commands:",
        )
    return paragraphs(
        "## Waiting for human",
        f"**{inline(outcomes.title_of(run, ask))}**, in run {code(run.id)}",
        quote(ask.question.text, 5000) if ask.question else None,
        how,
        usage.how_to_answer(ask),
    )


def _gate_after_publishing(run: Run) -> Ask | None:
    """The job ends a moment before its pull request is opened, and with it the gate that comes next."""
    job = run.open_job
    if job is None or not job.pushed:
        return None
    return decide(run, Published(run.id_of(job), pull=0), Facts(), job.opened_at).run.open_ask
