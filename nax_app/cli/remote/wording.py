"""Describes the API's steps and runs, and spells replies as they are typed in a shell."""

import re
import shlex

from nax_app.core.state.results import as_text
from nax_app.core.state.run import run_id_in
from nax_app.core.state.visits import Action
from nax_app.text import api_models as api
from nax_app.text.markdown import clip, moment
from nax_app.text.usage import COMMANDS

RUN_STATUSES: dict[api.RunStatus, str] = {
    "RUNNING": "running",
    "AWAITING_HUMAN": "waiting for a person",
    "FAILED": "failed",
    "COMPLETED": "completed",
    "STOPPED": "stopped",
    "CANCELLED": "cancelled",
}
_GIVEN = {
    "approve": "approved",
    "select": "chose",
    "check": "ticked",
    "submit": "submitted",
    "answer": "answered",
    "reject": "rejected",
    "request_changes": "requested changes",
    "stop": "stopped the run",
}
_VERB = f"(?:{'|'.join(COMMANDS)})[ `]"
_HANDLE = re.compile(rf"(?<=`/nax )(?!{_VERB})[^ `]+ (?={_VERB})")


def one_line(text: str, limit: int = 200) -> str:
    """Collapse whitespace, so that a title cannot imitate further lines of output."""
    return clip(" ".join(text.split()), limit)


def sentence(words: str) -> str:
    return words[:1].upper() + words[1:]


def place(run: api.RunSummary) -> str:
    handle = f" ({one_line(run.handle)})" if run.handle else ""
    return f"{run.work_request.external_ticket_id} {one_line(run.work_request.description, 80)}{handle}"


def gated_job(gate: api.GatedJob) -> str:
    if gate.is_protection_rule:
        return f"Approval lets the job {one_line(gate.job)} of {gate.actions_run_url} deploy to {one_line(gate.name)}"
    return (
        f"Approval re-runs the job {one_line(gate.job)} of {gate.actions_run_url}, "
        f"which GitHub allows until {moment(gate.expires_at)}"
    )


def status_text(step: api.HumanStep) -> str:
    if step.status != "PENDING":
        return one_line(step.headline or step.status.lower(), 300)
    parts = ["waiting on you" if step.actionable else "waiting on others"]
    if step.approvals_required > 1:
        parts.append(f"{step.approvals} of {step.approvals_required} approvals")
    if step.items:
        parts.append(f"{sum(item.checked for item in step.items)} of {len(step.items)} ticked")
    if step.due_at:
        parts.append(f"{'overdue since' if step.overdue else 'answer by'} {moment(step.due_at)}")
    return ", ".join(parts)


def response(given: api.GivenResponse) -> str:
    value = given.value
    if isinstance(value, dict):
        value = [f"{key}={as_text(item)}" for key, item in (value | given.digits).items()]
    said = " ".join(filter(None, (given.by_name, _GIVEN[given.action], as_text(value))))
    return f"{said}: {given.comment}" if given.comment else said


def literal(reply: str) -> str:
    """Quote a reply so that a shell reads it as neither code nor a flag. Options come from flow files and agents."""
    return reply if re.fullmatch(r"\w[\w.-]*( \w[\w.-]*)*", reply, re.ASCII) else shlex.quote(reply)


def reword_for_terminal(message: str, target: str) -> str:
    """Replace the comment commands in an API message with shell commands. The API sends only finished sentences."""
    run_id = run_id_in(target) or target
    message = _HANDLE.sub("", message)  # here the id names the run
    respelled = {
        "Comment `/nax retry": "Run `/nax retry",
        "`/nax help` lists them": f"`nax-app show {target}` lists the replies",
        "`/nax status": f"`nax-app show {run_id}",
        "`/nax retry": f"`nax-app respond {run_id} retry",
        "`/nax stop": f"`nax-app respond {run_id} stop",
    }
    for on_github, here in respelled.items():
        message = message.replace(on_github, here)
    message = re.sub(r"`/nax (?!run|help|delegate)", lambda _: f"`nax-app respond {target} ", message)
    message = re.sub(r"\*\*([^*\n]+)\*\*", r"\1", message)
    return re.sub(r"\[([^\[\]\n]*)\]\((https?://[^\s()]*)\)", r"\1 (\2)", message)


def suggested(step: api.HumanStep) -> list[tuple[str, str]]:
    """Return each possible reply as it is typed in a shell, with what it does."""
    return [reply for action in step.actions for reply in _for_action(step, action)]


def _for_action(step: api.HumanStep, action: Action) -> list[tuple[str, str]]:
    options = step.options or []
    match action:
        case "approve" if step.mode == "approve":
            return [("approve", "a note may follow; it is recorded, but later steps do not get it")]
        case "approve":
            return [
                ("approve", "once all are ticked" if step.items else ""),
                ("approve <note>", "the note is passed on to later steps"),
            ]
        case "select":
            found = [(literal(f"choose {each.value}"), "") for each in options]
            return found + ([("choose <option>,<option>", "several")] if step.multiple else [])
        case "check":
            return [("check 1", "tick an item, or several with commas between them"), ("check all", "")]
        case "submit" if step.fields:
            return [(" ".join(["submit", *(f"{field.key}=<value>" for field in step.fields)]), "")]
        case "submit":
            return [("submit", "finish the review"), ("submit <note>", "the note is passed on to later steps")]
        case "answer":
            found = [(literal(f"answer {one_line(each.value, 1000)}"), "") for each in options]
            return [*found, ("answer <text>", "in your own words")]
        case "request_changes":
            return [("changes <note>", "send the work back")]
        case "reject":
            return [("reject <reason>", "")]
        case "stop":
            return [("stop", "end the run")]
