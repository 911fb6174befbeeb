"""The rules for several runs on one issue: the handle that names each, and which of them a command is for."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import count

from nax_app.core.commands import ALL, VERBS
from nax_app.core.spelling import fold
from nax_app.core.state.run import Run

_LONGEST = 64


def from_name(name: str) -> str:
    """Return the name as one word that can be typed: `Plan (stacks/db)` gives `plan-stacks-db`."""
    word = re.sub(r"\W+", "-", fold(name)).strip("-_")
    # Long names tend to be paths, which differ at the end.
    return word if len(word) <= _LONGEST else word[-_LONGEST:].strip("-_")


def handle_of(run: Run) -> str:
    """A run that an earlier release started has no stored handle."""
    name = run.origin.gate.name if run.origin.gate else run.origin.key
    return run.handle or from_name(name or "") or from_name(run.flow.id) or "flow"


def same_flow(flow_id: str, others: Sequence[Run]) -> Run | None:
    """Return the run that a start with no key would repeat. A gate is told apart by its job, not by its flow."""
    return next((run for run in others if run.flow.id == flow_id and not run.origin.gate), None)


def assign(run: Run, taken: Collection[str]) -> None:
    wanted = handle_of(run)
    numbered = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
    run.handle = next(handle for handle in numbered if handle not in (*taken, *VERBS, ALL))


def overlap(run: Run, since: datetime) -> None:
    """The earliest overlap counts, and a restore can come to a later one first."""
    since = max(since, run.origin.at)
    run.needs_handle, run.alone_until = True, min(since, run.alone_until or since)


def named(typed: str, runs: Sequence[Run]) -> Run | None:
    return next((run for run in runs if from_name(handle_of(run)) == from_name(typed)), None)


def alone_between(earliest: datetime, latest: datetime, runs: Sequence[Run]) -> Run | None:
    """Return the run that had the issue to itself for all of this time."""
    return next(
        (run for run in runs if run.alone_until and run.origin.at <= earliest <= latest < run.alone_until), None
    )
