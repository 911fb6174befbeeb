"""`nax-app verify`: fails the job unless the App dispatched it, and outputs what was approved."""

from __future__ import annotations

import json

from nax_app.runner import actions
from nax_app.runner.client import ServerClient
from nax_app.runner.errors import JobError
from nax_app.runner.protocol import Claimed


def run(server: ServerClient, ticket: str, require_approval: bool, environment: str | None = None) -> None:
    """Every refusal fails the job, as the steps after this one are the ones that the gate guards."""
    if not ticket.strip():
        raise JobError("The job has no ticket, so the App did not dispatch it. Start it through its flow.")
    environment = environment_name(environment)
    claimed = server.ticket(ticket.strip(), "claim", None, Claimed)
    if claimed["work"]:
        raise JobError("This ticket is for an agent step. Use the action's `ticket` or `claim`, not `verify`.")
    require_environment(claimed, environment)
    if require_approval and not _is_approved(claimed):
        raise JobError(_why_not_approved(claimed))
    actions.log(f"Run {claimed['runId']} has let this job through, at {claimed['sha'][:7]}.")
    actions.set_outputs(outputs_of(claimed))


def environment_name(given: str | None) -> str | None:
    if given is not None and not given.strip():  # as a variable that is not set gives, which must not lift the check
        raise JobError("`environment` is empty. Name the environment that this job deploys to, or remove the input.")
    return given and given.strip()


def require_environment(claimed: Claimed, wanted: str | None) -> None:
    if wanted is None:
        return
    if "environment" not in claimed:
        raise JobError("The server is too old to know environments, which `environment` needs. Upgrade it.")
    passed = claimed["environment"]
    if passed is None or passed.lower() != wanted.lower():
        instead = f", but that of `{passed}`" if passed else ""
        advice = f"Give its step in the flow `environment: {wanted}`, and start a new run."
        raise JobError(f"This job has not passed the gate of the environment `{wanted}`{instead}. {advice}")


def outputs_of(claimed: Claimed) -> dict[str, str]:
    return {
        "run-id": claimed["runId"],
        "sha": claimed["sha"],
        "source-run-id": str(claimed["sourceRunId"] or ""),
        "inputs": json.dumps(claimed["inputs"]),
        "answer": json.dumps(claimed["answer"], ensure_ascii=False, separators=(",", ":")),
        "approved": "true" if _is_approved(claimed) else "",  # Actions takes the text `false` as true
        "approved-by": (claimed["answer"] or {}).get("approvedBy") or "",
    }


def _is_approved(claimed: Claimed) -> bool:
    return claimed.get("approved") is True


def _why_not_approved(claimed: Claimed) -> str:
    if claimed.get("approved") is None:
        return "The server is too old to say whether this job was approved, which `require-approval` needs. Upgrade it."
    if (answer := claimed["answer"]) is None:
        why = "no human step came before it, or the last one was skipped"
    elif answer["status"] == "approved" and answer["subject"]["sha"] == claimed["sha"]:
        why = f"it runs on a `ref` that `{answer['stepId']}` did not show"
    elif answer["status"] == "approved":
        why = f"`{answer['stepId']}` approved {answer['subject']['sha'][:7]}, and this job gets {claimed['sha'][:7]}"
    else:
        why = f"`{answer['stepId']}` ended as `{answer['status']}`"
    advice = "Change the flow so that only an approval leads here, or remove `require-approval`."
    return f"This job is not approved: {why}. {advice}"
