"""Which run holds each environment, which wait for it and which have deployed. Each row is saved with its run."""

from dataclasses import asdict
from datetime import datetime

from sqlalchemy import Connection, delete, exists, select, update

from nax_app.core.rules import locks
from nax_app.core.rules.events import EnvironmentFacts
from nax_app.core.rules.locks import Place
from nax_app.core.state.run import Run
from nax_app.store import repos
from nax_app.store.set_aside import is_set_aside
from nax_app.store.tables import environment_runs as table
from nax_app.store.tables import runs, upsert

_PLACES = select(*(column for column in table.c if column.name != "repo_id"))


def index(conn: Connection, run: Run, before: Run | None) -> None:
    known = locks.places_of(before) if before else []
    for place in locks.places_of(run):
        if place not in known:
            row = asdict(place) | {"repo_id": run.origin.repo_id}
            conn.execute(
                upsert(conn, table).on_conflict_do_update(index_elements=["run_id", "environment"], set_=row), row
            )


def facts_before_sending(conn: Connection, run: Run, now: datetime) -> EnvironmentFacts:
    """Lock the repository, so that the answer holds until the transaction ends. Call this before locking the run."""
    if not (job := run.open_job) or job.environment is None:
        return EnvironmentFacts()
    repos.lock(conn, run.origin.repo_id)
    own = next(place for place in locks.places_of(run) if place.environment == job.environment)
    return locks.facts_for(own, _places(conn, run.origin.repo_id, own.environment, [own]), now)


def out_of_date(conn: Connection, repo_id: int, now: datetime) -> list[tuple[Place, EnvironmentFacts]]:
    """Return the waiting runs that have moved up in a queue or are superseded."""
    query = _PLACES.where(table.c.repo_id == repo_id, table.c.pending, ~is_set_aside(table.c.run_id))
    pending = [Place(**row) for row in conn.execute(query).mappings()]
    found = []
    for environment in {place.environment for place in pending}:
        waiting = [place for place in pending if place.environment == environment]
        places = _places(conn, repo_id, environment, waiting)
        found += [(own, locks.facts_for(own, places, now)) for own in waiting]
    return [(own, facts) for own, facts in found if locks.is_out_of_date(own, facts)]


def _places(conn: Connection, repo_id: int, environment: str, asking: list[Place]) -> list[Place]:
    """One statement reads them all, so a job that ends meanwhile is seen either as holding or as having deployed."""
    is_recent = table.c.started_at >= min(place.started_at for place in asking)
    if sources := [place.source_run_id for place in asking if place.source_run_id]:
        is_recent |= table.c.source_run_id > min(sources)
    # A run that is set aside will not take its turn, but its job may still be at work.
    is_queued = table.c.ready_at.is_not(None) & ~is_set_aside(table.c.run_id)
    matters = table.c.holds | is_queued | (table.c.deployed & is_recent)
    query = _PLACES.where(table.c.repo_id == repo_id, table.c.environment == environment, matters)
    return [Place(**row) for row in conn.execute(query.order_by(table.c.started_at.desc())).mappings()]


def release(conn: Connection, run_id: str) -> None:
    """Free the environments of a run whose row is gone. If it held one, it may have deployed there."""
    freed = {"holds": False, "pending": False, "ready_at": None, "behind": None, "hold_kind": None, "held_since": None}
    change = update(table).where(table.c.run_id == run_id)
    conn.execute(change.values(deployed=table.c.deployed | table.c.holds, **freed))


def prune(conn: Connection, run: Run) -> None:
    """Delete the rows of pruned runs, except the latest deploy's, which still has to keep older runs out."""
    later = table.alias()
    is_replaced = exists().where(
        later.c.repo_id == table.c.repo_id,
        later.c.environment == table.c.environment,
        later.c.deployed,
        later.c.started_at > table.c.started_at,
        table.c.source_run_id.is_(None) | (later.c.source_run_id >= table.c.source_run_id),
    )
    is_pruned = ~exists().where(runs.c.id == table.c.run_id)
    for environment in locks.environments_of(run):
        here = (table.c.repo_id == run.origin.repo_id, table.c.environment == environment)
        conn.execute(delete(table).where(*here, is_pruned, ~table.c.deployed | is_replaced))
