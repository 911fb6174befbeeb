from __future__ import annotations

from typing import TYPE_CHECKING

from nax_app.sandbox.shapes.accounts import user
from nax_app.sandbox.shapes.basics import Json, links, node_id, timestamp
from nax_app.sandbox.shapes.repos import git_commit, repo

if TYPE_CHECKING:
    from nax_app.sandbox.model.actions import Workflow, WorkflowRun
    from nax_app.sandbox.model.deployments import Deployment
    from nax_app.sandbox.model.jobs import Job

_RUN_LINKS = {name: name for name in ("artifacts", "cancel", "jobs", "logs", "rerun")}


def workflow(definition: Workflow) -> Json:
    repository = definition.repo
    return {
        "id": definition.id,
        "node_id": node_id("W", definition.id),
        "name": definition.name,
        "path": definition.path,
        "state": "disabled_manually" if definition.is_disabled else "active",
        "created_at": timestamp(repository.created_at),
        "updated_at": timestamp(repository.created_at),
        "url": f"{repository.api_url}/actions/workflows/{definition.id}",
        "html_url": f"{repository.html_url}/blob/{repository.default_branch}/{definition.path}",
        "badge_url": f"{repository.html_url}/actions/workflows/{definition.file}/badge.svg",
    }


def _head_branch(run: WorkflowRun) -> str:
    return run.pull.branch if run.pull else run.full_ref.split("/", 2)[2]


def _pull_requests(run: WorkflowRun) -> list[Json]:
    """GitHub lists only an open pull request that is not from a fork, and with the head that it has now."""
    pull = run.pull
    if not pull or pull.state != "open" or pull.source is not run.repo:
        return []
    home = {"id": run.repo.id, "name": run.repo.name, "url": run.repo.api_url}
    return [
        {
            "id": pull.pull_id,
            "number": pull.number,
            "url": f"{run.repo.api_url}/pulls/{pull.number}",
            "head": {"ref": pull.branch, "sha": pull.head, "repo": home},
            "base": {"ref": pull.base, "sha": pull.base_sha, "repo": home},
        }
    ]


def job(job: Job) -> Json:
    run = job.run
    return {
        "id": job.id,
        "node_id": node_id("CR", job.id),
        "name": job.name,
        "run_id": run.id,
        "run_attempt": job.attempt,
        "workflow_name": run.definition.name,
        "head_branch": _head_branch(run),
        "head_sha": run.head_sha,
        "status": job.status,
        "conclusion": job.conclusion,
        "created_at": timestamp(job.created_at),
        "started_at": timestamp(job.started_at),
        "completed_at": timestamp(job.completed_at) if job.completed_at else None,
        "steps": [],
        "labels": ["ubuntu-latest"],
        "runner_id": job.runner_id,
        "runner_name": job.runner_name,
        "runner_group_id": 0 if job.runner_id else None,
        "runner_group_name": "GitHub Actions" if job.runner_id else None,
        "url": f"{run.repo.api_url}/actions/jobs/{job.id}",
        "html_url": job.html_url,
        "run_url": run.api_url,
        "check_run_url": f"{run.repo.api_url}/check-runs/{job.id}",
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
        "head_branch": _head_branch(run),
        "head_sha": run.head_sha,
        "run_number": run.number,
        "run_attempt": run.attempt,
        "actor": user(run.actor),
        "triggering_actor": user(run.triggering_actor),
        "created_at": timestamp(run.created_at),
        "updated_at": timestamp(run.updated_at),
        "run_started_at": timestamp(run.started_at),
        "pull_requests": _pull_requests(run),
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
        "head_repository": repo(run.pull.source if run.pull else run.repo),
    }


def protection_request(deployment: Deployment) -> Json:
    """The Actions run is named only in the address for the answer."""
    run = deployment.job.run
    return {
        "environment": deployment.environment,
        "event": run.event,
        "deployment_callback_url": f"{run.api_url}/deployment_protection_rule",
        "deployment": {
            "id": deployment.id,
            "node_id": node_id("DE", deployment.id),
            "task": "deploy",
            "environment": deployment.environment,
            "ref": _head_branch(run),
            "sha": run.head_sha,
            "creator": user(run.actor),
        },
        "pull_requests": _pull_requests(run),
    }


def pending_deployment(deployment: Deployment) -> Json:
    return {
        "environment": {"name": deployment.environment},
        "wait_timer": 0,
        "wait_timer_started_at": None,
        "current_user_can_approve": False,
        "reviewers": [],
    }
