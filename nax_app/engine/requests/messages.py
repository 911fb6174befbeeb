"""A command as it reached an issue: in a comment, or as a label."""

from dataclasses import dataclass
from typing import Self

from nax_app.core import commands, labels
from nax_app.core.commands import Command
from nax_app.core.refusals import Refusal
from nax_app.core.rules.events import Sender
from nax_app.github.payloads import Comment, Issue, User
from nax_app.store.repos import Repo
from nax_app.store.tables import thread_key


@dataclass(frozen=True)
class Message:
    name: str  # the same however the message is found, so that it counts once
    repo: Repo
    issue: Issue
    sender: Sender
    content: Command | Refusal
    looks_like_insider: bool
    label: str | None = None

    @property
    def thread_key(self) -> str:
        return thread_key(self.repo.id, self.issue.number)

    @classmethod
    def from_comment(cls, repo: Repo, issue: Issue, comment: Comment) -> Self | None:
        content = commands.parse(comment.body)
        if content is None or comment.user is None or not comment.user.is_person:
            return None
        sender = Sender(comment.user.person, "comment", comment.created_at, comment.html_url)
        insider = comment.author_association in ("OWNER", "MEMBER", "COLLABORATOR")
        return cls(f"comment:{comment.id}", repo, issue, sender, content, insider)

    @classmethod
    def from_label(cls, repo: Repo, issue: Issue, label: str, user: User, guid: str) -> Self | None:
        command = labels.command_of(label)
        sender = Sender(user.person, "label", issue.updated_at)
        return cls(f"label:{guid}", repo, issue, sender, command, True, label) if command else None
