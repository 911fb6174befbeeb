"""`nax-app work`: claim the ticket, run the agents at the run's commit, report, and write the summary."""

import asyncio
import os
from pathlib import Path

from nax_app.runner import actions
from nax_app.runner.agents import run_agents
from nax_app.runner.client import ServerClient
from nax_app.runner.errors import JobError
from nax_app.runner.protocol import Claimed, JobReport, Receipt, TurnOutcome, Work
from nax_app.runner.working_trees import WorkingTree
from nax_app.runner.workspace import GitError, Workspace, git_settings

_REPORT_PATIENCE_SECONDS = 900  # longer than usual, as giving up would lose the agents' work
_NOTHING_TO_DO = ("TICKET_TAKEN", "TICKET_VOID")


def run(server: ServerClient, ticket: str) -> None:
    if os.name != "posix":
        raise JobError("An agent step needs Linux or macOS. Change the job's `runs-on`.")
    try:
        work = server.ticket(ticket, "claim", None, Claimed)["work"]
        if work is None:
            raise JobError("This ticket is for a `type: workflow` step. Use the action's `verify`, not `ticket`.")
        actions.log(f"Step {work['stepId']} of run {work['runId']}, at {work['sha'][:7]}.")
        receipt = server.ticket(ticket, "report", _carry_out(work, Path.cwd()), Receipt, _REPORT_PATIENCE_SECONDS)
    except JobError as error:
        if error.code not in _NOTHING_TO_DO:
            raise
        # A duplicate dispatch, or a run that was stopped, is no fault of this job.
        actions.annotate("notice", str(error))
        actions.write_summary(f"## Nothing to do\n\n{error}")
        return
    actions.write_summary(receipt["summary"])
    if receipt["stepFailed"]:
        raise JobError("The step failed. The job's summary and the issue say why.")


def _carry_out(work: Work, folder: Path) -> JobReport:
    # In a container job the folder belongs to another user, so git would refuse it. The agents inherit this too.
    os.environ.update(git_settings([("safe.directory", str(folder))]))
    remote = f"{os.environ.get('GITHUB_SERVER_URL')}/{os.environ.get('GITHUB_REPOSITORY')}.git"
    workspace = Workspace(folder, remote, os.environ.get("NAX_GITHUB_TOKEN") or os.environ.get("GITHUB_TOKEN", ""))
    try:
        workspace.check_out(work["sha"])
        if work["publishTo"] and (patch := work.get("patch")):
            where = work["sha"], work["publishTo"], work["commitMessage"], work["runId"]
            return {"turns": [], "pushed": workspace.publish_patch(patch, *where)}
    except (GitError, OSError) as error:
        failed = [TurnOutcome(agent=turn["agent"], status="failed", error=str(error)) for turn in work["turns"]]
        return {"turns": failed, "pushed": None, "error": str(error)}
    turns = asyncio.run(run_agents(work, folder, actions.log, workspace.there_before))
    # A question or a failure pushes nothing.
    if not work["publishTo"] or any(turn["status"] != "succeeded" for turn in turns):
        return {"turns": turns, "pushed": None}
    try:
        pushed = workspace.publish(work["sha"], work["publishTo"], work["commitMessage"], work["runId"])
    except (GitError, OSError) as error:
        tree = WorkingTree(folder, work["sha"], workspace.there_before)
        failed = [tree.with_changes({**turn, "status": "failed", "error": str(error)}) for turn in turns]
        return {"turns": failed, "pushed": None}
    return {"turns": turns, "pushed": pushed}
