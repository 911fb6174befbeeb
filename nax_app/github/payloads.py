"""The fields of GitHub's webhooks and responses that the App reads. All others are ignored."""

import re
from datetime import datetime
from typing import Annotated

import msgspec
from pydantic import AfterValidator, AwareDatetime, BaseModel

from nax_app.core.state.values import Person


class User(BaseModel):
    id: int
    login: str
    type: str = "User"

    @property
    def is_person(self) -> bool:
        return self.type == "User"

    @property
    def person(self) -> Person:
        return Person(id=self.id, login=self.login)


class Account(BaseModel):
    id: int
    login: str = ""  # an enterprise has none


class Repository(BaseModel):
    id: int
    full_name: str
    owner: Account
    default_branch: str = ""
    archived: bool = False


class Installation(BaseModel):
    id: int
    account: Account | None = None
    suspended_at: datetime | None = None


class Label(BaseModel):
    name: str


class Marker(BaseModel):
    """Any JSON object."""


class PullOfIssue(BaseModel):
    merged_at: AwareDatetime | None = None


class Issue(BaseModel):
    number: int
    title: str
    body: str | None = None
    user: User | None = None
    state: str = "open"
    locked: bool = False
    comments: int = 0
    updated_at: AwareDatetime
    closed_at: AwareDatetime | None = None
    pull_request: PullOfIssue | None = None

    @property
    def is_pull(self) -> bool:
        return self.pull_request is not None or isinstance(self, PullRequest)


class IssueWithMarks(Issue):
    labels: list[Label] = []
    assignees: list[User] | None = None


class Head(BaseModel):
    sha: str
    ref: str
    repo: Repository | None = None


class PullRequest(Issue):
    head: Head
    base: Head
    merged: bool | None = None

    @property
    def closed_unmerged_at(self) -> datetime | None:
        return self.closed_at if self.state == "closed" and not self.merged else None

    def is_from_fork_of(self, repo_id: int) -> bool:
        return self.head.repo is None or self.head.repo.id != repo_id


class Comment(BaseModel):
    id: int
    node_id: str = ""
    body: str = ""
    user: User | None = None
    html_url: str
    author_association: str = "NONE"
    created_at: AwareDatetime
    updated_at: AwareDatetime


class Review(BaseModel):
    id: int
    node_id: str = ""
    body: str | None = None
    state: Annotated[str, AfterValidator(str.lower)]  # a list has it in capitals, and a webhook does not
    commit_id: str | None = None
    user: User | None = None
    html_url: str
    author_association: str = "NONE"
    submitted_at: AwareDatetime | None = None  # a pending review has none


class ReviewComment(BaseModel):
    pull_request_review_id: int | None = None
    path: str
    body: str = ""
    original_start_line: int | None = None
    original_line: int | None = None  # in the commit that was reviewed
    side: str | None = None
    subject_type: str = "line"


class IssueHistoryEntry(BaseModel):
    id: int
    event: str
    actor: User | None = None
    label: Label | None = None
    created_at: AwareDatetime


class WorkflowRun(BaseModel):
    id: int
    html_url: str
    path: str
    event: str
    head_branch: str | None = None
    head_sha: str | None = None
    actor: User | None = None
    status: str | None = None
    conclusion: str | None = None
    run_attempt: int = 1
    created_at: AwareDatetime

    @property
    def workflow(self) -> str:
        return self.path.partition("@")[0].removeprefix(".github/workflows/")

    @property
    def is_dispatched_by_a_bot(self) -> bool:
        return self.event == "workflow_dispatch" and self.actor is not None and not self.actor.is_person


class WorkflowJob(BaseModel):
    id: int
    name: str
    run_attempt: int = 1
    status: str
    conclusion: str | None = None
    started_at: AwareDatetime | None = None
    completed_at: AwareDatetime | None = None
    runner_name: str | None = None
    html_url: str | None = None


class CommentText(msgspec.Struct):
    body: str = ""


class CommentPreview(msgspec.Struct):
    """Enough of a comment's webhook to decide to ignore it. msgspec skips the rest, where pydantic would parse it."""

    action: str = ""
    comment: CommentText | None = None


class Webhook(BaseModel):
    action: str = ""
    installation: Installation | None = None
    repository: Repository | None = None
    sender: User | None = None
    issue: IssueWithMarks | None = None
    pull_request: PullRequest | None = None
    comment: Comment | None = None
    review: Review | None = None
    label: Label | None = None
    workflow_run: WorkflowRun | None = None
    environment: str | None = None
    deployment_callback_url: str | None = None

    @property
    def deploying_run_id(self) -> int | None:
        """The Actions run of a deployment is named only in this address, which the App never calls as it is."""
        found = re.search(
            r"/actions/runs/([0-9]{1,18})/deployment_protection_rule$", self.deployment_callback_url or ""
        )
        return int(found[1]) if found else None

    @property
    def thread(self) -> Issue | None:
        """The issue or pull request that it happened on."""
        return self.issue or self.pull_request
