"""What a person does to a run, from any surface: gather the facts, then let the core decide."""

from dataclasses import replace

from nax_app.core import answers
from nax_app.core.events import Delegate, Facts, IssueClosed, Respond, Retry, Stop
from nax_app.core.machine import Decision, decide
from nax_app.core.people import Role
from nax_app.core.run import Run, Status
from nax_app.engine import facts, sources
from nax_app.engine.context import Engine
from nax_app.engine.ledger import UnknownRun
from nax_app.github import access
from nax_app.github.repo import RepoClient
from nax_app.store import runs
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict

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
        found = await facts.about_an_answer(engine, api, run, deed.sender)
    elif isinstance(deed, Delegate):
        taker = (await access.user_and_role(api, deed.login))[0] if deed.login else None
        deed = replace(deed, taker=taker)
        givers = [given.giver for given in run.open_ask.delegations] if run.open_ask else []
        found = await facts.about_people(api, run, deed.sender, *givers, *filter(None, [taker]))
    else:
        found = await facts.about_people(api, run, deed.sender)
    if isinstance(deed, Retry) and run.status == Status.FAILED:
        allowed = deed.sender.trusted or found.of(deed.sender.person).role >= Role.WRITE
        current = await sources.refreshed(api, run.source) if allowed else None
        deed = replace(deed, current=current, with_same_key=await engine.db.read(runs.with_same_key, run))
    return decide(run, deed, found, engine.now()), found
