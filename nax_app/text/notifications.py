"""The content of a notification. As JSON it is the body of the `webhook` channel, so its fields must stay stable."""

from datetime import datetime

from nax_app.core.excerpts import without_terminal_codes
from nax_app.core.model import Model
from nax_app.core.rules import answers
from nax_app.core.rules.announcements import OCCASIONS, Occasion
from nax_app.core.state.run import Entry, Run, Status
from nax_app.core.state.visits import Action, Artifact, Ask, Job
from nax_app.text import failures, outcomes, views
from nax_app.text.api_models import Choice, GatedJob, Kind
from nax_app.text.markdown import plain_text


class AboutRun(Model):
    id: str
    flow: str
    title: str
    status: Status
    url: str | None  # its page in the inbox
    handle: str | None = None  # set if commands on its issue have to name it
    gate: GatedJob | None = None


class AboutIssue(Model):
    repository: str
    number: int
    title: str
    url: str


class AboutStep(Model):
    id: str
    node_id: str
    kind: Kind
    title: str
    sha: str
    options: list[Choice] | None
    multiple: bool
    actions: list[Action]
    approvals: int
    approvals_required: int
    artifact: Artifact | None


class Notification(Model):
    id: str  # the same on every try
    type: Occasion
    timestamp: datetime
    headline: str
    detail: str | None = None
    run: AboutRun | None = None
    issue: AboutIssue | None = None
    step: AboutStep | None = None


def notification_for(run: Run, position: int, issue: AboutIssue | None, run_url: str | None) -> Notification:
    entry = run.log[position]
    visit = run.visits[entry.visit - 1] if entry.visit else None
    ask = visit if isinstance(visit, Ask) and entry.what != "failed" else None
    headline, detail = _about_ask(run, ask, entry) if ask else (f"Failed: {outcomes.run_title(run)}", entry.detail)
    if entry.what == "step-failed" and isinstance(visit, Job):
        headline = f"Failed at {visit.step_id}: {outcomes.run_title(run)}"
        detail = f"{entry.detail}\n\n{failures.what_follows(run, visit)}"
    return Notification(
        id=f"{run.id}-{position + 1}-{entry.at.timestamp():.0f}",
        type=OCCASIONS[entry.what],
        timestamp=entry.at,
        headline=plain_text(headline),
        detail=detail and without_terminal_codes(detail),
        run=AboutRun(
            id=run.id,
            flow=run.flow.id,
            title=outcomes.run_title(run),
            status=run.status,
            url=run_url,
            handle=views.handle_of(run),
            gate=views.gated_job(run),
        ),
        issue=issue,
        step=_step(run, ask) if ask else None,
    )


def sample(now: datetime) -> Notification:
    detail = "`nax-app notify test` sent this. Nothing is waiting for you."
    return Notification(
        id=f"test-{now.timestamp():.0f}", type="test", timestamp=now, headline="A test from nax-app", detail=detail
    )


def _about_ask(run: Run, ask: Ask, entry: Entry) -> tuple[str, str | None]:
    title = outcomes.title_of(run, ask)
    if entry.what == "decided" and ask.artifact:
        return f"{outcomes.how_it_ended(ask).replace('@', '')}: {title}", ask.artifact.comment or ask.cancelled_because
    state = {"reminded": "Still waiting", "overdue": "Overdue", "escalated": "Escalated"}.get(
        entry.what, "Waiting for human"
    )
    from_its_gate = run.origin.context if run.origin.gate else None
    asked = (
        ask.question.text
        if ask.question
        else "\n\n".join(filter(None, (run.step_of(ask).description, ask.instructions, from_its_gate)))
    )
    return f"{state}: {title}", asked or None


def _step(run: Run, ask: Ask) -> AboutStep:
    return AboutStep(
        id=run.id_of(ask),
        node_id=ask.step_id,
        kind=views.kind_of(ask),
        title=outcomes.title_of(run, ask),
        sha=ask.subject.sha,
        options=views.choices_of(ask),
        multiple=ask.approval.multiple,
        actions=[] if ask.artifact else list(answers.offered_actions(ask)),
        approvals=len(ask.votes),
        approvals_required=ask.approval.votes_needed,
        artifact=ask.artifact,
    )
