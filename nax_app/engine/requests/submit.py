"""The one path for what a person does to a run: build the event, ask GitHub for the facts, decide and save."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from sqlalchemy import Connection

from nax_app.core.rules import policy
from nax_app.core.rules.events import Delegate, Facts, Respond, Retry, Sender, UserEvent, is_stop
from nax_app.core.rules.machine import Decision, decide
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Access, Person, Role
from nax_app.engine import flow_loading
from nax_app.engine.context import Engine
from nax_app.engine.records import restore
from nax_app.engine.requests.lookup_limits import LookupLimiter
from nax_app.engine.saving import UnknownRun
from nax_app.github import access, issues
from nax_app.github.errors import Unavailable
from nax_app.github.repo import RepoClient
from nax_app.store import deliveries, runs
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict, thread_key_of
from nax_app.text import signatures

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
    save_with: Callable[[Connection, Decision, Facts], bool] | None = None,
) -> Decision:
    """Decide what the event does to the run, and save that. If the run changes meanwhile, decide again.

    `caller_waits` is for a request that has no place in the issue's queue. It waits for the commands in that queue,
    and it is refused in an inactive repository, where a queued event is kept until the repository is active again.
    `save_with` runs in the transaction that saves the decision. If it returns False, the decision is dropped.
    A caller that passes it gets `Conflict` and starts again, because the issue may have another run by then.
    """
    if caller_waits and not repo.active:
        raise Inactive
    await restore.ensure_current(engine, repo)

    def save(conn: Connection, decision: Decision, version: int, facts: Facts) -> None:
        if save_with is None or save_with(conn, decision, facts):
            engine.saver.save(conn, decision, version, engine.now())

    while saved := await engine.db.read(runs.find, run_id):
        if limiter:
            await limiter.charge_lookup(saved.run)
        if caller_waits and not is_stop(event) and await _wait_for_queued_commands(engine, saved.run, event):
            continue
        decision, facts = await _fetch_facts_and_decide(engine, engine.api(repo), saved.run, event)
        try:
            await engine.db.write(save, decision, saved.version, facts)
        except Conflict:
            if save_with:
                raise
            continue
        engine.new_work.set()
        return decision
    raise UnknownRun(run_id)


async def _wait_for_queued_commands(engine: Engine, run: Run, event: UserEvent) -> bool:
    """Return whether there were any. An approval must not overtake a rejection that the App has already received."""
    for look in range(_LOOKS_AT_THE_QUEUE):
        if not await engine.db.read(deliveries.next_in, thread_key_of(run), event.sender.at):
            return look > 0
        await asyncio.sleep(0.1)
    raise Unavailable("An earlier command on the issue is still being carried out")


async def _fetch_facts_and_decide(
    engine: Engine, api: RepoClient, run: Run, event: UserEvent
) -> tuple[Decision, Facts]:
    if isinstance(event, Respond) and not is_stop(event):
        found = await _facts_about_an_answer(engine, api, run, event.sender)
    elif isinstance(event, Delegate):
        taker = (await access.user_and_role(api, event.login))[0] if event.login else None
        event = replace(event, taker=taker)
        givers = [given.giver for given in run.open_ask.delegations] if run.open_ask else []
        found = await facts_about_people(api, run, event.sender, *givers, *filter(None, [taker]))
    else:
        found = await facts_about_people(api, run, event.sender)
    if isinstance(event, Retry) and run.status == Status.FAILED:
        allowed = event.sender.trusted or found.of(event.sender.person).role >= Role.WRITE
        current = await flow_loading.refreshed(api, run.source) if allowed else None
        event = replace(event, current=current, with_same_key=await engine.db.read(runs.with_same_key, run))
    return decide(run, event, found, engine.now()), found


async def facts_about_people(api: RepoClient, run: Run | None, sender: Sender, *others: Person) -> Facts:
    return Facts(access=await _access(api, run, [] if sender.trusted else [sender.person, *others]))


async def _facts_about_an_answer(engine: Engine, api: RepoClient, run: Run, sender: Sender) -> Facts:
    ask = run.open_ask
    if ask is None:
        return await facts_about_people(api, run, sender)
    people = [] if sender.trusted else policy.people_to_check(ask, sender.person)
    found, head, intact = await asyncio.gather(
        _access(api, run, people), head_of_pull(api, run), _card_is_intact(engine, api, run)
    )
    return Facts(found, head, intact)


async def head_of_pull(api: RepoClient, run: Run) -> str | None:
    return (await issues.pull(api, run.pull.number)).head.sha if run.pull else None


async def _access(api: RepoClient, run: Run | None, people: list[Person]) -> dict[int, Access]:
    teams = run.open_ask.approval.named_teams if run and run.open_ask else []
    found = await asyncio.gather(*(access.access_of(api, person, teams) for person in people))
    return {person.id: theirs for person, theirs in zip(people, found, strict=True)}


async def _card_is_intact(engine: Engine, api: RepoClient, run: Run) -> bool:
    ask = run.open_ask
    if ask is None or ask.card is None:
        return True
    comment = await issues.comment(api, ask.card.comment_id)
    name = signatures.card_name(run.id_of(ask))
    return comment is not None and any(
        signatures.is_intact(comment.body, name, key) for key in engine.options.record_keys
    )
