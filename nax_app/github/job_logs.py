"""Reads the end of the logs of an Actions run's failed jobs."""

import re

from nax_app.core import limits
from nax_app.core.excerpts import without_terminal_codes
from nax_app.github import actions
from nax_app.github.errors import GitHubError, Redirected
from nax_app.github.repo import RepoClient

_MOST_JOBS = 4
_BYTES_READ = 512 * 1024  # enough to reach back past the steps that clean up
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)


async def of_failed_jobs(api: RepoClient, run_id: int) -> str:
    """Say so if a log cannot be read, and do not raise, because a rollback must not wait for a log."""
    try:
        jobs = await actions.jobs_of(api, run_id, attempt=1)
    except GitHubError as error:
        return f"GitHub did not list the jobs: {error}"
    # When one job of a matrix fails, GitHub cancels the others. Their logs matter only after a timeout.
    failed = [job for job in jobs if job.conclusion in ("failure", "timed_out")]
    failed = failed or [job for job in jobs if job.conclusion == "cancelled"]
    if not failed:
        return "No job failed, so there is no log. The page of the Actions run says why it ended."
    read = failed[:_MOST_JOBS]
    parts = [f"Job {job.name}:\n{await _end_of(api, job.id, limits.LOG_CHARACTERS // len(read))}" for job in read]
    left_out = [f"Only {len(read)} of {len(failed)} jobs are shown."] if len(failed) > len(read) else []
    return "\n\n".join(parts + left_out)


async def _end_of(api: RepoClient, job_id: int, room: int) -> str:
    try:
        content = await _download(api, job_id)
    except GitHubError as error:
        return f"Its log could not be read: {error}"
    text = without_terminal_codes(_TIMESTAMP.sub("", content.decode(errors="replace"))).replace("\r\n", "\n")
    # What follows the last error is the runner cleaning up.
    before, marker, after = text.rpartition("##[error]")
    text = (before + marker + after.partition("\n")[0] if marker else text).rstrip()
    return text if len(text) <= room else f"[…]{text[-room:]}"


async def _download(api: RepoClient, job_id: int) -> bytes:
    try:
        return (await api.request("GET", "/actions/jobs/{id}/logs", id=job_id)).body[-_BYTES_READ:]
    except Redirected as redirect:
        return await api.installation.transport.download_end(redirect.location, _BYTES_READ)
