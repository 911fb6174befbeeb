"""Saves a decision: the run, its due times and the notices that it causes, in the caller's transaction."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from nax_app.core.rules import announcements, dispatch, handles, timers
from nax_app.core.rules.events import CheckLater, Event, Facts, SeenDeployment, SeenRun, Sending
from nax_app.core.rules.machine import Decision, decide
from nax_app.core.state.run import Run
from nax_app.store import asks, check_runs, dispatches, locks, notifications, repos, runs, search, set_aside, threads
from nax_app.store.notifications import Outgoing
from nax_app.store.repos import Repo
from nax_app.store.runs import thread_key_of
from nax_app.store.tables import thread_key
from nax_app.store.threads import Post
from nax_app.text import cards, notices
from nax_app.text.links import Links
from nax_app.text.notifications import AboutIssue, notification_for

# The issue waits this long for a commit and a dispatch, so that one edit of the card can link to both.
_CARD_WAITS = timedelta(seconds=2)
_WHILE_SET_ASIDE = timedelta(seconds=30)


class UnknownRun(Exception):
    pass


@dataclass(frozen=True)
class RunSaver:
    github_url: str
    public_url: str
    read_lag: timedelta

    def links(self, repo: Repo) -> Links:
        return Links(f"{self.github_url}/{repo.full_name}", self.public_url)

    def apply(
        self, conn: Connection, run_id: str, event: Event, now: datetime, texts: Mapping[str, str] | None = None
    ) -> Decision:
        saved = runs.find(conn, run_id, lock=True)
        if saved is None:
            raise UnknownRun(run_id)
        decision = decide(saved.run, event, Facts(), now)
        self.save(conn, decision, saved.version, now, texts)
        return decision

    def apply_before_sending(
        self, conn: Connection, run: Run, event: Sending | SeenRun | SeenDeployment, now: datetime
    ) -> bool:
        """Apply an event that may start a job, with what other runs are doing. Return whether to start the job."""
        try:
            with_same_key = runs.with_same_key(conn, run)
        except set_aside.UnreadableRun as bad:  # it may be a newer release, or still at work
            if not bad.is_noted:
                raise
            self.apply(conn, run.id, CheckLater(event.ticket, now + _WHILE_SET_ASIDE), now)
            return False
        environment = locks.facts_before_sending(conn, run, now)
        decision = self.apply(conn, run.id, replace(event, with_same_key=with_same_key, environment=environment), now)
        assert decision.before
        return decision.run.jobs[-1].sends > decision.before.jobs[-1].sends

    def save(
        self,
        conn: Connection,
        decision: Decision,
        version: int | None,
        now: datetime,
        texts: Mapping[str, str] | None = None,
    ) -> None:
        """Raises `Conflict` if the run is no longer at `version`."""
        run, before = decision.run, decision.before
        if not decision.changed:
            return
        if version is None:
            self.join_issue(conn, run, now)
        runs.save(conn, run, version, dispatch.next_due(run, now), self.timer_due(run))
        if any(entry.what == "job-ended" for entry in decision.entries):
            texts = {**(texts or {}), **run.causes}
        if texts:
            kept = {text.digest for text in run.texts}
            runs.add_texts(conn, run.id, {digest: texts[digest] for digest in kept & texts.keys()})
        dispatches.index(conn, run, before)
        locks.index(conn, run, before)
        asks.index(conn, run, before)
        search.index(conn, run, before)
        check_runs.index(conn, run, now)
        self._queue_notices(conn, decision, now)
        self._queue_link_to_card(conn, decision, now)
        self._queue_notifications(conn, decision, now)
        # A run whose steps are all skipped can end as it starts. One that is restored has been recorded.
        has_ended = (before.blocks_its_issue if before else not run.recorded) and not run.blocks_its_issue
        if run.origin.opened_issue and has_ended and not runs.handles_in(conn, thread_key_of(run)):
            reason = "completed" if run.ending == "completed" else "not_planned"
            threads.add_writes(conn, thread_key_of(run), Post(f"close:{run.id}", "close", reason))
        if before is None or decision.entries or run.recorded != before.recorded:
            self.schedule_issue_update(conn, run, now)

    def join_issue(self, conn: Connection, run: Run, now: datetime) -> None:
        """Give a run that is about to be saved its handle. If the issue has other runs, all need theirs from now on."""
        if not run.blocks_its_issue:
            return
        key = thread_key_of(run)
        repos.lock(conn, run.origin.repo_id)  # or two new runs could each miss the other
        others = runs.lock_others_on_issue(conn, run)
        taken = {run_id: handle for run_id, handle in runs.handles_in(conn, key).items() if run_id != run.id}
        publishers = runs.publishers_of(conn, run.origin.repo_id, run.origin.issue)
        taken |= {other.id: handles.handle_of(other) for other in publishers if not other.finished}
        if taken.keys() - {saved.run.id for saved in others}:  # one is set aside, or published this pull request
            handles.overlap(run, run.origin.at)
        for saved in others:
            other = saved.run.model_copy()
            if not other.handle:
                handles.assign(other, taken.values())
                taken[other.id] = handles.handle_of(other)
            if not (other.finished or run.finished):
                handles.overlap(other, run.origin.at)
                handles.overlap(run, other.origin.at)
            if other.origin.opened_issue:  # whichever run ends last closes the issue
                run.origin = run.origin.model_copy(update={"opened_issue": True})
            self.save(conn, Decision(saved.run, other), saved.version, now)
        handles.assign(run, taken.values())

    def schedule_issue_update(self, conn: Connection, run: Run, now: datetime) -> None:
        at = now + _CARD_WAITS if dispatch.is_urgent(run) else now
        threads.schedule_update(conn, run.origin.repo_id, run.origin.issue, at)

    def timer_due(self, run: Run) -> datetime | None:
        due = timers.next_due(run)
        # A timeout that moves the run on first reads the issue, where a last-second answer may not be listed yet.
        return due + self.read_lag if due and timers.moves_on(run, due) else due

    def _queue_notices(self, conn: Connection, decision: Decision, now: datetime) -> None:
        run = decision.run
        for position, entry in decision.numbered_entries:
            is_silent = run.is_waiting_without_card and entry.what not in ("job-ended", "step-failed")
            if entry.what not in notices.WORTH_A_NOTICE or is_silent:
                continue
            digests = (shown.text.digest for shown in notices.results_to_post(run, entry))
            texts = runs.load_excerpts(conn, run.id, digests, cards.ROOM)
            links = self.links(repos.get(conn, run.origin.repo_id))
            try:
                body = notices.for_entry(run, entry, texts, links)
            except Exception as error:  # the decision must be saved all the same
                set_aside.note_not_rendered(conn, run.id, "notice", error, now)
                body = notices.not_rendered(run)
            if body:
                key, body = thread_key_of(run), notices.with_link(body, run, links)
                threads.add_writes(conn, key, Post(f"notice:{run.id}:{position}", "comment", body))

    def _queue_link_to_card(self, conn: Connection, decision: Decision, now: datetime) -> None:
        """Tell the pull request that the run published about a card that has just been posted."""
        run, ask, earlier = decision.run, decision.run.open_ask, decision.before and decision.before.open_ask
        if run.published_pull and ask and ask.card and earlier and not earlier.card:
            repo_id = run.origin.repo_id
            body = notices.link_to_card(run, ask, self.links(repos.get(conn, repo_id)))
            post = Post(f"notice:{run.id_of(ask)}:link", "comment", body)
            threads.add_writes(conn, thread_key(repo_id, run.published_pull), post)
            threads.schedule_update(conn, repo_id, run.published_pull, now)

    def _queue_notifications(self, conn: Connection, decision: Decision, now: datetime) -> None:
        run = decision.run
        for position, entry in decision.numbered_entries:
            if not (listeners := announcements.listeners(run, entry)):
                continue
            repo, number = repos.get(conn, run.origin.repo_id), run.origin.issue
            issue = AboutIssue(
                repository=repo.full_name, number=number, title=run.origin.title, url=self.links(repo).issue(number)
            )
            try:
                told = notification_for(run, position, issue, self.links(repo).page(run))
            except Exception as error:
                set_aside.note_not_rendered(conn, run.id, "notification", error, now)
                continue
            for channel, target, amends in listeners:
                outgoing = Outgoing(
                    id=f"{told.id}:{channel}:{'amend' if amends else 'new'}",
                    line=f"{run.id}:{channel}",
                    channel=channel,
                    run_id=run.id,
                    repo_id=repo.id,
                    ask_id=told.step.id if told.step else None,
                    occasion=told.type,
                    amends=amends,
                    target=target.model_dump_json(),
                    content=told.model_dump_json(),
                    created_at=now,
                    due_at=now,
                )
                notifications.add(conn, outgoing)
