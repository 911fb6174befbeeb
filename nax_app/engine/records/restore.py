"""Restores from the state branch the runs that are missing, outdated or damaged in the database. It starts nothing."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import Literal

import structlog
from sqlalchemy import Connection

from nax_app.core import labels
from nax_app.core.rules import handles, lifecycle, steps, superseding
from nax_app.core.rules.events import CardShown, Facts
from nax_app.core.rules.machine import Decision, decide
from nax_app.core.state import record
from nax_app.core.state.record import BadRecord
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Card
from nax_app.engine.context import Engine, RetryInOrder
from nax_app.engine.records.keys import check_after_upgrade
from nax_app.engine.records.read import StateBranchReader, configured_branch
from nax_app.github import issues
from nax_app.github.errors import Rejected, Uninstalled, unless_gone
from nax_app.github.payloads import Comment
from nax_app.github.repo import RepoClient
from nax_app.store import asks, deliveries, dispatches, locks, repos, retention, runs, search, set_aside, threads
from nax_app.store.leases import Lease
from nax_app.store.repos import Repo
from nax_app.store.runs import Conflict, Saved
from nax_app.store.set_aside import UnreadableRun
from nax_app.store.tables import thread_key
from nax_app.store.threads import Post
from nax_app.text import notices, signatures, usage

log = structlog.get_logger()

_BETWEEN_REPOS = timedelta(seconds=5)
# Each costs about five requests, and a key for each pull request could use up GitHub's hourly limit.
_MOST_KEYS = 200
_BETWEEN_TRIES = timedelta(hours=1)


@dataclass(frozen=True)
class Finding:
    run_id: str
    outcome: Literal["restored", "up to date", "refused"]
    detail: str


async def ensure_current(engine: Engine, repo: Repo) -> None:
    """Call this before any work in a repository, so that no work is done on an outdated database."""
    if not repo.is_unchecked:
        return
    async with engine.locks[f"restore:{repo.id}"]:
        if since := await engine.db.read(repos.unchecked_since, repo.id):
            await check_after_upgrade(engine, repo)
            await restore_repo(engine, repo)
            await engine.db.write(repos.mark_checked, repo.id, since)


async def check_next(engine: Engine, lease: Lease) -> None:
    """Check the next unchecked repository. Otherwise the timers of a quiet one would wait for a webhook."""
    waiting = await engine.db.read(repos.next_needing_restore_check, int(lease.key), engine.now())
    for repo in waiting[:1]:
        try:
            await ensure_current(engine, repo)
        except (Rejected, Uninstalled) as error:  # check the other repositories first
            log.warning("the state branch cannot be read", repo=repo.full_name, cause=str(error))
            await engine.db.write(repos.mark_unchecked, engine.now() + timedelta(hours=1), repo.id)
    if len(waiting) > 1:
        raise RetryInOrder(engine.now() + _BETWEEN_REPOS)


async def restore_repo(engine: Engine, repo: Repo, *, thorough: bool = False) -> list[Finding]:
    """Restore a repository's runs. Unless `thorough`, read only what changed since the App's last known commit."""
    api = engine.api(repo)
    remembered = await engine.db.read(repos.heads, repo.id)
    branches = set(remembered) if remembered and not thorough else {*remembered, await configured_branch(api)}
    findings: list[Finding] = []
    for branch in branches:
        reader = await StateBranchReader.open(api, branch, engine.options.record_keys)
        known_head = None if thorough else remembered.get(branch)
        if reader and reader.head != known_head:
            with_keys = await reader.keyed_ids()
            for run_id in await _changed_run_ids(engine, reader, known_head, with_keys):
                findings.append(await _restore_run(engine, api, reader, run_id))
            findings += await _restore_earlier_gates(engine, reader, with_keys)
    if thorough:
        seen = {finding.run_id for finding in findings}
        findings += [
            await _restore_damaged(engine, bad)
            for bad in await engine.db.read(runs.unreadable)
            if bad.repo_id == repo.id and bad.run_id not in seen
        ]
    for finding in findings:
        if finding.outcome != "up to date":
            log.warning(f"run {finding.outcome}", repo=repo.full_name, run=finding.run_id, detail=finding.detail)
    engine.new_work.set()
    return findings


async def check_set_aside(engine: Engine, lease: Lease) -> None:
    """Restore a run that is set aside, or take it up again if it has become readable."""
    await engine.db.write(set_aside.drop_lapsed, engine.now())
    try:
        await engine.db.write(_take_up_again, engine, lease.key)
    except UnreadableRun as bad:
        finding = await _restore_damaged(engine, bad)
        if finding.outcome == "restored":
            log.warning("run restored", run=finding.run_id, detail=finding.detail)
        await engine.db.write(set_aside.postpone, bad.run_id, engine.now() + _BETWEEN_TRIES)


def _take_up_again(conn: Connection, engine: Engine, run_id: str) -> None:
    saved = runs.find(conn, run_id)
    if not set_aside.clear(conn, run_id):
        return
    if saved:
        asks.index(conn, saved.run, None)  # it may have been unreadable when the other runs were indexed
        search.index_again(conn, saved.run)
        engine.saver.schedule_issue_update(conn, saved.run, engine.now())
    else:  # the operator has deleted the row
        asks.forget_all(conn, run_id)
        search.forget(conn, run_id)
        dispatches.stop_looking(conn, run_id)
        locks.release(conn, run_id)


async def _restore_damaged(engine: Engine, bad: UnreadableRun) -> Finding:
    if bad.is_newer:
        return Finding(bad.run_id, "refused", bad.cause)
    api = engine.api(await engine.db.read(repos.get, bad.repo_id))
    try:
        for branch in {*await engine.db.read(repos.heads, api.id), await configured_branch(api)}:
            reader = await StateBranchReader.open(api, branch, engine.options.record_keys)
            if reader and await reader.has(bad.run_id):
                return await _restore_run(engine, api, reader, bad.run_id)
    except (Rejected, Uninstalled) as error:
        return Finding(bad.run_id, "refused", f"the state branch cannot be read: {error}")
    return Finding(bad.run_id, "refused", f"{bad.cause}, and the state branch has no record of it")


async def _stored(engine: Engine, run_id: str) -> Saved | UnreadableRun | None:
    try:
        return await engine.db.read(runs.find, run_id)
    except UnreadableRun as bad:
        return bad


async def _changed_run_ids(
    engine: Engine, reader: StateBranchReader, known_head: str | None, with_keys: list[tuple[str, str]]
) -> list[str]:
    """List the database's own runs first, because one that has ended on the branch frees its issue for another."""
    unfinished = await engine.db.read(runs.unfinished_ids, reader.api.id)
    active = await reader.active_ids()
    pruned = await engine.db.read(retention.pruned_ids, reader.api.id, [*active, *(run_id for _, run_id in with_keys)])
    active = [run_id for run_id in active if run_id not in pruned]  # the branch may have been rewound
    keyed = _needed_for_order(with_keys, {*unfinished, *active}, pruned)
    return await reader.changed_since(known_head, list(dict.fromkeys([*unfinished, *keyed, *active])))


def _needed_for_order(keyed: list[tuple[str, str]], unfinished: set[str], pruned: set[str]) -> list[str]:
    """List, oldest first, the runs that keep an older release from landing on top of a newer one.

    A key's newest run refuses an older job's start. The runs after an unfinished one decide whether that may go on.
    """
    newest = dict(keyed)
    recent = set([run_id for key, run_id in keyed if newest[key] == run_id][-_MOST_KEYS:]) - pruned
    open_keys: set[str] = set()
    needed = []
    for key, run_id in keyed:
        if run_id in unfinished:
            open_keys.add(key)
        if key in open_keys or run_id in recent:
            needed.append(run_id)
    return needed


async def _restore_earlier_gates(
    engine: Engine, reader: StateBranchReader, keyed: list[tuple[str, str]]
) -> list[Finding]:
    """Only a gate that passed keeps older ones out for good, so go back through each key's gates until one has."""
    newest_first: dict[str, list[str]] = {}
    for key, run_id in reversed(keyed):
        newest_first.setdefault(key, []).append(run_id)
    findings = []
    for run_ids in newest_first.values():
        for newer_id, older_id in pairwise(run_ids):
            newer = await _stored(engine, newer_id)
            if not (isinstance(newer, Saved) and newer.run.origin.gate):
                break
            # Once a gate has expired, GitHub re-runs no older job either.
            if superseding.has_passed(newer.run) or steps.has_expired(newer.run, engine.now()):
                break
            if await _stored(engine, older_id) is None and not await engine.db.read(retention.find, older_id):
                findings.append(await _restore_run(engine, reader.api, reader, older_id))
    return findings


async def _restore_run(engine: Engine, api: RepoClient, reader: StateBranchReader, run_id: str) -> Finding:
    try:
        run_file = await reader.run_file(run_id)
        key = reader.key_of(run_file)
        record.listed_files(run_file, api.id, key)
        saved = await _stored(engine, run_id)
        if isinstance(saved, UnreadableRun) and saved.is_newer:
            return Finding(run_id, "refused", saved.cause)
        if isinstance(saved, Saved) and not record.is_ahead_of(saved.run, run_file, key):
            return Finding(run_id, "up to date", saved.run.status)
        recorded, texts = await reader.read(run_id, run_file)
    except BadRecord as bad:
        return Finding(run_id, "refused", str(bad))
    recorded.commits = {len(recorded.log): reader.head}
    own_comments = await _own_comments(engine, api, recorded)
    # A damaged row's status still shows whether the wait has ended, say by a stop that the branch lacks.
    may_wait = not isinstance(saved, UnreadableRun) or saved.status == recorded.status
    # Treat the run as never recorded, so that it is saved and shown even when nothing else changes.
    decision = Decision(
        recorded.model_copy(update={"recorded": 0}), _restored(engine, recorded, own_comments, may_wait)
    )
    try:
        await engine.db.write(_save, engine, decision, saved, texts, own_comments)
    except Conflict:
        if await _stored(engine, run_id) != saved:  # another replica has been here meanwhile
            return await _restore_run(engine, api, reader, run_id)
        return Finding(run_id, "refused", f"issue {recorded.origin.issue} has another unfinished run")
    return Finding(run_id, "restored", decision.run.status)


async def _own_comments(engine: Engine, api: RepoClient, run: Run) -> list[Comment]:
    app_login = (await engine.app.identity()).login
    comments = await unless_gone(issues.comments(api, run.origin.issue)) or []
    return [comment for comment in comments if comment.user and comment.user.login == app_login]


def _restored(engine: Engine, run: Run, own_comments: list[Comment], may_wait: bool) -> Run:
    """Someone can rewind a record to before its answer. The card reveals that, because it shows the outcome."""
    now, ask = engine.now(), run.open_ask
    name = signatures.card_name(run.id_of(ask)) if ask else None
    card = next((comment for comment in own_comments if name and signatures.is_named(comment.body, name)), None)
    if ask and card:
        shown = CardShown(run.id_of(ask), Card(comment_id=card.id, created_at=card.created_at))
        run = decide(run, shown, Facts(), now).run
        # An overlap makes no commit, so only the card shows one with a run that has ended since.
        if not run.needs_handle and f"`{usage.prefix_with_handle(run)}" in card.body:
            next_posts = (comment.created_at for comment in own_comments if comment.id > card.id)
            handles.overlap(run, next(next_posts, run.origin.at))
    if run.open_wait:  # it has no card, but every way for it to end posts a notice
        may_wait = may_wait and not any(
            signatures.tells_of_later(comment.body, run.id, len(run.log)) for comment in own_comments
        )
    return lifecycle.restored(
        run, now, still_waiting=may_wait and (card is None or signatures.is_still_waiting(card.body))
    )


def _save(
    conn: Connection,
    engine: Engine,
    decision: Decision,
    saved: Saved | UnreadableRun | None,
    texts: dict[str, str],
    own_comments: list[Comment],
) -> None:
    origin = decision.run.origin
    # A database that was lost remembers no head, so it would not notice that the branch is rewound after this.
    repos.mark_found_moved(conn, origin.repo_id, engine.now())
    if isinstance(saved, UnreadableRun):
        _replace_damaged(conn, decision.run, saved)
    if saved is None and _is_repeated(conn, decision.run):
        raise Conflict
    if saved:  # the record may be from before another run came to the issue
        engine.saver.join_issue(conn, decision.run, engine.now())
    if isinstance(saved, UnreadableRun) and not decision.run.finished:
        text = notices.restored_after_damage(decision.run)
        notice = Post(f"notice:{decision.run.id}:damaged-{saved.version}", "comment", text)
        threads.add_writes(conn, runs.thread_key_of(decision.run), notice)
    engine.saver.save(conn, decision, saved.version if saved else None, engine.now(), texts)
    asks.forget(conn, saved.run if isinstance(saved, Saved) else decision.run)
    asks.index(conn, decision.run, None)
    search.index_again(conn, decision.run)
    dispatches.index(conn, decision.run, None)
    locks.index(conn, decision.run, None)
    # A command that has a reply was already handled, and must not be handled again if it is redelivered.
    for answered in filter(None, (signatures.answered_by(comment.body) for comment in own_comments)):
        deliveries.add_receipt(conn, answered)
    for answered in filter(None, (ask.card_replies_to for ask in decision.run.asks)):
        deliveries.add_receipt(conn, answered)
    thread = threads.get(conn, thread_key(origin.repo_id, origin.issue))
    thread.marks.labels |= dict.fromkeys((labels.WAITING, labels.FAILED), "unsure")
    threads.save_marks(conn, thread.key, thread.marks)


def _is_repeated(conn: Connection, run: Run) -> bool:
    """Two runs of one flow with no key never overlap, so the record of one of them has been rewound."""
    if run.finished or run.origin.key or run.origin.gate:
        return False
    others = (saved.run for saved in runs.unfinished_in(conn, runs.thread_key_of(run)))
    return bool(handles.same_flow(run.flow.id, [one for one in others if not (one.finished or one.origin.key)]))


def _replace_damaged(conn: Connection, run: Run, bad: UnreadableRun) -> None:
    set_aside.clear(conn, run.id)
    asks.forget_all(conn, run.id)
    sent = dispatches.stop_looking(conn, run.id)
    for job in run.jobs:
        if run.id_of(job) in sent:  # the record may lack that, and an older run with this key must not follow it
            job.sends = max(job.sends, 1)
