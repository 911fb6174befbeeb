"""A stateful stand-in for GitHub on loopback HTTP, for the demo and the tests."""

from nax_app.sandbox.faults import Fault
from nax_app.sandbox.github import Sandbox
from nax_app.sandbox.model.accounts import Team, User
from nax_app.sandbox.model.actions import RerunRefused, WorkflowRun
from nax_app.sandbox.model.apps import App, Installation
from nax_app.sandbox.model.git import Commit
from nax_app.sandbox.model.issues import Comment, Issue, Pull
from nax_app.sandbox.model.jobs import Job
from nax_app.sandbox.model.repos import Repo
from nax_app.sandbox.model.reviews import Review
from nax_app.sandbox.traffic import Request
from nax_app.sandbox.webhooks import Delivery

__all__ = [
    "App",
    "Comment",
    "Commit",
    "Delivery",
    "Fault",
    "Installation",
    "Issue",
    "Job",
    "Pull",
    "Repo",
    "Request",
    "RerunRefused",
    "Review",
    "Sandbox",
    "Team",
    "User",
    "WorkflowRun",
]
