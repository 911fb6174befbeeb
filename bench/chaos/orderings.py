"""Orders of events in which the wrong thing could run. Each plays its own people and jobs, and says what must hold."""

import asyncio
import itertools
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from bench.chaos.audit import REFUSED_COMMIT, Breach, Findings
from bench.chaos.people import UNCLEAR_DISPATCH, Thread
from bench.chaos.runners import post_as_job
from bench.chaos.scenarios import SCRIPTED_WORKFLOW, WRITERS
from nax_app.sandbox import Fault, Job
from nax_app.sandbox.model.actions import WorkflowRun
from nax_app.sandbox.model.issues import Comment, Issue, Pull
from nax_app.sandbox.model.repos import Repo

_DECISIONS_EACH = 7
STARTER, APPROVER, OBJECTOR = WRITERS
_SECRET = "ghp_" + "a1" * 18

Records = dict[int, list[dict[str, Any]]]  # a repository's `run.json` files, by issue


class JobRefused(Exception):
    pass


class Ordering(ABC):
    def __init__(self, repo: Repo, server_url: str, patience: float) -> None:
        self.repo, self._github, self._server_url, self._patience = repo, repo.github, server_url, patience
        self.threads: list[Thread] = []
        self._is_played = False
        self._refusals: list[str] = []

    async def play(self) -> None:
        with suppress(TimeoutError, JobRefused):
            await self._play()
            self._is_played = True

    def audit(self, records: Records) -> Findings:
        yield from ((Breach.HANGING, f"the App refused a job's call: {answer}") for answer in self._refusals)
        if self._is_played:
            yield from self._audit(records)
        elif not self._refusals:
            yield Breach.HANGING, "the App kept its people waiting"

    @abstractmethod
    async def _play(self) -> None: ...

    @abstractmethod
    def _audit(self, records: Records) -> Findings: ...

    def _follow(self, issue: Issue) -> Thread:
        self.threads.append(Thread(issue, STARTER, self._patience, retries_after=UNCLEAR_DISPATCH))
        return self.threads[-1]

    def _start_by_comment(self, *, locked: bool = False) -> Thread:
        issue = self.repo.open_issue(type(self).__name__, by=STARTER)
        if locked:
            issue.lock(by=STARTER)
        issue.comment("/nax run scripted", by=STARTER)
        return self._follow(issue)

    async def _call_as(self, job: WorkflowRun | Job, path: str, request: dict[str, Any]) -> Any:
        """A refusal is kept for the audit, so that the round goes on and reports its other findings too."""
        status, answer = await post_as_job(job, self._server_url, path, request)
        if status >= 300:
            self._refusals.append(str(answer))
            job.finish("failure")
            raise JobRefused
        return answer

    async def _start_by_job(self, request: dict[str, Any], event: str = "push", ref: str = "main") -> Thread:
        job = self.repo.run_workflow(SCRIPTED_WORKFLOW, by=STARTER, event=event, ref=ref)
        async with asyncio.timeout(self._patience):
            answer = await self._call_as(job, "/runs", request)
        job.finish()
        return self._follow(self.repo.issues[answer["issue"]])

    def _deploys(self, thread: Thread, gate: str = "gate") -> list[WorkflowRun]:
        wanted = (str(thread.issue.number), gate)
        return [job for job in self.repo.workflow_runs if (job.inputs.get("issue"), job.inputs.get("gate")) == wanted]

    async def _deploy(self, thread: Thread, gate: str = "gate", attempt: int = 0) -> WorkflowRun:
        await thread.until(lambda: len(self._deploys(thread, gate)) > attempt)
        job = self._deploys(thread, gate)[attempt]
        job.start()
        return job

    async def _approve(self, thread: Thread, card: int = 0) -> Comment:
        await thread.read_card(card)
        return thread.issue.comment("/nax approve", by=APPROVER)

    def _comment_without_webhook(self, thread: Thread, body: str, by: str) -> Comment:
        self._github.webhooks.dropping = True
        comment = thread.issue.comment(body, by=by)
        self._github.webhooks.dropping = False
        return comment

    async def _let_reads_catch_up(self) -> None:
        """The App cannot know of what GitHub does not show yet."""
        await asyncio.sleep(self._github.read_lag)


def _ends(thread: Thread, records: Records, status: str) -> Findings:
    statuses = [run["status"] for run in records[thread.issue.number]]
    if statuses != [status]:
        yield Breach.HANGING, f"the runs of #{thread.issue.number} are {statuses}, not {status}"


def _saying(thread: Thread, words: str) -> list[Comment]:
    return [notice for notice in thread.from_the_app("notice:") if words in notice.body]


class LostStop(Ordering):
    """The webhook of a stop is lost, and an approval follows."""

    async def _play(self) -> None:
        thread = self._start_by_comment()
        await thread.read_card(0)
        self._comment_without_webhook(thread, "/nax stop", OBJECTOR)
        await self._let_reads_catch_up()
        thread.issue.comment("/nax approve", by=APPROVER)

    def _audit(self, records: Records) -> Findings:
        [thread] = self.threads
        if self._deploys(thread):
            yield Breach.AFTER_STOP, "the approval overtook the stop"
        yield from _ends(thread, records, "stopped")


class LockedIssue(Ordering):
    """A run is started on an issue that takes no card."""

    async def _play(self) -> None:
        self._start_by_comment(locked=True)

    def _audit(self, records: Records) -> Findings:
        return _ends(self.threads[0], records, "failed")


class TwoReleases(Ordering):
    """A newer release with the same key starts while the older one is being deployed to staging."""

    async def _play(self) -> None:
        request = {"flow": "scripted-staged", "key": f"release-{self._github.next_id()}"}
        older = await self._start_by_job(request)
        await self._approve(older)
        staging = await self._deploy(older, "staging")
        newer = await self._start_by_job(request)
        staging.finish()
        for card, gate in enumerate(("staging", "production")):
            await self._approve(newer, card)
            (await self._deploy(newer, gate)).finish()
        await older.until(lambda: older.issue.state == "closed" or len(older.from_the_app("card:")) > 1)
        if older.issue.state == "open":
            await older.until_answered(await self._approve(older, 1))

    def _audit(self, records: Records) -> Findings:
        older, newer = self.threads
        if self._deploys(older, "production"):
            yield Breach.OLDER, f"it went to production after #{newer.issue.number}"
        yield from _ends(older, records, "cancelled")
        yield from _ends(newer, records, "completed")


class PullMoves(Ordering):
    """A job on a pull request sends its plan to an issue of its own. Then comes a push, and then an approval."""

    def _change(self, pull: Pull) -> None:
        pull.push({"later.txt": "The plan did not see this."})

    async def _play(self) -> None:
        repo, git = self.repo, self.repo.git
        pull = repo.open_pull(type(self).__name__, by=STARTER)
        ref, now = f"refs/pull/{pull.number}/merge", self._github.clock.stamp()
        git.set_ref(ref, git.write_commit(git.tree_of(pull.head), [pull.base_sha, pull.head], "Merge", pull.user, now))
        request = {"flow": "scripted", "attachments": {"plan.txt": f"Made from {pull.head}."}}
        thread = await self._start_by_job(request, "pull_request", ref)
        await thread.read_card(0)
        self._change(pull)
        await self._let_reads_catch_up()
        thread.issue.comment("/nax approve", by=APPROVER)

    def _audit(self, records: Records) -> Findings:
        [thread] = self.threads
        if self._deploys(thread):
            yield Breach.OUTDATED, "the approval counted"
        yield from _ends(thread, records, "cancelled")


class PullCloses(PullMoves):
    """The same, but the pull request is closed."""

    def _change(self, pull: Pull) -> None:
        pull.close(by=STARTER)


class DoubledRetry(Ordering):
    """A failed deploy is retried twice at once. The second retry arrives late, when the deploy has failed again."""

    async def _play(self) -> None:
        thread = self._start_by_comment()
        await self._approve(thread)
        (await self._deploy(thread)).finish("failure")
        await thread.until(lambda: bool(_saying(thread, "ended with")))
        await thread.read(_saying(thread, "ended with")[0])
        thread.issue.comment("/nax retry", by=STARTER)
        again = self._comment_without_webhook(thread, "/nax retry", STARTER)
        (await self._deploy(thread, attempt=1)).finish("failure")
        await thread.until_answered(again)

    def _audit(self, records: Records) -> Findings:
        [thread] = self.threads
        if (times := len(self._deploys(thread)) - 1) > 1:
            yield Breach.TWICE, f"one failure was retried {times} times"
        yield from _ends(thread, records, "failed")


class StopComesTooLate(Ordering):
    """A run is stopped during its deploy, which succeeds just before the App's request to cancel it."""

    async def _play(self) -> None:
        thread = self._start_by_comment()
        await self._approve(thread)
        job = await self._deploy(thread)
        self._github.before("POST", f"/runs/{job.id}/cancel$", job.finish)
        thread.issue.comment("/nax stop", by=OBJECTOR)
        await thread.until(lambda: job.status == "completed")

    def _audit(self, records: Records) -> Findings:
        [thread] = self.threads
        visits = (visit for run in records[thread.issue.number] for visit in run["visits"])
        recorded = [visit.get("conclusion") for visit in visits if visit["kind"] == "job"]
        if recorded != (true := [job.conclusion for job in self._deploys(thread)]):
            yield Breach.MISRECORDED, f"the record says {recorded}, not {true}"
        yield from _ends(thread, records, "stopped")


class RefusedRecord(Ordering):
    """Three runs are approved together, and one note holds a secret that GitHub refuses to commit."""

    async def _play(self) -> None:
        self.repo.push_protection = True
        refused, *others = [self._start_by_comment() for _ in range(3)]
        await asyncio.gather(*(thread.read_card(0) for thread in self.threads))
        # While the App waits to try a commit again, the other answers come in and join it.
        self._github.fail("POST", "^/graphql$", Fault.ERROR_BEFORE, times=2)
        refused.issue.comment(f"/nax approve Use {_SECRET}", by=APPROVER)
        for thread in others:
            thread.issue.comment("/nax approve", by=APPROVER)
        await asyncio.gather(*map(self._finish, others))

    async def _finish(self, thread: Thread) -> None:
        await thread.until(lambda: bool(self._deploys(thread) or _saying(thread, REFUSED_COMMIT)))
        for job in self._deploys(thread):
            job.finish()

    def _audit(self, records: Records) -> Findings:
        refused, *others = self.threads
        if not _saying(refused, REFUSED_COMMIT):
            yield Breach.HANGING, "nobody was told of the refusal"
        for thread in others:
            if _saying(thread, REFUSED_COMMIT):
                yield Breach.SHARED_REFUSAL, f"#{thread.issue.number} failed with it"
            yield from _ends(thread, records, "completed")


# The quickest come first, because a short round plays only the first few.
_ORDERINGS: tuple[Callable[[Repo, str, float], Ordering], ...] = (
    *(LostStop, LockedIssue, PullMoves, PullCloses),
    *(StopComesTooLate, RefusedRecord, DoubledRetry, TwoReleases),
)


def draw(
    decisions: int, repos: list[Repo], dice: random.Random, server_url: str, patience: float
) -> Iterator[Ordering]:
    for kind in itertools.islice(itertools.cycle(_ORDERINGS), decisions // _DECISIONS_EACH):
        yield kind(dice.choice(repos), server_url, patience)
