"""What an Actions workflow takes, and what its jobs appear to do."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nax_app.core.flows.documents import Document, Location, read_workflow_document

WORKFLOWS_FOLDER = ".github/workflows"

_VERIFYING_COMMAND = re.compile(r"nax[-_]app\S{0,100}\s+verify\b|/api/v1/tickets/")
_STARTING_COMMAND = re.compile(r"nax[-_]app\S{0,100}\s+start\b")
_ONLY_PRINTS = re.compile(r"\s*(?:$|#|(?:echo|printf|cat|exit|else|fi|done|esac)\b(?!.*\|(?!\s*tee\b)))")
_AFTER_A_FAILURE = re.compile(r"(?<![!\w])(?:failure|cancelled)\(\)")


@dataclass(frozen=True)
class Input:
    type: str
    options: list[str] | None  # all that a `choice` or a `boolean` takes
    is_required: bool
    has_default: bool

    @property
    def is_needed(self) -> bool:
        return self.is_required and not self.has_default

    @property
    def is_text(self) -> bool:
        return self.options is None and self.type != "number"

    @property
    def is_left_out_when_empty(self) -> bool:
        """An empty text would override the default, and it is no number, no boolean and seldom an option."""
        if self.is_text or "" in (self.options or ()):
            return self.has_default and not self.is_required
        return not self.is_needed


@dataclass(frozen=True)
class Workflow:
    name: str
    inputs: dict[str, Input] | None  # None without `workflow_dispatch`
    seems_to_verify: bool
    can_get_a_token: bool


def read_workflow(name: str, content: bytes) -> Workflow:
    """Parse a workflow, and raise `InvalidFile` for bad YAML. GitHub decides whether the rest is valid."""
    data = mapping(read_workflow_document(f"{WORKFLOWS_FOLDER}/{name}", content).data)
    parts = [data, *_jobs_and_steps(data)]
    return Workflow(name, _inputs(data), any(map(_verifies, parts)), any(map(grants_a_token, parts)))


def triggers_of(workflow: dict[str, Any]) -> list[Any]:
    triggers = workflow.get("on")
    return list(triggers) if isinstance(triggers, dict | list) else [triggers]


def jobs_of(workflow: Document) -> dict[str, dict[str, Any]]:
    return {name: mapping(job) for name, job in mapping(mapping(workflow.data).get("jobs")).items()}


def steps_of(job: dict[str, Any]) -> list[dict[str, Any]]:
    return [mapping(step) for step in _items(job.get("steps"))]


def work_after_a_start(workflow: Document) -> Iterator[Location]:
    """Find the steps and jobs that appear to count on `start` to wait for the approval, which it does not."""
    jobs = jobs_of(workflow)
    for name, job in jobs.items():
        steps = steps_of(job)
        first = next((index for index, step in enumerate(steps) if _starts(step)), None)
        if first is None:
            continue
        start = steps[first]
        if _does_work(_commands_after_the_start(start)):
            yield "jobs", name, "steps", first
        for index, step in enumerate(steps[first + 1 :], first + 1):
            if _follows(step, start) and _is_work(step, start):
                yield "jobs", name, "steps", index
                break
        for other_name, other in jobs.items():
            needs_it = name == other.get("needs") or name in _items(other.get("needs"))
            later_steps = steps_of(other)
            works = "uses" in other or any(_is_work(step, start) for step in later_steps)
            if needs_it and works and _follows(other, start) and not any(map(_starts, later_steps)):
                yield "jobs", other_name


def _starts(step: dict[str, Any]) -> bool:
    return {"start", "server"} <= mapping(step.get("with")).keys() or bool(
        _STARTING_COMMAND.search(str(step.get("run")))
    )


def _commands_after_the_start(step: dict[str, Any]) -> list[str]:
    commands = commands_of(step)
    first = next((index for index, line in enumerate(commands) if _STARTING_COMMAND.search(line)), len(commands))
    return commands[first + 1 :]


def commands_of(step: dict[str, Any]) -> list[str]:
    return re.split(r"\n|&&", str(step.get("run") or "").replace("\\\n", " "))


def _does_work(commands: list[str]) -> bool:
    return not all(_ONLY_PRINTS.match(command) or _STARTING_COMMAND.search(command) for command in commands)


def _follows(later: dict[str, Any], start: dict[str, Any]) -> bool:
    """With a condition on each, the later one may be what runs when no approval is needed."""
    is_alternative = start.get("if") and later.get("if") and start["if"] != later["if"]
    return not is_alternative and not _AFTER_A_FAILURE.search(str(later.get("if")))


def _is_work(step: dict[str, Any], start: dict[str, Any]) -> bool:
    """A step that reads the start's outputs only tells people where to answer."""
    if _starts(step) or f"steps.{start.get('id')}.outputs." in str(step):
        return False
    if action := step.get("uses"):
        return not str(action).startswith(("actions/upload-artifact@", "actions/cache/save@"))
    return _does_work(commands_of(step))


def _inputs(workflow: dict[str, Any]) -> dict[str, Input] | None:
    if "workflow_dispatch" not in triggers_of(workflow):
        return None
    declared = mapping(mapping(mapping(workflow.get("on")).get("workflow_dispatch")).get("inputs"))
    return {key: _input(mapping(value)) for key, value in declared.items()}


def _input(declared: dict[str, Any]) -> Input:
    kind = str(declared.get("type") or "string")
    offered = [str(option or "") for option in _items(declared.get("options"))]
    options = {"choice": offered or None, "boolean": ["true", "false"]}.get(kind)
    return Input(kind, options, str(declared.get("required")).lower() == "true", bool(declared.get("default")))


def _jobs_and_steps(workflow: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for job in map(mapping, mapping(workflow.get("jobs")).values()):
        yield job
        yield from steps_of(job)


def _verifies(step: dict[str, Any]) -> bool:
    """Recognise the verify action by its inputs, because people run their own copy of it under any name."""
    hands_it_on = not {"ticket", "verify"}.isdisjoint(mapping(step.get("with")))
    return hands_it_on or bool(_VERIFYING_COMMAND.search(str(step.get("run"))))


def grants_a_token(part: dict[str, Any]) -> bool:
    permissions = part.get("permissions")
    return permissions == "write-all" or mapping(permissions).get("id-token") == "write"


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
