"""`nax-app start` and `nax-app verify`: the two ends of a gate in a workflow that a team already has."""

import json
from pathlib import Path

from pydantic import ValidationError

from nax_app.core import limits
from nax_app.core.job_protocol import Claimed, Started, StartRequest
from nax_app.runner import actions
from nax_app.runner.client import JobError, ServerClient
from nax_app.runner.job import CLAIM_PATIENCE_SECONDS


def start(server: str, flow: str, issue: str, inputs: list[str], attachments: list[Path], key: str) -> None:
    wanted = {
        "flow": flow.strip(),
        "issue": issue.strip().removeprefix("#") or None,
        "inputs": _inputs(inputs),
        "attachments": _attachments(attachments),
        "key": key.strip() or None,
    }
    try:
        request = StartRequest.model_validate(wanted)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        raise JobError(f"`{problem['loc'][0]}`: {problem['msg'].removeprefix('Value error, ')}") from None
    started = ServerClient(server).post("/api/v1/runs", request, Started, CLAIM_PATIENCE_SECONDS)
    actions.log(f"Run {started.run_id} is on {started.url}")
    actions.set_outputs({"run-id": started.run_id, "issue": str(started.issue), "url": started.url})
    actions.write_summary(started.summary)
    if started.step_failed:
        raise JobError(f"The run failed at its first step. {started.url} says why.")


def verify(server: str, ticket: str, require_approval: bool) -> None:
    """Every refusal fails the job, as the steps after this one are the ones that the gate guards."""
    if not ticket.strip():
        raise JobError("The job has no ticket, so the App did not dispatch it. Start it through its flow.")
    claimed = ServerClient(server).ticket(ticket.strip(), "claim", None, Claimed, CLAIM_PATIENCE_SECONDS)
    if claimed.work:
        raise JobError("This ticket is for an agent step. Use the action's `ticket`, not `verify`.")
    if require_approval and not claimed.approved:
        raise JobError(_why_not_approved(claimed))
    answer = claimed.answer
    actions.log(f"Run {claimed.run_id} has let this job through, at {claimed.sha[:7]}.")
    actions.set_outputs(
        {
            "run-id": claimed.run_id,
            "sha": claimed.sha,
            "source-run-id": str(claimed.source_run_id or ""),
            "inputs": json.dumps(claimed.inputs),
            "answer": answer.model_dump_json() if answer else "null",
            "approved": "true" if claimed.approved else "",  # Actions takes the text `false` as true
            "approved-by": (answer and answer.approved_by) or "",
        }
    )


def _why_not_approved(claimed: Claimed) -> str:
    if claimed.approved is None:
        return "The server is too old to say whether this job was approved, which `require-approval` needs. Upgrade it."
    if (answer := claimed.answer) is None:
        why = "no human step came before it"
    elif answer.status == "approved":
        why = f"`{answer.step_id}` approved {answer.subject.sha[:7]}, and this job gets {claimed.sha[:7]}"
    else:
        why = f"`{answer.step_id}` ended as `{answer.status}`"
    advice = "Change the flow so that only an approval leads here, or remove `require-approval`."
    return f"This job is not approved: {why}. {advice}"


def _inputs(pairs: list[str]) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise JobError(f"The input `{key[:60]}` has no `=`. Write each as key=value.")
        if inputs.setdefault(key, value) != value:
            raise JobError(f"The input `{key[:60]}` is given twice. Keep one.")
    return inputs


def _attachments(paths: list[Path]) -> dict[str, str]:
    attachments: dict[str, str] = {}
    for path in paths:
        if path.name in attachments:
            raise JobError(f"Two attachments are named {path.name}. Rename one.")
        try:
            with path.open("rb") as file:
                content = file.read(limits.RESULT_BYTES + 1)
            if len(content) > limits.RESULT_BYTES:
                raise JobError(f"{path} is over the limit of {limits.RESULT_BYTES >> 20} MB. Attach a summary of it.")
            attachments[path.name] = content.decode("utf-8-sig")
        except OSError as error:
            raise JobError(f"{path} cannot be attached: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise JobError(
                f"{path} is not UTF-8 text. Attach a text form of it, and upload the file as an artifact."
            ) from None
    return attachments
