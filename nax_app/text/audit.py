"""The two lists that an audit prints: who decided what, and what was deployed."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from nax_app.core.flows.flow import AgentStep
from nax_app.core.rules import policy
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask, Job


@dataclass(frozen=True)
class Line:
    """A response, an ask that ended without one, or a record that does not hold."""

    run: str
    issue: str = ""
    step: str = ""
    status: str = ""
    action: str = ""
    by: str = ""
    at: str = ""
    via: str = ""
    option: str = ""
    comment: str = ""
    commit: str = ""
    problem: str = ""
    gate: str = ""
    actions_run: str = ""  # of the gated job


@dataclass(frozen=True)
class Approval:
    step: str
    by: str  # empty if the step passed because its time ran out
    at: str
    via: str
    seat: str = ""
    delegated_by: str = ""

    def __str__(self) -> str:
        if not self.by:
            return f"{self.step}: passed on timeout"
        delegated = f", delegated by {self.delegated_by}" if self.delegated_by else ""
        return f"{self.step}: {self.by} ({self.seat}{delegated})"


@dataclass(frozen=True)
class Override:
    by: str
    at: str
    reason: str

    def __str__(self) -> str:
        return f"{self.by}: {self.reason}"


@dataclass(frozen=True)
class Deploy:
    """One attempt at a workflow step or a gated job, or else a record that does not hold."""

    at: str = ""
    repo: str = ""
    environment: str = ""
    workflow: str = ""
    flow: str = ""
    step: str = ""
    ref: str = ""
    commit: str = ""
    inputs: dict[str, str] = field(default_factory=dict)
    asked_by: str = ""
    approvals: list[Approval] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    outcome: str = ""
    ended_at: str = ""
    actions_run: str = ""
    issue: str = ""
    run: str = ""
    problem: str = ""


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")


def deploys(repo: str, run: Run) -> list[Deploy]:
    return [_deploy(repo, run, job) for job in run.jobs if _may_have_deployed(run, job)]


def _may_have_deployed(run: Run, job: Job) -> bool:
    """A send whose fate never became known is listed too, because it may have started the workflow."""
    if job.rerun:
        return bool(job.rerun.passed_in or job.rerun.may_have_passed)
    return not isinstance(run.step_of(job), AgentStep) and (job.may_have_started or job.possible_starts > 0)


def _deploy(repo: str, run: Run, job: Job) -> Deploy:
    times = {entry.what: entry.at for entry in run.log if entry.visit == job.number}
    started = times.get("claimed" if job.rerun else "dispatched") or job.intent_at or job.opened_at
    gate = run.origin.gate
    is_gated = gate is not None and job.step_id == run.flow.steps[-1].id
    actions_run = job.actions_run.id if job.actions_run else run.origin.source_run_id if is_gated else None
    return Deploy(
        at=timestamp(started),
        repo=repo,
        environment=job.environment or "",
        workflow=job.workflow,
        flow=run.source.folder,
        step=gate.name if gate and is_gated else job.step_id,
        ref=job.ref,
        commit=job.sha,
        inputs=run.origin.inputs if is_gated else job.inputs,
        asked_by=run.origin.starter.login,
        approvals=_approvals(run, job),
        overrides=_overrides(run, job),
        outcome=_outcome(job),
        ended_at=timestamp(times["job-ended"]) if "job-ended" in times else "",
        actions_run=str(actions_run or ""),
        issue=str(run.origin.issue),
        run=run.id,
    )


def _outcome(job: Job) -> str:
    is_known = job.rerun.passed_in if job.rerun else job.actions_run
    if not is_known and job.outcome != "succeeded":
        return "unconfirmed"
    return job.outcome or "running"


def _approvals(run: Run, job: Job) -> list[Approval]:
    """Only the last visit to each human step counts. An earlier one was replaced, has lapsed or sent the run back."""
    latest = {ask.step_id: ask for ask in run.asks if ask.number < job.number and not ask.question}
    return [approval for ask in latest.values() for approval in _approvals_in(ask)]


def _approvals_in(ask: Ask) -> list[Approval]:
    if not (ask.artifact and ask.closed_at and ask.is_settled):
        return []
    if ask.artifact.status == "timed-out":
        return [Approval(ask.step_id, "", timestamp(ask.closed_at), "app")]
    answers = [response for response in ask.responses if response.action in ("approve", "select", "submit")]
    givers = {given.taker.id: given.giver.login for given in ask.delegations}
    return [
        Approval(ask.step_id, answer.by, timestamp(answer.at), answer.via, seat, givers.get(answer.user_id, ""))
        for answer, seat in zip(answers, policy.seats_of(ask, answers), strict=True)
    ]


def _overrides(run: Run, job: Job) -> list[Override]:
    given = (entry for entry in run.log if (entry.what, entry.visit) == ("overridden", job.number))
    return [Override(entry.by.login, timestamp(entry.at), entry.detail or "") for entry in given if entry.by]


def decisions(run: Run) -> list[Line]:
    lines = []
    for ask in run.asks:
        artifact = ask.artifact
        about = {
            "issue": str(run.origin.issue),
            "step": ask.step_id,
            "status": artifact.status if artifact else "waiting",
            "option": (artifact.selected_option if artifact else None) or "",
            "commit": ask.subject.sha,
        }
        for response in ask.responses:
            said = {
                "action": response.action,
                "by": response.by,
                "via": response.via,
                "comment": response.comment or "",
            }
            lines.append(Line(run.id, at=response.at.isoformat(timespec="seconds"), **about, **said))
        if artifact and ask.closed_at and artifact.status in ("timed-out", "cancelled"):
            at = ask.closed_at.isoformat(timespec="seconds")
            lines.append(Line(run.id, at=at, via="app", comment=ask.cancelled_because or "", **about))
    for entry in run.log:
        if entry.what in ("started", "retried", "delegated", "overridden") or (
            entry.what == "stopped" and entry.by and not _stopped_at_an_ask(run)
        ):
            by, at = entry.by.login if entry.by else "", entry.at.isoformat(timespec="seconds")
            lines.append(
                Line(
                    run.id,
                    str(run.origin.issue),
                    action=entry.what,
                    by=by,
                    at=at,
                    via=entry.via,
                    comment=entry.detail or "",
                )
            )
    if gate := run.origin.gate:
        return [
            replace(line, gate=gate.name, actions_run=str(run.origin.source_run_id)) for line in lines + _passes(run)
        ]
    return lines


def _passes(run: Run) -> list[Line]:
    """Return a line for each attempt of the gated job that an approval let through."""
    passed_at = {entry.visit: entry.at for entry in run.log if entry.what == "claimed"}
    return [
        Line(
            run.id,
            str(run.origin.issue),
            step=job.step_id,
            status=job.conclusion or job.outcome or "running",
            action="passed",
            at=passed_at.get(job.number, job.opened_at).isoformat(timespec="seconds"),
            via="job",
            comment=f"attempt {job.rerun.passed_in}",
            commit=job.sha,
        )
        for job in run.jobs
        if job.rerun and job.rerun.passed_in
    ]


def _stopped_at_an_ask(run: Run) -> bool:
    return isinstance(run.current_visit, Ask)
