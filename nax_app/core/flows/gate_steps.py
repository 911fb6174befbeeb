"""Finds the gates in a workflow, and works out which steps and jobs would run while one of them waits.

Each later `if` is evaluated once for a gate that waits and once for a gate that has passed, and whatever would run both
times is reported. That includes `approved != 'false'`, because the output is empty while the gate waits.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from nax_app.core.flows.documents import Document, Location
from nax_app.core.flows.expressions import EXPRESSION, Known, Value, holds, look_up, names_in, text_of
from nax_app.core.flows.workflows import commands_of, jobs_of, mapping, steps_of

_PROGRAM = re.compile(r"nax[-_]app(?:[.@=]\S*)?$")
_FAILS_THE_JOB = re.compile(r"(?:^|[\n;]|&&)\s*exit [1-9]\d*\s*\Z")


@dataclass(frozen=True)
class GateStep:
    job_id: str
    job: dict[str, Any]
    index: int
    inputs: dict[str, Any]  # by the action's names, also for the command

    @property
    def step(self) -> dict[str, Any]:
        return steps_of(self.job)[self.index]

    @property
    def at(self) -> Location:
        return "jobs", self.job_id, "steps", self.index

    @property
    def name(self) -> str:
        return str(self.inputs["gate"] or "")

    @property
    def fails(self) -> bool:
        return text_of(self.inputs.get("fail"), {}) != "false"

    def written(self, key: str) -> str | None:
        """Return an input, or None if an expression or a shell variable supplies it."""
        value = str(self.inputs.get(key) or "").strip()
        return None if "$" in value else value

    def input_at(self, key: str) -> Location:
        return (*self.at, "with", key) if "uses" in self.step else (*self.at, "run")


def gates_in(workflow: Document) -> list[GateStep]:
    return [
        GateStep(job_id, job, index, inputs)
        for job_id, job in jobs_of(workflow).items()
        for index, step in enumerate(steps_of(job))
        for inputs in _gate_inputs(step)
    ]


def _gate_inputs(step: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Recognise the action by its inputs too, because people run their own copy of it under any name."""
    given = mapping(step.get("with"))
    if "gate" in given and ("server" in given or "nax-app" in str(step.get("uses"))):
        yield given
    for command in commands_of(step):
        if "gate" not in command:
            continue
        with suppress(ValueError):  # a quote that goes on in the next line
            words = shlex.split(EXPRESSION.sub(lambda found: "".join(found[0].split()), command), comments=True)
            for index, word in enumerate(words):
                if _PROGRAM.search(word) and words[index + 1 : index + 2] == ["gate"] and words[0] != "echo":
                    yield from _command_inputs(words[index + 2 :])


def _command_inputs(arguments: list[str]) -> Iterator[dict[str, Any]]:
    inputs: dict[str, Any] = {}
    words = iter(word.removesuffix(";") for word in arguments if word != "--")
    for word in words:
        if word == "--no-fail":
            inputs["fail"] = "false"
        elif word.startswith("--"):
            option, equals, value = word[2:].partition("=")
            inputs[option] = value if equals else next(words, "")
        else:
            inputs.setdefault("gate", word)
    if "gate" in inputs:
        yield inputs


def unguarded(workflow: Document, gate: GateStep) -> dict[Location, dict[str, Any]]:
    """Return the steps and jobs that run with or without the approval. One that runs only without it is meant to."""
    waiting, approved = (_Attempt(gate, is_approved).play(jobs_of(workflow)) for is_approved in (False, True))
    return {at: part for at, part in waiting.items() if at in approved}


class _Attempt:
    """Follows one attempt from the gate onwards, knowing only the values that come from the gate."""

    def __init__(self, gate: GateStep, is_approved: bool) -> None:
        self._gate = gate
        self._is_approved = is_approved
        self._needs: dict[str, Value] = {}
        self._results: dict[str, set[str]] = {}  # of each job and all the jobs before it

    def play(self, jobs: dict[str, dict[str, Any]]) -> dict[Location, dict[str, Any]]:
        gate, prefix = self._gate, f"steps.{self._gate.step.get('id')}".lower()
        result = "failure" if gate.fails and not self._is_approved else "success"
        known = self._status({result}) | {f"{prefix}.outcome": result, f"{prefix}.conclusion": result}
        for output, value in {"approved": "true", "approved-by": "someone"}.items():
            known[f"{prefix}.outputs.{output}"] = value if self._is_approved else ""
        running = self._play_steps(gate.job_id, gate.job, gate.index + 1, known, set())
        needs = {job_id: re.findall(r"[\w-]+", str(job.get("needs") or "")) for job_id, job in jobs.items()}
        with suppress(CycleError):  # GitHub refuses such a workflow
            for job_id in TopologicalSorter(needs).static_order():
                before = {result for needed in needs.get(job_id, ()) for result in self._results.get(needed, ())}
                if before and job_id != gate.job_id and self._play_job(job_id, jobs[job_id], before):
                    running["jobs", job_id] = jobs[job_id]
        return running

    def _play_job(self, job_id: str, job: dict[str, Any], before: set[str]) -> bool:
        known = self._needs | self._status(before)
        if not self._may_run(job, known):
            self._end(job_id, "skipped", before, {"*": ""})
            return False
        known |= self._status({"success"}) | {f"env.{key}": value for key, value in _texts(job, "env", known).items()}
        running = self._play_steps(job_id, job, 0, known, before)
        return bool(running) or ("uses" in job and not self._reads_the_gate(job.get("with"), known))

    def _play_steps(
        self, job_id: str, job: dict[str, Any], first: int, known: dict[str, Value], before: set[str]
    ) -> dict[Location, dict[str, Any]]:
        running: dict[Location, dict[str, Any]] = {}
        for index, step in enumerate(steps_of(job)[first:], first):
            prefix = f"steps.{step.get('id')}".lower()
            if not self._may_run(step, known):
                known |= {f"{prefix}.outputs.*": "", f"{prefix}.outcome": "skipped", f"{prefix}.conclusion": "skipped"}
            elif holds(step.get("if"), known) and "if" in step and _FAILS_THE_JOB.search(str(step.get("run"))):
                known |= self._status({"failure"})
            elif not self._reads_the_gate([step.get(key) for key in ("run", "with", "env")], known):
                running["jobs", job_id, "steps", index] = step
            elif not self._is_approved:
                known[f"{prefix}.outputs.*"] = ""
        self._end(job_id, "success" if known["success()"] else "failure", before, _texts(job, "outputs", known))
        return running

    def _end(self, job_id: str, result: str, before: set[str], outputs: Known) -> None:
        self._results[job_id] = {result, *before}
        self._needs[f"needs.{job_id}.result".lower()] = result
        self._needs |= {f"needs.{job_id}.outputs.{key}".lower(): value for key, value in outputs.items()}

    def _status(self, results: set[str]) -> dict[str, Value]:
        # After an approval the work itself may fail, so `failure()` is then unknown.
        failed = True if "failure" in results else None if self._is_approved else False
        status = "failure" if failed else None
        return {"success()": results == {"success"}, "failure()": failed, "cancelled()": False, "job.status": status}

    def _may_run(self, part: dict[str, Any], known: Known) -> bool:
        """A condition that reads the gate and depends on something else too is taken to be right."""
        if (verdict := holds(part.get("if"), known)) is not None:
            return verdict
        names = names_in(part.get("if"))
        reads_it = "needs.*.result" in names or any(look_up(name, known) is not None for name in names)
        return self._is_approved or not reads_it

    def _reads_the_gate(self, body: Any, known: Known) -> bool:
        """A step that is told whether the gate passed, or where to answer, is taken to act on that."""
        names = {name for expression in EXPRESSION.findall(str(body)) for name in names_in(expression)}
        verdicts = (name for name in names if name.endswith((".approved", ".outcome", ".conclusion", ".result")))
        link = f"steps.{self._gate.step.get('id')}.outputs.url".lower()
        return bool(names & {link, "needs", "needs.*.result"}) or any(name in known for name in verdicts)


def _texts(job: dict[str, Any], key: str, known: Known) -> dict[str, Value]:
    """Evaluate the job's outputs or variables that depend on the gate."""
    return {name.lower(): text_of(value, known) for name, value in mapping(job.get(key)).items() if "${{" in str(value)}
