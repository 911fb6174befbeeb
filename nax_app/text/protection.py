"""What the App says about a deployment that waits for it as a protection rule."""

from nax_app.core.refusals import Reason, Refusal
from nax_app.core.state.run import Run
from nax_app.text import refusals
from nax_app.text.links import Links
from nax_app.text.markdown import plain_text


def approved(run: Run, links: Links) -> str:
    return f"Approved in run {run.id}. See {links.issue(run.origin.issue)}"


def rejected(run: Run, links: Links) -> str:
    return f"Not approved, because run {run.id} was {run.ending}. See {links.issue(run.origin.issue)}"


def refused(refusal: Refusal) -> str:
    return f"Nobody was asked. {plain_text(refusals.explain(refusal))}"


def waits_for_rules(refusal: Refusal) -> str:
    if refusal.reason == Reason.POLICY_UNREADABLE:
        why = f"The deployment waits, because {refusals.unreadable_rules(refusal)}"
    else:
        why = refusals.explain(refusal)
    return f"The App asks for approval within five minutes of this being fixed. {plain_text(why)}"


def answer_refused(reason: str) -> str:
    advice = "The App needs write access to Deployments. `nax-app doctor` checks its permissions."
    return f"GitHub refused the approval: {reason}" + (f"\n{advice}" if "not accessible" in reason else "")
