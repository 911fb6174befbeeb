"""Lists runs and asks for a signed-in person, and takes their answers. Runs that they cannot read are hidden."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from nax_app.core import commands
from nax_app.core.excerpts import Excerpt
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import repeats
from nax_app.core.rules.events import Answer, Override, Respond, Retry, Sender, UserEvent, event_for
from nax_app.core.rules.machine import Decision
from nax_app.core.rules.policy import Viewer
from nax_app.core.state.run import Run, run_id_in
from nax_app.core.state.values import Role, Via
from nax_app.core.state.visits import Ask, Job, Wait
from nax_app.engine.context import Engine, RetryOutOfOrder
from nax_app.engine.requests import start, submit
from nax_app.engine.requests.accounts import Account, Accounts
from nax_app.engine.requests.lookup_limits import LookupLimiter
from nax_app.github.errors import Unavailable
from nax_app.store import asks, database, notifications, repos, retention, runs, search, set_aside
from nax_app.store.repos import Repo
from nax_app.store.set_aside import UnreadableRun
from nax_app.text import api_models as api
from nax_app.text import replies, views
from nax_app.text.markdown import plain_text
from nax_app.text.views import RunView

BADGE_LIMIT = 100


class NotFound(Exception):
    pass


class UnknownRepository(NotFound):
    pass


class RunPruned(NotFound):
    def __init__(self, record_url: str) -> None:
        self.record_url = record_url


class NotRendered(Exception):
    pass


@dataclass(frozen=True)
class Inbox:
    """One person's inbox. The methods that change a run raise the core's refusals."""

    engine: Engine
    accounts: Accounts
    account: Account
    via: Via

    async def steps(self, wanted: api.StepFilter, count_to: int | None = None) -> api.StepList:
        """List steps with their total. Counting stops at `count_to`, so the cost does not grow with the total."""
        with database.access(for_display=True):  # also when a form that was posted is shown again
            viewer = await self.accounts.viewer(self.account)
            page, left_out = await self.engine.db.read(self._page, viewer, wanted, count_to)
        await self._note_not_rendered(left_out)
        return page

    async def find_runs(self, wanted: api.RunFilter) -> api.RunList:
        page, left_out = await self.engine.db.read(self._page_of_runs, await self.accounts.viewer(self.account), wanted)
        await self._note_not_rendered(left_out)
        return page

    async def repositories(self) -> list[str]:
        with database.access(for_display=True):
            viewer = await self.accounts.viewer(self.account)
            return sorted((await self.engine.db.read(repos.names, viewer.roles)).values(), key=str.lower)

    async def waiting_count(self) -> int:
        """Counts no further than `BADGE_LIMIT`."""
        with database.access(for_display=True):
            viewer, wanted = await self.accounts.viewer(self.account), api.StepFilter(actionable=True)
            return await self.engine.db.read(asks.count, viewer, wanted, self.engine.now(), BADGE_LIMIT)

    async def step(self, step_id: str) -> api.HumanStep:
        run, repo, viewer = await self._readable(run_id_in(step_id))
        ask = _ask(run, step_id)
        view = await self.engine.db.read(self._view, run, repo, viewer, self._rooms([ask]))
        async with self.rendering(run.id):
            return view.step(ask)

    @asynccontextmanager
    async def rendering(self, run_id: str) -> AsyncIterator[None]:
        """Note any error inside for the operator, and raise `NotRendered` in its place."""
        try:
            yield
        except Exception as error:
            await self.engine.db.write(set_aside.note_not_rendered, run_id, "page", error, self.engine.now())
            raise NotRendered from error

    async def text(self, run_id: str, digest: str) -> str:
        """Return the whole of a result or an attachment."""
        run, _, _ = await self._readable(run_id)
        if all(text.digest != digest for text in run.texts):
            raise NotFound
        return (await self.engine.db.read(runs.load_texts, run.id, [digest]))[digest]

    async def run(self, run_id: str, *, until: str | None = None, most: int | None = None) -> api.RunDetail:
        """The timeline ends with the visit whose id is `until`, and holds at most `most` visits."""
        run, repo, viewer = await self._readable(run_id)
        last = run.visit(until) if until else run.current_visit
        if until and not last:
            raise NotFound
        end = last.number if last else 0
        visits = run.visits[max(end - most, 0) if most else 0 : end]
        view = await self.engine.db.read(self._view, run, repo, viewer, self._rooms(visits))
        async with self.rendering(run.id):
            detail = view.detail(visits)
        detail.unsent_notifications = [
            api.UnsentNotification(
                channel=one.channel, type=one.occasion, tries=one.tries, error=one.error, next_try_at=one.due_at
            )
            for one in await self.engine.db.read(notifications.of_run, run_id)
            if one.error
        ]
        return detail

    async def respond(self, step_id: str, given: api.StepResponse) -> api.Accepted:
        run, repo, viewer = await self._readable(run_id_in(step_id), fresh=True)
        _ask(run, step_id)
        event = _answer(given, self._sender(), step_id)
        decision = await self._submit(run, repo, viewer, event)
        self._raise_if_refused(decision, event)
        said = replies.for_decision(decision, self.engine.saver.links(repo)) or ""
        return api.Accepted(id=step_id, status=views.status_of(_ask(decision.run, step_id)), message=plain_text(said))

    async def start(self, request: api.PersonsStart) -> api.RunDetail:
        repo = await self.engine.db.read(repos.named, request.repository)
        viewer = await self.accounts.viewer_in(self.account, repo, fresh=True) if repo else None
        if repo is None or viewer is None:
            raise UnknownRepository
        if viewer.roles[repo.id] < Role.WRITE:  # so that a stranger uses none of the installation's requests
            raise Refusal(Reason.NO_ACCESS, permission="write")
        return await self.run(await start.from_person(self.engine, repo, self._sender(), request))

    async def stop(self, run_id: str, reason: str | None) -> api.RunDetail:
        return await self._submit_for_run(run_id, Respond(self._sender(), Answer("stop", note=reason)))

    async def retry(self, run_id: str, failure_id: str | None) -> api.RunDetail:
        return await self._submit_for_run(run_id, Retry(self._sender(), failure_id))

    async def override(self, run_id: str, reason: str) -> api.RunDetail:
        return await self._submit_for_run(run_id, Override(self._sender(), reason))

    async def _submit_for_run(self, run_id: str, event: UserEvent) -> api.RunDetail:
        self._raise_if_refused(await self._submit(*await self._readable(run_id, fresh=True), event), event)
        return await self.run(run_id)

    def _raise_if_refused(self, decision: Decision, event: UserEvent) -> None:
        """On a page, a double click counts as one. The API lets only a second approval pass, and says so."""
        if not (refusal := decision.refusal):
            return
        if self.via == "inbox":
            is_harmless = repeats.is_repeat(decision.run, event, refusal)
        else:
            is_harmless = refusal.reason == Reason.ALREADY_VOTED
        if not is_harmless:
            raise refusal

    async def _submit(self, run: Run, repo: Repo, viewer: Viewer, event: UserEvent) -> Decision:
        # On a public repository anyone can read the run, so their lookups count against the hourly limit.
        is_stranger = viewer.roles[repo.id] < Role.WRITE and not viewer.teams
        limiter = LookupLimiter(self.engine, repo, viewer.person, looks_like_insider=False) if is_stranger else None
        try:
            return await submit.submit(self.engine, repo, run.id, event, caller_waits=True, limiter=limiter)
        except RetryOutOfOrder as retry:
            raise Unavailable("Too many people without access have tried this hour", retry.until) from None

    def _rooms(self, visits: Sequence[Ask | Job | Wait]) -> views.Rooms:
        return views.rooms_in_the_api(visits) if self.via == "api" else views.rooms_on_a_page(visits)

    def _sender(self) -> Sender:
        return Sender(self.account.person, self.via, self.engine.now())

    async def _readable(self, run_id: str, *, fresh: bool = False) -> tuple[Run, Repo, Viewer]:
        try:
            found = await self.engine.db.read(runs.with_repos, [run_id]) if run_id.isprintable() else {}
        except UnreadableRun as bad:
            if await self.accounts.viewer_in(self.account, await self.engine.db.read(repos.get, bad.repo_id)):
                raise
            raise NotFound from None
        if run_id in found:
            run, repo = found[run_id]
            if viewer := await self.accounts.viewer_in(self.account, repo, fresh=fresh):
                return run, repo, viewer
        pruned = await self.engine.db.read(retention.find, run_id) if run_id.isprintable() else None
        if pruned and await self.accounts.viewer_in(self.account, pruned.repo, fresh=fresh):
            raise RunPruned(self.engine.saver.links(pruned.repo).record_folder(run_id, pruned.branch))
        raise NotFound

    def _page(
        self, conn: Connection, viewer: Viewer, wanted: api.StepFilter, count_to: int | None
    ) -> tuple[api.StepList, dict[str, Exception]]:
        """Also return, by run, the errors of the steps that could not be rendered."""
        now = self.engine.now()
        step_ids = asks.page(conn, viewer, wanted, now)
        found = runs.with_repos(conn, [run_id_in(step_id) for step_id in step_ids])
        steps, left_out = [], {}
        for step_id in step_ids:
            if run_id_in(step_id) not in found:  # pruned between the two queries
                continue
            run, repo = found[run_id_in(step_id)]
            try:
                ask = _ask(run, step_id)
                steps.append(self._view(conn, run, repo, viewer, views.room_in_a_list(ask)).step(ask))
            except SQLAlchemyError:
                raise
            except Exception as error:
                left_out[run.id] = error
        if not wanted.wants_total:
            return api.StepList(data=steps, meta=None), left_out
        total = asks.count(conn, viewer, wanted, now, count_to)
        return api.StepList(
            data=steps, meta=api.Meta(limit=wanted.page_size, offset=wanted.offset or 0, total=total)
        ), left_out

    def _page_of_runs(
        self, conn: Connection, viewer: Viewer, wanted: api.RunFilter
    ) -> tuple[api.RunList, dict[str, Exception]]:
        run_ids = search.page(conn, repos.names(conn, viewer.roles), wanted)
        found = runs.with_repos(conn, run_ids[: wanted.limit])
        listed, left_out = [], {}
        for run, repo in (found[run_id] for run_id in run_ids if run_id in found):
            try:
                listed.append(self._view(conn, run, repo, viewer, {}).listed())
            except Exception as error:
                left_out[run.id] = error
        meta = api.RunListMeta(limit=wanted.limit, offset=wanted.offset, has_more=len(run_ids) > wanted.limit)
        return api.RunList(data=listed, meta=meta), left_out

    async def _note_not_rendered(self, errors: dict[str, Exception]) -> None:
        for run_id, error in errors.items():
            await self.engine.db.write(set_aside.note_not_rendered, run_id, "inbox", error, self.engine.now())

    def _view(self, conn: Connection, run: Run, repo: Repo, viewer: Viewer, rooms: views.Rooms) -> RunView:
        visits = (visit for visit in run.visits if visit.number in rooms)
        wanted: dict[str, int] = {}
        for visit in visits:
            for text in views.texts_of(visit):
                wanted[text.digest] = max(wanted.get(text.digest, 0), rooms[visit.number])
        loaded: dict[str, Excerpt] = {}
        for room in set(wanted.values()):
            loaded |= runs.load_excerpts(conn, run.id, (digest for digest in wanted if wanted[digest] == room), room)
        links = self.engine.saver.links(repo)
        return RunView(run, repo.full_name, links, viewer, loaded, rooms, self.engine.now(), repo.active)


def _answer(given: api.StepResponse, sender: Sender, step_id: str) -> Respond:
    if given.action:
        return Respond(sender, Answer(given.action, given.value, given.comment), step_id)
    command = commands.parse_reply(given.reply or "")
    if isinstance(command, Refusal) or not isinstance(event := event_for(command, sender, step_id), Respond):
        raise Refusal(Reason.INVALID_ACTION)
    return event


def _ask(run: Run, step_id: str) -> Ask:
    ask = run.visit(step_id)
    if not isinstance(ask, Ask):
        raise NotFound
    return ask
