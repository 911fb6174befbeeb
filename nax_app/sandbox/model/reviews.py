"""Reviews of pull requests, with their comments on lines."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from nax_app.sandbox import shapes
from nax_app.sandbox.model.accounts import SOMEONE, User

if TYPE_CHECKING:
    from nax_app.sandbox.model.issues import Pull

LineComment = tuple[str, int | None, str]  # a path, a line or None for the whole file, and the text


@dataclass
class ReviewComment:
    review: Review
    id: int
    path: str
    line: int | None
    body: str
    last_edited_at: datetime | None = None

    def edit(self, body: str) -> None:
        self.body, self.last_edited_at = body, self.review.pull.repo.github.clock.stamp()


class Review:
    def __init__(
        self, pull: Pull, state: str, body: str, user: User, commit: str, comments: Iterable[LineComment]
    ) -> None:
        github = pull.repo.github
        self.pull, self.state, self.body, self.user, self.commit = pull, state, body, user, commit
        self.id = github.next_large_id()
        self.comments = [ReviewComment(self, github.next_large_id(), *comment) for comment in comments]
        self.submitted_at = github.clock.stamp()
        self.last_edited_at: datetime | None = None
        self.visible_at = github.visible_at()
        if state not in ("approved", "changes_requested", "commented"):
            raise ValueError(f"a review is approved, changes_requested or commented, and not {state!r}")
        if state != "commented" and user is pull.user:
            raise ValueError("an author can neither approve their own pull request nor request changes on it")
        if state != "approved" and not (body or self.comments):
            raise ValueError("a review that does not approve needs a body or a comment")

    @property
    def html_url(self) -> str:
        return f"{self.pull.html_url}#pullrequestreview-{self.id}"

    def edit(self, body: str, by: str | User | None = None) -> None:
        changes = {"body": {"from": self.body}}
        self.body, self.last_edited_at = body, self.pull.repo.github.clock.stamp()
        self.announce("edited", by or self.user, changes=changes)

    def dismiss(self, by: str | User = SOMEONE) -> None:
        if self.state not in ("approved", "changes_requested"):
            raise ValueError(f"a review that is {self.state} cannot be dismissed")
        self.state = "dismissed"
        self.announce("dismissed", by)

    def announce(self, action: str, by: str | User, **details: Any) -> None:
        self.pull.touch()

        def payload() -> dict[str, Any]:
            # Webhooks have the state in lower case, and null for an empty body.
            review = shapes.review(self) | {"state": self.state, "body": self.body or None}
            return {**details, "review": review, "pull_request": shapes.simple_pull(self.pull)}

        self.pull.repo.announce("pull_request_review", action, by, payload)
