"""A flow file, with its ordered steps for agents, people and workflows, and the settings in `.github/nax.yml`."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from nax_app.core import limits
from nax_app.core.flows.approval import Approval, OneLine, QuestionApproval
from nax_app.core.flows.environments import Environment, EnvironmentName
from nax_app.core.flows.inputs import FlowInput
from nax_app.core.flows.names import (
    BotLogin,
    CheckName,
    Duration,
    Id,
    Ref,
    RefWithReferences,
    RepoPath,
    Starter,
    WorkflowFile,
    as_a_list,
)
from nax_app.core.flows.notify import Notify
from nax_app.core.model import Spec, Value, added


class Agent(Value):
    """One agent process: a name from the `agents` setting, with the model and effort it is told to use."""

    name: str
    model: str | None = None
    effort: str | None = None

    @property
    def key(self) -> str:
        """Names this agent's result, in prompts and as a file."""
        return re.sub(r"[^A-Za-z0-9_.-]+", "-", "-".join(filter(None, (self.name, self.model, self.effort))))


class Lineup(Spec):
    """An entry of `agents`: a name, or an object that may fan out over models and efforts."""

    agent: Id
    model: OneLine | None = None
    models: Annotated[list[OneLine], Field(max_length=10)] = []
    effort: OneLine | None = None
    efforts: Annotated[list[OneLine], Field(max_length=10)] = []
    label: OneLine | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_bare_name(cls, value: Any) -> Any:
        return {"agent": value} if isinstance(value, str) else value

    def expand(self) -> list[Agent]:
        return [
            Agent(name=self.agent, model=_unless_auto(model), effort=_unless_auto(effort))
            for model in self.models or (self.model,)
            for effort in self.efforts or (self.effort,)
        ]


def _unless_auto(setting: str | None) -> str | None:
    """`auto` leaves the choice to the agent."""
    return None if setting and setting.lower() == "auto" else setting


Lineups = Annotated[list[Lineup], Field(max_length=20)]


class StepInput(Spec):
    step: str
    results: Literal["all", "peers", "selected", "human"] = "all"


Conditions = Annotated[list[OneLine], Field(min_length=1, max_length=20), BeforeValidator(as_a_list)]


class BaseStep(Spec):
    id: Id
    title: OneLine | None = None
    description: Annotated[str, Field(max_length=2000)] | None = None
    if_: Conditions | None = added(alias="if")
    after: list[str] = []
    next: str | None = None
    notify: Notify = Notify()

    @property
    def name(self) -> str:
        return self.title or self.id


class HumanStep(BaseStep):
    type: Literal["human"] = "human"
    action: Literal["human-review"] | None = None
    wait_for: Literal["human-approval", "human-review"] | None = None
    input: list[StepInput] = []
    instructions: Annotated[str, Field(max_length=10_000)] | None = None
    approval: Approval = Approval()


class JobStep(BaseStep):
    """A step that runs as a job, and so can fail."""

    attempts: Annotated[int, Field(ge=1, le=limits.ATTEMPTS)] = added(1)
    # Where each failure in a row leads. After the last entry, the list starts again.
    on_failure: (
        Annotated[list[str], Field(min_length=1, max_length=limits.VISITS_PER_STEP), BeforeValidator(as_a_list)] | None
    ) = added()


class WorkflowStep(JobStep):
    type: Literal["workflow"]
    workflow: WorkflowFile
    ref: RefWithReferences | None = None
    inputs: Annotated[dict[Id, str], Field(max_length=limits.WORKFLOW_INPUTS)] = {}
    timeout: Duration | None = added()
    environment: EnvironmentName | None = added()

    def uses(self, reference: str) -> bool:
        return any(f"${{{reference}}}" in value for value in self.inputs.values())


class AgentStep(JobStep):
    type: Literal["agent"] = "agent"
    prompt: RepoPath = added("")  # only a step with `patch` has none
    agents: Lineups = []
    models: dict[Id, OneLine] = {}  # by agent, for the entries that name none of their own
    efforts: dict[Id, OneLine] = {}
    input: list[StepInput] = []
    wait_for: Literal["agent-results"] | None = None
    action: Literal["issue", "comment"] | None = None
    submit: Literal["new-run", "follow-up"] | None = None
    publish: Literal["pull-request"] | None = None
    patch: Id | None = added()
    timeout: Duration = "1h"
    min_results: Annotated[int, Field(ge=1)] | None = added()
    approval: QuestionApproval | None = added()

    @property
    def roster(self) -> list[Agent]:
        return [agent for lineup in self.agents for agent in lineup.expand()]


class WaitStep(BaseStep):
    type: Literal["wait"]
    length: Duration = Field(alias="for")


def _kind(step: Any) -> Any:
    if isinstance(step, dict):
        return str(step.get("type") or ("human" if step.get("action") == "human-review" else "agent"))
    return getattr(step, "type", "agent")


Step = Annotated[
    Annotated[AgentStep, Tag("agent")]
    | Annotated[HumanStep, Tag("human")]
    | Annotated[WorkflowStep, Tag("workflow")]
    | Annotated[WaitStep, Tag("wait")],
    Discriminator(_kind),
]


class Defaults(Spec):
    agents: Lineups = []
    models: dict[Id, OneLine] = {}
    efforts: dict[Id, OneLine] = {}
    notify: Notify = Notify()


Bots = Annotated[list[BotLogin], Field(max_length=100), BeforeValidator(as_a_list)]


class Flow(Spec):
    id: Id
    title: OneLine | None = None
    description: str | None = None
    disabled: bool = False
    started_by: Annotated[list[Starter], Field(min_length=1), BeforeValidator(as_a_list)] | None = None
    allow_actors: Bots | None = added()
    check: CheckName | None = added()
    inputs: Annotated[list[FlowInput], Field(min_length=1, max_length=limits.WORKFLOW_INPUTS)] | None = added()
    defaults: Defaults = Defaults()
    notify: Notify = Notify()
    steps: Annotated[list[Step], Field(min_length=1, max_length=limits.FLOW_STEPS)]

    @property
    def name(self) -> str:
        return self.title or self.id

    @cached_property
    def positions(self) -> dict[str, int]:
        """By id, where the step stands. A copy of the flow shares this, so it must keep the steps' order."""
        return {step.id: index for index, step in reversed(list(enumerate(self.steps)))}

    def step(self, step_id: str) -> Step:
        return self.steps[self.positions[step_id]]

    def after(self, step_id: str) -> str | None:
        """The id of the step that stands next in the file."""
        following = self.positions[step_id] + 1
        return self.steps[following].id if following < len(self.steps) else None

    @property
    def prompt_paths(self) -> list[str]:
        return sorted({step.prompt for step in self.steps if isinstance(step, AgentStep) and step.prompt})

    @property
    def passes_on_the_commit(self) -> bool:
        return any(
            isinstance(step, AgentStep)
            or (isinstance(step, WorkflowStep) and (step.uses("run.sha") or step.uses("ticket")))
            for step in self.steps
        )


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
    allow_actors: Bots | None = added()
    approval: Approval = Approval()
    environments: Annotated[dict[EnvironmentName, Environment], Field(max_length=100)] = added({})
    notify: Notify = Notify()
