from __future__ import annotations

from typing import TYPE_CHECKING

from nax_app.sandbox.shapes.accounts import user
from nax_app.sandbox.shapes.basics import Json, links, node_id, timestamp
from nax_app.sandbox.shapes.repos import git_commit, repo

if TYPE_CHECKING:
    from nax_app.sandbox.model.actions import Workflow, WorkflowRun

_RUN_LINKS = {name: name for name in ("artifacts", "cancel", "jobs", "logs", "rerun")}


def workflow(definition: Workflow) -> Json:
    repository = definition.repo
    return {
        "id": definition.id,
        "node_id": node_id("W", definition.id),
        "name": definition.name,
        "path": definition.path,
        "state": "active",
        "created_at": timestamp(repository.created_at),
        "updated_at": timestamp(repository.created_at),
        "url": f"{repository.api_url}/actions/workflows/{definition.id}",
        "html_url": f"{repository.html_url}/blob/{repository.default_branch}/{definition.path}",
        "badge_url": f"{repository.html_url}/actions/workflows/{definition.file}/badge.svg",
    }


def workflow_run(run: WorkflowRun) -> Json:
    commit = git_commit(run.repo, run.head_sha)
    return {
        "id": run.id,
        "node_id": node_id("WFR", run.id),
        "name": run.definition.name,
        "display_title": run.definition.name,
        "path": run.definition.path,
        "workflow_id": run.definition.id,
        "event": run.event,
        "status": run.status,
        "conclusion": run.conclusion,
        "head_branch": run.full_ref.split("/", 2)[2],
        "head_sha": run.head_sha,
        "run_number": run.number,
        "run_attempt": run.attempt,
        "actor": user(run.actor),
        "triggering_actor": user(run.triggering_actor),
        "created_at": timestamp(run.created_at),
        "updated_at": timestamp(run.updated_at),
        "run_started_at": timestamp(run.started_at),
        "pull_requests": [],
        "referenced_workflows": [],
        "check_suite_id": run.id,
        "check_suite_node_id": node_id("CS", run.id),
        "url": run.api_url,
        "html_url": run.html_url,
        "check_suite_url": f"{run.repo.api_url}/check-suites/{run.id}",
        "workflow_url": f"{run.repo.api_url}/actions/workflows/{run.definition.id}",
        "previous_attempt_url": f"{run.api_url}/attempts/{run.attempt - 1}" if run.attempt > 1 else None,
        **links(run.api_url, _RUN_LINKS),
        "head_commit": {
            "id": run.head_sha,
            "tree_id": commit["tree"]["sha"],
            "message": commit["message"],
            "timestamp": commit["committer"]["date"],
            **{who: {key: commit[who][key] for key in ("name", "email")} for who in ("author", "committer")},
        },
        "repository": repo(run.repo),
        "head_repository": repo(run.repo),
    }
