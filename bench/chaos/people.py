"""Plays the people on one issue. They see only the issue, and type each command once."""

import asyncio
import re
from collections.abc import Callable

from bench.chaos.scenarios import REVIEW_LABEL, REVIEWER, Scenario
from nax_app.sandbox.model.issues import Comment
from nax_app.sandbox.model.repos import Repo

_ENDED = re.compile(r"\*\* (is complete|was stopped)\.")


class Conversation:
    def __init__(self, repo: Repo, scenario: Scenario, patience: float) -> None:
        self.scenario, self._patience = scenario, patience
        self.issue = repo.open_issue(scenario.flow, by=scenario.people[0], labels=["release"])
        if scenario.marked_by_a_person:
            self.issue.add_label(REVIEW_LABEL, by=REVIEWER)
            self.issue.assign(REVIEWER, by=REVIEWER)
        self.own_marks = self.marks
        self.replies_owed = 0
        self.retried: list[Comment] = []

    @property
    def marks(self) -> tuple[set[str], set[str]]:
        return set(self.issue.labels), set(self.issue.assignees)

    def from_the_app(self, kind: str = "") -> list[Comment]:
        return [comment for comment in self.issue.comments if comment.body.startswith(f"<!-- nax {kind}")]

    async def play(self) -> None:
        """Ends early if the App keeps them waiting for longer than their patience."""
        self.issue.comment(f"/nax run {self.scenario.flow}", by=self.scenario.people[0])
        try:
            for number, gate in enumerate(self.scenario.gates):
                await self._until(lambda number=number: len(self.from_the_app("card:")) > number)
                await self._read(self.from_the_app("card:")[number])
                for voter in self.scenario.voters_at(gate):
                    self.replies_owed += 1
                    if gate.by_label:
                        self.issue.add_label(f"nax:{gate.verb}", by=voter)
                    else:
                        self.issue.comment(f"/nax {gate.verb}", by=voter)
            await self._until(lambda: any(_ENDED.search(comment.body) for comment in self.from_the_app()))
        except TimeoutError:
            return

    async def _until(self, seen: Callable[[], bool]) -> None:
        async with asyncio.timeout(self._patience):
            while not seen():
                for notice in self.from_the_app("notice:"):
                    if "`/nax retry`" in notice.body and notice not in self.retried:
                        await self._read(notice)
                        self.retried.append(notice)
                        self.replies_owed += 1
                        self.issue.comment("/nax retry", by=self.scenario.people[0])
                await asyncio.sleep(0.2)

    async def _read(self, comment: Comment) -> None:
        """GitHub's timestamps are whole seconds, and an answer counts only from the second after the card's."""
        left = comment.created_at.timestamp() + 1.05 - self.issue.repo.github.clock.epoch()
        await asyncio.sleep(max(left, 0) + self.scenario.pause)
