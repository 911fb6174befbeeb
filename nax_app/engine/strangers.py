"""Rations what people without access can make the App ask and say, so that they cannot spend its quota."""

from datetime import timedelta

from sqlalchemy import Connection

from nax_app.core import policy
from nax_app.core.events import Facts
from nax_app.core.run import Run
from nax_app.engine.context import Engine, StepAside
from nax_app.engine.messages import Message
from nax_app.store import allowances

REQUESTS_AN_HOUR = 60


async def pay_for_lookup(engine: Engine, message: Message, run: Run | None) -> bool:
    """Whether the strangers' budget paid. When it is empty the message waits: its sender may yet have access."""
    person, ask = message.sender.person, run.open_ask if run else None
    is_named = ask is not None and ask.survey is not None and person.id in ask.survey.user_ids.values()
    if is_named or engine.had_access.get((message.repo.id, person.id), message.looks_like_insider):
        return False
    if not await engine.db.write(allowances.spend, _budget(message), REQUESTS_AN_HOUR, engine.now()):
        raise StepAside(engine.now() + timedelta(minutes=10))
    return True


def settle(conn: Connection, engine: Engine, message: Message, run: Run | None, found: Facts, charged: bool) -> bool:
    """Now that their access is known: refunds someone who has it, and says whether the sender gets a reply."""
    person, now = message.sender.person, engine.now()
    has_access = policy.has_a_say(run, person, found)
    engine.had_access[message.repo.id, person.id] = has_access
    if has_access:
        if charged:
            allowances.refund(conn, _budget(message))
        return True
    first_this_hour = allowances.spend(conn, f"reply:{message.lane}:{person.id}", 1, now)
    return first_this_hour and allowances.spend(conn, _budget(message), REQUESTS_AN_HOUR, now)


def _budget(message: Message) -> str:
    return f"strangers:{message.repo.installation_id}"
