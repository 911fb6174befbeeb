"""The rules for `/nax override`, which lets one approved job skip its environment's window and freezes."""

from datetime import datetime

from nax_app.core import limits
from nax_app.core.flows.environments import Environment
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import answers, environments, locks, windows
from nax_app.core.rules.events import Facts, Override, Sender
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Role
from nax_app.core.state.visits import Ask, Job, Overridden


def override(run: Run, event: Override, facts: Facts, now: datetime) -> None:
    sender, rules, job = event.sender, event.policy.rules, job_to_override(run)
    if run.finished:
        raise Refusal(Reason.RUN_FINISHED)
    if run.status == Status.FAILED:
        raise Refusal(Reason.RUN_FAILED)
    if job is None:
        raise Refusal(Reason.OVERRIDE_BEFORE_APPROVAL if run.open_ask else Reason.NOTHING_TO_OVERRIDE)
    if rules is None:
        raise Refusal(Reason.OVERRIDE_WITHOUT_RULES)
    if not may_override(rules, sender, facts):
        raise Refusal(Reason.CANNOT_OVERRIDE, environment=job.environment, allowed=rules.override)
    if sender.on_the_issue and sender.at < _waits_since(run, job):
        raise Refusal(Reason.OUTDATED_COMMAND)
    if environments.why_not_now(job, event.policy, now) is None:
        raise Refusal(Reason.NOTHING_TO_OVERRIDE)
    reason = event.reason.strip()
    if len(reason) < limits.REASON_MIN_CHARACTERS:
        raise Refusal(Reason.REASON_REQUIRED, action="override")
    answers.check_length(reason)
    job.override = Overridden(by=sender.person, at=now, reason=reason, freezes=windows.freezes_in_the_way(rules, now))
    job.hold, job.check_at = None, now
    run.note("overridden", now, job, by=sender.person, via=sender.via, detail=reason)


def job_to_override(run: Run) -> Job | None:
    job = run.open_job
    return job if job and job.environment and (job.hold or not locks.holds(run, job)) else None


def may_override(rules: Environment | None, sender: Sender, facts: Facts) -> bool:
    if rules is None:
        return False
    access = facts.of(sender.person)
    is_listed = bool({sender.person.login.lower(), *access.teams} & {name.lower() for name in rules.override})
    return sender.trusted or (is_listed and access.role >= Role.READ)


def _waits_since(run: Run, job: Job) -> datetime:
    """An override that was typed just after the approval counts, although the App may have seen that later."""
    before = run.visits[job.number - 2] if job.number > 1 else None
    approved_at = before.artifact.approved_at if isinstance(before, Ask) and before.artifact else None
    return (approved_at or job.opened_at).replace(microsecond=0)
