"""`nax-app claim`, and the `report` that follows it. The job's steps between the two are the agent."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import TypedDict

from nax_app.runner import actions, ask_file, output_file
from nax_app.runner import work as whole_step
from nax_app.runner.client import ServerClient
from nax_app.runner.masking import masked
from nax_app.runner.protocol import RESULT_BYTES, Claimed, TurnOutcome, Work
from nax_app.runner.working_trees import WorkingTree
from nax_app.runner.workspace import GitError

_FILES = {"prompt-file": "prompt.md", "result-file": "result.md", "ask-file": "ask.json", "output-file": "outputs.json"}
_ONE_AGENT = "The action's `claim` takes a step with one agent. Give each agent a step of its own, or use `ticket`."


class _Claim(TypedDict):
    """What `claim` leaves for `report`."""

    work: Work
    folder: str
    checkout: str
    thereBefore: list[str]


def run(server: ServerClient, ticket: str) -> None:
    ticket = ticket.strip()
    if claim := _load(ticket):  # checking out again would throw the agent's edits away
        actions.set_outputs(_outputs(claim))
        return
    _save(ticket, None)  # `report` runs whatever happens here, and must know that it has nothing to send
    with whole_step.unless_nothing_to_do():
        work, checkout = whole_step.claim(server, ticket), Path.cwd()
        if not work["turns"]:  # the step only applies a patch
            whole_step.send(server, ticket, whole_step.carry_out(work, checkout))
            return
        if len(work["turns"]) > 1:
            whole_step.send(server, ticket, whole_step.failure(work, _ONE_AGENT))
            return
        workspace = whole_step.workspace_in(checkout)
        try:
            workspace.check_out(work["sha"])
        except (GitError, OSError) as error:
            whole_step.send(server, ticket, whole_step.failure(work, str(error)))
            return
        # Codex's sandbox may write to the system's temporary folder, and not to the runner's.
        folder = tempfile.mkdtemp(prefix="nax-")
        claim = _Claim(work=work, folder=folder, checkout=str(checkout), thereBefore=workspace.there_before)
        outputs = _outputs(claim)
        files = (
            f"Your standard output may not be read, so also write your result to {outputs['result-file']}\n"
            f"NAX_OUTPUT_FILE is {outputs['output-file']}\nNAX_ASK_FILE is {outputs['ask-file']}"
        )
        Path(outputs["prompt-file"]).write_text(f"{work['turns'][0]['prompt']}\n{files}\n", "utf-8")
        _save(ticket, claim)
        actions.set_outputs(outputs)


def was_made(ticket: str) -> bool:
    return _path(ticket).exists()


def report(server: ServerClient, ticket: str, status: str) -> None:
    if not (claim := _load(ticket)):
        actions.log("There is nothing to report: `claim` gave no work, or it has been reported already.")
        return
    work, checkout = claim["work"], Path(claim["checkout"])
    workspace = whole_step.workspace_in(checkout)
    workspace.there_before = claim["thereBefore"]
    turn = masked(_outcome(work["turns"][0]["agent"], Path(claim["folder"]), status))
    if not (work["publishTo"] and turn["status"] == "succeeded"):
        turn = WorkingTree(checkout, work["sha"], workspace.there_before).with_changes(turn)
    with whole_step.unless_nothing_to_do():
        # A run that was stopped while the agent worked refuses this, and then nothing is pushed.
        server.ticket(ticket, "claim", None, Claimed, whole_step.REPORT_PATIENCE_SECONDS)
        whole_step.send(server, ticket, whole_step.published(work, workspace, checkout, [turn]))
    _save(ticket, None)
    shutil.rmtree(claim["folder"], ignore_errors=True)


def _outcome(agent: str, folder: Path, status: str) -> TurnOutcome:
    result, ask, outputs = (folder / _FILES[name] for name in ("result-file", "ask-file", "output-file"))
    failed = TurnOutcome(agent=agent, status="failed")
    try:
        if result.exists() and (not result.is_file() or result.stat().st_size > RESULT_BYTES):
            return {**failed, "error": f"Its result file is not a plain file of at most {RESULT_BYTES >> 20} MB."}
        failed["result"] = text = result.read_bytes().decode("utf-8-sig", errors="replace") if result.exists() else ""
        if status.strip().lower() != "success":
            return {**failed, "error": f"The job's steps after `claim` ended as `{status}`. Its log says why."}
        if os.path.lexists(ask):
            return TurnOutcome(agent=agent, status="needs_human", ask=ask_file.read(ask))
        return TurnOutcome(agent=agent, status="succeeded", result=text, outputs=output_file.read(outputs))
    except (ask_file.InvalidAskFile, output_file.InvalidOutputFile, OSError) as error:
        return {**failed, "error": str(error)}


def _outputs(claim: _Claim) -> dict[str, str]:
    work, folder = claim["work"], claim["folder"]
    [turn] = work["turns"]
    about = {"run-id": work["runId"], "sha": work["sha"], "agent": turn["agent"], "model": turn["model"] or ""}
    return about | {"folder": folder} | {output: os.path.join(folder, name) for output, name in _FILES.items()}


def _path(ticket: str) -> Path:
    folder = os.environ.get("RUNNER_TEMP") or tempfile.gettempdir()
    return Path(folder, f"nax-claim-{hashlib.sha256(os.fsencode(ticket)).hexdigest()[:32]}.json")


def _load(ticket: str) -> _Claim | None:
    claim: _Claim | None = json.loads(_path(ticket).read_text("utf-8")) if was_made(ticket) else None
    return claim


def _save(ticket: str, claim: _Claim | None) -> None:
    _path(ticket).write_text(json.dumps(claim), "utf-8")
