"""Processes one queue: first its deliveries in the order that they arrived, then the timers of its runs."""

from contextlib import suppress
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core.rules import timers
from nax_app.core.rules.events import Cancel, Facts, Tick
from nax_app.core.rules.machine import decide
from nax_app.core.rules.steps import ISSUE_GONE
from nax_app.core.state.run import Run
from nax_app.engine import installations
from nax_app.engine.context import CLOCK_SKEW, Engine, RetryInOrder, RetryOutOfOrder
from nax_app.engine.records import restore
from nax_app.engine.requests import catch_up, slack_clicks, submit
from nax_app.engine.webhooks import missed
from nax_app.engine.webhooks.routing import ROUTES
from nax_app.github.errors import Unavailable, Uninstalled
from nax_app.github.payloads import Webhook
from nax_app.store import allowances, deliveries, repos, runs, threads
from nax_app.store.database import DATABASE_TROUBLE
from nax_app.store.deliveries import Delivery
from nax_app.store.leases import Lease
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict, Saved
from nax_app.store.set_aside import UnreadableRun
from nax_app.store.threads import Post
from nax_app.text import replies

log = structlog.get_logger()


_TRIES_IN_TURN = 3
_REPLIES_TO_STRANGERS = 5  # an hour, on an issue whose run is set aside
_SET_ASIDE_FOR = timedelta(hours=1)
_NEXT_TRY = timedelta(seconds=30)
_WAIT_FOR_A_GAP = timedelta(hours=1)


async def process_queue(engine: Engine, lease: Lease) -> None:
    for delivery in await engine.db.read(deliveries.next_in, lease.key, engine.now()):
        with structlog.contextvars.bound_contextvars(delivery=delivery.guid):
            await _process_delivery(engine, delivery)
        if engine.intake_load.is_high:
            return
    await fire(engine, lease.key)


async def _process_delivery(engine: Engine, delivery: Delivery) -> None:
    hook = None
    try:
        if delivery.event == slack_clicks.EVENT:
            await slack_clicks.handle_click(engine, delivery)
        else:
            hook = Webhook.model_validate_json(delivery.payload)
            await ROUTES[delivery.event][hook.action].handle(engine, delivery, hook)
    except RetryOutOfOrder as aside:
        await engine.db.write(deliveries.postpone, delivery.guid, aside.until)
        return
    except UnreadableRun as bad:
        await engine.db.write(_keep_for_later, engine, delivery, hook, bad)
        return
    except Uninstalled:
        assert hook
        await installations.sync(engine, hook)
    except (RetryInOrder, Unavailable, *DATABASE_TROUBLE):
        raise  # the queue waits, so that an "approve" never overtakes a "stop"
    except Exception:
        await engine.db.write(deliveries.count_error, delivery.guid)
        if delivery.errors + 1 < _TRIES_IN_TURN:
            raise
        log.exception("delivery set aside")
        await engine.db.write(_set_aside, engine, delivery, hook)
        return
    await engine.db.write(deliveries.finish, delivery.guid)


def _set_aside(conn: Connection, engine: Engine, delivery: Delivery, hook: Webhook | None) -> None:
    deliveries.postpone(conn, delivery.guid, engine.now() + _SET_ASIDE_FOR)
    is_command = hook and hook.action in ("created", "labeled") and delivery.errors + 1 == _TRIES_IN_TURN
    if is_command and hook and hook.sender and hook.thread and hook.repository and repos.find(conn, hook.repository.id):
        apology = replies.to(hook.sender.login, replies.SET_ASIDE)
        threads.add_writes(conn, delivery.queue, Post(f"error:{delivery.guid}", "comment", apology))
        threads.schedule_update(conn, hook.repository.id, hook.thread.number, engine.now())


def _keep_for_later(
    conn: Connection, engine: Engine, delivery: Delivery, hook: Webhook | None, bad: UnreadableRun
) -> None:
    """Keep a delivery that needs a run which is set aside. If it is a command, say so once."""
    now, name = engine.now(), f"aside:{delivery.guid}"
    deliveries.postpone(conn, delivery.guid, now + _NEXT_TRY)
    if not (hook and hook.action in ("created", "labeled") and hook.sender and hook.thread and hook.repository):
        return
    is_insider = hook.comment is None or hook.comment.author_association in ("OWNER", "MEMBER", "COLLABORATOR")
    if deliveries.add_receipt(conn, name) and (
        is_insider or allowances.spend(conn, f"aside:{delivery.queue}", _REPLIES_TO_STRANGERS, now)
    ):
        text = replies.to(hook.sender.login, replies.run_set_aside(bad.run_id, bad.is_newer))
        threads.add_writes(conn, delivery.queue, Post(name, "comment", text))
        threads.schedule_update(conn, hook.repository.id, hook.thread.number, now)


async def fire(engine: Engine, queue: str) -> None:
    saved = await engine.db.read(_due, engine, queue)
    if saved is None:
        return
    repo = await engine.db.read(repos.get, saved.run.origin.repo_id)
    # Read the clock once, so that a due reminder cannot become a timeout for which no comments were read.
    now, found = engine.now(), Facts()
    try:
        await restore.ensure_current(engine, repo)
        if (deadline := timers.moves_on_at(saved.run)) and deadline <= now:
            await _take_missed_deliveries(engine, repo, deadline, now)
            if await engine.db.read(_due, engine, queue) is None:
                return  # one was for this issue, and it goes before the comments that came after it
            await _read_new_comments(engine, repo, saved.run)
            found = await submit.facts_about_the_pull(engine.api(repo), saved.run)
    except (RetryOutOfOrder, Unavailable) as held:  # only the timer waits; the issue's commands go on
        until = held.until if isinstance(held, RetryOutOfOrder) else held.retry_at or now + _NEXT_TRY
        await engine.db.write(runs.postpone_timer, saved, until)
        return
    caught_up = saved.run.id, len(saved.run.visits)
    saved = await engine.db.read(_due, engine, queue)
    if saved and (saved.run.id, len(saved.run.visits)) == caught_up:
        with suppress(Conflict):  # if the timer is still due, it is picked up again
            await engine.db.write(engine.saver.save, decide(saved.run, Tick(), found, now), saved.version, now)


def _due(conn: Connection, engine: Engine, queue: str) -> Saved | None:
    saved = runs.with_timer(conn, queue, engine.now())
    return None if saved and deliveries.next_in(conn, queue, engine.now()) else saved


async def _take_missed_deliveries(engine: Engine, repo: Repo, deadline: datetime, now: datetime) -> None:
    """Any missed delivery may be an answer that the issue no longer shows, such as a comment that was edited since."""
    due = min(deadline + engine.options.read_lag, now)
    if await missed.fetch_missed_until(engine, repo.installation_id, due):
        engine.gap_since.pop(repo.installation_id, None)
    elif now < engine.gap_since.setdefault(repo.installation_id, now) + _WAIT_FOR_A_GAP:
        raise RetryOutOfOrder(now + _NEXT_TRY)


async def _read_new_comments(engine: Engine, repo: Repo, run: Run) -> None:
    if seen := await catch_up.read_issue(engine, repo, run):
        # Also read comments sent after the deadline: the core refuses a late answer, but a late "stop" still counts.
        await submit.apply_unhandled(seen, engine.now() + CLOCK_SKEW)
    else:
        await engine.apply(run.id, Cancel(ISSUE_GONE))
