"""All the work that the server does by itself."""

from nax_app.engine import chores, display, installations, lanes, reconciler, restoring
from nax_app.engine.worker import Duty
from nax_app.store import chores as chore_times
from nax_app.store import deliveries, repos, runs, threads

DUTIES = [
    Duty("repo", [runs.repos_with_work], reconciler.reconcile),
    Duty("lane", [deliveries.due_lanes, runs.lanes_with_timers], lanes.work_through),
    Duty("issue", [threads.due_lanes], display.update),
    Duty("labels", [repos.needing_labels], installations.create_labels, at_once=10),
    Duty("restore", [repos.in_doubt], restoring.check_next, at_once=10),
    Duty("chore", [chore_times.due], chores.perform),
]
