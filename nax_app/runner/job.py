"""`nax-app work`: claim the ticket, run the agents at the run's commit, report, and write the summary."""

import asyncio
import os
from pathlib import Path

from nax_app.core.job_protocol import Claimed, JobReport, Receipt, TurnOutcome, Work
from nax_app.runner import actions
from nax_app.runner.agents import run_agents
from nax_app.runner.client import JobError, ServerClient
from nax_app.runner.workspace import GitError, Workspace

CLAIM_PATIENCE_SECONDS = 120
_REPORT_PATIENCE_SECONDS = 900  # longer, as giving up would lose the agents' work
_NOTHING_TO_DO = ("TICKET_TAKEN", "TICKET_VOID")


def work_on(server: str, ticket: str) -> None:
    """Raises `JobError` if the job should fail."""
    client = ServerClient(server)
    try:
        work = client.ticket(ticket, "claim", None, Claimed, CLAIM_PATIENCE_SECONDS).work
        if work is None:
            raise JobError("This ticket is for a `type: workflow` step. Use the action's `verify`, not `ticket`.")
        actions.log(f"Step {work.step_id} of run {work.run_id}, at {work.sha[:7]}.")
        report = _carry_out(work, Path.cwd())
        receipt = client.ticket(ticket, "report", report, Receipt, _REPORT_PATIENCE_SECONDS)
    except JobError as error:
        if error.code not in _NOTHING_TO_DO:
            raise
        # A duplicate dispatch, or a run that was stopped, is no fault of this job.
        actions.annotate("notice", str(error))
        actions.write_summary(f"## Nothing to do\n\n{error}")
        return
    actions.write_summary(receipt.summary)
    if receipt.step_failed:
        raise JobError("The step failed. The job's summary and the issue say why.")


def _carry_out(work: Work, folder: Path) -> JobReport:
    remote = f"{os.environ.get('GITHUB_SERVER_URL')}/{os.environ.get('GITHUB_REPOSITORY')}.git"
    workspace = Workspace(folder, remote, os.environ.get("NAX_GITHUB_TOKEN") or os.environ.get("GITHUB_TOKEN", ""))
    try:
        workspace.check_out(work.sha)
        turns = asyncio.run(run_agents(work, folder, actions.log))
        # A question or a failure pushes nothing.
        if work.publish_to and all(turn.status == "succeeded" for turn in turns):
            return JobReport(
                turns=turns, pushed=workspace.publish(work.sha, work.publish_to, work.commit_message, work.run_id)
            )
        return JobReport(turns=turns)
    except (GitError, OSError) as error:
        return JobReport(
            turns=[TurnOutcome(agent=turn.agent, status="failed", error=str(error)) for turn in work.turns]
        )
