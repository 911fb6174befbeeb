"""An index of jobs across runs: which Actions run belongs to which ticket, and which sends are in doubt."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, select, update

from nax_app.core.state.run import Run
from nax_app.core.state.visits import Job
from nax_app.store.set_aside import is_of_a_run_set_aside
from nax_app.store.tables import dispatches, insert_or_update

# Nobody looks for the job of a run that is set aside, so the others would wait for ever.
_IS_LOOKED_FOR = dispatches.c.looking & ~is_of_a_run_set_aside(dispatches.c.ticket)
_IN_DOUBT = select(dispatches.c.intent_at, _IS_LOOKED_FOR).where(
    dispatches.c.repo_id == bindparam("repo_id"),
    dispatches.c.workflow == bindparam("workflow"),
    dispatches.c.intent_at.is_not(None),
)


@dataclass(frozen=True)
class InDoubt:
    intent_at: datetime
    looking: bool


def index(conn: Connection, run: Run, before: Run | None) -> None:
    known = {job.number: _row(before, job) for job in before.jobs} if before else {}
    for job in run.jobs:
        if (job.sends or job.rerun) and (row := _row(run, job)) != known.get(job.number):
            # A job that is to be sent again still owns its last Actions run, which no other job's search may adopt.
            changed = [name for name, value in row.items() if value or name != "actions_run_id"]
            whole = {"ticket": run.id_of(job), "repo_id": run.origin.repo_id, **row}
            conn.execute(insert_or_update(conn, dispatches, "ticket", changed), whole)


def owners(conn: Connection, actions_run_ids: list[int]) -> dict[int, str]:
    query = select(dispatches.c.actions_run_id, dispatches.c.ticket)
    return dict(conn.execute(query.where(dispatches.c.actions_run_id.in_(actions_run_ids))).all())


def gates_in(conn: Connection, actions_run_id: int) -> list[str]:
    """Return the tickets of the gated jobs that wait for an attempt of this Actions run to end."""
    waiting = (dispatches.c.gated_run_id == actions_run_id, ~is_of_a_run_set_aside(dispatches.c.ticket))
    return list(conn.scalars(select(dispatches.c.ticket).where(*waiting).order_by(dispatches.c.ticket)))


def in_doubt(conn: Connection, repo_id: int, workflow: str) -> list[InDoubt]:
    return [InDoubt(*row) for row in conn.execute(_IN_DOUBT, {"repo_id": repo_id, "workflow": workflow})]


def stop_looking(conn: Connection, run_id: str) -> list[str]:
    """End the search for a run's jobs, and return the tickets of all that were ever sent."""
    of_the_run = update(dispatches).where(dispatches.c.ticket.startswith(f"{run_id}.", autoescape=True))
    return list(
        conn.scalars(of_the_run.values(intent_at=None, looking=False, gated_run_id=None).returning(dispatches.c.ticket))
    )


def _row(run: Run, job: Job) -> dict[str, object]:
    return {
        "workflow": job.workflow,
        # A gate does not own its Actions run, which can hold other gates and be another job's dispatch.
        "actions_run_id": job.actions_run.id if job.actions_run and not job.rerun else None,
        "gated_run_id": run.origin.source_run_id if job.rerun and job.check_at else None,
        "intent_at": job.intent_at,
        "claims": job.claims,
        "looking": job.unconfirmed and job.check_at is not None,
    }
