"""The JSON in which GitHub describes things, in API version 2022-11-28."""

from nax_app.sandbox.shapes.accounts import app, authorization, installation, organization, profile, team, user
from nax_app.sandbox.shapes.actions import job, pending_deployment, protection_request, workflow, workflow_run
from nax_app.sandbox.shapes.basics import Json, node_id, timestamp
from nax_app.sandbox.shapes.issues import (
    comment,
    history_entry,
    issue,
    label,
    pull,
    review,
    review_comment,
    simple_pull,
)
from nax_app.sandbox.shapes.repos import git_commit, git_ref, repo, repo_summary

__all__ = [
    "Json",
    "app",
    "authorization",
    "comment",
    "git_commit",
    "git_ref",
    "history_entry",
    "installation",
    "issue",
    "job",
    "label",
    "node_id",
    "organization",
    "pending_deployment",
    "profile",
    "protection_request",
    "pull",
    "repo",
    "repo_summary",
    "review",
    "review_comment",
    "simple_pull",
    "team",
    "timestamp",
    "user",
    "workflow",
    "workflow_run",
]
