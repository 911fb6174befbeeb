"""Keeps the list of repositories in step with GitHub, and gives each new one its labels."""

from dataclasses import replace
from datetime import timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core import labels
from nax_app.core.events import Cancel
from nax_app.engine import restoring
from nax_app.engine.context import Engine, Later
from nax_app.github import issues
from nax_app.github.errors import Rejected, Uninstalled
from nax_app.github.payloads import Webhook
from nax_app.store import repos, runs
from nax_app.store.leases import Lease
from nax_app.store.repos import Repo

log = structlog.get_logger()

_LABELS = {
    labels.WAITING: ("fbca04", "A nax run is waiting for a person"),
    labels.FAILED: ("d73a4a", "A nax run has failed: comment /nax retry or /nax stop"),
    labels.APPROVE: ("0e8a16", "Add this label to approve"),
    labels.STOP: ("6e7781", "Add this label to stop the run"),
}
# 120 labels an hour: a quarter of the content that GitHub lets an installation create.
_BETWEEN_REPOS = timedelta(minutes=2)


async def repo_of(engine: Engine, hook: Webhook) -> Repo | None:
    """The delivery's repository, or None if the App does not serve its owner."""
    assert hook.repository
    assert hook.installation
    if not await engine.serves_for_sure(hook.repository.owner):
        return None
    return await confirmed(engine, Repo(hook.repository.id, hook.installation.id, hook.repository.full_name))


async def confirmed(engine: Engine, claimed: Repo) -> Repo:
    """A delivery may be old, so where it differs from what is known, GitHub is asked."""
    repo = await engine.db.read(repos.find, claimed.id)
    if repo is None or repo != claimed:
        repo = replace(claimed, full_name=await engine.api(claimed).fresh_name())
        await engine.db.write(repos.save, [repo], engine.now())
    await restoring.ensure_current(engine, repo)
    return repo


async def installation_of(engine: Engine, full_name: str) -> int | None:
    owner, _, name = full_name.partition("/")
    try:
        reply = await engine.app.request("GET", "/repos/{owner}/{name}/installation", owner=owner, name=name)
    except Rejected as error:
        if error.gone:
            return None
        raise
    return int(reply.json()["id"])


async def named(engine: Engine, full_name: str) -> Repo | None:
    installation_id = await installation_of(engine, full_name)
    found = await _repos_now(engine, installation_id) if installation_id else []
    return next((repo for repo in found if repo.full_name.lower() == full_name.lower()), None)


async def all_repos(engine: Engine) -> list[Repo]:
    return [
        repo for id_ in await engine.app.installation_ids() for repo in await _repos_now(engine, id_) if repo.active
    ]


async def _repos_now(engine: Engine, installation_id: int) -> list[Repo]:
    await sync_installation(engine, installation_id)
    return await engine.db.read(repos.of_installation, installation_id)


async def sync(engine: Engine, hook: Webhook) -> None:
    assert hook.installation
    await sync_installation(engine, hook.installation.id)


async def sync_installation(engine: Engine, installation_id: int) -> None:
    """Asks how things stand now, so that the order in which changes are reported does not matter."""
    known = {repo.id: repo for repo in await engine.db.read(repos.of_installation, installation_id)}
    installation = await engine.app.installation(installation_id)
    if installation and not (installation.account and await engine.serves_for_sure(installation.account)):
        log.warning("installation ignored: its owner is not in NAX_ALLOWED_OWNERS", installation=installation_id)
        return
    if installation and installation.suspended_at:
        await engine.db.write(repos.save, [replace(repo, active=False) for repo in known.values()], engine.now())
        return
    client = engine.installation(installation_id)
    listed = await client.repositories() if installation else []
    current = [Repo(repo.id, installation_id, repo.full_name, not repo.archived) for repo in listed]
    changed = [repo for repo in current if known.get(repo.id) != repo]
    for repo in changed:
        client.forget_token(repo.id)
    await engine.db.write(repos.save, changed, engine.now())
    for repo_id in known.keys() - {repo.id for repo in current}:
        try:
            await engine.api(known[repo_id]).fresh_name()  # a page of the list may have slipped
        except Uninstalled:
            await engine.db.write(_remove, engine, known[repo_id])


async def create_labels(engine: Engine, lease: Lease) -> None:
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


def _remove(conn: Connection, engine: Engine, repo: Repo) -> None:
    if repos.get(conn, repo.id).installation_id != repo.installation_id:
        return  # it has moved to another installation meanwhile
    repos.save(conn, [replace(repo, active=False)], engine.now())
    for run_id in runs.unfinished_ids(conn, repo.id):
        engine.ledger.apply(conn, run_id, Cancel("The App was removed from the repository."), engine.now())
