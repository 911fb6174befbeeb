"""All the work that the server does by itself."""

from nax_app.engine import chores, display, lanes, new_labels, notifier, reconciler, restoring
from nax_app.engine.worker import Duty
from nax_app.store import chores as chore_times
from nax_app.store import deliveries, notifications, repos, runs, threads

DUTIES = [
    Duty("repo", [runs.repos_with_work], reconciler.reconcile),
    Duty("lane", [deliveries.due_lanes, runs.lanes_with_timers], lanes.work_through),
    Duty("issue", [threads.due_lanes], display.update),
    Duty("notify", [notifications.due_lines], notifier.send_line, at_once=50),
    Duty("labels", [repos.needing_labels], new_labels.create, at_once=10),
    Duty("restore", [repos.in_doubt], restoring.check_next, at_once=10),
    Duty("chore", [chore_times.due], chores.perform),
]
