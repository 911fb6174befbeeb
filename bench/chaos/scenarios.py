"""What is to happen on each issue, and the flows and workflows that it takes."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

WRITERS = ("mia", "noor", "omar")
REVIEWER, REVIEW_LABEL = "noor", "needs-review"
SCRIPTED_PREFIX = "scripted"  # an ordering plays the jobs of such a workflow itself
SCRIPTED_WORKFLOW = f"{SCRIPTED_PREFIX}.yml"

_WORKFLOW = """\
on:
  workflow_dispatch:
    inputs: {run: {}, issue: {}, gate: {}, by: {}, ticket: {}}
jobs: {work: {runs-on: ubuntu-latest, steps: [{run: "true"}]}}
"""


@dataclass(frozen=True)
class Gate:
    """One decision, and the workflow step that follows it."""

    id: str
    voters: int = 1
    verb: str = "approve"
    by_label: bool = False
    claims: bool = False

    @property
    def passes(self) -> bool:
        return self.verb != "stop"


FLOWS = {
    "plain": (Gate("gate"),),
    "ticket": (Gate("gate", claims=True),),
    "quorum": (Gate("gate", voters=2),),
    "stop": (Gate("gate", verb="stop"),),
    "label": (Gate("gate", by_label=True),),
    "staged": (Gate("staging"), Gate("production", claims=True)),
}
_SCRIPTED_FLOWS = {"scripted": (Gate("gate"),), "scripted-staged": (Gate("staging"), Gate("production"))}


@dataclass(frozen=True)
class Scenario:
    flow: str
    people: tuple[str, ...]  # in the order in which they vote
    marked_by_a_person: bool  # the label and the assignee were there first, so they must stay
    pause: float

    @property
    def gates(self) -> tuple[Gate, ...]:
        return FLOWS[self.flow]

    def voters_at(self, gate: Gate) -> tuple[str, ...]:
        return self.people[: gate.voters]


def draw(decisions: int, dice: random.Random) -> Iterator[Scenario]:
    """Takes the flows in turn, so that even a short round has them all."""
    flows = itertools.cycle(FLOWS)
    while decisions:
        flow = next(flows)
        if len(FLOWS[flow]) <= decisions:
            decisions -= len(FLOWS[flow])
            yield Scenario(flow, tuple(dice.sample(WRITERS, 2)), dice.random() < 0.2, dice.uniform(0, 0.5))


def repository_files() -> dict[str, str]:
    steps = {
        name: "".join(_steps(gate, "claiming.yml" if gate.claims else "plain.yml") for gate in gates)
        for name, gates in FLOWS.items()
    }
    steps |= {
        name: "".join(_steps(gate, SCRIPTED_WORKFLOW) for gate in gates) for name, gates in _SCRIPTED_FLOWS.items()
    }
    flows = {f".github/nax-flows/{name}/flow.yml": f"steps:\n{text}" for name, text in steps.items()}
    return flows | {f".github/workflows/{name}": _WORKFLOW for name in ("plain.yml", "claiming.yml", SCRIPTED_WORKFLOW)}


def _steps(gate: Gate, workflow: str) -> str:
    return f"""\
  - id: {gate.id}
    type: human
    approval: {{count: {gate.voters}}}
    notify: {{onWait: {{github: {{assign: [{REVIEWER}], labels: [{REVIEW_LABEL}]}}}}}}
  - id: after-{gate.id}
    type: workflow
    workflow: {workflow}
    inputs:
      run: "${{run.id}}"
      issue: "${{run.issue}}"
      gate: {gate.id}
      by: "${{steps.{gate.id}.approvedBy}}"
""" + ('      ticket: "${ticket}"\n' if gate.claims else "")
