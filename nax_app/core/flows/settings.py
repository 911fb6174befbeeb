"""A repository's optional `.github/nax.yml`."""

from typing import Annotated

from pydantic import Field

from nax_app.core.flows.approval import Approval
from nax_app.core.flows.names import Id, Ref, RepoPath, WorkflowFile
from nax_app.core.flows.notify import Notify
from nax_app.core.model import Spec

SETTINGS_PATH = ".github/nax.yml"
FLOW_FILE_NAMES = ("flow.yml", "flow.yaml", "flow.json", "flow.toml")


class Hitl(Spec):
    enabled: bool = True


class RepoSettings(Spec):
    hitl: Hitl = Hitl()
    flows_dirs: Annotated[list[RepoPath], Field(min_length=1, max_length=10)] = [".github/nax-flows"]
    state_branch: Ref = "nax/workflows"
    workflow: WorkflowFile = "nax.yml"
    agents: dict[Id, Annotated[str, Field(min_length=1)]] = {}
    allow_forks: bool = False
    approval: Approval = Approval()
    notify: Notify = Notify()
