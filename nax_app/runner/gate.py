"""`nax-app gate`: lets an approved job go on. Any other stops here, and the App re-runs it after the approval."""

from __future__ import annotations

import os
import time

from nax_app.runner import actions
from nax_app.runner.client import ServerClient
from nax_app.runner.errors import JobError, Waiting
from nax_app.runner.protocol import GateAnswer
from nax_app.runner.start import naming_the_input, request_from
from nax_app.runner.verify import environment_name, outputs_of, require_environment

# How long a job holds its runner for an approval that is about to be recorded. After that it waits for its re-run.
_RECORDING_SECONDS = 30


def run(
    server: ServerClient,
    name: str,
    approvers: list[str],
    count: str,
    flow: str,
    instructions: str,
    issue: str,
    inputs: list[str],
    attach: list[str],
    key: str,
    fail: bool,
    check: str = "",
    environment: str | None = None,
) -> None:
    """`fail` is only about waiting. An error always fails the job, or a broken gate would look like a waiting one."""
    if not name.strip():
        raise JobError("The gate has no name. Give it one, such as production.")
    environment = environment_name(environment)
    request = {
        "name": name.strip(),
        "approvers": _approvers(approvers),
        "count": int(count) if count.strip().isdecimal() and len(count) < 10 else count.strip() or None,
        "flow": flow.strip() or None,
        "instructions": instructions.strip() or None,
        **({"check": check.strip()} if check.strip() else {}),
        **({"environment": environment} if environment else {}),
        "fail": fail,
        "runnerName": os.environ.get("RUNNER_NAME") or None,
        **request_from(issue, inputs, attach, key),
    }
    with naming_the_input({"name": "gate", "attachments": "attach"}):
        answer = _ask(server, request)
    actions.write_summary(answer["summary"])
    if passed := answer["passed"]:
        require_environment(passed, environment)  # an older server ignores the name, and asks any writer
        actions.log(f"Run {answer['runId']} has let this job through. The approval is on {answer['url']}")
        actions.set_outputs({**outputs_of(passed), "approved": "true", "url": answer["url"]})
        return
    actions.set_outputs({"run-id": answer["runId"], "approved": "", "url": answer["url"]})
    message = answer["message"] if answer["url"] in answer["message"] else f"{answer['message']} {answer['url']}"
    actions.annotate("error" if fail else "notice", message, title="Waiting for approval")
    if fail:
        raise Waiting


def _approvers(lists: list[str]) -> list[str]:
    names = [name.removeprefix("@") for name in " ".join(lists).replace(",", " ").split()]
    if lists and not names:  # as a variable that is not set gives, which must not open the gate to everyone
        raise JobError(
            "`approvers` is empty. Name people or teams, or remove it to let anyone with write access approve."
        )
    return names


def _ask(server: ServerClient, request: dict[str, object]) -> GateAnswer:
    give_up_at = time.monotonic() + _RECORDING_SECONDS
    while True:
        answer = server.post("/api/v1/gates", request, GateAnswer)
        if answer["passed"] or answer["askAgainIn"] is None:
            return answer
        pause = max(answer["askAgainIn"], 0.1)
        if time.monotonic() + pause > give_up_at:
            return answer
        actions.log(f"The approval is being recorded. Asking again in {pause:g} s.")
        time.sleep(pause)
