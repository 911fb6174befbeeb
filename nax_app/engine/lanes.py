"""Works through one lane: its deliveries in the order they came, then the timers of its run."""

from datetime import timedelta

import structlog
from sqlalchemy import Connection

from nax_app.engine import installations, issue_events, jobs, slack_clicks, timeouts
from nax_app.engine.context import Engine, Later, StepAside
from nax_app.engine.intake import INSTALLATION_EVENTS
from nax_app.github.errors import Unavailable, Uninstalled
from nax_app.github.payloads import Webhook
from nax_app.store import deliveries, repos, threads
from nax_app.store.database import DATABASE_TROUBLE
from nax_app.store.deliveries import Delivery
from nax_app.store.leases import Lease
from nax_app.store.threads import Post
from nax_app.text import replies

log = structlog.get_logger()

_TRIES_IN_TURN = 3
_SET_ASIDE_FOR = timedelta(hours=1)


async def work_through(engine: Engine, lease: Lease) -> None:
    for delivery in await engine.db.read(deliveries.next_in, lease.key, engine.now()):
        with structlog.contextvars.bound_contextvars(delivery=delivery.guid):
            await _take_turn(engine, delivery)
        if engine.crowd.is_at_the_door:
            return
    await timeouts.fire(engine, lease.key)


async def _take_turn(engine: Engine, delivery: Delivery) -> None:
    hook = None
    try:
        if delivery.event == slack_clicks.EVENT:
            await slack_clicks.carry_out(engine, delivery)
        else:
            hook = Webhook.model_validate_json(delivery.payload)
            await _handle(engine, delivery, hook)
    except StepAside as aside:
        await engine.db.write(deliveries.postpone, delivery.guid, aside.until)
        return
    except Uninstalled:
        assert hook
        await installations.sync(engine, hook)
    except (Later, Unavailable, *DATABASE_TROUBLE):
        raise  # the lane waits, so that an "approve" never overtakes a "stop"
    except Exception:
        await engine.db.write(deliveries.count_error, delivery.guid)
        if delivery.errors + 1 < _TRIES_IN_TURN:
            raise
        log.exception("delivery set aside")
        await engine.db.write(_set_aside, engine, delivery, hook)
        return
    await engine.db.write(deliveries.finish, delivery.guid)


async def _handle(engine: Engine, delivery: Delivery, hook: Webhook) -> None:
    if delivery.event in INSTALLATION_EVENTS:
        await installations.sync(engine, hook)
    elif repo := await installations.repo_of(engine, hook):
        if hook.workflow_run:
            await jobs.actions_run_ended(engine, repo, hook.workflow_run, delivery.received_at)
        else:
            await issue_events.handle(engine, repo, delivery, hook)


def _set_aside(conn: Connection, engine: Engine, delivery: Delivery, hook: Webhook | None) -> None:
    deliveries.postpone(conn, delivery.guid, engine.now() + _SET_ASIDE_FOR)
    is_command = hook and hook.action in ("created", "labeled") and delivery.errors + 1 == _TRIES_IN_TURN
    if is_command and hook and hook.sender and hook.thread and hook.repository and repos.find(conn, hook.repository.id):
        apology = replies.to(hook.sender.login, replies.SET_ASIDE)
        threads.add_post(conn, delivery.lane, Post(f"error:{delivery.guid}", "comment", apology))
        threads.wake(conn, hook.repository.id, hook.thread.number, engine.now())
