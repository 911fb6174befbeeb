"""Keeps the list of repositories in step with GitHub."""

from dataclasses import replace

import structlog
from sqlalchemy import Connection

from nax_app.core.rules.events import Cancel
from nax_app.engine.context import Engine
from nax_app.engine.records import restore
from nax_app.github.errors import Uninstalled
from nax_app.github.payloads import Webhook
from nax_app.store import repos, runs, set_aside
from nax_app.store.repos import Repo

log = structlog.get_logger()


async def repo_of(engine: Engine, hook: Webhook) -> Repo | None:
    """Return the delivery's repository, or None if the App does not serve its owner."""
    assert hook.repository
    assert hook.installation
    if not await engine.serves_for_sure(hook.repository.owner):
        return None
    return await confirmed(engine, Repo(hook.repository.id, hook.installation.id, hook.repository.full_name))


async def confirmed(engine: Engine, claimed: Repo) -> Repo:
    """Ask GitHub about the repository if the delivery differs from the database, as the delivery may be old."""
    repo = await engine.db.read(repos.find, claimed.id)
    if repo is None or repo != claimed:
        repo = replace(claimed, full_name=await engine.api(claimed).fresh_name())
        await engine.db.write(repos.save, [repo], engine.now())
    await restore.ensure_current(engine, repo)
    return repo


async def named(engine: Engine, full_name: str) -> Repo | None:
    installation_id = await engine.app.installation_id_on(full_name)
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
    if hook.action == "new_permissions_accepted":
        engine.installation(hook.installation.id).forget_tokens()
    await sync_installation(engine, hook.installation.id)


async def sync_installation(engine: Engine, installation_id: int) -> None:
    """Fetch the installation's current state, so that the order in which changes are reported does not matter."""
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
            await engine.api(known[repo_id]).fresh_name()  # paging through the list may have skipped it
        except Uninstalled:
            await engine.db.write(_remove, engine, known[repo_id])


def _remove(conn: Connection, engine: Engine, repo: Repo) -> None:
    if repos.get(conn, repo.id).installation_id != repo.installation_id:
        return  # it has moved to another installation meanwhile
    repos.save(conn, [replace(repo, active=False)], engine.now())
    run_ids = set(runs.unfinished_ids(conn, repo.id)) - set(set_aside.ids_in(conn, repo.id))
    runs.lock(conn, *run_ids)
    for run_id in run_ids:
        engine.saver.apply(conn, run_id, Cancel("The App was removed from the repository."), engine.now())
