"""Plays the people on one issue. They see only the issue, and type each command once."""

import asyncio
import re
from collections.abc import Callable

from bench.chaos.scenarios import REVIEW_LABEL, REVIEWER, Scenario
from nax_app.sandbox.model.issues import Comment, Issue
from nax_app.sandbox.model.repos import Repo

_ENDED = re.compile(r"\*\* (is complete|was stopped)\.")
_REPLY = re.compile(r"\A<!-- nax reply:(\S+) |<!-- nax:reply (\S+) -->\Z")
UNCLEAR_DISPATCH = "may have started"


class Thread:
    """An issue as its people see it. While they wait, its starter retries after each notice with `retries_after`."""

    def __init__(
        self, issue: Issue, starter: str, patience: float, pause: float = 0, retries_after: str = "`/nax retry`"
    ) -> None:
        self.issue, self._starter, self._patience = issue, starter, patience
        self._pause, self._retries_after = pause, retries_after
        self.retried: list[Comment] = []

    def from_the_app(self, kind: str = "") -> list[Comment]:
        return [comment for comment in self.issue.comments if comment.body.startswith(f"<!-- nax {kind}")]

    async def until(self, seen: Callable[[], bool]) -> None:
        async with asyncio.timeout(self._patience):
            while not seen():
                for notice in self.from_the_app("notice:"):
                    if self._retries_after in notice.body and notice not in self.retried:
                        await self.read(notice)
                        self.retried.append(notice)
                        self.issue.comment("/nax retry", by=self._starter)
                await asyncio.sleep(0.2)

    async def until_answered(self, command: Comment) -> None:
        await self.until(lambda: f"comment:{command.id}" in self.answered)

    @property
    def answered(self) -> set[str]:
        """The names of the commands that have a reply, or a card that shows what they decided."""
        found = (_REPLY.search(comment.body) for comment in self.from_the_app())
        return {match[1] or match[2] for match in found if match}

    async def read_card(self, number: int) -> None:
        await self.until(lambda: len(self.from_the_app("card:")) > number)
        await self.read(self.from_the_app("card:")[number])

    async def read(self, comment: Comment) -> None:
        """GitHub's timestamps are whole seconds, and an answer counts only from the second after the card's."""
        left = comment.created_at.timestamp() + 1.05 - self.issue.repo.github.clock.epoch()
        await asyncio.sleep(max(left, 0) + self._pause)


class Conversation(Thread):
    def __init__(self, repo: Repo, scenario: Scenario, patience: float) -> None:
        starter = scenario.people[0]
        issue = repo.open_issue(scenario.flow, by=starter, labels=["release"])
        super().__init__(issue, starter, patience, scenario.pause)
        self.scenario = scenario
        if scenario.marked_by_a_person:
            self.issue.add_label(REVIEW_LABEL, by=REVIEWER)
            self.issue.assign(REVIEWER, by=REVIEWER)
        self.own_marks = self.marks
        self._votes = 0

    @property
    def marks(self) -> tuple[set[str], set[str]]:
        return set(self.issue.labels), set(self.issue.assignees)

    @property
    def replies_owed(self) -> int:
        return self._votes + len(self.retried)

    async def play(self) -> None:
        """Ends early if the App keeps them waiting for longer than their patience."""
        self.issue.comment(f"/nax run {self.scenario.flow}", by=self._starter)
        try:
            for number, gate in enumerate(self.scenario.gates):
                await self.read_card(number)
                for voter in self.scenario.voters_at(gate):
                    self._votes += 1
                    if gate.by_label:
                        self.issue.add_label(f"nax:{gate.verb}", by=voter)
                    else:
                        self.issue.comment(f"/nax {gate.verb}", by=voter)
            await self.until(lambda: any(_ENDED.search(comment.body) for comment in self.from_the_app()))
        except TimeoutError:
            return
