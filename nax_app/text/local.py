"""What a local run says. It is plain text for a terminal, with commands in backticks."""

import shlex

from nax_app.core.flows.flow import WorkflowStep
from nax_app.core.refusals import Refusal
from nax_app.core.rules import timers
from nax_app.core.state import record, results
from nax_app.core.state.run import Entry, Run, Status
from nax_app.core.state.visits import Ask, Job, Wait
from nax_app.text import failures, outcomes, refusals, usage
from nax_app.text.markdown import moment, plain_text, printable

_SPELLING = usage.Spelling(
    {"run": "nax-app ", "status": "nax-app ", "help": "--reply "},
    prefix="",
    send="Reply",
    where_flows_are="",
    where_to_add_flows="here, or change to the folder that has it",
    block=printable,
)


def explain(refusal: Refusal) -> str:
    return plain_text(refusals.explain(refusal, _SPELLING))


def recorded_as(login: str) -> str:
    return f"Acting as {login}. A local run does not enforce `approvers` or `count`."


def cannot_dispatch(step: WorkflowStep, job: Job) -> str:
    if step.environment:  # the command would start the workflow without the environment's approvers
        return (
            f"`{job.workflow}` was not started: it deploys to the environment `{step.environment}`, "
            "whose approvers only the App can ask. Start this flow on GitHub."
        )
    fields = (part for key, value in job.inputs.items() for part in ("--raw-field", f"{key}={value}"))
    line = shlex.join(["gh", "workflow", "run", job.workflow, *(("--ref", job.ref) if step.ref else ()), *fields])
    ticket = " No server knows this run's ticket, so a job that verifies it will fail." if job.claims else ""
    return f"`{job.workflow}` was not started: only GitHub can run a workflow.{ticket} To start it yourself:\n{line}"


def progress(run: Run, entry: Entry) -> str | None:
    """Return the line to print for an entry of the run's history, or None if it needs none."""
    visit = run.visits[entry.visit - 1] if entry.visit else None
    match entry.what, visit:
        case "started", _:
            return f"Started {results.flow_title(run)} as run {run.id}."
        case "decided", Ask():
            return f"{outcomes.title_of(run, visit)}: {plain_text(outcomes.how_it_ended(visit))}."
        case "skipped", _:
            return plain_text(outcomes.skipped(run.skip_of(entry)))
        case "waited", Wait():
            return f"{results.visit_title(run, visit)}: the wait is over."
        case "checked", Ask():
            return f"{len(visit.checked)} of {len(visit.approval.required or ())} items are ticked."
        case "step-failed", Job():
            return f"{results.visit_title(run, visit)} failed. {entry.detail}\n{failures.what_follows(run, visit)}"
        case "job-ended", Job(outcome="succeeded"):
            step = run.step_of(visit)
            kept = "Its changes are left in the working tree: nothing was committed or pushed."
            if getattr(step, "patch", None):
                return f"{results.visit_title(run, visit)}: done. A local run applies and pushes nothing."
            saved = f"{results.visit_title(run, visit)}: done. Results are in {record.folder_of(run.id)}/{visit.folder}"
            return f"{saved}\n{kept}" if getattr(step, "publish", None) else saved
    return None


def status_text(run: Run, *, in_use: bool = False) -> str:
    """Describe the run's state in a few words. `in_use` says whether a process holds its lock."""
    if run.failure:
        return f"failed at {run.failure.step_id}"
    if ask := run.open_ask:
        return f"waiting for you: {outcomes.title_of(run, ask)}"
    if wait := run.open_wait:
        return f"waiting at {wait.step_id} until {moment(wait.until)}"
    if job := run.open_job:
        return f"{'running' if in_use else 'paused before the end of'} {job.step_id}"
    return run.status.value


def outcome_of(visit: Ask | Job | Wait) -> str:
    if isinstance(visit, Wait):
        return visit.outcome or f"waiting until {moment(visit.until)}"
    if isinstance(visit, Job):
        return {None: "not finished", "needs_human": "asked a question"}.get(visit.outcome) or str(visit.outcome)
    return plain_text(outcomes.how_it_ended(visit)) if visit.artifact else "waiting"


def retry_may_help(run: Run) -> bool:
    step_id = run.failure.step_id if run.failure and not run.failure.is_the_flows_fault else None
    return step_id is not None and not isinstance(run.flow.step(step_id), WorkflowStep)


def what_next(run: Run) -> str:
    resume = f"nax-app resume {run.id}"
    if run.failure:
        stop = f"To end the run:  {resume} --reply stop"
        if run.failure.is_the_flows_fault:
            inputs = (part for key, value in run.origin.inputs.items() for part in ("--input", f"{key}={value}"))
            again = shlex.join(["nax-app", "run", failures.flow_name(run), *inputs])
            return f"{failures.NO_RETRY}\n{stop}\nOnce the flow is corrected:  {again}"
        return f"Once it is fixed:  {resume} --reply retry\n{stop}" if retry_may_help(run) else stop
    if run.finished:
        return ""
    if run.open_wait:
        return f"To go on after that:  {resume}\nTo end the run:  {resume} --reply stop"
    return f"To {'answer' if run.status == Status.AWAITING_HUMAN else 'go on'}:  {resume}"


def deadline(ask: Ask) -> str | None:
    due = timers.deadline(ask)
    if due and ask.overdue:
        return f"Overdue since {moment(due)}. It can still be answered."
    return f"It times out at {moment(due)} (`onTimeout: {ask.approval.on_timeout}`)." if due else None


def replies_for(ask: Ask) -> list[tuple[str, str]]:
    """Return each `--reply` that would answer the ask, with what it does."""
    found = [(command.removeprefix("/nax "), meaning) for command, meaning in usage.commands_for(ask)]
    if fields := ask.approval.fields:
        found.insert(0, (" ".join(["submit", *(f"{field.key}=…" for field in fields)]), "fill in the form"))
    return found
