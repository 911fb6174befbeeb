"""The rules for answering an ask: when, by whom, and what follows."""

from datetime import datetime

from nax_app.core.flows.approval import PAUSE, STOP
from nax_app.core.flows.flow import AgentStep
from nax_app.core.forms import digits_to_store
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import answers, policy, repeats, reviews, steps, timers, validity
from nax_app.core.rules.events import Answer, Delegate, Facts, Respond, Sender, action_of
from nax_app.core.spelling import fold
from nax_app.core.state import offers
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Pull
from nax_app.core.state.visits import Ask, AskStatus, Delegation, Response

CARD_EDITED = "Someone edited or deleted the card."
KEY_CHANGED = "The server's record key has changed, so the card could not be checked."


def respond(run: Run, event: Respond, facts: Facts, now: datetime) -> Refusal | None:
    """Apply an answer. A refusal is returned only if the run changed anyway; every other refusal is raised."""
    sender = event.sender
    ask = answerable_ask(run, sender, event.ask_id)
    _require_seat(run, ask, sender, facts)
    if refusal := _replace_if_stale(run, ask, facts, now):
        return refusal
    if sender.review:
        reviews.require_it_counts(ask, sender.review, facts)
        if sender.review.is_verdict and action_of(event.answer) not in answers.offered_actions(ask):
            return reviews.withdraw_approval(run, ask, sender.person, now)
    reviews.drop_dismissed(run, ask, facts.dismissed_reviews, now)
    answer = answers.understand(event.answer, ask)
    policy.remember_teams(ask, sender.person, facts)
    if answer.action == "approve":
        _vote(run, ask, sender, answer, facts, now)
        return None
    if repeats.ticks_again(ask, sender, answer):
        return None
    ask.responses.append(response_from(sender, answer))
    match answer.action:
        case "check":
            items = enumerate(ask.approval.required or (), start=1)
            ask.checked = sorted({*ask.checked, *(number for number, item in items if item in answer.value)})
            run.note("checked", now, ask, by=sender.person, via=sender.via)
        case "select":
            _choose(run, ask, sender, answer, now)
        case "submit":
            digits = digits_to_store(answer.value)
            steps.close_ask(run, ask, "approved", now, sender, comment=answer.note, values=answer.value, digits=digits)
            steps.leave(run, ask, now, "passed", sender)
        case "answer":
            steps.close_ask(run, ask, "approved", now, sender, comment=answer.note)
            steps.resume_agents(run, ask, now)
        case "reject":
            steps.close_ask(run, ask, "rejected", now, sender, comment=answer.note)
            steps.leave(run, ask, now, "rejected", sender)
        case "request_changes":
            steps.close_ask(run, ask, "changes-requested", now, sender, comment=answer.note)
            steps.leave(run, ask, now, "changes-requested", sender)
    return None


def delegate(run: Run, event: Delegate, facts: Facts, now: datetime) -> None:
    giver = event.sender.person
    ask = answerable_ask(run, event.sender, None)
    _require_seat(run, ask, event.sender, facts)
    if why := policy.why_not_delegate(run, ask, giver, event.taker, facts):
        raise Refusal(Reason.CANNOT_DELEGATE, login=event.login, why=why)
    assert event.taker
    policy.remember_teams(ask, giver, facts)
    ask.delegations.append(Delegation(giver=giver, taker=event.taker))
    run.note("delegated", now, ask, by=giver, via=event.sender.via, detail=event.taker.login)


def answerable_ask(run: Run, sender: Sender, ask_id: str | None) -> Ask:
    """Return the open ask, if it is the one that the sender was looking at."""
    ask = run.open_ask
    meant = run.visit(ask_id) if ask_id else _last_shown_before(run, sender.at) if sender.on_the_issue else ask
    if isinstance(meant, Ask) and meant.artifact:
        raise Refusal(Reason.ALREADY_RESOLVED, ask=meant, failed=run.status == Status.FAILED)
    if run.finished:
        raise Refusal(Reason.RUN_FINISHED)
    if run.status == Status.FAILED:
        raise Refusal(Reason.RUN_FAILED)
    if ask is None:
        raise Refusal(Reason.NOT_WAITING)
    if meant is not ask:
        raise Refusal(Reason.TOO_EARLY)
    deadline = timers.deadline(ask)
    if deadline and sender.at > deadline and ask.approval.on_timeout != PAUSE:
        raise Refusal(Reason.TOO_LATE, deadline=deadline)
    return ask


def replace(run: Run, ask: Ask, because: str, now: datetime) -> None:
    steps.cancel_ask(run, ask, because, now)
    steps.reopen_ask(run, ask, now)


def fail_without_card(run: Run, ask: Ask, cause: str, now: datetime) -> None:
    """Nobody can see the ask, and its timeout would never start, so the run must not look as if it were waiting."""
    steps.cancel_ask(run, ask, "Its card could not be posted.", now)
    steps.fail(run, cause, now, ask.step_id, card_refused=True)


def follow_pull(run: Run, facts: Facts, now: datetime) -> bool:
    """Take in what GitHub says of the run's pull request, and return whether that ended the open ask or the run."""
    if run.pull is None or facts.head is None or run.finished:
        return False
    run.pull.head, ask = facts.head, run.open_ask
    abandoned = _was_abandoned(run, run.pull, facts.pull_closed_at)
    if run.ending:
        return False
    if run.origin.gate and facts.head != run.sha and not is_past_the_gate(run):
        steps.cancel(run, f"{steps.PUSHED} A re-run would keep the old one.", now)
        return True
    is_spared = run.is_running_after_approval or _is_at_a_job_that_a_person_started(run, run.pull)
    if is_spared and (not abandoned or _finishes_its_step(run, run.pull)):
        run.pull.closed |= abandoned
        return False
    if run.has_outdated_plan:
        steps.cancel(run, steps.OUTDATED_PLAN, now)
    elif abandoned:
        steps.cancel_for_closed_pull(run, now)
    elif ask and not ask.question and ask.subject.sha != facts.head:
        replace(run, ask, steps.PUSHED, now)
    else:
        return False
    return True


def is_past_the_gate(run: Run) -> bool:
    """Return whether an approved job is at work. A gated job that was re-run has done nothing until it passes."""
    job = run.open_job
    return run.is_running_after_approval and job is not None and (job.claimed if job.rerun else job.may_have_started)


def is_held(run: Run) -> bool:
    """Return whether an approved job has had to wait for its environment, and has still not started."""
    job = run.open_job
    return job is not None and bool(job.hold or job.override) and not job.may_have_started


def _was_abandoned(run: Run, pull: Pull, closed_at: datetime | None) -> bool:
    if closed_at is None:
        return False
    if pull.closed or pull.published:
        return True
    if pull.number != run.origin.issue:  # an earlier close is the one that started the job
        return closed_at >= run.origin.at
    # A close while the card is on the pull request is left to `lifecycle.close`, which lets an earlier answer count.
    during_the_wait = run.open_ask is not None and run.open_ask.opened_at.replace(microsecond=0) <= closed_at
    return bool(run.origin.source_run_id) and closed_at > run.origin.at and not during_the_wait


def close_depends_on_the_closer(run: Run, closed_at: datetime) -> bool:
    """On the pull request where a person started the run, a close counts like a stop, unless a retry came after it."""
    if run.pull is None or run.pull.number != run.origin.issue or run.origin.source_run_id:
        return False
    return closed_at > max([run.origin.at, *(entry.at for entry in run.log if entry.what == "retried")])


def _is_at_a_job_that_a_person_started(run: Run, pull: Pull) -> bool:
    """A flow that a person starts on a pull request may deploy with no gate, so the start counts as the approval."""
    return pull.number == run.origin.issue and not run.origin.source_run_id and run.status == Status.RUNNING


def _finishes_its_step(run: Run, pull: Pull) -> bool:
    """Half a deploy is worse than a whole one, and an approval that was sent with the close still counts."""
    if run.open_wait or is_held(run):
        return False
    if run.origin.gate:  # its job may reach the gate long after the approval
        return is_past_the_gate(run)
    step = run.step_of(run.open_job) if run.open_job else None
    if isinstance(step, AgentStep) and step.publish:  # it would open a new pull request, and go on with that one
        return False
    just_approved = pull.number == run.origin.issue and any(isinstance(last, Ask) for last in run.visits[-2:-1])
    return just_approved or (run.open_job is not None and run.open_job.may_have_started)


def response_from(sender: Sender, answer: Answer) -> Response:
    return Response(
        action=answer.action,
        by=sender.person.login,
        user_id=sender.person.id,
        at=sender.at,
        via=sender.via,
        url=sender.url,
        comment=answer.note,
        value=answer.value,
        digits=digits_to_store(answer.value),
        review_id=sender.review.id if sender.review else None,
    )


def _last_shown_before(run: Run, moment: datetime) -> Ask | None:
    # Strictly before, so that a double "approve" never opens the next gate.
    return next((ask for ask in reversed(run.asks) if ask.card and ask.card.created_at < moment), None)


def _require_seat(run: Run, ask: Ask, sender: Sender, facts: Facts) -> None:
    if not sender.trusted and (refusal := policy.why_cannot_answer(run, ask, sender.person, facts)):
        raise refusal


def _replace_if_stale(run: Run, ask: Ask, facts: Facts, now: datetime) -> Refusal | None:
    if follow_pull(run, facts, now):
        return Refusal(Reason.SUBJECT_CHANGED, ended=ask.cancelled_because if run.finished else None)
    if facts.key_changed:
        replace(run, ask, KEY_CHANGED, now)
        return Refusal(Reason.KEY_CHANGED)
    if not facts.card_intact:
        replace(run, ask, CARD_EDITED, now)
        return Refusal(Reason.CARD_EDITED)
    return None


def _vote(run: Run, ask: Ask, sender: Sender, answer: Answer, facts: Facts, now: datetime) -> None:
    items = ask.approval.required or []
    if missing := [number for number in range(1, len(items) + 1) if number not in ask.checked]:
        raise Refusal(Reason.CHECKLIST_INCOMPLETE, missing=missing)
    validity.drop_lapsed_votes(run, ask, sender.at, now)
    if policy.has_voted(ask, sender.person):
        raise Refusal(Reason.ALREADY_VOTED)
    recount = policy.next_vote_recounts(ask)
    ask.responses.append(response_from(sender, answer))
    if recount and not sender.trusted:
        _drop_void_votes(run, ask, facts, now)
    if not sender.trusted and len(ask.votes) < ask.approval.votes_needed:
        run.note("voted", now, ask, by=sender.person, via=sender.via)
        return
    ticked = dict.fromkeys(items, True) or None
    steps.close_ask(run, ask, "approved", now, sender, comment=_joined_notes(ask.votes), values=ticked)
    steps.leave(run, ask, now, "passed", sender)


def _drop_void_votes(run: Run, ask: Ask, facts: Facts, now: datetime) -> None:
    """Keeps the votes, oldest first, of those who still have a seat that no other vote fills."""
    *earlier, newest = ask.votes
    kept: list[Response] = []
    for vote in earlier:
        seated = policy.why_cannot_answer(run, ask, vote.person, facts) is None
        if seated and policy.seats_filled(ask, [*kept, vote], facts) > len(kept):
            kept.append(vote)
        else:
            ask.responses.remove(vote)
            run.note("vote-dropped", now, ask, by=vote.person)
    if policy.seats_filled(ask, [*kept, newest], facts) == len(kept):
        raise Refusal(Reason.SEAT_TAKEN)


def _joined_notes(votes: list[Response]) -> str | None:
    if len(votes) == 1:
        return votes[0].comment
    return "\n\n".join(f"{vote.by}: {vote.comment}" for vote in votes if vote.comment) or None


def _choose(run: Run, ask: Ask, sender: Sender, answer: Answer, now: datetime) -> None:
    first = next(option for option in ask.approval.options or () if option.value in answer.value)
    status: AskStatus = "stopped" if fold(first.value) == STOP else "approved"
    values = [item.value for item in offers.numbered(ask, answer.value)] if ask.offered else answer.value
    steps.close_ask(run, ask, status, now, sender, comment=answer.note, selected_option=",".join(values))
    steps.leave(run, ask, now, "passed", sender, first)
