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

Deed = Respond | Delegate | Stop | Retry | IssueClosed


async def act(engine: Engine, repo: Repo, run_id: str, deed: Deed) -> Decision:
    """Decides and saves. If the run changes meanwhile, the facts are gathered again."""
    while saved := await engine.db.read(runs.find, run_id):
        decision, _ = await judge(engine, engine.api(repo), saved.run, deed)
        try:
            await engine.db.write(engine.ledger.save, decision, saved.version, engine.now())
        except Conflict:
            continue
        engine.new_work.set()
        return decision
    raise UnknownRun(run_id)


async def judge(engine: Engine, api: RepoClient, run: Run, deed: Deed) -> tuple[Decision, Facts]:
    if isinstance(deed, Respond) and answers.action_of(deed.answer) != "stop":
        found = await about_an_answer(engine, api, run, deed.sender)
    elif isinstance(deed, Delegate):
        taker = (await access.user_and_role(api, deed.login))[0] if deed.login else None
        deed = replace(deed, taker=taker)
        givers = [given.giver for given in run.open_ask.delegations] if run.open_ask else []
        found = await about_people(api, run, deed.sender, *givers, *filter(None, [taker]))
    else:
        found = await about_people(api, run, deed.sender)
    if isinstance(deed, Retry) and run.status == Status.FAILED:
        allowed = deed.sender.trusted or found.of(deed.sender.person).role >= Role.WRITE
        current = await flow_loading.refreshed(api, run.source) if allowed else None
        deed = replace(deed, current=current, with_same_key=await engine.db.read(runs.with_same_key, run))
    return decide(run, deed, found, engine.now()), found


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
