"""The one path for what a person does to a run: build the event, ask GitHub for the facts, decide and save."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from nax_app.core.rules import handles, overrides, policy, reviews
from nax_app.core.rules.events import (
    Cancel,
    Delegate,
    Facts,
    IssueClosed,
    Override,
    Respond,
    Retry,
    Sender,
    UserEvent,
    action_of,
    is_stop,
)
from nax_app.core.rules.machine import Decision, decide
from nax_app.core.rules.steps import ISSUE_GONE
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Access, Person, Role
from nax_app.engine import flow_loading
from nax_app.engine.context import CLOCK_SKEW, Engine, RetryInOrder, RetryOutOfOrder
from nax_app.engine.environments import PolicyReader
from nax_app.engine.records import restore
from nax_app.engine.requests import addressing
from nax_app.engine.requests.addressing import Addressed
from nax_app.engine.requests.catch_up import IssueNow, read_issue
from nax_app.engine.requests.lookup_limits import LookupLimiter
from nax_app.engine.requests.messages import Message, PartOfAll, Reply, is_ignored
from nax_app.engine.saving import UnknownRun
from nax_app.github import access, issues
from nax_app.github.errors import Unavailable
from nax_app.github.repo import RepoClient
from nax_app.github.reviews import comments_of
from nax_app.store import deliveries, runs
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict, thread_key_of
from nax_app.store.set_aside import UnreadableRun
from nax_app.text import outcomes, replies, several_runs

_LOOKS_AT_THE_QUEUE = 20


class Inactive(Exception):
    """The repository is archived, or the App is suspended or no longer installed there."""


async def submit(
    engine: Engine,
    repo: Repo,
    run_id: str,
    event: UserEvent,
    *,
    caller_waits: bool = False,
    limiter: LookupLimiter | None = None,
    reply: Reply | None = None,
) -> Decision:
    """Decide what the event does to the run, and save that. If the run changes meanwhile, decide again.

    `caller_waits` is for a request that has no place in the issue's queue. It waits for the commands in that queue,
    and it is refused in an inactive repository, where a queued event is kept until the repository is active again.
    `reply` is saved with the decision, and if its command already has a receipt, the decision is dropped.
    A caller that passes it gets `Conflict` and starts again, because the issue may have another run by then.
    """
    if caller_waits and not repo.active:
        raise Inactive
    await restore.ensure_current(engine, repo)

    def save(conn: Connection, decision: Decision, version: int, facts: Facts) -> None:
        runs.lock(conn, run_id)
        if reply is None or reply.save_for_decision(conn, decision, facts):
            engine.saver.save(conn, decision, version, engine.now())

    while saved := await engine.db.read(runs.find, run_id):
        if limiter:
            await limiter.charge_lookup(saved.run)
        if caller_waits and not is_stop(event) and await _wait_for_queued_commands(engine, saved.run, event):
            continue
        try:
            event, facts = await _with_facts(engine, repo, saved.run, event, reply.message if reply else None)
            decision = decide(saved.run, event, facts, engine.now())
            await engine.db.write(save, decision, saved.version, facts)
        except RetryInOrder as later:
            if event.sender.is_queued:
                raise
            raise Unavailable("GitHub does not list all of the issue's comments yet", later.until) from None
        except Conflict:
            if reply:
                raise
            continue
        engine.new_work.set()
        return decision
    raise UnknownRun(run_id)


async def apply_unhandled(
    seen: IssueNow, until: datetime, own: Message | None = None, *, for_an_approver: bool = False
) -> bool:
    """Carry out, in order, the commands whose webhooks have not arrived. Return whether there were any.

    If people without access have used up their hourly lookups, one of those left over may still be an approver. A
    timeout or a close then has to wait. An approver's answer does not: it skips only those known to have no access.
    """
    engine, any_applied = seen.engine, False
    over_budget: dict[int, RetryOutOfOrder] = {}
    for missed in await seen.unhandled(until, own):
        if isinstance(missed, IssueClosed):
            any_applied |= (await submit(engine, seen.repo, seen.run.id, missed)).changed
        elif (person := missed.sender.person).id not in over_budget:
            limiter = LookupLimiter(engine, seen.repo, person, missed.looks_like_insider or for_an_approver)
            try:
                any_applied |= await _apply_message(seen, missed, limiter)
            except RetryOutOfOrder as later:
                over_budget[person.id] = later
    if over_budget and not for_an_approver:
        raise next(iter(over_budget.values()))
    return any_applied


async def apply_missed_close(engine: Engine, repo: Repo, run: Run) -> None:
    """Find out who closed the run's issue last, and do what their webhook would have done."""
    closes = [entry for entry in await issues.history(engine.api(repo), run.origin.issue) if entry.event == "closed"]
    if closes and (closer := closes[-1].actor) and closer.is_person:
        await submit(engine, repo, run.id, IssueClosed(Sender(closer.person, "github", closes[-1].created_at)))


async def _apply_message(seen: IssueNow, message: Message, limiter: LookupLimiter) -> bool:
    """Carry out the command if it is for this run. One for another run is left to its webhook, or to that run."""
    engine, is_checked = seen.engine, False
    if message.review and message.requests_changes and reviews.are_accepted_by(seen.run):
        # Nobody can edit which button was pressed, so an edit must not let a later approval go first.
        await limiter.charge_lookup(seen.run)
        if not await issues.is_unedited(engine.api(seen.repo), message.review):
            message = Message.from_review(seen.repo, message.issue, message.review, is_edited=True) or message
        is_checked = True
    while True:
        try:
            found = await engine.db.read(addressing.find, engine, message)
        except UnreadableRun as bad:
            if bad.run_id == seen.run.id:
                raise
            return False
        if found is None:
            return True
        run = next((run for run in found.runs if run.id == seen.run.id), None)
        if run is None or message.event is None or is_ignored(message, run):
            return False
        if not is_checked:
            await limiter.charge_lookup(run)
            # Any writer can edit anyone's comment, and the list shows the new text under the old name.
            written = message.comment or message.review
            if written and not await issues.is_unedited(engine.api(seen.repo), written):
                return False
            is_checked = True
        with suppress(Conflict):
            await submit_message(engine, message, message.event, found, limiter)
            return True


async def submit_message(
    engine: Engine, message: Message, event: UserEvent, found: Addressed, limiter: LookupLimiter
) -> None:
    """Carry out a command from the issue, and save its reply. After a `Conflict`, find its runs again."""
    if run := found.run:
        await submit(engine, message.repo, run.id, event, limiter=limiter, reply=Reply(engine, message, run, limiter))
        return
    heard = [run for run in found.runs if not is_ignored(message, run)]
    await limiter.charge_lookup(heard[0])
    theirs, facts = await run_open_to(engine.api(message.repo), heard, message.sender)
    # Someone with no access to any run is refused once, which costs one lookup and not one for each run.
    texts = {
        handles.handle_of(run): await _submit_part(PartOfAll(engine, message, run, limiter), run, event)
        for run in (heard if theirs else heard[:1])
    }
    texts |= dict.fromkeys(filter(None, found.set_aside.values()), several_runs.SET_ASIDE)
    await engine.db.write(Reply(engine, message, theirs, limiter).save, several_runs.outcome_of_all(texts), facts)
    engine.new_work.set()


async def _submit_part(part: PartOfAll, run: Run, event: UserEvent) -> str:
    """Return what the reply says about this run."""
    engine, repo = part.engine, part.message.repo
    links = engine.saver.links(repo)
    while not await engine.db.read(deliveries.with_receipts, [part.message.receipt_for(run)]):
        with suppress(Conflict):
            decision = await submit(engine, repo, run.id, event, reply=part)
            return replies.for_decision(decision, links) or outcomes.where_it_stands(decision.run, links)
    return f"It has counted. {outcomes.where_it_stands(run, links)}"


async def _wait_for_queued_commands(engine: Engine, run: Run, event: UserEvent) -> bool:
    """Return whether there were any. An approval must not overtake a rejection that the App has already received."""
    for look in range(_LOOKS_AT_THE_QUEUE):
        if not await engine.db.read(deliveries.next_in, thread_key_of(run), event.sender.at):
            return look > 0
        await asyncio.sleep(0.1)
    raise Unavailable("An earlier command on the issue is still being carried out")


async def _with_facts(
    engine: Engine, repo: Repo, run: Run, event: UserEvent, message: Message | None
) -> tuple[UserEvent, Facts]:
    """Ask GitHub all that the rules need, in one round. Raise `Conflict` if an earlier command had to go first."""
    api, sender = engine.api(repo), event.sender
    if isinstance(event, Override):
        return await _with_the_rules(engine, repo, run, event, message)
    people = [sender.person]
    if isinstance(event, Delegate):
        event = replace(event, taker=(await access.user_and_role(api, event.login))[0] if event.login else None)
        givers = [given.giver for given in run.open_ask.delegations] if run.open_ask else []
        people += [*givers, *filter(None, [event.taker])]
    elif isinstance(event, Respond) and run.open_ask and not is_stop(event):
        people = policy.people_to_check(run.open_ask, sender.person)
    elif not (isinstance(event, Retry) and run.status == Status.FAILED):
        return event, await facts_about_people(api, run, sender)  # nothing can pass, so no other fact matters

    found, facts, seen = await asyncio.gather(
        _access(api, run, [] if sender.trusted else people),
        facts_about_the_pull(api, run),
        read_issue(engine, repo, run),
    )
    facts = replace(facts, access=found)
    if not (sender.trusted or policy.is_writer_or_approver(run, sender.person, facts)):
        return event, facts
    if seen is None:
        await engine.apply(run.id, Cancel(ISSUE_GONE))
        raise Conflict
    if await apply_unhandled(seen, _latest_time_before(event), message, for_an_approver=True):
        raise Conflict
    if isinstance(event, Retry):
        current = await flow_loading.refreshed(api, run.source)
        event = replace(event, current=current, with_same_key=await engine.db.read(runs.with_same_key, run))
    if message and message.review and isinstance(event, Respond):
        event = await _with_line_comments(api, message.issue.number, message.review.id, event)
    facts = replace(facts, dismissed_reviews=seen.dismissed_reviews)
    card = await seen.card_state()
    return event, replace(facts, card_intact=card == "intact", key_changed=card == "key changed")


async def _with_the_rules(
    engine: Engine, repo: Repo, run: Run, event: Override, message: Message | None
) -> tuple[Override, Facts]:
    """Who may override is read at that moment. An earlier stop, or the approval itself, has to go first."""
    sender = event.sender
    event = replace(event, policy=await PolicyReader(engine, repo).for_job(run, overrides.job_to_override(run)))
    teams = [name for name in event.policy.rules.override if "/" in name] if event.policy.rules else []
    theirs = Access() if sender.trusted else await access.access_of(engine.api(repo), sender.person, teams)
    facts = Facts(access={sender.person.id: theirs})
    if not run.finished and (theirs.role >= Role.WRITE or overrides.may_override(event.policy.rules, sender, facts)):
        if (seen := await read_issue(engine, repo, run)) is None:
            await engine.apply(run.id, Cancel(ISSUE_GONE))
            raise Conflict
        if await apply_unhandled(seen, _latest_time_before(event), message, for_an_approver=True):
            raise Conflict
    return event, facts


async def _with_line_comments(api: RepoClient, pull: int, review_id: int, event: Respond) -> Respond:
    if action_of(event.answer) not in ("request_changes", "reject"):
        return event
    comments = [
        reviews.LineComment(one.path, one.body, one.original_start_line, one.original_line, one.side == "LEFT")
        if one.subject_type == "line"
        else reviews.LineComment(one.path, one.body)
        for one in await comments_of(api, pull, review_id)
    ]
    return reviews.with_line_comments(event, comments)


def _latest_time_before(event: UserEvent) -> datetime:
    """Return the time, by GitHub's clock, up to which a command on the issue goes before this event."""
    sender = event.sender
    if sender.on_the_issue:
        return sender.at
    # A click may have waited in the queue, so a command near it may be earlier or later. In doubt, nothing passes.
    if sender.is_queued and isinstance(event, Respond) and action_of(event.answer) in ("reject", "request_changes"):
        return sender.at
    return sender.at + CLOCK_SKEW  # the event has the server's time, and GitHub's clock may be ahead


async def facts_about_the_pull(api: RepoClient, run: Run) -> Facts:
    pull = await issues.pull(api, run.pull.number) if run.pull else None
    return Facts(head=pull.head.sha, pull_closed_at=pull.closed_unmerged_at) if pull else Facts()


async def facts_about_people(api: RepoClient, run: Run | None, sender: Sender, *others: Person) -> Facts:
    return Facts(access=await _access(api, run, [] if sender.trusted else [sender.person, *others]))


async def run_open_to(api: RepoClient, among: Sequence[Run], sender: Sender) -> tuple[Run | None, Facts]:
    """Return a run for which the sender is a writer or an approver, and their access to all of these runs."""
    teams = dict.fromkeys(team for run in among for team in policy.teams_to_check(run))
    facts = Facts(access={sender.person.id: await access.access_of(api, sender.person, list(teams))})
    return next((run for run in among if policy.is_writer_or_approver(run, sender.person, facts)), None), facts


async def _access(api: RepoClient, run: Run | None, people: list[Person]) -> dict[int, Access]:
    teams = policy.teams_to_check(run) if run else []
    found = await asyncio.gather(*(access.access_of(api, person, teams) for person in people))
    return {person.id: theirs for person, theirs in zip(people, found, strict=True)}
