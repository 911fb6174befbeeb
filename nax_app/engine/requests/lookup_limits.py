"""Limits the lookups and replies that people without access can cause, so that they cannot use up the quota."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection

from nax_app.core.rules import policy
from nax_app.core.rules.events import Facts
from nax_app.core.state.run import Run
from nax_app.core.state.values import Person
from nax_app.engine.context import Engine, RetryOutOfOrder
from nax_app.store import allowances
from nax_app.store.repos import Repo

REQUESTS_AN_HOUR = 60


@dataclass
class LookupLimiter:
    """Applies the hourly limits to one person whose access is not known yet."""

    engine: Engine
    repo: Repo
    person: Person
    looks_like_insider: bool  # this hint can be wrong either way, so it is used only to limit lookups
    _charged: bool = False

    async def charge_lookup(self, run: Run | None) -> None:
        """Count one lookup. If the limit is reached, postpone the delivery, as the person may still have access."""
        engine = self.engine
        if self._charged or engine.had_access.get(self._key, self.looks_like_insider) or self._is_known_to(run):
            return
        if not await engine.db.write(allowances.spend, self._budget, REQUESTS_AN_HOUR, engine.now()):
            raise RetryOutOfOrder(engine.now() + timedelta(minutes=10))
        self._charged = True

    def record_access(self, conn: Connection, run: Run | None, found: Facts) -> bool:
        """Return whether the person is a writer or approver. If so, refund the lookup to the hourly limit."""
        has_access = self.engine.had_access[self._key] = policy.is_writer_or_approver(run, self.person, found)
        if has_access and self._charged:
            allowances.refund(conn, self._budget)
        return has_access

    def charge_reply(self, conn: Connection, thread_key: str) -> bool:
        now = self.engine.now()
        first_this_hour = allowances.spend(conn, f"reply:{thread_key}:{self.person.id}", 1, now)
        return first_this_hour and allowances.spend(conn, self._budget, REQUESTS_AN_HOUR, now)

    def _is_known_to(self, run: Run | None) -> bool:
        if run is None:
            return False
        surveyed = (user_id for ask in run.asks if ask.survey for user_id in ask.survey.user_ids.values())
        return self.person.id in (*surveyed, *(entry.by.id for entry in run.log if entry.by))

    @property
    def _key(self) -> tuple[int, int]:
        return self.repo.id, self.person.id

    @property
    def _budget(self) -> str:
        return f"strangers:{self.repo.installation_id}"
