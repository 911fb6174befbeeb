"""Turns what happened on an issue or pull request into an event for its run."""

from datetime import timedelta

from sqlalchemy import Connection

from nax_app.core import labels
from nax_app.core.rules.events import Cancel, CardEdited, HeadMoved, IssueClosed, Sender
from nax_app.core.state.run import Run, Status
from nax_app.engine.context import Engine, RetryInOrder
from nax_app.engine.requests import commands, submit
from nax_app.engine.requests.lookup_limits import LookupLimiter
from nax_app.engine.requests.messages import Message
from nax_app.github import issues
from nax_app.github.payloads import Issue, User, Webhook
from nax_app.store import allowances, runs, threads
from nax_app.store.deliveries import Delivery
from nax_app.store.repos import Repo
from nax_app.store.runs import thread_key_of
from nax_app.store.threads import Post
from nax_app.text import replies


async def handle(engine: Engine, repo: Repo, delivery: Delivery, hook: Webhook) -> None:
    issue, sender = hook.thread, hook.sender
    assert issue
    assert sender
    if hook.action == "synchronize":
        await _pushed(engine, repo, issue.number)
    elif hook.comment and hook.action == "created":
        if message := Message.from_comment(repo, issue, hook.comment):
            await commands.handle_command(engine, message)
    elif hook.label and hook.action == "labeled":
        if message := Message.from_label(repo, issue, hook.label.name, sender, delivery.guid):
            await commands.handle_command(engine, message)
    elif hook.action == "unlocked":
        await engine.db.write(threads.schedule_update, repo.id, issue.number, engine.now())
    elif (saved := await engine.db.read(runs.latest_in, delivery.queue)) and not saved.run.finished:
        run = saved.run
        if hook.comment:
            await engine.apply(run.id, CardEdited(hook.comment.id))
        elif hook.action == "unlabeled":
            await _label_taken_off(engine, run, sender, delivery.guid)
        elif hook.action == "closed":
            await _closed(engine, repo, run, issue, sender)
        else:
            await engine.apply(run.id, Cancel(f"The issue was {hook.action}."))


async def _pushed(engine: Engine, repo: Repo, number: int) -> None:
    if run_ids := await engine.db.read(runs.unfinished_ids, repo.id, number):
        # Pushes can be reported out of order, so the head is asked for, not taken from the payload.
        head = (await issues.pull(engine.api(repo), number)).head.sha
        for run_id in run_ids:
            await engine.apply(run_id, HeadMoved(number, head))


async def _label_taken_off(engine: Engine, run: Run, sender: User, guid: str) -> None:
    def put_back(conn: Connection) -> None:
        key = thread_key_of(run)
        threads.add_writes(conn, key, Post(f"relabel:{guid}", "relabel", labels.WAITING))
        if sender.is_person and allowances.spend(conn, f"relabel:{key}", 1, engine.now()):
            hint = replies.to(sender.login, replies.LABEL_PUT_BACK)
            threads.add_writes(conn, key, Post(f"reply:label:{guid}", "comment", hint))
        engine.saver.schedule_issue_update(conn, run, engine.now())

    by_the_app = sender.login == (await engine.app.identity()).login
    if run.status == Status.AWAITING_HUMAN and not run.is_waiting_without_card and not by_the_app:
        await engine.db.write(put_back)


async def _closed(engine: Engine, repo: Repo, run: Run, issue: Issue, closer: User) -> None:
    if run.status != Status.AWAITING_HUMAN:
        return
    closed_at = issue.closed_at or issue.updated_at
    api, sender = engine.api(repo), Sender(closer.person, "github", closed_at)
    # Anyone can close an issue that they opened.
    limiter = LookupLimiter(
        engine, repo, closer.person, looks_like_insider=issue.user is None or issue.user.id != closer.id
    )
    await limiter.charge_lookup(run)
    if not await engine.db.write(limiter.record_access, run, await submit.facts_about_people(api, run, sender)):
        return
    current = await issues.find(api, issue.number)
    if current and current.state == "open" and current.updated_at >= closed_at:
        return  # it has been reopened
    # "Comment and close" sends two webhooks in either order, and the comment has to count first.
    comments = await issues.comments(api, issue.number) if current else []
    if current and len(comments) < current.comments and engine.now() < closed_at + engine.options.read_lag:
        raise RetryInOrder(engine.now() + timedelta(seconds=2))
    await commands.catch_up(engine, repo, run, issue, comments, until=closed_at)
    await submit.submit(engine, repo, run.id, IssueClosed(sender))
