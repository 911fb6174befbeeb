"""Where a run came from, and its copy of what it was started with."""

from datetime import datetime
from typing import Literal

from nax_app.core.flows.flow import Flow
from nax_app.core.flows.settings import RepoSettings
from nax_app.core.model import Model, Value
from nax_app.core.people import Person
from nax_app.core.texts import Text

Via = Literal["comment", "label", "api", "inbox", "slack", "operator", "local", "job", "github", "app"]


class Origin(Value):
    """Where a run came from. A local run has no repository id and no issue."""

    starter: Person
    at: datetime
    via: Via
    repo_id: int = 0
    issue: int = 0
    title: str = ""
    body: str = ""
    context: str = ""
    pull_author: Person | None = None
    pull_branch: str | None = None
    inputs: dict[str, str] = {}
    attachments: dict[str, Text] = {}
    # Set when an Actions job started it.
    source_run_id: int | None = None
    source_url: str | None = None
    source_workflow: str | None = None
    source_ref: str | None = None
    source_is_fork: bool = False
    key: str | None = None
    source_author: Person | None = None  # of the pull request that the job ran on
    opened_issue: bool = False

    @property
    def authors(self) -> list[Person]:
        """Those for whom an approval would be self-approval."""
        return list(filter(None, (self.starter, self.pull_author, self.source_author)))


class Source(Value):
    """The run's own copy of what the default branch said when it started."""

    folder: str
    default_branch: str
    flow: Flow
    settings: RepoSettings
    prompts: dict[str, str] = {}


class Pull(Model):
    """The pull request whose head the run's asks are bound to."""

    number: int
    head: str
    from_fork: bool = False
    published: bool = False  # the run opened it
