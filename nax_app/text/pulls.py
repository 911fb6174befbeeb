"""The pull request that carries an agent's changes."""

from nax_app.core.run import Run
from nax_app.text.links import Links
from nax_app.text.markdown import clip, code, inline


def title(run: Run) -> str:
    return clip(f"{run.flow.name}: {run.origin.title}", 200)


def body(run: Run, links: Links) -> str:
    # No "Closes": a merge would then close the issue, and cancel a run that still has a gate to pass.
    return (
        f"An agent made these changes in the flow **{inline(run.flow.name)}**, for {links.issue(run.origin.issue)}.\n\n"
        f"Its results and every decision are in [the record of run {code(run.id)}]({links.recorded(run, 'steps')})."
    )
