"""The issues and pull requests that the App opens."""

from nax_app.core.run import Run
from nax_app.text.links import Links
from nax_app.text.markdown import clip, code, inline, printable


def issue_title(run: Run) -> str:
    return clip(" ".join(printable(f"{run.flow.name}: {run.origin.key or run.sha[:7]}").split()), 200)


def issue_body(run: Run) -> str:
    origin = run.origin
    return (
        f"[A run of {code(origin.source_workflow or '')}]({origin.source_url}) by @{origin.starter.login} "
        f"started the flow **{inline(run.flow.name)}**. This issue is closed when the flow ends."
    )


def pull_title(run: Run) -> str:
    return clip(f"{run.flow.name}: {run.origin.title}", 200)


def pull_body(run: Run, links: Links) -> str:
    # No "Closes": a merge would then close the issue, and cancel a run that still has a gate to pass.
    return (
        f"An agent made these changes in the flow **{inline(run.flow.name)}**, for {links.issue(run.origin.issue)}."
        f"\n\nIts results and every decision are in [the record of run {code(run.id)}]({links.recorded(run, 'steps')})."
    )
