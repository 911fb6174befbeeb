"""Finds a flow among a repository's files, and loads it with the repository's defaults filled in."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import PurePosixPath
from typing import Protocol, Self

from nax_app.core.flows import checks, nax
from nax_app.core.flows.documents import (
    MOST_PROBLEMS,
    Document,
    InvalidFile,
    Location,
    Problem,
    read_document,
    read_text,
)
from nax_app.core.flows.environment_checks import Definitions
from nax_app.core.flows.flow import (
    FLOW_FILE_NAMES,
    SETTINGS_PATH,
    AgentStep,
    Defaults,
    Flow,
    HumanStep,
    Lineup,
    RepoSettings,
    Step,
)
from nax_app.core.flows.validation import validate
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.spelling import closest, fold, suggest
from nax_app.core.state.values import FlowSnapshot

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:[\w-]+:.*\n(?:.*\n)*?)?---[ \t]*(?:\n|\Z)")
_INSTRUCTION = re.compile(r"^instruction:(.*\n(?:(?:[ \t].*)?\n)*)", re.MULTILINE)
# What is asked and where it leads depend on the step, so they cannot be repository-wide defaults.
DEFAULTABLE = (
    *("mode", "approvers", "permission", "preventSelfApproval", "count", "delegation", "validFor"),
    *("timeout", "onTimeout", "remindEvery", "escalate"),
)


class Files(Protocol):
    """A repository's files, by their paths from its top."""

    def read(self, path: str) -> bytes | None: ...

    def entries(self, folder: str) -> dict[str, bool]:
        """Return the name of each entry, and whether it is a folder."""


@dataclass(frozen=True)
class FlowLoader:
    """Loads the flows of a folder on disk or of a commit on GitHub. A mistake in a file raises `InvalidFile`."""

    files: Files
    settings: RepoSettings
    branch: str = "HEAD"

    @classmethod
    def open(cls, files: Files, branch: str = "HEAD") -> Self:
        return cls(files, load_settings(files.read(SETTINGS_PATH)), branch)

    def folders(self) -> dict[str, str]:
        """Return each flow's folder by name. If several of `flowsDirs` have a name, the first one wins."""
        return {
            name: f"{parent}/{name}"
            for parent in reversed(self.settings.flows_dirs)
            for name, is_folder in self.files.entries(parent).items()
            if is_folder
        }

    def flow_path(self, folder: str) -> str:
        found = [name for name in self.files.entries(folder) if name in FLOW_FILE_NAMES]
        if len(found) != 1:
            advice = f"The folder needs exactly one of {', '.join(FLOW_FILE_NAMES)}, and has {len(found)}."
            raise InvalidFile(Problem(folder, 1, advice))
        return f"{folder}/{found[0]}"

    def flow(self, folder: str) -> Flow:
        path = self.flow_path(folder)
        return load_flow(path, self.files.read(path) or b"", self.settings)

    def snapshot(self, folder: str, flow: Flow | None = None) -> FlowSnapshot:
        """Return the folder's flow, or the given one, with the settings and its prompts.

        A missing prompt is left out. It fails its own step, which can be retried once the file exists.
        """
        flow = flow or self.flow(folder)
        prompts = {
            path: load_prompt(f"{folder}/{path}", content)
            for path in flow.prompt_paths
            if (content := self.files.read(f"{folder}/{path}")) is not None
        }
        return FlowSnapshot(
            folder=folder, default_branch=self.branch, flow=flow, settings=self.settings, prompts=prompts
        )


@contextmanager
def refusing_invalid_files() -> Iterator[None]:
    try:
        yield
    except InvalidFile as invalid:
        raise Refusal(Reason.INVALID_FLOW, problems=invalid.problems) from None


def load_settings(content: bytes | None) -> RepoSettings:
    document = read_document(SETTINGS_PATH, content or b"")
    if document.data is None:
        return RepoSettings()
    settings = validate(RepoSettings, document)
    misplaced: checks.Mistakes = (
        ((key,), f"`{key}` belongs on a step, not in the defaults. {suggest(key, DEFAULTABLE)}")
        for key in document.data.get("approval", {})
        if key not in DEFAULTABLE
    )
    _raise_for(
        document,
        (("approval",), misplaced),
        (("approval",), checks.check_who(settings.approval)),
        (("notify",), checks.check_notify(settings.notify)),
        (("environments",), Definitions(document, settings.environments).mistakes()),
    )
    return settings


def definitions_in(files: Files, settings: RepoSettings) -> Definitions:
    return Definitions(read_document(SETTINGS_PATH, files.read(SETTINGS_PATH) or b""), settings.environments)


def load_policy(files: Files, name: str) -> Definitions:
    """Load the environments of the policy repository. Its problems carry `name` before the file's path."""
    try:
        # Were a missing file to mean no rules, renaming it would let each repository write its own.
        if (content := files.read(SETTINGS_PATH)) is None:
            raise InvalidFile(Problem(SETTINGS_PATH, 1, "The policy repository has no such file. Add it."))
        return definitions_in(files, load_settings(content)).under(name)
    except InvalidFile as invalid:
        raise InvalidFile(*(replace(each, file=f"{name}/{each.file}") for each in invalid.problems)) from None


def load_flow(path: str, content: bytes, settings: RepoSettings) -> Flow:
    """The flow in `path`. People start it by its folder's name, which is also its id unless it sets one."""
    document = read_document(path, content)
    if isinstance(document.data, dict):
        document.data.setdefault("id", PurePosixPath(path).parent.name)
        nax.translate(document.data)
    written = validate(Flow, document)
    flow = _with_defaults(written, settings)
    steps = list(enumerate(written.steps))
    _raise_for(
        document,
        ((), _naming_the_defaults(checks.check_flow(flow), written, settings)),
        (("notify",), checks.check_notify(written.notify)),
        (("defaults", "notify"), checks.check_notify(written.defaults.notify)),
        *((("steps", index, "notify"), checks.check_notify(step.notify)) for index, step in steps),
        *(
            (("steps", index, "approval"), checks.check_who(step.approval))
            for index, step in steps
            if isinstance(step, HumanStep)
        ),
    )
    return flow


def load_prompt(path: str, content: bytes) -> str:
    """Return the front matter's `instruction`, if it has one, followed by the rest of the file."""
    text = read_text(path, content)
    front_matter = found[0] if (found := _FRONT_MATTER.match(text)) else ""
    return f"{_instruction_in(path, front_matter)}\n\n{text.removeprefix(front_matter).strip()}".strip()


def _instruction_in(path: str, front_matter: str) -> str:
    """Front matter is often not quite YAML, so text with a colon or a `#` in it is taken as it was typed."""
    if not (found := _INSTRUCTION.search(front_matter)):
        return ""
    typed = found[1].strip()
    if typed.startswith(("'", '"', "|", ">")):
        with suppress(InvalidFile):
            return str(read_document(path, found[0].encode()).data["instruction"] or "").strip()
    return " ".join(typed.split())


def _raise_for(document: Document, *found: tuple[Location, checks.Mistakes]) -> None:
    problems = (
        document.problem((*outer, *inner), message.strip()) for outer, mistakes in found for inner, message in mistakes
    )
    if first := list(islice(problems, MOST_PROBLEMS)):
        raise InvalidFile(*first)


def _naming_the_defaults(mistakes: checks.Mistakes, written: Flow, settings: RepoSettings) -> checks.Mistakes:
    """Says so when the key at fault is nowhere in the flow file."""
    for location, message in mistakes:
        match location:
            case ("steps", int(index), "approval", str(key)) if isinstance(step := written.steps[index], HumanStep):
                own, shared = (block.model_dump(exclude_unset=True) for block in (step.approval, settings.approval))
                if key in shared and key not in own:
                    message += f" This step takes `{key}` from `{SETTINGS_PATH}`."
        yield location, message


def _with_defaults(flow: Flow, settings: RepoSettings) -> Flow:
    notify = flow.notify.over(flow.defaults.notify.over(settings.notify))
    steps: list[Step] = []
    for step in flow.steps:
        filled: dict[str, object] = {"notify": step.notify.over(notify)}
        if isinstance(step, HumanStep):
            filled["approval"] = step.approval.over(settings.approval)
        elif isinstance(step, AgentStep) and not step.patch:
            lineups = step.agents or _followed_up(step, steps) or flow.defaults.agents
            filled["agents"] = [_tuned(lineup, step, flow.defaults) for lineup in lineups]
        steps.append(step.model_copy(update=filled))
    return flow.model_copy(update={"steps": steps, "notify": notify})


def _tuned(lineup: Lineup, step: AgentStep, defaults: Defaults) -> Lineup:
    model = lineup.model or (defaults.models | step.models).get(lineup.agent)
    effort = lineup.effort or (defaults.efforts | step.efforts).get(lineup.agent)
    return lineup.model_copy(update={"model": model, "effort": effort})


def _followed_up(step: AgentStep, earlier: list[Step]) -> list[Lineup]:
    """A follow-up that names no agents is run by those of its first input."""
    lineups = {other.id: other.agents for other in earlier if isinstance(other, AgentStep)}
    sources = [wanted.step for wanted in step.input if wanted.step in lineups]
    return lineups[sources[0]] if step.submit == "follow-up" and sources else []


def folder_named(name: str, folders: Mapping[str, str]) -> str:
    folder = folders.get(name) or next((path for known, path in folders.items() if fold(known) == fold(name)), None)
    if folder is None:
        raise Refusal(Reason.UNKNOWN_FLOW, typed=name, flows=sorted(folders), suggestion=closest(name, folders))
    return folder
