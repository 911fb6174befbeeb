"""Loads a flow with the gates of its environments, or refuses the start if their rules cannot be read."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from nax_app.core.flows import environment_gates
from nax_app.core.flows.documents import MOST_PROBLEMS, read_document
from nax_app.core.flows.environments import InForce
from nax_app.core.flows.inputs import Given
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.state.values import FlowSnapshot
from nax_app.engine import environments, flow_loading
from nax_app.engine.context import Engine
from nax_app.engine.flow_loading import Checkout
from nax_app.store.repos import Repo


async def load_flow(
    engine: Engine, repo: Repo, name: str, given: Given, checkout: Checkout | None = None
) -> tuple[FlowSnapshot, str]:
    """Return the flow that a run starts with and the commit that it was read at, or raise a `Refusal`."""
    source, checkout = await flow_loading.load(engine.api(repo), name, given, checkout)
    if any(map(environment_gates.environment_of, source.flow.steps)):
        known = await in_force(engine, repo, checkout)
        if mistakes := list(islice(environment_gates.mistakes(source, known), MOST_PROBLEMS)):
            path = checkout.loader.flow_path(source.folder)
            document = await asyncio.to_thread(read_document, path, checkout.files.read(path) or b"")
            raise Refusal(Reason.INVALID_FLOW, problems=[document.problem(at, message) for at, message in mistakes])
        used = set(map(environment_gates.environment_of, source.flow.steps))
        await require_teams(engine, repo, *(known[name] for name in known if name in used))
        source = environment_gates.with_gates(source, known)
    return source, checkout.files.commit


async def in_force(engine: Engine, repo: Repo, checkout: Checkout) -> dict[str, InForce]:
    with _refusing_the_start():
        return await environments.current(engine, repo, checkout)


async def require_teams(engine: Engine, repo: Repo, *used: InForce) -> None:
    with _refusing_the_start():
        for environment in used:
            await environments.require_teams(engine, repo, environment)


@contextmanager
def _refusing_the_start() -> Iterator[None]:
    """Without the rules nobody can be asked, so a start is refused, or tried again after an outage."""
    try:
        yield
    except environments.PolicyUnreadable as error:
        raise error.outage or Refusal(Reason.POLICY_UNREADABLE, why=str(error)) from None
