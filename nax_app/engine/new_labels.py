"""Gives each new repository the App's labels, at a pace that suits a large organisation."""

from datetime import timedelta

import structlog

from nax_app.core import labels
from nax_app.engine.context import Engine, Later
from nax_app.github import issues
from nax_app.github.errors import Rejected, Uninstalled
from nax_app.store import repos
from nax_app.store.leases import Lease

log = structlog.get_logger()

_LABELS = {
    labels.WAITING: ("fbca04", "A nax run is waiting for a person"),
    labels.FAILED: ("d73a4a", "A nax run has failed: comment /nax retry or /nax stop"),
    labels.APPROVE: ("0e8a16", "Add this label to approve"),
    labels.STOP: ("6e7781", "Add this label to stop the run"),
}
# 120 labels an hour: a quarter of the content that GitHub lets an installation create.
_BETWEEN_REPOS = timedelta(minutes=2)


async def create(engine: Engine, lease: Lease) -> None:
    waiting = await engine.db.read(repos.next_needing_labels, int(lease.key), engine.now())
    for repo in waiting[:1]:
        try:
            for name, (color, description) in _LABELS.items():
                await issues.define_label(engine.api(repo).for_cosmetics(), name, color, description)
        except (Rejected, Uninstalled) as error:  # no harm: GitHub makes a label when it is first used
            log.warning("labels not created", repo=repo.full_name, cause=str(error))
        await engine.db.write(repos.labels_made, repo.id)
    if len(waiting) > 1:
        raise Later(engine.now() + _BETWEEN_REPOS)
