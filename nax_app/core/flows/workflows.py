"""What an Actions workflow takes, and whether a dispatch would fit it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nax_app.core.flows.checks import Mistakes
from nax_app.core.flows.documents import read_workflow_document
from nax_app.core.spelling import closest, suggest

WORKFLOWS_FOLDER = ".github/workflows"

_VERIFYING_COMMAND = re.compile(r"nax[-_]app\S*\s+verify\b|/api/v1/tickets/")


@dataclass(frozen=True)
class Input:
    is_needed: bool
    options: list[str]  # of a `choice`


@dataclass(frozen=True)
class Workflow:
    name: str
    inputs: dict[str, Input] | None  # None without `workflow_dispatch`
    seems_to_verify: bool
    can_get_a_token: bool

    def misfits(self, passed: Mapping[str, str]) -> Mistakes:
        """List the reasons why GitHub would refuse the dispatch, each with its location in the workflow step."""
        if self.inputs is None:
            yield ("workflow",), f"The App cannot start `{self.name}`. Add `workflow_dispatch` under its `on`."
            return
        for key, value in passed.items():
            if key not in self.inputs:
                meant = closest(key, self.inputs.keys() - passed.keys())
                advice = f"Did you mean `{meant}`?" if meant else "Declare it under `on.workflow_dispatch.inputs`."
                yield ("inputs", key), f"`{self.name}` has no input `{key}`. {advice}"
            elif (options := self.inputs[key].options) and "${" not in value and value not in options:
                yield ("inputs", key), f"`{self.name}` does not offer `{value}` for `{key}`. {suggest(value, options)}"
        for key, declared in self.inputs.items():
            if declared.is_needed and key not in passed:
                advice = "Pass it, or give it a `default` there."
                yield ("inputs",), f"`{self.name}` requires the input `{key}`, which it is not given. {advice}"


def read_workflow(name: str, content: bytes) -> Workflow:
    """Parse a workflow, and raise `InvalidFile` for bad YAML. GitHub decides whether the rest is valid."""
    data = _mapping(read_workflow_document(f"{WORKFLOWS_FOLDER}/{name}", content).data)
    parts = [data, *_jobs_and_steps(data)]
    return Workflow(name, _inputs(data.get("on")), any(map(_verifies, parts)), any(map(_grants_a_token, parts)))


def _inputs(triggers: Any) -> dict[str, Input] | None:
    if "workflow_dispatch" not in (triggers if isinstance(triggers, dict | list) else [triggers]):
        return None
    declared = _mapping(_mapping(_mapping(triggers).get("workflow_dispatch")).get("inputs"))
    return {key: _input(_mapping(value)) for key, value in declared.items()}


def _input(declared: dict[str, Any]) -> Input:
    options = _items(declared.get("options")) if declared.get("type") == "choice" else []
    is_needed = str(declared.get("required")).lower() == "true" and declared.get("default") is None
    return Input(is_needed, [str(option) for option in options])


def _jobs_and_steps(workflow: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for job in map(_mapping, _mapping(workflow.get("jobs")).values()):
        yield job
        yield from map(_mapping, _items(job.get("steps")))


def _verifies(step: dict[str, Any]) -> bool:
    """Recognise the verify action by its inputs, because people run their own copy of it under any name."""
    hands_it_on = not {"ticket", "verify"}.isdisjoint(_mapping(step.get("with")))
    return hands_it_on or bool(_VERIFYING_COMMAND.search(str(step.get("run"))))


def _grants_a_token(part: dict[str, Any]) -> bool:
    permissions = part.get("permissions")
    return permissions == "write-all" or _mapping(permissions).get("id-token") == "write"


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
