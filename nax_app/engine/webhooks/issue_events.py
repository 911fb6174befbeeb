"""Turns what happened on an issue or pull request into an event for its runs."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from sqlalchemy import Connection

from nax_app.core import labels
from nax_app.core.commands import Command
from nax_app.core.rules.events import Cancel, CardEdited, IssueClosed, PullChanged, ReviewDismissed, Sender
from nax_app.core.state.run import Run, Status
from nax_app.engine.context import Engine
from nax_app.engine.requests import catch_up, commands, submit
from nax_app.engine.requests.lookup_limits import LookupLimiter
from nax_app.engine.requests.messages import Message
from nax_app.github import issues
from nax_app.github.payloads import Issue, User, Webhook
from nax_app.store import allowances, runs, threads
from nax_app.store.repos import Repo
from nax_app.store.runs import thread_key_of
from nax_app.store.tables import thread_key
from nax_app.store.threads import Post
from nax_app.text import replies


@dataclass(frozen=True)
class IssueEvent:
    repo: Repo
    issue: Issue
    sender: User
    hook: Webhook
    guid: str


async def commented(engine: Engine, event: IssueEvent) -> None:
    if event.hook.comment and (message := Message.from_comment(event.repo, event.issue, event.hook.comment)):
        is_start = isinstance(message.content, Command) and message.content.verb == "run"
        if is_start and (issue := event.hook.issue) and issue.assignees is not None:  # format 1 stored no assignees
            engine.delivered_issues[message.thread_key] = issue, event.hook.comment.created_at
        await commands.handle_command(engine, message)


async def reviewed(engine: Engine, event: IssueEvent) -> None:
    if event.hook.review and (message := Message.from_review(event.repo, event.issue, event.hook.review)):
        await commands.handle_command(engine, message)


async def review_dismissed(engine: Engine, event: IssueEvent) -> None:
    if review := event.hook.review:
        for run_id in await engine.db.read(runs.unfinished_ids, event.repo.id, event.issue.number):
            await engine.apply(run_id, ReviewDismissed(review.id))


async def labeled(engine: Engine, event: IssueEvent) -> None:
    label = event.hook.label
    if label and (message := Message.from_label(event.repo, event.issue, label.name, event.sender, event.guid)):
        await commands.handle_command(engine, message)


async def comment_changed(engine: Engine, event: IssueEvent) -> None:
    async for run in _unfinished_runs(engine, event):
        if event.hook.comment and run.open_ask:
            await engine.apply(run.id, CardEdited(event.hook.comment.id))


async def gone(engine: Engine, event: IssueEvent) -> None:
    async for run in _unfinished_runs(engine, event):
        await engine.apply(run.id, Cancel(f"The issue was {event.hook.action}."))


async def unlocked(engine: Engine, event: IssueEvent) -> None:
    await engine.db.write(threads.schedule_update, event.repo.id, event.issue.number, engine.now())


async def pull_changed(engine: Engine, event: IssueEvent) -> None:
    number = event.issue.number
    if run_ids := await engine.db.read(runs.unfinished_ids, event.repo.id, number):
        # Pushes can be reported out of order, so the head is asked for, not taken from the payload.
        pull = await issues.pull(engine.api(event.repo), number)
        for run_id in run_ids:
            await engine.apply(run_id, PullChanged(number, pull.head.sha, pull.closed_unmerged_at))


async def pull_closed(engine: Engine, event: IssueEvent) -> None:
    await pull_changed(engine, event)
    if event.sender.is_person:
        await closed(engine, event)


async def unlabeled(engine: Engine, event: IssueEvent) -> None:
    """Put the waiting label back, and tell the person who removed it how to answer."""
    held = await engine.db.read(runs.unfinished_in, thread_key(event.repo.id, event.issue.number))
    waiting = (saved.run for saved in held if saved.run.status == Status.AWAITING_HUMAN)
    run = next((run for run in waiting if not run.is_waiting_without_card), None)
    if run is None:
        return
    sender = event.sender

    def put_back(conn: Connection) -> None:
        key = thread_key_of(run)
        threads.add_writes(conn, key, Post(f"relabel:{event.guid}", "relabel", labels.WAITING))
        if sender.is_person and allowances.spend(conn, f"relabel:{key}", 1, engine.now()):
            hint = replies.to(sender.login, replies.LABEL_PUT_BACK)
            threads.add_writes(conn, key, Post(f"reply:label:{event.guid}", "comment", hint))
        engine.saver.schedule_issue_update(conn, run, engine.now())

    if sender.login != (await engine.app.identity()).login:
        await engine.db.write(put_back)


async def closed(engine: Engine, event: IssueEvent) -> None:
    async for run in _unfinished_runs(engine, event):
        if run.status == Status.AWAITING_HUMAN or (run.status == Status.RUNNING and event.issue.is_pull):
            await _close(engine, event, run)


async def _close(engine: Engine, event: IssueEvent, run: Run) -> None:
    repo, issue, closer = event.repo, event.issue, event.sender
    closed_at = issue.closed_at or issue.updated_at
    api, sender = engine.api(repo), Sender(closer.person, "github", closed_at)
    # Anyone can close an issue that they opened.
    limiter = LookupLimiter(
        engine, repo, closer.person, looks_like_insider=issue.user is None or issue.user.id != closer.id
    )
    await limiter.charge_lookup(run)
    if not await engine.db.write(limiter.record_access, run, await submit.facts_about_people(api, run, sender)):
        return
    if seen := await catch_up.read_issue(engine, repo, run):
        if seen.issue.state == "open" and seen.issue.updated_at >= closed_at:
            return  # it has been reopened
        # "Comment and close" sends two webhooks in either order, and the comment has to count first.
        await submit.apply_unhandled(seen, closed_at)
    await submit.submit(engine, repo, run.id, IssueClosed(sender))


async def _unfinished_runs(engine: Engine, event: IssueEvent) -> AsyncIterator[Run]:
    """Read each run when its turn comes. One that is set aside comes last, and keeps the delivery for later."""

    def ids(conn: Connection) -> list[str]:
        key = thread_key(event.repo.id, event.issue.number)
        runs.unfinished_in(conn, key)  # this sets aside any that cannot be read
        return list(runs.handles_in(conn, key))

    for run_id in await engine.db.read(ids):
        if (saved := await engine.db.read(runs.find, run_id)) and not saved.run.finished:
            yield saved.run
