"""Decides whether a step has passed its environment's gate. Every way to the step's job asks here first."""

import json

from nax_app.core.flows import environment_gates
from nax_app.core.flows.approval import Approval
from nax_app.core.flows.environments import InForce
from nax_app.core.flows.flow import Step, WorkflowStep
from nax_app.core.flows.names import span
from nax_app.core.state import results
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask, Job


def step_behind(run: Run, gate_id: str) -> WorkflowStep | None:
    """Return the step that this one guards, if it is an environment's gate."""
    step_id = next((step_id for step_id, guard in run.source.guards.items() if guard.gate_id == gate_id), None)
    step = run.flow.step(step_id) if step_id else None
    return step if isinstance(step, WorkflowStep) else None


def gate_to_pass(run: Run, step: Step, round_: int) -> str | None:
    """Return the gate to open in place of the step, unless it has approved exactly this.

    An approval lasts through the attempts and retries of one round. A route back to the step needs a new one.
    """
    # A local run sends nothing, and asks nobody, so that it never records an approval for an environment.
    if not isinstance(step, WorkflowStep) or step.environment is None or run.is_local:
        return None
    if (guard := run.source.guards.get(step.id)) is None:
        raise results.Unresolved(f"The run started without the rules of `{step.environment}`. Start a new one.")
    before = (
        visit
        for visit in reversed(run.visits)
        if not (isinstance(visit, Job) and (visit.step_id, visit.round) == (step.id, round_))
    )
    ask = next(before, None)
    if ask is None or ask.kind != "ask" or ask.step_id != guard.gate_id or ask.artifact is None:
        return guard.gate_id
    is_the_same = ask.subject.sha == run.sha and ask.instructions == what_is_sent(run, step)
    return None if ask.artifact.status == "approved" and is_the_same else guard.gate_id


def take_stricter_rules(run: Run, job: Job, environment: InForce | None) -> Ask | None:
    """If the environment asks for more than it did, give the run the new gate and return the ask that fell short."""
    if environment is None or (guard := run.source.guards.get(job.step_id)) is None:
        return None
    ask = next(ask for ask in reversed(run.asks) if ask.step_id == guard.gate_id)
    approval = environment_gates.gate_for(environment, guard.gate_id, environment.name).approval
    if not _asks_for_more(approval, ask.approval):
        return None
    steps = [one.model_copy(update={"approval": approval}) if one.id == ask.step_id else one for one in run.flow.steps]
    guards = run.source.guards | {job.step_id: environment_gates.guard_for(environment, guard.gate_id)}
    run.source = run.source.model_copy(update={"flow": environment_gates.with_steps(run.flow, steps), "guards": guards})
    return ask


def _asks_for_more(new: Approval, old: Approval) -> bool:
    """Return whether answers that satisfied the old block might not satisfy the new one."""
    named_now, named_before = ({name.lower() for name in one.approvers or ()} for one in (new, old))
    return any(
        (
            not named_before <= named_now or bool(named_now) != bool(named_before),
            new.permission not in ("write", old.permission),
            new.votes_needed > old.votes_needed or (new.count == "all" and old.count != "all"),
            new.prevent_self_approval and not old.prevent_self_approval,
            old.delegation and not new.delegation,
            new.valid_for and (old.valid_for is None or span(new.valid_for) < span(old.valid_for)),
            not set(new.required or ()) <= set(old.required or ()),
            old.escalate and new.escalate != old.escalate,
        )
    )


def what_is_sent(run: Run, step: WorkflowStep) -> str | None:
    """Return the dispatch as the gate's card shows it. Raise `Unresolved` if its `ref` can never be allowed."""
    if step is run.gated_step:  # the card already says which job is waiting
        return None
    assert step.environment
    guard, ref = run.source.guards[step.id], results.ref_of(run, step)
    if not any(environment_gates.allows(guard.refs, full) for full in environment_gates.full_names(ref)):
        raise results.Unresolved(environment_gates.wrong_ref(step.environment, guard.refs, ref))
    # As JSON, a value stays on its line, and so cannot end the code block or pose as another input.
    inputs = [
        f"  {key}: {json.dumps(results.fill(template, run, '(ticket)'), ensure_ascii=False)}"
        for key, template in step.inputs.items()
    ]
    lines = [f"workflow: {step.workflow}", f"ref: {ref}", *(["inputs:", *inputs] if inputs else [])]
    return "\n".join(
        [f"`{guard.repository}` requires this approval for `{step.environment}`.", "", "```", *lines, "```"]
    )


def refs_to_search(run: Run, job_ref: str, patterns: list[str]) -> list[str]:
    """Return the allowed refs on which to look for the run's commit. GitHub cannot list those that contain one."""
    named = (pattern for pattern in patterns if "*" not in pattern)
    refs = (job_ref, run.origin.source_ref or job_ref, f"refs/heads/{run.source.default_branch}", *named)
    full = (name for ref in refs for name in environment_gates.full_names(ref))
    return [name for name in dict.fromkeys(full) if environment_gates.allows(patterns, name)]


def deploys_the_commit(run: Run, step: WorkflowStep) -> bool:
    """A step that is never told the run's commit deploys its ref, unless the card named a pull request's head."""
    return run.pull is not None or step.uses("run.sha") or step.uses("ticket")
