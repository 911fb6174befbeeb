"""The rules for a gate in a job: what it asks, when it asks again, and which one attempt an approval lets through.

A gate is named by its repository, its Actions run and its name. Each time that it asks, it does so in a new run.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError
from pydantic_core import to_json

from nax_app.core import limits
from nax_app.core.flows import checks, environment_gates
from nax_app.core.flows.approval import Approval
from nax_app.core.flows.environments import InForce, unknown
from nax_app.core.flows.flow import AgentStep, Flow, HumanStep, RepoSettings, WorkflowStep
from nax_app.core.job_protocol import GateRequest
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import asks, dispatch, environments, lifecycle, policy, protection, steps, superseding
from nax_app.core.rules.events import Facts, GateReached, JobIdentity
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Change, FlowSnapshot, Gate, digest_of
from nax_app.core.state.visits import ApproverLookup, Job

_REPLACING_EVENTS = ("push", "pull_request", "schedule")


@dataclass(frozen=True)
class ListedJob:
    """A job of an attempt, as GitHub lists it. One that the attempt did not run again keeps its earlier times."""

    id: int
    name: str
    runner_name: str | None
    started_at: datetime | None
    completed_at: datetime | None
    conclusion: str | None


@dataclass(frozen=True)
class Call:
    """A gate's step has called, from this job."""

    identity: JobIdentity
    request: GateRequest
    job: ListedJob
    jobs: Sequence[ListedJob]
    protects: str | None = None  # GitHub's environment, if it is GitHub that calls, for a protection rule

    @property
    def run_id(self) -> str:
        """The id of the run that this call would start."""
        identity, name = self.identity, self.request.name
        # One attempt can deploy to an environment several times.
        kind = f"deployment {self.job.id}" if self.protects else "gate"
        return lifecycle.run_id(_as_id(name), identity.repo_id, f"{kind}:{identity.run.id}:{identity.attempt}:{name}")

    @property
    def sent(self) -> dict[str, str]:
        parts = self.request.model_dump(exclude={"name", "runner_name", "inputs", "attachments"})
        parts |= {f"input {key}": value for key, value in self.request.inputs.items()}
        parts |= {f"attachment {name}": text for name, text in self.request.attachments.items()}
        return {part: digest_of(to_json(value)) for part, value in parts.items() if value not in (None, [])}

    @property
    def key(self) -> str | None:
        identity, request = self.identity, self.request
        if request.key:
            return f"{request.key}:{request.name}"
        if identity.event_name not in _REPLACING_EVENTS:
            return None
        ref = "refs/tags" if identity.ref.startswith("refs/tags/") else identity.ref
        return f"{identity.workflow_path.removeprefix('.github/workflows/')}:{ref}:{request.name}"


# Which gate is calling


def call_from(identity: JobIdentity, request: GateRequest, jobs: Sequence[ListedJob]) -> Call:
    """Find the calling job among those of its attempt. A token can outlive its job, and is then good for nothing."""
    going = [job for job in jobs if job.conclusion is None]
    if identity.job_id:
        found = [job for job in going if job.id == identity.job_id]
    else:
        found = [job for job in going if job.runner_name and job.runner_name == request.runner_name]
    if len(found) != 1:
        raise Refusal(Reason.GATE_JOB_NOT_FOUND, by_runner=not identity.job_id)
    if sum(job.name == found[0].name for job in jobs) > 1:  # a re-run looks the job up by its name
        raise Refusal(Reason.GATE_MISPLACED, mistake="job name", job=found[0].name)
    return Call(identity, request, found[0], jobs)


def latest_run(call: Call, in_actions_run: Sequence[Run]) -> Run | None:
    """Return the run in which this gate last asked, from those of all the gates in its Actions run."""
    if call.protects:
        return protection.latest_run(call.protects, in_actions_run)
    name, attempt = call.request.name, call.identity.attempt
    for other in map(gate_of, in_actions_run):
        if other.job_name == call.job.name and other.name != name:
            raise Refusal(Reason.GATE_MISPLACED, mistake="two gates", gate=other.name)
    run = _latest_by_name(in_actions_run).get(name)
    if run is None:
        return None
    gate = gate_of(run)
    if gate.job_name != call.job.name and any(job.name == gate.job_name for job in call.jobs):
        raise Refusal(Reason.GATE_MISPLACED, mistake="shared name", gate=name, job=gate.job_name)
    if attempt < max([gate.attempt, *_attempts_passed(run)]):
        raise Refusal(Reason.GATE_JOB_NOT_FOUND, by_runner=False)
    if _has_seen(run, attempt) and gate.sent != call.sent:
        raise Refusal(Reason.GATE_MISPLACED, mistake="two gates", gate=name)
    return run


def gate_of(run: Run) -> Gate:
    assert run.origin.gate
    return run.origin.gate


def _latest_by_name(in_actions_run: Sequence[Run]) -> dict[str, Run]:
    return {gate_of(run).name: run for run in sorted(in_actions_run, key=lambda run: gate_of(run).attempt)}


def _attempts_passed(run: Run) -> list[int]:
    return [job.rerun.passed_in for job in run.jobs if job.rerun and job.rerun.passed_in]


def _has_seen(run: Run, attempt: int) -> bool:
    return attempt == gate_of(run).attempt or attempt in _attempts_passed(run)


# Asking


def asks_again(run: Run, call: Call) -> bool:
    """Return whether the call needs a new run, because this one has ended, is used up, or is about something else."""
    if _has_seen(run, call.identity.attempt):
        return False
    is_used_up = bool(run.jobs) and run.jobs[-1].rerun is not None and run.jobs[-1].claimed
    return run.ending is not None or is_used_up or bool(changes(run, call))


def changes(run: Run, call: Call) -> list[Change]:
    """Name what differs between the call and what the run asked about."""
    gate, sent = gate_of(run), call.sent
    started = {job.name: job.started_at for job in call.jobs}
    return [
        *([Change(kind="commit")] if gate.sha != call.identity.sha else []),
        *([Change(kind="job's name")] if gate.job_name != call.job.name else []),
        *(_change_in(part) for part in gate.sent | sent if gate.sent.get(part) != sent.get(part)),
        *(Change(kind="earlier job", name=name) for name, at in gate.earlier_jobs.items() if started.get(name) != at),
    ]


def _change_in(part: str) -> Change:
    """`part` is a key of `Call.sent`."""
    kind, _, name = part.partition(" ")
    return Change.model_validate({"kind": kind, "name": name}) if name else Change(kind="setting", name=part)


def why_replaced(by: Run) -> str:
    changed = [f"{change.kind} {change.name}".strip() for change in gate_of(by).changed]
    return "The job was run again, and its gate asks again." + (
        f" What changed: {', '.join(changed)}." if changed else ""
    )


def describe(call: Call, in_actions_run: Sequence[Run], before: Run | None, created_at: datetime) -> Gate:
    """`created_at` is when the Actions run began."""
    # A job whose own gate has not passed has made nothing, and its re-run must not void the approvals beside it.
    held = {gate_of(run).job_name for run in _latest_by_name(in_actions_run).values() if not _attempts_passed(run)}
    earlier = {
        job.name: job.started_at
        for job in call.jobs
        if job.started_at and job.completed_at and job.conclusion != "skipped" and job.name not in held
        if call.job.started_at is None or job.completed_at <= call.job.started_at
    }
    return Gate(
        name=call.request.name,
        job_name=call.job.name,
        attempt=call.identity.attempt,
        sha=call.identity.sha,
        sent=call.sent,
        earlier_jobs=earlier,
        expires_at=created_at + limits.RERUNS_LAST,
        fails=call.request.fail,
        changed=changes(before, call) if before and not call.protects else [],
        protects=call.protects,
    )


def environment_for(request: GateRequest, in_force: Mapping[str, InForce]) -> InForce | None:
    """Return the environment that the gate names, or else the one with its name. Nothing may stand in for its rules."""
    name = (request.environment or request.name).strip().lower()
    if name not in in_force:
        if request.environment:
            raise Refusal(Reason.WRONG_ENVIRONMENT, why=unknown(name, in_force))
        return None
    if request.approvers or request.count is not None or request.flow is not None:
        found = in_force[name]
        raise Refusal(Reason.GATE_MISPLACED, mistake="own rules", environment=name, repository=found.repository)
    return in_force[name]


def flow_of(environment: InForce, request: GateRequest, settings: RepoSettings, default_branch: str) -> FlowSnapshot:
    step = environment_gates.gate_for(environment, "approval", request.name)
    step = step.model_copy(update={"notify": settings.notify})
    flow = Flow(id=_as_id(request.name), title=request.name, notify=settings.notify, steps=[step])
    return FlowSnapshot(folder="", default_branch=default_branch, flow=flow, settings=settings)


def own_flow(request: GateRequest, settings: RepoSettings, default_branch: str) -> FlowSnapshot:
    """Build the one human step of a gate that names no flow, with the repository's defaults filled in."""
    given = {"approvers": request.approvers or None, "count": request.count}
    try:
        written = Approval.model_validate({key: value for key, value in given.items() if value is not None})
    except ValidationError as invalid:
        problems = [error["msg"].removeprefix("Value error, ") for error in invalid.errors()]
        raise Refusal(Reason.INVALID_GATE, problems=problems) from None
    approval = written.over(settings.approval)
    step = HumanStep(id="approval", title=request.name, approval=approval, notify=settings.notify)
    flow = Flow(id=_as_id(request.name), title=request.name, notify=settings.notify, steps=[step])
    if problems := [message for _, message in (*checks.check_who(written), *checks.check_flow(flow))]:
        raise Refusal(Reason.INVALID_GATE, problems=problems)
    return FlowSnapshot(folder="", default_branch=default_branch, flow=flow, settings=settings)


def with_gated_job(source: FlowSnapshot, call: Call, environment: InForce | None = None) -> FlowSnapshot:
    """Add the step that stands for the calling job, or refuse a flow that could not gate it."""
    flow, request = source.flow, call.request
    if request.flow and (request.approvers or request.count is not None):
        raise Refusal(Reason.GATE_MISPLACED, mistake="flow and approvers")
    if not any(isinstance(step, HumanStep) for step in flow.steps):
        raise Refusal(Reason.GATE_MISPLACED, mistake="no human step", flow=flow.id)
    if any(isinstance(step, AgentStep) and step.publish for step in flow.steps):
        raise Refusal(Reason.GATE_MISPLACED, mistake="publishes", flow=flow.id)
    if request.check and flow.check not in (None, request.check):
        raise Refusal(Reason.GATE_MISPLACED, mistake="two checks", flow=flow.id, check=flow.check)
    flow = flow.model_copy(update={"check": flow.check or request.check})
    step_id = "job"
    while step_id in flow.positions:
        step_id += "_"
    # GitHub allows names for jobs and workflows that a flow file does not.
    workflow = call.identity.workflow_path.removeprefix(".github/workflows/")
    title = " ".join(call.job.name.split())[:200]
    job = WorkflowStep.model_construct(id=step_id, type="workflow", title=title, workflow=workflow, notify=flow.notify)
    guards = source.guards
    if environment:
        job = job.model_copy(update={"environment": environment.name})
        guards = {step_id: environment_gates.guard_for(environment, flow.steps[0].id)}
    return source.model_copy(update={"flow": environment_gates.with_steps(flow, [*flow.steps, job]), "guards": guards})


def require_reachable_count(run: Run, survey: ApproverLookup) -> None:
    """The job can fail now and say why, which is better than a card that nobody can approve."""
    assert run.open_ask
    ask = run.open_ask.model_copy(update={"survey": survey})
    if policy.seats_available(run, ask) < ask.approval.votes_needed:
        raise Refusal(Reason.INVALID_GATE, problems=policy.obstacles(run, ask))


def _as_id(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40].rstrip("-") or "gate"


# Older and newer


def replaced_by(run: Run, rivals: Sequence[Run], newest_pruned: int) -> list[Run]:
    """Return the older runs that a new one replaces, or raise a refusal if a newer one waits or has passed."""
    newer = next((other for other in _newer(run, rivals) if not other.finished or superseding.has_passed(other)), None)
    if newer or newest_pruned > _age(run):
        raise Refusal(Reason.NEWER_GATE, newer=newer)
    return [other for other in rivals if _age(other) < _age(run) and not other.finished]


def _age(run: Run) -> int:
    return run.origin.source_run_id or 0


def _newer(run: Run, rivals: Sequence[Run]) -> list[Run]:
    return [other for other in rivals if _age(other) > _age(run)]


# Passing


def reach(run: Run, event: GateReached, facts: Facts, now: datetime) -> None:
    """Use the approval up for this attempt, if there is one and nothing is in its way."""
    job, identity = run.open_job, event.identity
    if (job and job.rerun and job.claimed) or asks.follow_pull(run, facts, now):
        return
    if job is None or job.rerun is None or run.status != Status.RUNNING or run.unrecorded:
        return
    if _has_seen(run, identity.attempt):
        return
    passed = (other.id for other in _newer(run, event.rivals) if superseding.has_passed(other))
    if newer_id := run.superseded_by or next(passed, None):
        steps.cancel_for_newer(run, newer_id, now)
    elif any(_is_at_work(other) for other in event.rivals if other.id != run.id):
        return
    elif environments.may_send(run, job, event.environment, event.policy, now):
        job.claimed, job.actions_run, job.intent_at = True, identity.run, None
        job.rerun.passed_in, job.rerun.job_id = identity.attempt, event.job_id
        job.check_at = dispatch.next_poll(job, now)
        run.note("claimed", now, job, via="job", detail=identity.run.url)


def _is_at_work(run: Run) -> bool:
    """An older job that has passed its gate could otherwise finish after this one."""
    return any(job.rerun and job.may_have_started and job.check_at for job in run.jobs)


def job_that_passed(run: Run, attempt: int) -> Job | None:
    job = run.open_job
    return job if job and job.rerun and job.rerun.passed_in == attempt else None
