"""Flows that wait, try again and roll back by themselves. Faults must neither add an attempt nor lose one."""

import itertools
import random
from collections.abc import Iterator
from datetime import timedelta
from typing import ClassVar

from bench.chaos.audit import Breach, Findings
from bench.chaos.orderings import STARTER, Ordering, Records
from bench.chaos.scenarios import SCRIPTED_PREFIX
from nax_app.sandbox import Fault, Repo, WorkflowRun

_DECISIONS_EACH = 7
_WAIT, _ATTEMPTS = timedelta(seconds=10), 2

_WORKFLOW = """\
on:
  workflow_dispatch:
    inputs: {run: {}, issue: {}, gate: {}, step: {}}
jobs: {work: {runs-on: ubuntu-latest, steps: [{run: "true"}]}}
"""


def _flow(workflow: str) -> str:
    inputs = 'run: "${run.id}", issue: "${run.issue}", gate: gate'
    return f"""\
steps:
  - {{id: gate, type: human}}
  - {{id: bake, type: wait, for: {_WAIT.seconds}s}}
  - id: deploy
    type: workflow
    workflow: {workflow}
    inputs: {{{inputs}, step: deploy}}
    attempts: {_ATTEMPTS}
    onFailure: rollback
    next: end
  - {{id: rollback, type: workflow, workflow: {workflow}, inputs: {{{inputs}, step: rollback}}, next: stop}}
"""


class FailingDeploy(Ordering):
    """An approval, a wait, and a deploy with two attempts and a rollback. No step has a ticket to catch a duplicate."""

    jobs: ClassVar[list[tuple[str, str]]]  # each step that must run, and how its job ends
    ending: ClassVar[str]

    def __init__(self, repo: Repo, server_url: str, patience: float, number: int) -> None:
        super().__init__(repo, server_url, patience)
        # With a workflow of its own, a fault that is meant for this run's dispatch cannot hit another's.
        self._name = f"{SCRIPTED_PREFIX}-{number}"
        self._workflow = f"{self._name}.yml"
        flow = _flow(self._workflow)
        repo.push({f".github/nax-flows/{self._name}/flow.yml": flow, f".github/workflows/{self._workflow}": _WORKFLOW})

    async def _play(self) -> None:
        thread = self._follow(self.repo.open_issue(type(self).__name__, by=STARTER))
        thread.issue.comment(f"/nax run {self._name}", by=STARTER)
        self._approval = await self._approve(thread)
        for number, (_, conclusion) in enumerate(self.jobs):
            (await self._deploy(thread, attempt=number)).finish(conclusion)

    def audit(self, records: Records) -> Findings:
        """A wrong dispatch is named even if it then kept the people waiting."""
        if self.threads and (sent := self._deploys(self.threads[0])):
            yield from self._of_dispatches(sent)
        yield from super().audit(records)

    def _of_dispatches(self, sent: list[WorkflowRun]) -> Findings:
        if (waited := sent[0].created_at - self._approval.created_at) < _WAIT:
            yield Breach.WAIT_CUT_SHORT, f"the deploy began {waited.seconds} s after the approval"
        steps, wanted = [job.inputs["step"] for job in sent], [step for step, _ in self.jobs]
        if steps != wanted[: len(steps)]:
            yield Breach.WRONG_ATTEMPT, f"the App started {steps}, not {wanted}"

    def _audit(self, records: Records) -> Findings:
        statuses = [run["status"] for run in records[self.threads[0].issue.number]]
        if statuses != [self.ending]:
            yield Breach.HANGING, f"its runs are {statuses}, not {self.ending}"


class RolledBack(FailingDeploy):
    """Both attempts fail."""

    jobs: ClassVar = [("deploy", "failure"), ("deploy", "failure"), ("rollback", "success")]
    ending = "stopped"


class DeployInDoubt(FailingDeploy):
    """GitHub answers the dispatch with a 5xx. Neither `attempts` nor `onFailure` may act on that."""

    jobs: ClassVar = [("deploy", "success")]
    ending = "completed"

    async def _play(self) -> None:
        self._github.fail("POST", f"/{self._workflow}/dispatches$", Fault.ERROR_BEFORE)
        await super()._play()

    def _of_dispatches(self, sent: list[WorkflowRun]) -> Findings:
        yield from super()._of_dispatches(sent)
        if not self.threads[0].retried:
            yield Breach.WRONG_ATTEMPT, "a dispatch in doubt was followed by another, and nobody had asked for it"


class SecondAttempt(FailingDeploy):
    """The second attempt succeeds, so nothing is rolled back."""

    jobs: ClassVar = [("deploy", "failure"), ("deploy", "success")]
    ending = "completed"


def draw(
    decisions: int, repos: list[Repo], dice: random.Random, server_url: str, patience: float
) -> Iterator[FailingDeploy]:
    kinds = itertools.cycle((RolledBack, DeployInDoubt, SecondAttempt))
    for number in range(decisions // _DECISIONS_EACH):
        yield next(kinds)(dice.choice(repos), server_url, patience, number)
