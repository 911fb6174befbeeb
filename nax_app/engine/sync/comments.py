"""Updates an issue to match its runs: replies, notices, cards, labels and assignees."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

import structlog
from sqlalchemy import Connection

from nax_app.core.rules import dispatch
from nax_app.core.rules.events import ApproversLookedUp, Cancel, CardRefused, CardShown
from nax_app.core.rules.steps import ISSUE_GONE
from nax_app.core.state.run import Run
from nax_app.core.state.values import digest_of
from nax_app.core.state.visits import Ask, Card
from nax_app.engine.context import CLOCK_SKEW, Engine, RetryInOrder
from nax_app.engine.records import restore
from nax_app.engine.sync import labels, notifier
from nax_app.github import access, issues
from nax_app.github.errors import Ambiguous, GitHubError, Rejected, Unavailable
from nax_app.github.payloads import Comment, Issue
from nax_app.store import deliveries, leases, repos, runs, set_aside, threads
from nax_app.store.leases import Lease, LeaseLost
from nax_app.store.repos import Repo
from nax_app.store.runs import Saved
from nax_app.store.set_aside import UnreadableRun
from nax_app.store.threads import Post, Thread
from nax_app.text import cards, notices, outcomes, progress, replies, signatures
from nax_app.text.links import Links

log = structlog.get_logger()

Created = TypeVar("Created", Comment, Issue)

_FINAL = "final"  # stored in place of the digest of a card that need never be rendered again
_AFTER_A_REFUSAL = timedelta(minutes=30)  # such as a locked issue; unlocking it schedules an update sooner


async def update(engine: Engine, lease: Lease) -> None:
    issue_update = await engine.db.read(_IssueUpdate.load, engine, lease)
    if issue_update.repo.is_unchecked:
        await restore.ensure_current(engine, issue_update.repo)
    else:
        await issue_update.update()


async def find_created(
    engine: Engine, name: str, tried_at: datetime, listed: Callable[[str, datetime], Awaitable[list[Created]]]
) -> Created | None:
    """Look for the comment or issue that a request made, when GitHub's answer to that request was lost.

    GitHub's lists lag, so this raises `RetryInOrder` until it is certain that the request made nothing.
    """
    app_login, looked_at = (await engine.app.identity(fresh=True)).login, engine.now()
    for found in await listed(app_login, tried_at - 6 * CLOCK_SKEW):
        if found.user and found.user.login == app_login and signatures.is_named(found.body or "", name):
            return found
    if looked_at < (certain_at := tried_at + engine.options.read_lag):
        raise RetryInOrder(min(certain_at, looked_at + max(looked_at - tried_at, timedelta(seconds=1))))
    return None


@dataclass
class _IssueUpdate:
    engine: Engine
    lease: Lease
    repo: Repo
    thread: Thread
    writes: list[Post]
    cards: dict[str, Post]
    active: list[Run]
    has_completed: bool  # the run that started last, once all have ended
    stale: list[Saved]
    is_set_aside: bool

    def __post_init__(self) -> None:
        self._api = self.engine.api(self.repo).for_cosmetics()

    @classmethod
    def load(cls, conn: Connection, engine: Engine, lease: Lease) -> "_IssueUpdate":
        key, thread = lease.key, threads.get(conn, lease.key)
        writes, posted = threads.pending_writes(conn, key), threads.cards_in(conn, key)
        try:
            active, is_set_aside = runs.holding_issue(conn, key), False
            latest = None if active else runs.latest_in(conn, key)
        except UnreadableRun as bad:  # replies still go out, and all else waits for the run
            if not bad.is_noted:
                raise
            active, latest, is_set_aside = [], None, True
            writes = [post for post in writes if post.kind in ("comment", "unlabel")]
        repo, stale = repos.get(conn, thread.repo_id), runs.with_stale_cards(conn, key)
        stale = [saved for saved in stale if not saved.run.is_waiting_without_card]
        has_completed = latest is not None and latest.run.ending == "completed"
        return cls(engine, lease, repo, thread, writes, posted, active, has_completed, stale, is_set_aside)

    async def update(self) -> None:
        again_at = None
        if not (self.active and all(run.is_waiting_without_card for run in self.active)):
            parts: list[Callable[[], Awaitable[None]]] = [
                *(partial(self._send, post) for post in self.writes if post.kind in ("comment", "unlabel")),
                *(partial(self._update_cards, saved) for saved in self.stale),
                *([] if self.is_set_aside else [self._set_labels]),
                *(partial(self._send, post) for post in self.writes if post.kind == "close" and not self.active),
            ]
            again_at = await self._each(parts)
        await self.engine.db.write(threads.finish_update, self.thread, again_at)

    async def _each(self, parts: list[Callable[[], Awaitable[None]]]) -> datetime | None:
        """Do each part that can be done now, and return when to try the others again."""
        again_at: list[datetime] = []
        outage: Unavailable | None = None
        for part in parts:
            try:
                await part()
            except RetryInOrder as later:
                again_at.append(later.until)
            except Ambiguous as error:
                outage = error
            except Rejected as error:
                if error.gone and await issues.find(self._api, self.thread.issue) is None:
                    await self._give_up()
                    return None
                log.warning("the issue refuses a change", cause=str(error))
                again_at.append(self.engine.now() + _AFTER_A_REFUSAL)
        if outage:
            raise outage
        return min(again_at, default=None)

    async def _give_up(self) -> None:
        await self.engine.db.write(threads.remove_posts, [*(post.name for post in self.writes), *self.cards])
        for run in self.active:
            if not run.finished:
                await self.engine.apply(run.id, Cancel(ISSUE_GONE))

    async def _send(self, post: Post) -> None:
        if post.kind == "unlabel":
            await issues.remove_label(self._api, self.thread.issue, post.content)
        elif post.kind == "close":
            # It may have been queued by a run that a later one replaced.
            await issues.close(self._api, self.thread.issue, "completed" if self.has_completed else post.content)
        elif not await self._posted_earlier(post):
            await self._post(post, post.content)
        await self.engine.db.write(threads.remove_posts, [post.name])

    async def _update_cards(self, saved: Saved) -> None:
        run = saved.run
        names = [signatures.card_name(run.id_of(ask)) for ask in run.asks]
        for ask, name in zip(run.asks, names, strict=True):
            post = self.cards.get(name) or Post(name, "card")
            if post.content != _FINAL or ask is progress.shown_on(run):  # format 1 let the latest card be final
                await self._update_card(run, ask, post)

        def finish(conn: Connection) -> None:
            runs.mark_cards_current(conn, saved)
            if run.finished and dispatch.next_due(run, self.engine.now()) is None:
                threads.remove_posts(conn, names)

        await self.engine.db.write(finish)

    async def _update_card(self, run: Run, ask: Ask, post: Post) -> None:
        engine, ask_id = self.engine, run.id_of(ask)
        if ask.card is None and (earlier := await self._posted_earlier(post)):
            run, ask = await self._tell(run, ask, CardShown(ask_id, _card_of(earlier)))
        if ask.card is None and ask.artifact:
            return  # it ended before anyone was shown it
        if ask.approval.approvers and not (ask.survey or ask.artifact):
            run, ask = await self._tell(
                run, ask, ApproversLookedUp(ask_id, await access.look_up_approvers(self._api, ask.approval))
            )

        digests = [shown.text.digest for shown in ask.shown]
        texts = await engine.db.read(runs.load_excerpts, run.id, digests, cards.ROOM) if digests else {}
        links = engine.saver.links(replace(self.repo, full_name=await self._api.name()))
        warnings = [] if ask.artifact else await notifier.warnings(engine, self._api, run, ask)
        try:
            body, is_final = cards.card(run, ask, texts, links, warnings), cards.is_final(run, ask)
        except Exception as error:
            await engine.db.write(set_aside.note_not_rendered, run.id, "card", error, engine.now())
            if ask.card is None:  # nobody can answer what they were not shown
                await engine.apply(run.id, CardRefused(ask_id, notices.CARD_NOT_RENDERED))
            if ask.card is None or not ask.artifact:
                return
            body, is_final = notices.ENDED_CARD_NOT_RENDERED, False
        digest = digest_of(body.encode())
        drawn = Post(post.name, "card", _FINAL if is_final else digest)
        if ask.card is None:
            await self._post_card(run, ask, drawn, body)
        elif post.content != drawn.content:
            signed = self._signed(post, body)
            if post.content != digest and not await issues.edit_comment(self._api, ask.card.comment_id, signed):
                await engine.db.write(self._queue_in_place_of_card, run, ask, links)
            try:
                await self._remember(drawn)
            except LeaseLost:
                await engine.db.write(self._schedule_card_again, run, post)
                raise

    def _queue_in_place_of_card(self, conn: Connection, run: Run, ask: Ask, links: Links) -> None:
        """The card has been deleted, so post the reply and the ending that only it would have shown, each once."""
        posts = []
        if ask.card_replies_to:
            posts.append(Post(signatures.reply_name(ask.card_replies_to), "comment", replies.for_deleted_card(ask)))
        if ask is progress.shown_on(run) and run.ending == "completed":
            body = notices.with_link(outcomes.where_it_stands(run, links), run, links)
            posts.append(Post(f"notice:{run.id_of(ask)}:ended", "comment", body))
        if new := [post for post in posts if deliveries.add_receipt(conn, post.name)]:
            threads.add_writes(conn, self.thread.key, *new)
            threads.schedule_update(conn, self.repo.id, self.thread.issue, self.engine.now())

    async def _post_card(self, run: Run, ask: Ask, post: Post, body: str) -> None:
        try:
            await self._tell(run, ask, CardShown(run.id_of(ask), _card_of(await self._post(post, body))))
        except Rejected as error:
            if error.gone:
                raise
            await self.engine.apply(run.id, CardRefused(run.id_of(ask), notices.card_refused(str(error))))

    async def _tell(self, run: Run, ask: Ask, event: CardShown | ApproversLookedUp) -> tuple[Run, Ask]:
        run = (await self.engine.apply(run.id, event)).run
        return run, next(same for same in run.asks if same.number == ask.number)

    async def _post(self, post: Post, body: str) -> Comment:
        """Save the attempt first, so that after a lost response the next try looks for the comment before posting."""
        now = self.engine.now()
        await self._remember(replace(post, tried_at=now))
        try:
            send_by = now + self.engine.options.read_lag / 2
            return await issues.add_comment(self._api, self.thread.issue, self._signed(post, body), send_by)
        except GitHubError as error:
            if not isinstance(error, Ambiguous):
                await self._remember(replace(post, tried_at=None))
            raise

    async def _posted_earlier(self, post: Post) -> Comment | None:
        def listed(_author: str, since: datetime) -> Awaitable[list[Comment]]:
            return issues.comments(self._api, self.thread.issue, since=since)

        return await find_created(self.engine, post.name, post.tried_at, listed) if post.tried_at else None

    async def _remember(self, post: Post) -> None:
        def save(conn: Connection) -> None:
            leases.require(conn, self.lease)
            threads.save_post(conn, self.thread.key, post)

        await self.engine.db.write(save)

    async def _set_labels(self) -> None:
        doubted = [post for post in self.writes if post.kind in ("relabel", "reassign")]
        await labels.update(self.engine, self._api, self.lease, self.thread, self.active, doubted)
        if doubted:
            await self.engine.db.write(threads.remove_posts, [post.name for post in doubted])

    def _schedule_card_again(self, conn: Connection, run: Run, post: Post) -> None:
        """This worker stalled, and may have overwritten a newer card from the worker that took over."""
        threads.remove_posts(conn, [post.name])
        runs.mark_cards_stale(conn, run.id)
        threads.schedule_update(conn, self.repo.id, self.thread.issue, self.engine.now())

    def _signed(self, post: Post, body: str) -> str:
        return signatures.sign(post.name, body, self.engine.options.record_key)


def _card_of(comment: Comment) -> Card:
    return Card(comment_id=comment.id, created_at=comment.created_at)
