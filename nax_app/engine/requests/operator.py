"""Handles answers given on the server's host. The operator holds the App's key, so a sign-in would add nothing."""

from dataclasses import replace

from sqlalchemy import Connection

from nax_app.core.commands import Command
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules.events import Delegate, Retry, Sender, event_for
from nax_app.core.rules.machine import Decision
from nax_app.core.state.run import Run, is_failure_id, run_id_in
from nax_app.core.state.values import Person
from nax_app.engine.context import Engine
from nax_app.engine.requests import submit
from nax_app.engine.saving import UnknownRun
from nax_app.store import repos, runs
from nax_app.store.repos import Repo


def find(conn: Connection, run_or_ask_id: str) -> tuple[Run, Repo]:
    saved = runs.find(conn, run_id_in(run_or_ask_id) or run_or_ask_id)
    if saved is None:
        raise UnknownRun(run_or_ask_id)
    return saved.run, repos.get(conn, saved.run.origin.repo_id)


async def respond(engine: Engine, run_or_ask_id: str, command: Command, account: str) -> Decision:
    run, repo = await engine.db.read(find, run_or_ask_id)
    sender = Sender(Person(id=0, login=f"operator:{account}"), "operator", engine.now())
    failure_id = run_or_ask_id if is_failure_id(run_or_ask_id) else None
    run_or_ask_id = run.id if failure_id else run_or_ask_id
    # Naming the ask keeps the answer from passing to one that replaces it meanwhile.
    ask_id = run_or_ask_id if run_or_ask_id != run.id else run.id_of(run.open_ask) if run.open_ask else None
    event = event_for(command, sender, ask_id)
    if event is None or isinstance(event, Delegate):  # the operator has no seat to hand over
        return Decision(run, run, Refusal(Reason.INVALID_ACTION))
    if isinstance(event, Retry):
        event = replace(event, failure_id=failure_id)
    return await submit.submit(engine, repo, run.id, event)
