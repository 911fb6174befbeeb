"""Finds the broken promises in what GitHub holds: issues, state branches and Actions runs. It reads no database."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from bench.chaos.people import Conversation
from nax_app.sandbox.model.actions import WorkflowRun
from nax_app.sandbox.model.repos import Repo
from nax_app.text.signatures import STILL_WAITING

if TYPE_CHECKING:
    from bench.chaos.orderings import Ordering

REFUSED_COMMIT = "GitHub refused the commit"
STATE_BRANCH, _RUNS, _ACTIVE = "nax/workflows", ".nax/workflows", ".nax/active"


class Breach(StrEnum):
    LOST = "decisions lost"
    TWICE = "steps run twice"
    PASSED_AGAIN = "attempts that passed a gate with no approval of their own"
    EARLY = "dispatches before their record"
    HANGING = "runs left hanging"
    LABELS = "wrong labels or assignees at the end"
    STALE = "cards that still ask at the end"
    REPOSTED = "comments posted twice"
    UNANSWERED = "commands without a reply"
    AFTER_STOP = "deploys after a stop"
    OLDER = "older releases deployed after a newer one"
    OVERLAP = "deploys to one environment at the same time"
    OUTDATED = "deploys for a pull request that had moved or closed"
    MISRECORDED = "jobs recorded with the wrong ending"
    WAIT_CUT_SHORT = "waits cut short"
    WRONG_ATTEMPT = "attempts or rollbacks that were not due"
    SHARED_REFUSAL = "runs failed by another's refused record"


Findings = Iterator[tuple[Breach, str]]


def audit(
    conversations: list[Conversation], orderings: list[Ordering], worked: list[WorkflowRun]
) -> dict[Breach, list[str]]:
    """For each kind of breach, a line about every case."""
    found: dict[Breach, list[str]] = {breach: [] for breach in Breach}
    repos = {conversation.issue.repo for conversation in conversations} | {ordering.repo for ordering in orderings}
    records = {repo: _runs_by_issue(repo) for repo in repos}
    jobs = defaultdict(list)
    for job in worked:
        jobs[job.repo, int(job.inputs["issue"])].append(job)
    for conversation in conversations:
        repo, number = conversation.issue.repo, conversation.issue.number
        runs = records[repo][number]
        for breach, detail in (
            *_of_decisions(conversation, runs, jobs[repo, number]),
            *_of_the_ending(conversation, runs),
            *_of_the_issue(conversation),
        ):
            found[breach].append(f"{repo.full_name}#{number} ({conversation.scenario.flow}): {detail}")
    for ordering in orderings:
        place = ordering.repo.full_name + "".join(f"#{thread.issue.number}" for thread in ordering.threads[:1])
        for breach, detail in ordering.audit(records[ordering.repo]):
            found[breach].append(f"{place} ({type(ordering).__name__}): {detail}")
    for job in (job for repo in repos for job in repo.workflow_runs if job.event == "workflow_dispatch"):
        then = _artifacts(job.repo, job.branch_heads.get(STATE_BRANCH), job.inputs["run"], job.inputs["gate"])
        if [artifact["status"] for artifact in then] != ["approved"]:
            found[Breach.EARLY].append(f"{job.repo.full_name}#{job.inputs['issue']}: after {job.inputs['gate']}")
    return found


def _of_decisions(conversation: Conversation, runs: list[dict[str, Any]], jobs: list[WorkflowRun]) -> Findings:
    repo, scenario = conversation.issue.repo, conversation.scenario
    for gate in scenario.gates:
        recorded = [
            (artifact["status"], sorted(response["by"] for response in artifact["responses"]))
            for run in runs
            for artifact in _artifacts(repo, repo.head(STATE_BRANCH), run["id"], gate.id)
        ]
        voters = scenario.voters_at(gate)
        approvers = [job.inputs["by"] for job in jobs if job.inputs["gate"] == gate.id]
        if recorded != [("approved" if gate.passes else "stopped", sorted(voters))]:
            yield Breach.LOST, f"the record of {gate.id} is {recorded}"
        elif gate.passes and set(approvers).isdisjoint(voters):
            yield Breach.LOST, f"the step after {gate.id} never ran"
        if len(approvers) > 1:
            yield Breach.TWICE, f"the step after {gate.id} ran {len(approvers)} times"


def _of_the_ending(conversation: Conversation, runs: list[dict[str, Any]]) -> Findings:
    statuses = [run["status"] for run in runs]
    if statuses != ["completed" if conversation.scenario.gates[-1].passes else "stopped"]:
        yield Breach.HANGING, f"its runs are {statuses}"
    elif conversation.issue.repo.read(f"{_ACTIVE}/{runs[0]['id']}", STATE_BRANCH) is not None:
        yield Breach.HANGING, "it is still marked as active"


def _of_the_issue(conversation: Conversation) -> Findings:
    if conversation.marks != conversation.own_marks:
        yield Breach.LABELS, f"it has {conversation.marks}, not {conversation.own_marks}"
    yield from (
        (Breach.STALE, card.html_url) for card in conversation.from_the_app("card:") if STILL_WAITING in card.body
    )
    if any(REFUSED_COMMIT in notice.body for notice in conversation.from_the_app("notice:")):
        yield Breach.SHARED_REFUSAL, "its own record holds nothing to refuse"
    # Each of the App's comments begins with `<!-- nax NAME`.
    names = Counter(comment.body.split()[2] for comment in conversation.from_the_app())
    yield from ((Breach.REPOSTED, name) for name, times in names.items() if times > 1)
    replies = len(conversation.answered)
    for _ in range(replies, conversation.replies_owed):
        yield Breach.UNANSWERED, f"{replies} replies to {conversation.replies_owed} commands"


def _runs_by_issue(repo: Repo) -> dict[int, list[dict[str, Any]]]:
    by_issue = defaultdict(list)
    for run_id in _names_in(repo, repo.head(STATE_BRANCH), _RUNS):
        run = json.loads(repo.read(f"{_RUNS}/{run_id}/run.json", STATE_BRANCH))
        by_issue[run["origin"]["issue"]].append(run)
    return by_issue


def _artifacts(repo: Repo, commit: str | None, run_id: str, gate: str) -> list[dict[str, Any]]:
    steps = f"{_RUNS}/{run_id}/steps"
    visits = (name for name in _names_in(repo, commit, steps) if name.partition("-")[2] == gate)
    return [json.loads(repo.read(f"{steps}/{visit}/human.json", commit)) for visit in visits]


def is_approved_in(repo: Repo, commit: str | None, run_id: str) -> bool:
    steps = f"{_RUNS}/{run_id}/steps"
    artifacts = (repo.read(f"{steps}/{visit}/human.json", commit) for visit in _names_in(repo, commit, steps))
    return any(json.loads(artifact)["status"] == "approved" for artifact in artifacts if artifact)


def _names_in(repo: Repo, commit: str | None, path: str) -> list[str]:
    folder = repo.git.entry(repo.git.tree_of(commit), path) if commit else None
    return [entry.path for entry in repo.git.entries(folder.sha)] if folder else []
