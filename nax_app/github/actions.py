"""Starts, finds and cancels GitHub Actions runs."""

from datetime import datetime

from nax_app.core.state.visits import ActionsRun, Job
from nax_app.github.errors import Rejected
from nax_app.github.payloads import WorkflowJob, WorkflowRun
from nax_app.github.repo import RepoClient


class RunDetailsRefused(Exception):
    """Enterprise Server up to 3.20 refuses a dispatch that asks for the new run's id. Nothing was started."""


async def dispatch(api: RepoClient, job: Job, send_by: datetime, *, ask_for_run: bool) -> ActionsRun | None:
    """Return the new run, or None if GitHub accepted the dispatch without naming it."""
    data = {"ref": job.ref, "inputs": job.inputs, **({"return_run_details": True} if ask_for_run else {})}
    path = "/actions/workflows/{file}/dispatches"
    try:
        reply = await api.request("POST", path, data, file=job.workflow, send_by=send_by)
    except Rejected as error:
        # A refusal of an input's value quotes that value, which a user can choose.
        is_about_the_key = "return_run_details" in str(error) and not str(error).startswith("Provided value")
        if ask_for_run and error.status == 422 and is_about_the_key:
            raise RunDetailsRefused from None
        raise
    if reply.status == 204:
        return None
    started = reply.json()
    return ActionsRun(id=started["workflow_run_id"], url=started["html_url"])


async def find(api: RepoClient, run_id: int) -> WorkflowRun | None:
    reply = await api.find("/actions/runs/{id}", id=run_id)
    return WorkflowRun.model_validate(reply.json()) if reply else None


async def jobs_of(api: RepoClient, run_id: int, attempt: int | None = None) -> list[WorkflowJob]:
    """List the jobs of one attempt, by default the latest. Those that it did not run again are listed too."""
    path = "/actions/runs/{id}/attempts/{attempt}/jobs" if attempt else "/actions/runs/{id}/jobs"
    pages = api.pages(f"{path}?per_page=100", id=run_id, attempt=attempt)
    return [WorkflowJob.model_validate(job) async for page in pages for job in page["jobs"]]


async def rerun_job(api: RepoClient, job_id: int, send_by: datetime) -> None:
    """Run the job again, and with it the jobs that need it."""
    await api.request("POST", "/actions/jobs/{id}/rerun", id=job_id, send_by=send_by)


def says_to_wait(refusal: Rejected) -> bool:
    """Return whether a re-run was refused only because another attempt has begun."""
    return any(words in str(refusal).lower() for words in ("already running", "in progress", "current attempt"))


async def runs_since(api: RepoClient, workflow: str, since: datetime) -> list[WorkflowRun]:
    """List runs oldest first. GitHub's filters can be stale, so the list is read unfiltered, newest first."""
    found: list[WorkflowRun] = []
    async for page in api.pages("/actions/workflows/{file}/runs?per_page=100", file=workflow):
        runs = [WorkflowRun.model_validate(run) for run in page["workflow_runs"]]
        found += (run for run in runs if run.created_at >= since)
        if not runs or runs[-1].created_at < since:
            break
    return sorted(found, key=lambda run: run.id)


async def cancel(api: RepoClient, run_id: int) -> bool:
    """Cancel the run. Return False if it continues, as GitHub cannot cancel a run that it has not queued yet."""
    try:
        await api.request("POST", "/actions/runs/{id}/cancel", id=run_id)
    except Rejected as error:
        if error.status not in (404, 409):
            raise
        found = await find(api, run_id)
        return found is not None and found.status == "completed"
    return True
