"""`nax-app work`: claim the ticket, run the agents at the run's commit, report, and write the summary."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nax_app.runner import actions
from nax_app.runner.agents import run_agents
from nax_app.runner.client import ServerClient
from nax_app.runner.errors import JobError
from nax_app.runner.protocol import Claimed, JobReport, Receipt, TurnOutcome, Work
from nax_app.runner.working_trees import WorkingTree
from nax_app.runner.workspace import GitError, Workspace, git_settings

REPORT_PATIENCE_SECONDS = 900  # longer than usual, as giving up would lose the agents' work
_NOTHING_TO_DO = ("TICKET_TAKEN", "TICKET_VOID")


def run(server: ServerClient, ticket: str) -> None:
    with unless_nothing_to_do():
        send(server, ticket, carry_out(claim(server, ticket), Path.cwd()))


@contextmanager
def unless_nothing_to_do() -> Iterator[None]:
    """A duplicate dispatch, or a run that was stopped, is no fault of this job."""
    try:
        yield
    except JobError as error:
        if error.code not in _NOTHING_TO_DO:
            raise
        actions.annotate("notice", str(error))
        actions.write_summary(f"## Nothing to do\n\n{error}")


def claim(server: ServerClient, ticket: str) -> Work:
    if os.name != "posix":
        raise JobError("An agent step needs Linux or macOS. Change the job's `runs-on`.")
    work = server.ticket(ticket, "claim", None, Claimed)["work"]
    if work is None:
        raise JobError(
            "This ticket is for a `type: workflow` step. Use the action's `verify`, not `ticket` or `claim`."
        )
    actions.log(f"Step {work['stepId']} of run {work['runId']}, at {work['sha'][:7]}.")
    return work


def send(server: ServerClient, ticket: str, report: JobReport) -> None:
    receipt = server.ticket(ticket, "report", report, Receipt, REPORT_PATIENCE_SECONDS)
    actions.write_summary(receipt["summary"])
    if receipt["stepFailed"]:
        raise JobError("The step failed. The job's summary and the issue say why.")


def workspace_in(folder: Path) -> Workspace:
    # In a container job the folder belongs to another user, so git would refuse it. The agents inherit this too.
    os.environ.update(git_settings([("safe.directory", str(folder))]))
    remote = f"{os.environ.get('GITHUB_SERVER_URL')}/{os.environ.get('GITHUB_REPOSITORY')}.git"
    return Workspace(folder, remote, os.environ.get("NAX_GITHUB_TOKEN") or os.environ.get("GITHUB_TOKEN", ""))


def carry_out(work: Work, folder: Path) -> JobReport:
    workspace = workspace_in(folder)
    try:
        workspace.check_out(work["sha"])
        if work["publishTo"] and (patch := work.get("patch")):
            where = work["sha"], work["publishTo"], work["commitMessage"], work["runId"]
            return {"turns": [], "pushed": workspace.publish_patch(patch, *where)}
    except (GitError, OSError) as error:
        return failure(work, str(error))
    turns = asyncio.run(run_agents(work, folder, actions.log, workspace.there_before))
    return published(work, workspace, folder, turns)


def failure(work: Work, cause: str) -> JobReport:
    failed = [TurnOutcome(agent=turn["agent"], status="failed", error=cause) for turn in work["turns"]]
    return {"turns": failed, "pushed": None, "error": cause}


def published(work: Work, workspace: Workspace, folder: Path, turns: list[TurnOutcome]) -> JobReport:
    """Push the changes if the step publishes. A question or a failure pushes nothing."""
    if not work["publishTo"] or any(turn["status"] != "succeeded" for turn in turns):
        return {"turns": turns, "pushed": None}
    try:
        pushed = workspace.publish(work["sha"], work["publishTo"], work["commitMessage"], work["runId"])
    except (GitError, OSError) as error:
        tree = WorkingTree(folder, work["sha"], workspace.there_before)
        failed = [tree.with_changes({**turn, "status": "failed", "error": str(error)}) for turn in turns]
        return {"turns": failed, "pushed": None}
    # The empty patch says that no change is left over. An older action leaves it out, which says nothing.
    return {"turns": [{**turn, "patch": ""} for turn in turns], "pushed": pushed}
