"""What the server and a job say to each other. A local run passes the same objects to itself."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic_core import to_json

from nax_app.core import limits
from nax_app.core.excerpts import Excerpt
from nax_app.core.flows.names import CheckName, FileName, Id
from nax_app.core.model import Model
from nax_app.core.rules.events import JobIdentity, OutputsReported, Report
from nax_app.core.state.values import Text, digest_of
from nax_app.core.state.visits import Artifact, Question

RunInputs = Annotated[
    dict[Id, Annotated[str, Field(max_length=limits.INPUT_CHARACTERS)]], Field(max_length=limits.WORKFLOW_INPUTS)
]


def _are_text(attachments: dict[str, str]) -> dict[str, str]:
    for name, text in attachments.items():
        if "\x00" in text:
            raise ValueError(f"{name} is binary. Attach a text form of it, and upload the file as an artifact.")
        if len(text.encode()) > limits.RESULT_BYTES:
            raise ValueError(f"{name} is over the limit of {limits.RESULT_BYTES >> 20} MB. Attach a summary of it.")
    return attachments


Attachments = Annotated[dict[FileName, str], Field(max_length=limits.ATTACHMENTS), AfterValidator(_are_text)]
Outputs = dict[Id, Annotated[str, Field(pattern=r"^[^\x00]*$")]]


class Turn(Model):
    """One agent's part in a step."""

    agent: str
    command: str
    prompt: str
    model: str | None = None
    effort: str | None = None
    session: str | None = None


class Work(Model):
    run_id: str
    step_id: str
    issue: int
    sha: str
    time_limit_seconds: float
    turns: list[Turn]
    publish_to: str | None = None  # the branch
    commit_message: str = ""
    patch: str | None = None  # to publish as it is, with no turns
    separate_trees: bool = False  # the step has several agents, even if only one is left to run


class Claimed(Model):
    """What a ticket is good for. `work` is set for an agent step."""

    run_id: str
    sha: str
    source_run_id: int | None
    inputs: dict[str, str]
    answer: Artifact | None
    approved: bool | None = None  # an older server does not say
    environment: str | None = None  # the one whose gate the job has passed
    work: Work | None = None


class AskFile(Model):
    """What an agent writes to `NAX_ASK_FILE`."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    question: Annotated[str, Field(min_length=1, max_length=limits.NOTE_CHARACTERS)]
    options: Annotated[list[Annotated[str, Field(min_length=1, max_length=200)]], Field(max_length=20)] | None = None
    session: Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")] | None = None


class TurnOutcome(Model):
    agent: str
    status: Literal["succeeded", "failed", "needs_human"]
    result: str = ""
    outputs: Outputs = {}
    ask: AskFile | None = None
    error: str = ""
    patch: str | None = None  # empty if it changed nothing, and None if the job does not say


class JobReport(Model):
    turns: list[TurnOutcome]
    pushed: Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")] | None = None
    error: str = ""  # why a job that has no turns failed

    def as_event(self, ticket: str, identity: JobIdentity | None) -> tuple[Report, dict[str, str]]:
        """Return the event, and the results' texts by digest."""
        results, questions, failures, texts = {}, [], {}, {}
        for turn in self.turns:
            if turn.status == "succeeded":
                results[turn.agent] = text = Text.of(turn.result)
                texts[text.digest] = turn.result
            elif turn.status == "needs_human" and (ask := turn.ask):
                options = [" ".join(option.split()) for option in ask.options or ()]
                questions.append(Question(agent=turn.agent, text=ask.question, options=options, session=ask.session))
            else:
                failures[turn.agent] = str(Excerpt(turn.error).cut(2000)) or "It failed without saying why."
        outputs = {turn.agent: turn.outputs for turn in self.turns}
        said = {turn.agent: turn.result for turn in self.turns if turn.result.strip()}
        excerpts = {agent: str(Excerpt(text.strip()).cut(1000)) for agent, text in said.items()}
        printed = {agent: Text.of(said[agent]) for agent in failures if agent in said}
        texts |= {text.digest: said[agent] for agent, text in printed.items()}
        patches = {turn.agent: Text.of(turn.patch) for turn in self.turns if turn.patch}
        texts |= {patches[turn.agent].digest: turn.patch for turn in self.turns if turn.patch}
        report = Report(ticket, identity, results, tuple(questions), failures, self.pushed, outputs)
        unseen = all(turn.patch is None for turn in self.turns)
        report = replace(report, printed=printed, excerpts=excerpts, may_have_edited=unseen)
        return replace(report, patches=patches, error=str(Excerpt(self.error).cut(2000))), texts


class OutputsReport(Model):
    """What a workflow adds to its step."""

    outputs: Outputs = {}
    attachments: Attachments = {}

    def as_event(self, ticket: str, identity: JobIdentity) -> tuple[OutputsReported, dict[str, str]]:
        """Return the event, and the attachments' texts by digest."""
        attached = {name: Text.of(text) for name, text in self.attachments.items()}
        texts = {attached[name].digest: text for name, text in self.attachments.items()}
        return OutputsReported(ticket, identity, self.outputs, attached), texts


class Reported(Model):
    """The names of all that the step has reported so far."""

    outputs: list[str]
    attachments: list[str]


class Receipt(Model):
    step_failed: bool
    summary: str


class SentByJob(Model):
    """What a job can send along when it starts a flow or reaches a gate."""

    issue: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    inputs: RunInputs = {}
    attachments: Attachments = {}
    key: Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]+$")] | None = None


class StartRequest(SentByJob):
    flow: Annotated[str, Field(max_length=200)]

    @property
    def digest(self) -> str:
        """A run's id comes from this, so the fields keep the order that format 1 gave them."""
        sent = self.model_dump(mode="json")
        return digest_of(to_json({"flow": sent.pop("flow"), **sent}))


class GateRequest(SentByJob):
    name: Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]+$")]
    environment: Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]+$")] | None = None
    approvers: Annotated[list[str], Field(max_length=100)] = []
    count: Annotated[str, Field(max_length=20)] | int | None = None
    flow: Annotated[str, Field(max_length=200)] | None = None
    instructions: Annotated[str, Field(max_length=10_000)] | None = None
    check: CheckName | None = None
    fail: bool = True
    runner_name: Annotated[str, Field(max_length=200)] | None = None  # finds the job if its token does not name it


class GateAnswer(Model):
    """`passed` is set only if the job may go on. Otherwise `message` says in one line what it waits for."""

    run_id: str
    url: str
    message: str
    summary: str
    passed: Claimed | None = None
    ask_again_in: float | None = None  # seconds; the approval is about to be recorded


class Started(Receipt):
    run_id: str
    issue: int
    url: str
