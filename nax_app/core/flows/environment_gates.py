"""Adds the gates of environments to a run's copy of its flow, and says which refs an environment allows."""

from collections.abc import Mapping, Sequence
from typing import Any

from nax_app.core.flows import starters
from nax_app.core.flows.approval import PAUSE, STOP
from nax_app.core.flows.checks import Mistakes
from nax_app.core.flows.environments import InForce, unknown
from nax_app.core.flows.flow import Flow, HumanStep, Step, WorkflowStep
from nax_app.core.flows.references import names_in
from nax_app.core.state.values import FlowSnapshot, Guard


def environment_of(step: Step) -> str | None:
    return step.environment if isinstance(step, WorkflowStep) else None


def mistakes(source: FlowSnapshot, in_force: Mapping[str, InForce]) -> Mistakes:
    for index, step in enumerate(source.flow.steps):
        if not isinstance(step, WorkflowStep) or step.environment is None:
            continue
        if step.environment not in in_force:
            yield ("steps", index, "environment"), unknown(step.environment, in_force)
        elif not names_in(ref := step.ref or source.default_branch):
            patterns = in_force[step.environment].rules.refs
            if not any(allows(patterns, full) for full in full_names(ref)):
                yield ("steps", index, "ref" if step.ref else "environment"), wrong_ref(step.environment, patterns, ref)


def with_gates(source: FlowSnapshot, in_force: Mapping[str, InForce]) -> FlowSnapshot:
    """Put a human step before each step that has an environment. The flow has been checked, so it cannot name one.

    Every route to the step passes its gate, and the flow's own human steps do not replace it. One approval covers the
    step's `attempts` and `/nax retry`, but a route back to the step asks again.
    """
    steps: list[Step] = []
    guards: dict[str, Guard] = {}
    taken = {step_id.lower() for step_id in source.flow.positions}
    for step in source.flow.steps:
        if name := environment_of(step):
            gate_id = f"{step.id[:24]}-{name[:24]}"
            while gate_id.lower() in taken:
                gate_id += "_"
            taken.add(gate_id.lower())
            gate = gate_for(in_force[name], gate_id, f"Deploy to {name}")
            steps.append(gate.model_copy(update={"notify": step.notify}))
            guards[step.id] = guard_for(in_force[name], gate_id)
        steps.append(step)
    return source.model_copy(update={"flow": with_steps(source.flow, steps), "guards": guards})


def gate_for(environment: InForce, gate_id: str, title: str) -> HumanStep:
    """A repository's `approval` defaults are left out, since they could weaken its organization's rules."""
    approval = environment.rules.approval
    routes = {"on_timeout": PAUSE if approval.on_timeout == PAUSE else STOP, "on_reject": STOP}
    no_routes = dict.fromkeys(("on_approve", "on_submit", "on_request_changes"))
    return HumanStep(id=gate_id, title=title, approval=approval.model_copy(update=routes | no_routes))


def guard_for(environment: InForce, gate_id: str) -> Guard:
    return Guard(
        gate_id=gate_id, refs=environment.rules.refs, repository=environment.repository, commit=environment.commit
    )


def with_steps(flow: Flow, steps: list[Step]) -> Flow:
    """A copy would share the cached positions of the steps."""
    fields: dict[str, Any] = {name: getattr(flow, name) for name in Flow.model_fields}
    fields["steps"] = steps
    return Flow.model_construct(**fields)


def full_names(ref: str) -> list[str]:
    """Return what a dispatch may mean by `ref`."""
    return [ref] if ref.startswith(("refs/heads/", "refs/tags/")) else [f"refs/heads/{ref}", f"refs/tags/{ref}"]


def allows(patterns: Sequence[str] | None, full_ref: str) -> bool:
    if patterns is None:
        return True
    is_branch_or_tag = full_ref.startswith(("refs/heads/", "refs/tags/"))
    return is_branch_or_tag and any(starters.allows_ref(pattern, full_ref) for pattern in patterns)


def wrong_ref(environment: str, patterns: Sequence[str] | None, ref: str) -> str:
    return f"{_only_from(environment, patterns)}, and not from `{ref}`. Deploy from one of those."


def wrong_commit(environment: str, patterns: Sequence[str] | None, sha: str) -> str:
    advice = "Merge it first, or start a new run from one of those."
    return f"{_only_from(environment, patterns)}, and the commit `{sha[:7]}` was not found there. {advice}"


def _only_from(environment: str, patterns: Sequence[str] | None) -> str:
    return f"The environment `{environment}` takes deploys only from {', '.join(f'`{one}`' for one in patterns or ())}"
