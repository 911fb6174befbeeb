"""Decides which entries in a run's history are announced on which channels."""

from typing import Literal

from nax_app.core.flows.notify import Notify, Target
from nax_app.core.state.run import Entry, EntryKind, Run

Occasion = Literal[
    "step.waiting", "step.reminder", "step.overdue", "step.escalated", "step.progress", "step.resolved", "run.failed",
    "step.failed", "test",
]  # fmt: skip

OCCASIONS: dict[EntryKind, Occasion] = {
    "asked": "step.waiting",
    "reminded": "step.reminder",
    "overdue": "step.overdue",
    "escalated": "step.escalated",
    "voted": "step.progress",
    "decided": "step.resolved",
    "failed": "run.failed",
    "step-failed": "step.failed",
}


def settings_for(run: Run, entry: Entry) -> Notify:
    """Return the step's notification settings, which already include the flow's and the repository's."""
    if entry.visit:
        return run.step_of(run.visits[entry.visit - 1]).notify
    if entry.what == "failed" and run.failure and run.failure.entering and run.failure.step_id:
        return run.flow.step(run.failure.step_id).notify
    return run.flow.notify


def listeners(run: Run, entry: Entry) -> list[tuple[str, Target, bool]]:
    """List each channel to notify, its target, and whether to only amend what was sent when the wait began."""
    if entry.what not in OCCASIONS or not run.source.settings.hitl.enabled:
        return []
    notify = settings_for(run, entry)
    waiting = notify.on_wait.targets
    told: dict[str, Target] = {}
    amended: tuple[str, ...] = ()
    match entry.what:
        case "asked":
            told = waiting
        case "reminded" | "overdue" | "escalated":
            told = {channel: target for channel, target in waiting.items() if channel != "project"}
        case "voted":
            amended = ("slack",)
        case "decided":
            told = notify.on_resolve.targets
            amended = ("slack",) if "project" in told else ("slack", "project")
        case "failed":
            told = notify.on_failure.targets
        case "step-failed":  # the run goes on, so nothing would move its issue out of the project's column again
            told = {channel: target for channel, target in notify.on_failure.targets.items() if channel != "project"}
    amending = [(channel, waiting[channel], True) for channel in amended if channel in waiting]
    return [*amending, *((channel, target, False) for channel, target in told.items())]
