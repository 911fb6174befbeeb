"""Asks GitHub, in one parallel round, all that the rules need to judge what a person did."""

import asyncio

from nax_app.core import policy
from nax_app.core.events import Facts, Sender
from nax_app.core.people import Access, Person
from nax_app.core.run import Run
from nax_app.engine.context import Engine
from nax_app.github import access, issues
from nax_app.github.repo import RepoClient
from nax_app.text import seals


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
    name = seals.card_name(run.id_of(ask))
    return comment is not None and any(seals.is_intact(comment.body, name, key) for key in engine.options.record_keys)
