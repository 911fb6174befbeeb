"""The runs that, as far as the database knows, have a record on a state branch."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from nax_app.core.state.run import Run
from nax_app.store import runs as stored_runs
from nax_app.store.tables import pruned_runs


@dataclass(frozen=True)
class RecordedRun:
    branch: str
    run: Run | None  # None once it is pruned

    @property
    def is_pruned(self) -> bool:
        return self.run is None


def of_repo(conn: Connection, repo_id: int, only: str | None) -> dict[str, RecordedRun]:
    """Return them by id. The pruned ones are read last, so that a run that is pruned meanwhile is not missed."""
    found = {
        run.id: RecordedRun(run.source.settings.state_branch, run)
        for run in stored_runs.readable_in(conn, repo_id, only)
        if run.recorded
    }
    pruned = select(pruned_runs.c.id, pruned_runs.c.branch).where(pruned_runs.c.repo_id == repo_id)
    rows = conn.execute(pruned.where(pruned_runs.c.id == only) if only else pruned)
    return {run_id: RecordedRun(branch, None) for run_id, branch in rows} | found
