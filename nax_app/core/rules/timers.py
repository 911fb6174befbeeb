"""An ask's timeout, reminders and escalation, and the end of a wait. Their due times are computed, not queued."""

from datetime import datetime

from nax_app.core import limits
from nax_app.core.flows.approval import PAUSE, STOP
from nax_app.core.flows.names import span
from nax_app.core.rules import steps
from nax_app.core.state.run import Run, Status
from nax_app.core.state.visits import Ask, Wait


def deadline(ask: Ask) -> datetime | None:
    return _after(ask.answerable_since, ask.approval.timeout)


def next_due(run: Run) -> datetime | None:
    expiry = run.origin.gate.expires_at if run.origin.gate else None
    if wait := _waiting(run):
        return min(wait.until, expiry or wait.until)
    ask = _ticking(run)
    if ask is None:
        return None
    return min(filter(None, (_timeout_due(ask), _reminder_due(ask), _escalation_due(ask), expiry)), default=None)


def moves_on(run: Run, now: datetime) -> bool:
    """Return whether a tick at this time would time the open ask out, or end a wait."""
    return _has_come(moves_on_at(run), now)


def moves_on_at(run: Run) -> datetime | None:
    if wait := _waiting(run):
        return wait.until
    ask = _ticking(run)
    return deadline(ask) if ask and ask.approval.on_timeout != PAUSE else None


def tick(run: Run, now: datetime) -> None:
    if wait := _waiting(run):
        _end_if_due(run, wait, now)
        return
    ask = _ticking(run)
    if ask is None:
        return
    if steps.has_expired(run, now):
        steps.cancel(run, steps.DEPLOYMENT_EXPIRED if run.protects else steps.GATE_EXPIRED, now)
        return
    if moves_on(run, now):
        steps.close_ask(run, ask, "timed-out", now)
        if ask.question:
            _go_on_without_an_answer(run, ask, now)
        else:
            steps.leave(run, ask, now, "timed-out")
        return
    if _has_come(_timeout_due(ask), now):
        ask.overdue = True
        run.note("overdue", now, ask)
    if _has_come(_escalation_due(ask), now):
        ask.escalated = True
        run.note("escalated", now, ask)
    if _has_come(_reminder_due(ask), now):
        ask.reminded_at = now  # so an outage ends in one reminder, not one for each that it missed
        run.note("reminded", now, ask)


def _go_on_without_an_answer(run: Run, ask: Ask, now: datetime) -> None:
    assert ask.question
    agent = ask.question.agent
    unanswered = sum(
        (other.step_id, other.round, other.question.agent) == (ask.step_id, ask.round, agent)
        for other in run.asks
        if other.question and other.artifact and other.artifact.status == "timed-out"
    )
    if ask.approval.on_timeout == STOP:
        steps.finish(run, "stopped", now)
    elif unanswered >= limits.UNANSWERED_QUESTIONS:  # or it could ask and be run again for ever, with nobody looking
        steps.fail(run, f"`{agent}` keeps asking, and {unanswered} of its questions had no answer.", now, ask.step_id)
    else:
        steps.resume_agents(run, ask, now)


def _end_if_due(run: Run, wait: Wait, now: datetime) -> None:
    if steps.has_expired(run, now):
        steps.cancel(run, steps.GATE_EXPIRED, now)
    elif wait.until <= now:
        wait.outcome = "elapsed"
        run.note("waited", now, wait)
        steps.leave(run, wait, now)


def _waiting(run: Run) -> Wait | None:
    return run.open_wait if run.status == Status.RUNNING else None


def _ticking(run: Run) -> Ask | None:
    return run.open_ask if run.status == Status.AWAITING_HUMAN else None


def _timeout_due(ask: Ask) -> datetime | None:
    return None if ask.overdue else deadline(ask)


def _reminder_due(ask: Ask) -> datetime | None:
    return _after(ask.reminded_at or ask.answerable_since, ask.approval.remind_every)


def _escalation_due(ask: Ask) -> datetime | None:
    escalate = ask.approval.escalate
    return _after(ask.answerable_since, escalate.after) if escalate and not ask.escalated else None


def _after(start: datetime | None, duration: str | None) -> datetime | None:
    return start + span(duration) if start and duration else None


def _has_come(due: datetime | None, now: datetime) -> bool:
    return due is not None and due <= now
