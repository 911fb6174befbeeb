"""Gates in the jobs of a workflow. Whatever goes wrong, each approval must let exactly one attempt through."""

import asyncio
import itertools
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar

from bench.chaos.audit import STATE_BRANCH, Breach, Findings, is_approved_in
from bench.chaos.orderings import APPROVER, OBJECTOR, STARTER, JobRefused, Ordering, Records
from bench.chaos.people import Thread
from bench.chaos.runners import Runners
from bench.chaos.scenarios import SCRIPTED_WORKFLOW
from nax_app.sandbox import Fault, Job, Repo, RerunRefused, WorkflowRun

_DECISIONS_EACH = 7


class GatedWorkflow(Ordering):
    """A build, and the gated jobs that need it. Its runner plays every attempt until the round ends."""

    endings: ClassVar[dict[str, list[str]]] = {"deploy": ["completed"]}  # by job, how each of its asks must end

    def __init__(self, repo: Repo, server_url: str, patience: float, runners: Runners) -> None:
        super().__init__(repo, server_url, patience)
        self._runners = runners
        self._threads: dict[str, Thread] = {}  # by job, where its gate last asked
        self._first_asks: dict[str, str] = {}
        self._reruns: Counter[str] = Counter()
        self._early: list[str] = []
        self.passed: Counter[str] = Counter()

    async def _start(self) -> None:
        """Returns when every gate has asked, and its card has been read."""
        self._run = run = self.repo.run_workflow(SCRIPTED_WORKFLOW, by=STARTER, event="push")
        build = run.add_job("build")
        for name in self.endings:
            run.add_job(name, needs=["build"])
        build.finish()
        self._runners.watch(run, self._queue_jobs)
        self._queue_jobs(run)
        await self._until_the_attempt_ends()
        await asyncio.gather(*(thread.read_card(0) for thread in self.threads))

    def _queue_jobs(self, run: WorkflowRun) -> None:
        for job in run.jobs:
            if job.is_ready:
                if run.triggering_actor.type == "Bot":
                    self._reruns[job.name] += 1
                    self._require_the_record(self._first_asks[job.name], f"{job.name} was re-run")
                self._runners.play(self._play_job(job))

    async def _play_job(self, job: Job) -> None:
        await asyncio.sleep(0.2)
        job.start()
        # Without a key of their own, the round's pushes to one repository would replace each other.
        request = {"name": job.name, "key": str(job.run.id), "runnerName": job.runner_name}
        while True:
            try:
                answer = await self._call_as(job, "/gates", request)
            except JobRefused:
                return
            if answer.get("passed") or not answer.get("askAgainIn"):
                break
            await asyncio.sleep(answer["askAgainIn"])
        number = int(answer["url"].rpartition("/")[2])
        if all(thread.issue.number != number for thread in self.threads):
            self._threads[job.name] = self._follow(self.repo.issues[number])
            self._first_asks.setdefault(job.name, answer["runId"])
        if answer.get("passed"):
            self.passed[job.name] += 1
            self._require_the_record(answer["runId"], f"{job.name} passed")
        job.finish("success" if answer.get("passed") else "failure")

    def _require_the_record(self, run_id: str, what: str) -> None:
        if not is_approved_in(self.repo, self.repo.head(STATE_BRANCH), run_id):
            self._early.append(what)

    async def _until_the_attempt_ends(self) -> None:
        async with asyncio.timeout(self._patience):
            while self._run.status != "completed":  # noqa: ASYNC110  the sandbox has no event for it
                await asyncio.sleep(0.1)
        if self._refusals:
            raise JobRefused

    async def _until_passed(self, name: str) -> None:
        await self._threads[name].until(lambda: self.passed[name] > 0)

    def _audit(self, records: Records) -> Findings:
        yield from ((Breach.EARLY, f"{what} before its approval was committed") for what in self._early)
        for name, endings in self.endings.items():
            approvals, passes, reruns = endings.count("completed"), self.passed[name], self._reruns[name]
            if passes < approvals:
                yield Breach.LOST, f"no attempt of {name} passed"
            if passes > approvals:
                yield Breach.PASSED_AGAIN, f"{passes} attempts of {name} passed on {approvals} approvals"
            if reruns > approvals:
                yield Breach.TWICE, f"the App re-ran {name} {reruns} times for {approvals} approvals"
        statuses = sorted(run["status"] for thread in self.threads for run in records[thread.issue.number])
        if statuses != sorted(itertools.chain(*self.endings.values())):
            yield Breach.HANGING, f"its runs are {statuses}"
        if not self._run.job("build").is_carried_over and self._run.attempt > 1:
            yield Breach.TWICE, "the build ran again"


class UnclearRerun(GatedWorkflow):
    """The webhook of the approval is lost. GitHub then re-runs the job, but answers with a 5xx."""

    async def _play(self) -> None:
        await self._start()
        self._github.fail("POST", f"/jobs/{self._run.job('deploy').id}/rerun$", Fault.ERROR_AFTER)
        self._comment_without_webhook(self._threads["deploy"], "/nax approve", APPROVER)
        await self._until_passed("deploy")


class RerunDuringApproval(GatedWorkflow):
    """A person re-runs the job just before the App's own request to do so arrives."""

    async def _play(self) -> None:
        await self._start()
        job = self._run.job("deploy")

        def rerun() -> None:
            with suppress(RerunRefused):
                self._run.rerun(STARTER, job=job)

        self._github.before("POST", f"/jobs/{job.id}/rerun$", rerun)
        self._threads["deploy"].issue.comment("/nax approve", by=APPROVER)
        await self._until_passed("deploy")


class ThreeStacks(GatedWorkflow):
    """Three jobs of one Actions run are answered together, and one of them is stopped."""

    endings: ClassVar = {"network": ["completed"], "database": ["stopped"], "web": ["completed"]}

    async def _play(self) -> None:
        await self._start()
        self._threads["database"].issue.comment("/nax stop", by=OBJECTOR)
        for name in ("network", "web"):
            self._threads[name].issue.comment("/nax approve", by=APPROVER)
        await asyncio.gather(self._until_passed("network"), self._until_passed("web"))


class RerunBeforeAndAfter(GatedWorkflow):
    """A person re-runs the job while it waits, and again after it has passed. The second ask is stopped."""

    endings: ClassVar = {"deploy": ["completed", "stopped"]}

    async def _play(self) -> None:
        await self._start()
        await self._rerun_by_hand()
        self._threads["deploy"].issue.comment("/nax approve", by=APPROVER)
        await self._until_passed("deploy")
        await self._rerun_by_hand()
        if self.passed["deploy"] == 1:
            await self._threads["deploy"].read_card(0)
            self._threads["deploy"].issue.comment("/nax stop", by=OBJECTOR)

    async def _rerun_by_hand(self) -> None:
        self._run.rerun(STARTER, job=self._run.job("deploy"))
        await self._until_the_attempt_ends()


# The quickest come first, because a short round plays only the first few.
_WORKFLOWS = (UnclearRerun, RerunDuringApproval, ThreeStacks, RerunBeforeAndAfter)


def draw(
    decisions: int, repos: list[Repo], dice: random.Random, server_url: str, patience: float, runners: Runners
) -> Iterator[GatedWorkflow]:
    for kind in itertools.islice(itertools.cycle(_WORKFLOWS), decisions // _DECISIONS_EACH):
        yield kind(dice.choice(repos), server_url, patience, runners)
