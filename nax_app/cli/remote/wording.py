"""The API's steps and runs in a few words, and commands as they are typed in a shell."""

import re
import shlex

from nax_app.core.state.results import as_text
from nax_app.core.state.run import run_id_in
from nax_app.text import api_models as api
from nax_app.text.markdown import clip, moment

RUN_STANDINGS: dict[api.RunStatus, str] = {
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


def one_line(text: str, limit: int = 200) -> str:
    """So that a title cannot pass for further lines of the output."""
    return clip(" ".join(text.split()), limit)


def sentence(words: str) -> str:
    return words[:1].upper() + words[1:]


def place(run: api.RunSummary) -> str:
    return f"{run.work_request.external_ticket_id} {one_line(run.work_request.description, 80)}"


def standing(step: api.HumanStep) -> str:
    if step.status != "PENDING":
        return one_line(step.headline or step.status.lower(), 300)
    parts = ["waiting on you" if step.actionable else "waiting on others"]
    if step.approvals_required > 1:
        parts.append(f"{step.approvals} of {step.approvals_required} approvals")
    if step.items:
        parts.append(f"{sum(item.checked for item in step.items)} of {len(step.items)} ticked")
    if step.due_at:
        parts.append(f"{'overdue since' if step.overdue else 'due'} {moment(step.due_at)}")
    return ", ".join(parts)


def response(given: api.GivenResponse) -> str:
    value = given.value
    if isinstance(value, dict):
        value = [f"{key}={as_text(item)}" for key, item in value.items()]
    said = " ".join(filter(None, (given.by_name, _GIVEN[given.action], as_text(value))))
    return f"{said}: {given.comment}" if given.comment else said


def literal(reply: str) -> str:
    """Options come from flow files and agents. Pasted, one must be neither shell code nor a flag."""
    return reply if re.fullmatch(r"\w[\w.-]*( \w[\w.-]*)*", reply, re.ASCII) else shlex.quote(reply)


def for_this_terminal(message: str, target: str) -> str:
    """The server's sentences name comment commands. This gives the ones to type here."""
    run_id = run_id_in(target) or target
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
