"""Puts the labels and assignees of its runs on an issue, and creates the App's labels in each new repository."""

from datetime import timedelta

import structlog
from sqlalchemy import Connection

from nax_app.core import labels
from nax_app.core.flows.notify import GitHubChannel
from nax_app.core.rules import announcements
from nax_app.core.state.run import Run, Status
from nax_app.engine.context import Engine, RetryInOrder
from nax_app.github import issues
from nax_app.github.errors import Rejected, Uninstalled
from nax_app.github.payloads import IssueWithMarks
from nax_app.github.repo import RepoClient
from nax_app.store import leases, repos, threads
from nax_app.store.leases import Lease, LeaseLost
from nax_app.store.threads import LabelsAndAssignees, Ownership, Post, Thread

log = structlog.get_logger()

_MOST_ASSIGNEES = 10
_WEBHOOK_IS_FRESH = timedelta(seconds=5)
_LABELS = {
    labels.WAITING: ("fbca04", "A nax run is waiting for a person"),
    labels.FAILED: ("d73a4a", "A nax run has failed: comment /nax retry or /nax stop"),
    labels.APPROVE: ("0e8a16", "Add this label to approve"),
    labels.STOP: ("6e7781", "Add this label to stop the run"),
}
# 120 labels an hour: a quarter of the content that GitHub lets an installation create.
_BETWEEN_REPOS = timedelta(minutes=2)


async def update(
    engine: Engine, api: RepoClient, lease: Lease, thread: Thread, active: list[Run], doubted: list[Post]
) -> None:
    def save(conn: Connection, marks: LabelsAndAssignees) -> None:
        leases.require(conn, lease)
        threads.save_marks(conn, thread.key, marks)

    wanted_labels, wanted_assignees = _wanted(active)
    marks = thread.marks.model_copy(deep=True)
    for post in doubted:
        (marks.labels if post.kind == "relabel" else marks.assignees)[post.content] = "unsure"
    await _note_existing(engine, api, thread, marks, wanted_labels, wanted_assignees)
    add_labels, drop_labels = _plan(marks.labels, wanted_labels)
    assign, unassign = _plan(marks.assignees, wanted_assignees)
    if marks != thread.marks:
        await engine.db.write(save, marks.model_copy(deep=True))
    if not (add_labels or drop_labels or assign or unassign):
        return
    try:
        for label in drop_labels:
            await issues.remove_label(api, thread.issue, label)
            del marks.labels[label]
        if add_labels:
            await issues.add_labels(api, thread.issue, add_labels)
            marks.labels |= dict.fromkeys(add_labels, "ours")
        if unassign:
            await issues.unassign(api, thread.issue, unassign)
            marks.assignees = {login: state for login, state in marks.assignees.items() if login not in unassign}
        if assign:
            assigned = await issues.assign(api, thread.issue, assign)
            marks.assignees |= {login: "ours" if login in assigned else "theirs" for login in assign}
    finally:
        try:
            await engine.db.write(save, marks)
        except LeaseLost:
            await engine.db.write(_mark_unsure, engine, lease, thread, add_labels + drop_labels, assign + unassign)
            raise


def _mark_unsure(
    conn: Connection, engine: Engine, lease: Lease, thread: Thread, touched: list[str], people: list[str]
) -> None:
    """This worker stalled, and may have undone another's work. Make the next update recheck all that it touched."""
    for label in touched:
        threads.add_writes(conn, thread.key, Post(f"relabel:{lease.token}:{thread.key}:{label}", "relabel", label))
    for login in people:
        threads.add_writes(conn, thread.key, Post(f"reassign:{lease.token}:{thread.key}:{login}", "reassign", login))
    threads.schedule_update(conn, thread.repo_id, thread.issue, engine.now())


def _wanted(active: list[Run]) -> tuple[list[str], list[str]]:
    """Return the labels and assignees that any of the runs needs."""
    each = [_wanted_by(run) for run in active]
    wanted_labels = dict.fromkeys(label for names, _ in each for label in names)
    people = dict.fromkeys(login.lower() for _, logins in each for login in logins)
    return list(wanted_labels), list(people)[:_MOST_ASSIGNEES]


def _wanted_by(run: Run) -> tuple[list[str], list[str]]:
    if run.status == Status.FAILED:
        failed = next(entry for entry in reversed(run.log) if entry.what == "failed")
        told = announcements.settings_for(run, failed).on_failure.github or GitHubChannel()
        # On an issue that takes no comments, being assigned is the only way for the starter to be notified.
        starter = run.origin.starters_to_tell if run.failure and run.failure.card_refused else []
        return [labels.FAILED, *told.labels], [*starter, *told.assign]
    ask = run.open_ask
    if ask is None or run.is_waiting_without_card:
        return [], []
    github = run.step_of(ask).notify.on_wait.github
    takers = [given.taker.login for given in ask.delegations]
    people = [*(github.assign if github else ()), *takers, *ask.approval.named_users]
    return [labels.WAITING, *(github.labels if github else ())], people


async def _note_existing(
    engine: Engine,
    api: RepoClient,
    thread: Thread,
    marks: LabelsAndAssignees,
    wanted_labels: list[str],
    people: list[str],
) -> None:
    """Note what a person put on the issue before the App would have, so that the App does not remove it later."""
    new_labels = [label for label in wanted_labels if label not in marks.labels and not label.startswith("nax:")]
    new_people = [login for login in people if login not in marks.assignees]

    def already_on(issue: IssueWithMarks) -> tuple[list[str], list[str]]:
        present = {label.name.lower() for label in issue.labels}
        assigned = {user.login.lower() for user in issue.assignees or ()}
        return [name for name in new_labels if name.lower() in present], [one for one in new_people if one in assigned]

    if not (new_labels or new_people):
        return
    # A fresh webhook can show that none is there. One that it lists may be the App's own, and removed since.
    delivered = engine.delivered_issues.pop(thread.key, None)
    if delivered and engine.now() - delivered[1] < _WEBHOOK_IS_FRESH and not any(already_on(delivered[0])):
        return
    if issue := await issues.find(api, thread.issue):
        their_labels, their_people = already_on(issue)
        marks.labels |= dict.fromkeys(their_labels, "theirs")
        marks.assignees |= dict.fromkeys(their_people, "theirs")


def _plan(known: dict[str, Ownership], wanted: list[str]) -> tuple[list[str], list[str]]:
    """Return what to add and what to remove, and mark both as unsure in `known`."""
    for name in [name for name, state in known.items() if state == "theirs" and name not in wanted]:
        del known[name]
    add = [name for name in wanted if known.get(name, "unsure") == "unsure"]
    remove = [name for name in known if name not in wanted]
    known.update(dict.fromkeys(add + remove, "unsure"))
    return add, remove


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
        raise RetryInOrder(engine.now() + _BETWEEN_REPOS)
