"""The one path for what a person does to a run: build the event, ask GitHub for the facts, decide and save."""

import asyncio
from dataclasses import replace

from nax_app.core.rules import answers, policy
from nax_app.core.rules.events import Delegate, Facts, IssueClosed, Respond, Retry, Sender, Stop
from nax_app.core.rules.machine import Decision, decide
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Access, Person, Role
from nax_app.engine import flow_loading
from nax_app.engine.context import Engine
from nax_app.engine.saving import UnknownRun
from nax_app.github import access, issues
from nax_app.github.repo import RepoClient
from nax_app.store import runs
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict
from nax_app.text import signatures

UserEvent = Respond | Delegate | Stop | Retry | IssueClosed


async def submit(engine: Engine, repo: Repo, run_id: str, event: UserEvent) -> Decision:
    """Decides and saves. If the run changes meanwhile, the facts are gathered again."""
    while saved := await engine.db.read(runs.find, run_id):
        decision, _ = await fetch_facts_and_decide(engine, engine.api(repo), saved.run, event)
        try:
            await engine.db.write(engine.saver.save, decision, saved.version, engine.now())
        except Conflict:
            continue
        engine.new_work.set()
        return decision
    raise UnknownRun(run_id)


async def fetch_facts_and_decide(engine: Engine, api: RepoClient, run: Run, event: UserEvent) -> tuple[Decision, Facts]:
    if isinstance(event, Respond) and answers.action_of(event.answer) != "stop":
        found = await about_an_answer(engine, api, run, event.sender)
    elif isinstance(event, Delegate):
        taker = (await access.user_and_role(api, event.login))[0] if event.login else None
        event = replace(event, taker=taker)
        givers = [given.giver for given in run.open_ask.delegations] if run.open_ask else []
        found = await about_people(api, run, event.sender, *givers, *filter(None, [taker]))
    else:
        found = await about_people(api, run, event.sender)
    if isinstance(event, Retry) and run.status == Status.FAILED:
        allowed = event.sender.trusted or found.of(event.sender.person).role >= Role.WRITE
        current = await flow_loading.refreshed(api, run.source) if allowed else None
        event = replace(event, current=current, with_same_key=await engine.db.read(runs.with_same_key, run))
    return decide(run, event, found, engine.now()), found


async def about_people(api: RepoClient, run: Run | None, sender: Sender, *others: Person) -> Facts:
    return Facts(access=await _access(api, run, [] if sender.trusted else [sender.person, *others]))


async def about_an_answer(engine: Engine, api: RepoClient, run: Run, sender: Sender) -> Facts:
    ask = run.open_ask
    if ask is None:
        return await about_people(api, run, sender)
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
