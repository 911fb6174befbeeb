"""Notices that the clock has been set back, and ends the waits that were counted from the wrong time.

A step or a failure that is dated in the future counts from the correction. A run's history keeps its times as written.
"""

from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core.rules import dispatch
from nax_app.core.rules.events import CheckLater, ClockSetBack
from nax_app.engine.context import CLOCK_SKEW, Engine
from nax_app.engine.requests.accounts import SESSION_LENGTH
from nax_app.store import clock, runs
from nax_app.store.database import DATABASE_TROUBLE

log = structlog.get_logger()

_NOTE_EVERY = timedelta(seconds=30)
_TIMERS_POSTPONED_BY = timedelta(minutes=5)


class ClockWatch:
    """The time is noted in the database, so that a correction is also seen after a restart or by another replica."""

    def __init__(self, engine: Engine, lease_length: timedelta) -> None:
        self._engine, self._lease_length = engine, lease_length
        self._seen_at = engine.now()
        self._noted_at: datetime | None = None

    async def check(self) -> None:
        """Call this before looking for work. It seldom touches the database."""
        engine, now = self._engine, self._engine.now()
        if now < self._seen_at - CLOCK_SKEW:
            engine.forget_times()
            self._noted_at = None
        self._seen_at = now
        if self._noted_at and now < self._noted_at + _NOTE_EVERY:
            return
        latest = await engine.db.read(clock.latest_reading)
        if latest and (step := latest - engine.now()) > CLOCK_SKEW:
            log.warning("the clock was set back", seconds=round(step.total_seconds()))
            await self._shorten_waits(latest)
        await engine.db.write(clock.note, now)
        self._noted_at = now

    async def _shorten_waits(self, latest: datetime) -> None:
        engine = self._engine
        for run_id in await engine.db.read(clock.runs_to_correct, engine.now(), latest + _TIMERS_POSTPONED_BY):
            try:
                await engine.db.write(self._reschedule, run_id)
            except DATABASE_TROUBLE:
                raise
            except Exception:
                log.exception("a run cannot be rescheduled", run=run_id)
        # This goes last, because it removes a sign of the wrong time that a restart may need.
        await engine.db.write(clock.shorten_waits, engine.now(), self._lease_length, SESSION_LENGTH)

    def _reschedule(self, conn: Connection, run_id: str) -> None:
        saver, now = self._engine.saver, self._engine.now()
        if runs.find(conn, run_id, lock=True) is None:
            return
        run = saver.apply(conn, run_id, ClockSetBack(), now).run
        for job in list(run.jobs):
            if job.check_at and job.check_at > (at := dispatch.earliest_safe_check(job, now)):
                run = saver.apply(conn, run_id, CheckLater(run.id_of(job), at), now).run
        clock.set_due_times(conn, run_id, dispatch.next_due(run, now), saver.timer_due(run))
