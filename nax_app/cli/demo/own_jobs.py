"""Finds the jobs in the user's workflows that start a flow or hold a gate, and makes up what they would send."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from nax_app.core.flows import starters
from nax_app.core.flows.approval import Approval
from nax_app.core.flows.documents import InvalidFile, read_workflow_document
from nax_app.core.flows.flow import Flow
from nax_app.core.flows.gate_steps import gates_in
from nax_app.core.flows.workflows import WORKFLOWS_FOLDER

STAND_IN = "stand-in"


@dataclass(frozen=True)
class StartingJob:
    workflow: str
    branch: str
    given: dict[str, Any] = field(default_factory=dict)  # the `with` of its step
    name: str = "start"

    def text(self, key: str) -> str:
        """Return an input, with a stand-in for each expression."""
        return re.sub(r"\$\{\{.*?\}\}", STAND_IN, str(self.given.get(key) or "")).strip()

    def lines(self, key: str) -> list[str]:
        return [line.strip() for line in self.text(key).splitlines() if line.strip()]

    @property
    def inputs(self) -> dict[str, str]:
        pairs = (line.partition("=") for line in self.lines("inputs") if "=" in line)
        return {key.strip(): value for key, _, value in pairs}

    @property
    def files(self) -> dict[str, str]:
        return {Path(path).name: "A stand-in for what the job would attach.\n" for path in self.lines("attach")}

    @property
    def gate_options(self) -> dict[str, str]:
        """A rule that an expression supplies is left out, since no stand-in would be valid there."""
        rules = {key: self.text(key) for key in ("approvers", "count", "flow", "environment")}
        options = {key: text for key, text in rules.items() if text and STAND_IN not in text}
        return options | {"instructions": self.text("instructions")}

    @property
    def fails_while_waiting(self) -> bool:
        return str(self.given.get("fail")).strip().lower() != "false"

    @property
    def approval(self) -> Approval:
        options = self.gate_options
        count = options.get("count", "1")
        approvers = options.get("approvers", "").replace(",", " ").replace("@", "").split()
        with suppress(ValidationError):  # the server says what is wrong when the gate runs
            return Approval.model_validate(
                {"approvers": approvers or None, "count": int(count) if count.isdecimal() else count}
            )
        return Approval()


def gated_jobs(root: Path) -> dict[str, StartingJob]:
    """Return each job with a gate, under a name such as `release.yml/deploy`, which no flow can have."""
    jobs: dict[str, StartingJob] = {}
    seen: Counter[str] = Counter()
    for path in _workflows(root):
        with suppress(InvalidFile, OSError):  # GitHub would not run it either
            for gate in gates_in(read_workflow_document(f"{WORKFLOWS_FOLDER}/{path.name}", path.read_bytes())):
                seen[name := f"{path.name}/{gate.job_id}"] += 1
                label = name if seen[name] == 1 else f"{name}/{seen[name]}"
                jobs[label] = StartingJob(path.name, "main", gate.inputs, gate.job_id)
    return jobs


def _workflows(root: Path) -> list[Path]:
    return sorted((root / WORKFLOWS_FOLDER).glob("*.y*ml"))


def starting_job(root: Path, name: str, flow: Flow) -> StartingJob | None:
    """Return the job that starts the flow, or None if a comment starts it."""
    entries = map(starters.parse, flow.started_by or ())
    branches = {entry.file: entry.ref.replace("*", "1") for entry in entries if not entry.repository}
    for path in _workflows(root):
        if not branches or path.name in branches:
            for given in _inputs_of_steps(path):
                if given.get("start") == name and "server" in given:
                    return StartingJob(path.name, branches.get(path.name) or "main", given)
    return next((StartingJob(workflow, branch or "main") for workflow, branch in branches.items()), None)


def _inputs_of_steps(path: Path) -> list[dict[str, Any]]:
    try:
        jobs = yaml.load(path.read_bytes(), yaml.BaseLoader)["jobs"].values()
        return [dict(step["with"]) for job in jobs for step in job.get("steps", ()) if "with" in step]
    except (yaml.YAMLError, OSError, AttributeError, KeyError, TypeError, ValueError):  # GitHub would not run it either
        return []
