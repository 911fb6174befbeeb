"""`python -m bench.chaos.sabotage NAME` is `nax-app serve` with one safeguard patched out."""

import sys
from contextlib import suppress
from unittest.mock import AsyncMock, patch

from nax_app.cli.main import app
from nax_app.core.rules import dispatch, environments, events, failures
from nax_app.core.state.visits import Wait
from nax_app.engine.records import commit
from nax_app.engine.sync import comments, jobs, reconciler
from nax_app.engine.webhooks import missed
from nax_app.github import issues
from nax_app.github.errors import Unavailable


def _resend():
    """Sends a doubtful dispatch again instead of looking for its run."""

    async def look(dispatcher, run, job, ticket):
        return [events.NotSent(ticket, job.check_at)]

    patch.object(jobs.JobDispatcher, "_look", look).start()


def _dispatch_first():
    """Dispatches before it commits."""
    next_move, may_start, commit_runs = dispatch.next_move, environments._may_start, commit.commit_runs

    def as_if_recorded(run, job):
        return next_move(run.model_copy(update={"recorded": len(run.log)}), job)

    def may_start_unrecorded(run, job, policy, now):
        return may_start(run, job, policy, now) or (job is run.open_job and not job.hold)

    async def commit_late(engine, repo, lease, branch, head, unrecorded):
        await reconciler._advance_jobs(engine, jobs.JobDispatcher(engine, repo, lease), unrecorded)
        return await commit_runs(engine, repo, lease, branch, head, unrecorded)

    patch.object(dispatch, "next_move", as_if_recorded).start()
    patch.object(environments, "_may_start", may_start_unrecorded).start()
    patch.object(commit, "commit_runs", commit_late).start()


def _no_sweep():
    """Never fetches missed webhooks."""
    patch.object(missed, "fetch_missed_until", AsyncMock()).start()
    patch.object(missed, "sweep", AsyncMock(return_value=False)).start()


def _hope_for_labels():
    """Takes a label for removed when the request failed."""
    remove_label = issues.remove_label

    async def try_once(*arguments):
        with suppress(Unavailable):
            await remove_label(*arguments)

    patch.object(issues, "remove_label", try_once).start()


def _repost():
    """Posts a doubtful comment again without looking for it."""
    patch.object(comments._IssueUpdate, "_posted_earlier", AsyncMock(return_value=None)).start()


def _fail_together():
    """Takes every refusal of a commit for a closed branch."""
    patch.object(commit._Writer, "_takes_an_empty_commit", AsyncMock(return_value=False)).start()


def _no_wait():
    """Takes a wait for over as soon as it begins."""
    patch.object(Wait, "until", property(lambda wait: wait.opened_at)).start()


def _retry_in_doubt():
    """Takes every failure for certain, even a dispatch that may have started."""
    hold = failures.hold

    def handle_if_possible(run, job, cause, now):
        (failures.handle if run.step_of(job).on_failure else hold)(run, job, cause, now)

    patch.object(failures, "hold", handle_if_possible).start()


BREAKS = {
    "resend": _resend,
    "dispatch-first": _dispatch_first,
    "no-sweep": _no_sweep,
    "hope-for-labels": _hope_for_labels,
    "repost": _repost,
    "fail-together": _fail_together,
    "no-wait": _no_wait,
    "retry-in-doubt": _retry_in_doubt,
}

if __name__ == "__main__":
    BREAKS[sys.argv[1]]()
    app(["serve"])
