"""The one way a run changes: (run, event, facts, now) gives a new run or a refusal."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import (
    asks,
    dispatch,
    environments,
    events,
    gates,
    lifecycle,
    overrides,
    protection,
    reruns,
    reviews,
    steps,
    superseding,
    tickets,
    timers,
)
from nax_app.core.rules.events import Event, Facts
from nax_app.core.state.run import Entry, Run
from nax_app.core.state.visits import Ask, Job, Wait

_JOB_RULES: dict[type[events.JobEvent], Callable[[Run, Job, Any, datetime], None]] = {
    events.Sending: dispatch.sending,
    events.NotSent: dispatch.not_sent,
    events.Dispatched: dispatch.dispatched,
    events.SentUnnamed: dispatch.sent_unnamed,
    events.NotFound: dispatch.not_found,
    events.CheckLater: dispatch.check_later,
    events.StillHeld: environments.still_held,
    events.JobFailed: dispatch.failed,
    events.CancelSent: dispatch.cancel_sent,
    events.StillRunning: dispatch.still_running,
    events.JobEnded: dispatch.ended,
    events.SeenRun: reruns.seen,
    events.RerunAnswered: reruns.answered,
    events.ActionsRunEnded: reruns.actions_run_ended,
    events.SeenDeployment: protection.seen,
    events.DeploymentAnswered: protection.answered,
    events.Claim: tickets.claim,
    events.Report: tickets.report,
    events.OutputsReported: tickets.report_outputs,
    events.Published: tickets.published,
}


@dataclass(frozen=True)
class Decision:
    before: Run | None
    run: Run
    # A refusal leaves the run as it was, except that an answer to a stale ask also replaces that ask.
    refusal: Refusal | None = None

    @property
    def changed(self) -> bool:
        return self.run != self.before

    @property
    def entries(self) -> list[Entry]:
        return [entry for _, entry in self.numbered_entries]

    @property
    def numbered_entries(self) -> list[tuple[int, Entry]]:
        """Return the entries that the decision added to the run's log, each with its position there."""
        start = len(self.before.log) if self.before else 0
        return list(enumerate(self.run.log[start:], start))


def decide(run: Run, event: Event, facts: Facts, now: datetime) -> Decision:
    draft = _draft(run, event)
    try:
        decision = Decision(run, draft, _apply(draft, event, facts, now))
    except Refusal as refusal:
        decision = Decision(run, run, refusal)
    if decision.refusal:
        decision.refusal.run = decision.run
    return decision


def _draft(run: Run, event: Event) -> Run:
    """Copy what the rules can change, and share the rest, so that earlier steps cost nothing to copy or compare."""
    last_job = run.jobs[-1] if run.jobs else None
    named = run.visit(event.ticket) if isinstance(event, events.JobEvent) else None

    def can_change(visit: Ask | Job | Wait) -> bool:
        if visit.kind == "ask":  # an ended ask can still get its card, and an agent can use up its answer
            return visit.artifact is None or visit.card is None or visit.question is not None
        return visit is last_job or visit is named or visit is run.open_wait

    return run.model_copy(
        update={
            "visits": [visit.model_copy(deep=True) if can_change(visit) else visit for visit in run.visits],
            "pull": run.pull and run.pull.model_copy(),
            "log": list(run.log),
            "commits": dict(run.commits),
        }
    )


def _apply(run: Run, event: Event, facts: Facts, now: datetime) -> Refusal | None:
    match event:
        case events.Respond() if events.is_stop(event):
            lifecycle.stop(run, event, facts, now)
        case events.Respond():
            return asks.respond(run, event, facts, now)
        case events.Delegate():
            asks.delegate(run, event, facts, now)
        case events.Retry():
            return lifecycle.retry(run, event, facts, now)
        case events.Override():
            overrides.override(run, event, facts, now)
        case events.IssueClosed():
            lifecycle.close(run, event, facts, now)
        case events.GateReached():
            gates.reach(run, event, facts, now)
        case events.RejectionTried():
            run.reject_at = event.retry_at
        case events.EnvironmentChanged():
            environments.moved(run, event, now)
        case events.JobEvent():
            if not isinstance(job := run.visit(event.ticket), Job):
                raise Refusal(Reason.TICKET_VOID)
            _JOB_RULES[type(event)](run, job, event, now)
        case _:
            _observe(run, event, facts, now)
    return None


def _observe(run: Run, event: Event, facts: Facts, now: datetime) -> None:
    """Apply an event that reports something that has already happened. Such an event is never refused."""
    ask = run.open_ask
    match event:
        case events.Cancel():
            steps.cancel(run, event.because, now)
        case events.Superseded():
            superseding.supersede(run, event.by, now)
        case events.PullChanged() if run.pull and run.pull.number == event.pull:
            asks.follow_pull(run, Facts(head=event.head, pull_closed_at=event.closed_at), now)
        case events.CardEdited() if ask and ask.card and ask.card.comment_id == event.comment_id:
            asks.replace(run, ask, asks.CARD_EDITED, now)
        case events.ReviewDismissed() if ask:
            reviews.drop_dismissed(run, ask, [event.review_id], now)
        case events.ApproversLookedUp() if ask and run.id_of(ask) == event.ask_id:
            ask.survey = ask.survey or event.survey
        case events.CardShown() if isinstance(shown := run.visit(event.ask_id), Ask) and not shown.card:
            shown.card = event.card
            shown.answerable_since = shown.answerable_since or event.card.created_at
        case events.CardRefused() if ask and run.id_of(ask) == event.ask_id and not ask.card:
            asks.fail_without_card(run, ask, event.cause, now)
        case events.Tick() if not asks.follow_pull(run, facts, now):  # a timeout must not pass a commit unseen
            timers.tick(run, now)
        case events.Recorded() if event.entries >= run.recorded:
            run.recorded, run.recorded_at = event.entries, now
            if event.commit:
                run.commits.setdefault(event.entries, event.commit)
        case events.ClockSetBack():
            lifecycle.clock_set_back(run, now)
        case events.RecordRefused():
            lifecycle.record_refused(run, event, now)
