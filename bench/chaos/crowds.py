"""Many runs are approved at once for one environment. They must deploy one at a time, and in the order of their age."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from itertools import pairwise

from bench.chaos.audit import Breach, Findings
from bench.chaos.orderings import Ordering, Records
from bench.chaos.people import Thread
from bench.chaos.scenarios import SCRIPTED_WORKFLOW
from nax_app.sandbox import Repo, WorkflowRun

_DECISIONS_EACH, _FEWEST, _MOST = 10, 3, 20
_GATE = "ship-live"  # the step that the App adds
_FILES = {
    ".github/nax.yml": "environments: {live: {}}",
    ".github/nax-flows/crowd/flow.yml": f"""\
steps:
  - id: ship
    type: workflow
    workflow: {SCRIPTED_WORKFLOW}
    environment: live
    inputs: {{run: "${{run.id}}", issue: "${{run.issue}}", gate: {_GATE}}}
""",
}


class Crowd(Ordering):
    """The first job lasts until every approval is answered, so each run that is newer than it must deploy too."""

    def __init__(self, repo: Repo, server_url: str, patience: float, size: int) -> None:
        super().__init__(repo, server_url, patience)
        self._size, self._overlaps = size, 0
        repo.push(_FILES)

    @property
    def jobs(self) -> list[WorkflowRun]:
        return [job for job in self.repo.workflow_runs if job.inputs.get("gate") == _GATE]

    async def _play(self) -> None:
        for _ in range(self._size):
            await self._start_by_job({"flow": "crowd"})
        await self._for_all(lambda thread: thread.read_card(0))
        approvals = {thread: await self._approve(thread) for thread in self.threads}
        await self._for_all(lambda thread: thread.until_answered(approvals[thread]))
        while not self._have_ended():
            await self._for_all(lambda thread: thread.until(lambda: bool(self._at_work()) or self._have_ended()))
            self._overlaps += len(self._at_work()) > 1
            for job in self._at_work():
                job.finish()

    async def _for_all(self, wait: Callable[[Thread], Awaitable[None]]) -> None:
        """Each issue is watched all the time, because a dispatch in doubt on any of them holds up the rest."""
        await asyncio.gather(*(wait(thread) for thread in self.threads))

    def _at_work(self) -> list[WorkflowRun]:
        return [job for job in self.jobs if job.status != "completed"]

    def _have_ended(self) -> bool:
        return all(thread.issue.state == "closed" for thread in self.threads)

    def _audit(self, records: Records) -> Findings:
        by_age = [thread.issue.number for thread in self.threads]
        deployed = [int(job.inputs["issue"]) for job in self.jobs]
        if self._overlaps:
            yield Breach.OVERLAP, f"{self._overlaps} times, two jobs were at work"
        for before, after in pairwise(deployed):
            if by_age.index(after) <= by_age.index(before):
                yield Breach.TWICE if after == before else Breach.OLDER, f"#{after} deployed after #{before}"
        first = by_age.index(deployed[0]) if deployed else 0
        for place, number in enumerate(by_age):
            statuses, wanted = [run["status"] for run in records[number]], "cancelled" if place < first else "completed"
            if statuses != [wanted]:
                yield Breach.HANGING, f"the runs of #{number} are {statuses}, not {wanted}"


def draw(decisions: int, repos: list[Repo], dice: random.Random, server_url: str, patience: float) -> list[Crowd]:
    size = min(max(decisions // _DECISIONS_EACH, _FEWEST), _MOST)
    return [Crowd(dice.choice(repos), server_url, patience, size)]
