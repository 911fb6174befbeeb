"""Fires a run's due timers. They share the issue's lane, so every comment that has arrived counts first."""

from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import Connection

from nax_app.core import timers
from nax_app.core.events import Cancel, Facts, Tick
from nax_app.core.machine import decide
from nax_app.core.run import Run
from nax_app.engine import commands, facts, restoring, sweep
from nax_app.engine.context import CLOCK_SKEW, Engine, StepAside
from nax_app.github import issues
from nax_app.github.errors import Unavailable
from nax_app.store import deliveries, repos, runs
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict, Saved

_NEXT_TRY = timedelta(seconds=30)
_WAIT_FOR_A_GAP = timedelta(hours=1)


async def fire(engine: Engine, lane: str) -> None:
    saved = await engine.db.read(_due, engine, lane)
    if saved is None:
        return
    repo = await engine.db.read(repos.get, saved.run.origin.repo_id)
    # One moment for the whole turn: a reminder must not turn into a timeout that has read no comments.
    now, found = engine.now(), Facts()
    try:
        await restoring.ensure_current(engine, repo)
        if timers.moves_on(saved.run, now):
            await _take_missed_deliveries(engine, now)
            if await engine.db.read(_due, engine, lane) is None:
                return  # one was for this issue, and it goes before the comments that came after it
            await _read_new_comments(engine, repo, saved.run)
            found = Facts(head=await facts.head_of_pull(engine.api(repo), saved.run))
    except (StepAside, Unavailable) as held:  # only the timer waits; the issue's commands go on
        until = held.until if isinstance(held, StepAside) else held.retry_at or now + _NEXT_TRY
        await engine.db.write(runs.postpone_timer, saved, until)
        return
    ask_number = len(saved.run.visits)
    saved = await engine.db.read(_due, engine, lane)
    if saved and len(saved.run.visits) == ask_number:
        with suppress(Conflict):  # if the timer is still due, it comes round again
            await engine.db.write(engine.ledger.save, decide(saved.run, Tick(), found, now), saved.version, now)


def _due(conn: Connection, engine: Engine, lane: str) -> Saved | None:
    saved = runs.with_timer(conn, lane, engine.now())
    return None if saved and deliveries.next_in(conn, lane, engine.now()) else saved


async def _take_missed_deliveries(engine: Engine, now: datetime) -> None:
    """A label or a close leaves no comment to read, and any delivery that GitHub keeps back could be one."""
    await sweep.sweep_past(engine, now - engine.options.read_lag)
    if engine.gap_since and now < engine.gap_since + _WAIT_FOR_A_GAP:
        raise StepAside(now + _NEXT_TRY)


async def _read_new_comments(engine: Engine, repo: Repo, run: Run) -> None:
    ask, api = run.open_ask, engine.api(repo)
    if ask is None or ask.card is None:
        return
    issue = await issues.find(api, run.origin.issue)
    if issue is None:
        await engine.apply(run.id, Cancel("The issue was deleted or transferred."))
    else:
        comments = await issues.comments(api, issue.number, since=ask.card.created_at)
        # Past the deadline too: the core turns a late answer away, but a late "stop" still stops.
        await commands.catch_up(engine, repo, run, issue, comments, until=engine.now() + CLOCK_SKEW)
