"""The App's labels: two show a run's state, and the rest are commands."""

from nax_app.core.commands import Command

WAITING = "nax:waiting-human"
FAILED = "nax:failed"
APPROVE = "nax:approve"
STOP = "nax:stop"
RUN_PREFIX = "nax:run:"


def command_of(label: str) -> Command | None:
    if label.lower().startswith(RUN_PREFIX):
        return Command("run", label[len(RUN_PREFIX) :])
    return {APPROVE: Command("approve"), STOP: Command("stop")}.get(label.lower())
