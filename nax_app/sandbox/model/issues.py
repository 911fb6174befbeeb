"""Issues, pull requests and their comments."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from nax_app.sandbox import shapes
from nax_app.sandbox.model.accounts import SOMEONE, User
from nax_app.sandbox.model.git import Changes
from nax_app.sandbox.model.reviews import LineComment, Review

if TYPE_CHECKING:
    from nax_app.sandbox.model.repos import Label, Repo

MAX_ASSIGNEES = 10


class Comment:
    def __init__(self, issue: Issue, body: str, user: User) -> None:
        github = issue.repo.github
        self.issue = issue
        self.id = github.next_large_id()
        self.body = body
        self.user = user
        self.created_at = self.updated_at = github.clock.stamp()
        self.last_edited_at: datetime | None = None
        self.visible_at = github.visible_at()

    def __repr__(self) -> str:
        return f"<Comment by {self.user.login}: {self.body!r}>"

    @property
    def html_url(self) -> str:
        return f"{self.issue.html_url}#issuecomment-{self.id}"

    def edit(self, body: str, by: str | User | None = None) -> None:
        if body != self.body:
            changes = {"body": {"from": self.body}}
            self.body, self.updated_at = body, self.issue.repo.github.clock.stamp()
            self.last_edited_at = self.updated_at
            self.announce("edited", by or self.user, changes=changes)

    def delete(self, by: str | User | None = None) -> None:
        self.issue.comments.remove(self)
        del self.issue.repo.comments[self.id]
        self.announce("deleted", by or self.user)

    def announce(self, action: str, by: str | User, **details: Any) -> None:
        self.issue.touch()
        self.issue.repo.announce(
            "issue_comment",
            action,
            by,
            lambda: {**details, "issue": shapes.issue(self.issue), "comment": shapes.comment(self)},
        )


@dataclass(frozen=True)
class HistoryEntry:
    id: int
    event: str
    actor: User
    created_at: datetime
    label: Label | None


class Issue:
    def __init__(self, repo: Repo, title: str, body: str, user: User) -> None:
        self.repo = repo
        self.id = repo.github.next_large_id()
        self.number = repo.next_number()
        self.title = title
        self.body = body
        self.user = user
        self.state = "open"
        self.state_reason: str | None = None
        self.locked = False
        self.comments: list[Comment] = []
        self.history: list[HistoryEntry] = []
        self.labels: set[str] = set()
        self.assignees: set[str] = set()
        self.created_at = self.updated_at = repo.github.clock.stamp()
        self.closed_at: datetime | None = None
        self.closed_by: User | None = None
        repo.issues[self.number] = self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.repo.full_name}#{self.number}>"

    @property
    def html_url(self) -> str:
        return f"{self.repo.html_url}/issues/{self.number}"

    @property
    def api_url(self) -> str:
        return f"{self.repo.api_url}/issues/{self.number}"

    def as_pull(self) -> Pull | None:
        return None

    def touch(self) -> None:
        self.updated_at = self.repo.github.clock.stamp()

    def announce(self, action: str, by: str | User, **details: Any) -> None:
        self.touch()
        self.repo.announce("issues", action, by, lambda: {**details, "issue": shapes.issue(self)})

    def _log(self, event: str, by: str | User, label: Label | None = None) -> None:
        github = self.repo.github
        self.history.append(HistoryEntry(github.next_large_id(), event, github.user(by), github.clock.stamp(), label))

    def comment(self, body: str, by: str | User = SOMEONE) -> Comment:
        comment = Comment(self, body, self.repo.github.user(by))
        self.comments.append(comment)
        self.repo.comments[comment.id] = comment
        comment.announce("created", by)
        return comment

    def edit(self, title: str | None = None, body: str | None = None, by: str | User = SOMEONE) -> None:
        changes = {}
        if title is not None and title != self.title:
            changes["title"], self.title = {"from": self.title}, title
        if body is not None and body != self.body:
            changes["body"], self.body = {"from": self.body}, body
        if changes:
            self.announce("edited", by, changes=changes)

    def add_label(self, name: str, by: str | User = SOMEONE) -> None:
        label = self.repo.label(name)
        if label.name not in self.labels:
            self.labels.add(label.name)
            self._log("labeled", by, label)
            self.announce("labeled", by, label=shapes.label(self.repo, label))

    def remove_label(self, name: str, by: str | User = SOMEONE) -> None:
        label = self.repo.find_label(name)
        if label and label.name in self.labels:
            self.labels.remove(label.name)
            self._log("unlabeled", by, label)
            self.announce("unlabeled", by, label=shapes.label(self.repo, label))

    def can_be_assigned(self, user: User) -> bool:
        took_part = user is self.user or any(comment.user is user for comment in self.comments)
        return (
            user.type == "User"
            and len(self.assignees) < MAX_ASSIGNEES
            and self.repo.role_of(user).includes("read")
            and (took_part or self.repo.is_collaborator(user))
        )

    def assign(self, login: str | User, by: str | User = SOMEONE) -> None:
        user = self.repo.github.user(login)
        if user.login not in self.assignees:
            self.assignees.add(user.login)
            self.announce("assigned", by, assignee=shapes.user(user))

    def unassign(self, login: str | User, by: str | User = SOMEONE) -> None:
        user = self.repo.github.user(login)
        if user.login in self.assignees:
            self.assignees.remove(user.login)
            self.announce("unassigned", by, assignee=shapes.user(user))

    def close(self, by: str | User = SOMEONE, reason: str = "completed") -> None:
        if self.state == "open":
            self.state, self.state_reason = "closed", reason
            self.closed_at, self.closed_by = self.repo.github.clock.stamp(), self.repo.github.user(by)
            self._log("closed", by)
            self.announce("closed", by)

    def reopen(self, by: str | User = SOMEONE) -> None:
        if self.state == "closed":
            self.state, self.state_reason = "open", "reopened"
            self.closed_at = self.closed_by = None
            self._log("reopened", by)
            self.announce("reopened", by)

    def lock(self, by: str | User = SOMEONE) -> None:
        self.locked = True
        self.announce("locked", by)

    def unlock(self, by: str | User = SOMEONE) -> None:
        self.locked = False
        self.announce("unlocked", by)

    def delete(self, by: str | User = SOMEONE) -> None:
        self._depart(None)
        self.announce("deleted", by)

    def transfer(self, repo: Repo, by: str | User = SOMEONE) -> Issue:
        moved = Issue(repo, self.title, self.body, self.user)
        moved.state, moved.created_at, moved.closed_at = self.state, self.created_at, self.closed_at
        moved.assignees = set(self.assignees)
        moved.labels = self.labels & repo.labels.keys()
        for comment in self.comments:
            copy = Comment(moved, comment.body, comment.user)
            copy.created_at, copy.updated_at = comment.created_at, comment.updated_at
            moved.comments.append(copy)
            repo.comments[copy.id] = copy
        self._depart(moved)
        changes = {"new_issue": shapes.issue(moved), "new_repository": shapes.repo(repo)}
        self.announce("transferred", by, changes=changes)
        changes = {"old_issue": shapes.issue(self), "old_repository": shapes.repo(self.repo)}
        moved.announce("opened", by, changes=changes)
        return moved

    def _depart(self, to: Issue | None) -> None:
        if self.as_pull():
            raise ValueError("a pull request can be neither deleted nor transferred")
        del self.repo.issues[self.number]
        self.repo.departed_issues[self.number] = to
        for comment in self.comments:
            del self.repo.comments[comment.id]


class Pull(Issue):
    def __init__(self, repo: Repo, title: str, body: str, user: User, source: Repo, branch: str, base: str) -> None:
        super().__init__(repo, title, body, user)
        self.pull_id = repo.github.next_large_id()
        self.source = source
        self.branch = branch
        self.base = base
        self.base_sha = repo.head(base) or ""
        self.merge_commit: str | None = None
        self.reviews: list[Review] = []
        self.head = ""
        self._move_head(source.head(branch) or "")
        source.open_pulls.append(self)

    @property
    def html_url(self) -> str:
        return f"{self.repo.html_url}/pull/{self.number}"

    @property
    def merged(self) -> bool:
        return self.merge_commit is not None

    def as_pull(self) -> Pull:
        return self

    def announce(self, action: str, by: str | User, **details: Any) -> None:
        self.touch()
        self.repo.announce(
            "pull_request",
            action,
            by,
            lambda: {**details, "number": self.number, "pull_request": shapes.pull(self)},
        )

    def push(self, files: Changes, by: str | User | None = None, message: str = "Update files") -> str:
        return self.source.push(files, self.branch, by or self.user, message)

    def review(
        self,
        state: str = "approved",
        body: str = "",
        by: str | User = SOMEONE,
        comments: Iterable[LineComment] = (),
        commit: str | None = None,
    ) -> Review:
        """Submit a review. `commit` is the one that the reviewer was looking at, by default the head."""
        review = Review(self, state, body, self.repo.github.user(by), commit or self.head, comments)
        self.reviews.append(review)
        review.announce("submitted", by)
        return review

    def merge_ref(self) -> str:
        """Make the trial merge that a workflow runs on. It has both parents, and the files of the head."""
        git, ref = self.repo.git, f"refs/pull/{self.number}/merge"
        parents = [self.repo.head(self.base) or self.base_sha, self.head]
        message = f"Merge {self.head} into {parents[0]}"
        git.set_ref(ref, git.write_commit(git.tree_of(self.head), parents, message, self.user, self.created_at))
        return ref

    def follow_branch(self, by: str | User) -> None:
        before, after = self.head, self.source.head(self.branch)
        if after is None:
            self.close(by)
        elif after != before:
            if not self.repo.github.webhooks.stale_heads:
                self._move_head(after)
            self.announce("synchronize", by, before=before, after=after)
            if self.head != after:
                self._move_head(after)

    def _move_head(self, sha: str) -> None:
        self.head = sha
        self.repo.git.set_ref(f"refs/pull/{self.number}/head", sha)

    def close(self, by: str | User = SOMEONE, reason: str = "completed") -> None:
        if self.state == "open":
            self.source.open_pulls.remove(self)
        super().close(by, reason)

    def reopen(self, by: str | User = SOMEONE) -> None:
        if self.state == "closed" and not self.merged:
            self.source.open_pulls.append(self)
            self._move_head(self.source.head(self.branch) or self.head)
            super().reopen(by)

    def merge(self, by: str | User = SOMEONE) -> str:
        """Make a merge commit. Where both sides changed a file, the pull request's version wins."""
        git, github = self.repo.git, self.repo.github
        base = self.repo.head(self.base) or self.base_sha
        tree = git.write_tree(git.tree_of(base), git.changes_since_fork(base, self.head))
        message = f"Merge pull request #{self.number} from {self.source.owner.login}/{self.branch}"
        self.merge_commit = git.write_commit(tree, [base, self.head], message, github.user(by), github.clock.stamp())
        self.repo.set_branch(self.base, self.merge_commit, by)
        self.close(by)
        return self.merge_commit
