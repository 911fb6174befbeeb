"""Finds the runs that a command is for: those on its issue, and the one that published its pull request."""

from dataclasses import dataclass, replace
from datetime import timedelta

from sqlalchemy import Connection

from nax_app.core.commands import ALL, Command
from nax_app.core.rules import handles, reviews
from nax_app.core.rules.events import Delegate, Respond
from nax_app.core.state.run import Run
from nax_app.engine.context import CLOCK_SKEW, Engine, RetryInOrder
from nax_app.engine.requests.messages import Message
from nax_app.store import deliveries, runs, threads
from nax_app.store.runs import thread_key_of
from nax_app.text import signatures


@dataclass(frozen=True)
class Addressed:
    issue: int
    unfinished: list[Run]  # on the issue, oldest first, and then the run that published it
    set_aside: dict[str, str]  # the handles of its unfinished runs that cannot be read, by id
    run: Run | None = None  # the one run that the command is for
    is_for_all: bool = False

    @property
    def needs_handle(self) -> bool:
        several = len(self.unfinished) + len(self.set_aside) > 1
        return several or any(run.needs_handle for run in self.on_the_issue)

    @property
    def on_the_issue(self) -> list[Run]:
        return [run for run in self.unfinished if run.origin.issue == self.issue]

    @property
    def runs(self) -> list[Run]:
        return self.unfinished if self.is_for_all else [self.run] if self.run else []


def find(conn: Connection, engine: Engine, message: Message) -> Addressed | None:
    """Return None if the command has been handled before. Raise `UnreadableRun` if it is for a run set aside."""
    if deliveries.with_receipts(conn, [message.name]):
        return None
    if message.is_verdict:
        return _for_a_verdict(conn, engine, message)
    key, typed = message.thread_key, message.handle
    held = {saved.run.id: saved.run for saved in runs.unfinished_in(conn, key)}
    set_aside = {run_id: handle for run_id, handle in runs.handles_in(conn, key).items() if run_id not in held}
    is_start = isinstance(message.content, Command) and message.content.verb == "run"
    publishers = []
    if message.issue.is_pull and not is_start:
        publishers = runs.publishers_of(conn, message.repo.id, message.issue.number)
        held |= {run.id: run for run in publishers}
        set_aside |= runs.set_aside_for_pull(conn, message.repo.id, message.issue.number)
    found = Addressed(message.issue.number, [run for run in held.values() if not run.finished], set_aside)
    if typed not in (None, ALL):
        found = replace(found, run=_named(conn, key, typed, found, list(held.values())))
    elif not found.unfinished:
        latest = runs.find(conn, next(iter(set_aside))) if set_aside else runs.latest_in(conn, key)
        found = replace(found, run=latest.run if latest else next(iter(publishers), None))
    elif not found.needs_handle:
        found = replace(found, run=found.unfinished[0])
    elif typed == ALL:
        found = replace(found, is_for_all=True)
    elif message.event:  # its webhook may be late, and from a time when the card asked for no handle
        at = message.sender.at
        found = replace(found, run=handles.alone_between(at, at + CLOCK_SKEW, found.on_the_issue))
    for run in found.runs:
        _wait_for_its_card(conn, engine, message, run)
    return found


def _for_a_verdict(conn: Connection, engine: Engine, message: Message) -> Addressed:
    """A review with no command is only for the runs that accept reviews of its pull request."""
    number = message.issue.number
    bound = (runs.find(conn, run_id) for run_id in runs.unfinished_ids(conn, message.repo.id, number))
    accepting = [saved.run for saved in bound if saved and reviews.are_accepted_by(saved.run)]
    if len(accepting) != 1:
        return Addressed(number, sorted(accepting, key=lambda run: run.origin.at), {})
    _wait_for_its_card(conn, engine, message, accepting[0])
    return Addressed(number, accepting, {}, accepting[0])


def _named(conn: Connection, key: str, typed: str, found: Addressed, held: list[Run]) -> Run | None:
    if run := handles.named(typed, found.unfinished):
        return run
    for run_id, handle in found.set_aside.items():
        if handles.from_name(handle) in ("", handles.from_name(typed)) and (saved := runs.find(conn, run_id)):
            return saved.run
    return handles.named(typed, [*held, *runs.last_finished_in(conn, key)])


def _wait_for_its_card(conn: Connection, engine: Engine, message: Message, run: Run) -> None:
    ask = run.open_ask
    if ask and ask.card is None and isinstance(message.event, Respond | Delegate):
        card = threads.cards_in(conn, thread_key_of(run)).get(signatures.card_name(run.id_of(ask)))
        if card and card.tried_at and card.tried_at - CLOCK_SKEW <= message.sender.at:
            # The card may be on the issue already; whether this answers it depends on when it appeared.
            raise RetryInOrder(engine.now() + timedelta(seconds=1))
