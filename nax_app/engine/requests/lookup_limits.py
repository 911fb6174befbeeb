"""Rations what people without access can make the App ask and say, so that they cannot spend its quota."""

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
    """Someone whose access is not known yet."""

    engine: Engine
    repo: Repo
    person: Person
    looks_like_insider: bool  # a hint that is wrong both ways, so it only rations lookups
    _charged: bool = False

    async def charge_lookup(self, run: Run | None) -> None:
        """When the budget is spent, their delivery waits: they may yet turn out to have access."""
        engine = self.engine
        if self._charged or engine.had_access.get(self._key, self.looks_like_insider) or self._is_known_to(run):
            return
        if not await engine.db.write(allowances.spend, self._budget, REQUESTS_AN_HOUR, engine.now()):
            raise RetryOutOfOrder(engine.now() + timedelta(minutes=10))
        self._charged = True

    def record_access(self, conn: Connection, run: Run | None, found: Facts) -> bool:
        """Whether they have a say. If so, they get the price of the lookup back."""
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
