"""The one table of the webhooks that the App handles. An event or action that is not in it is never stored."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from nax_app.core import commands, labels
from nax_app.core.rules import reviews
from nax_app.engine import installations
from nax_app.engine.context import Engine
from nax_app.engine.requests import protection
from nax_app.engine.sync import jobs
from nax_app.engine.webhooks import issue_events
from nax_app.engine.webhooks.issue_events import IssueEvent
from nax_app.github.payloads import Webhook
from nax_app.store import dispatches, runs
from nax_app.store.deliveries import Delivery
from nax_app.store.tables import thread_key


@dataclass(frozen=True)
class Route:
    queue_for: Callable[[Webhook], str | None]  # None if this delivery cannot matter
    handle: Callable[[Engine, Delivery, Webhook], Awaitable[None]]
    is_awaited: Callable[[Engine, Webhook], Awaitable[bool]] | None = None  # for what the payload cannot rule out


def _on_an_issue(
    handler: Callable[[Engine, IssueEvent], Awaitable[None]], matters: Callable[[Webhook], bool] = lambda _: True
) -> Route:
    def queue_for(hook: Webhook) -> str | None:
        if hook.repository and hook.thread and hook.sender and matters(hook):
            return thread_key(hook.repository.id, hook.thread.number)
        return None

    async def handle(engine: Engine, delivery: Delivery, hook: Webhook) -> None:
        if (repo := await installations.repo_of(engine, hook)) and hook.thread and hook.sender:
            await handler(engine, IssueEvent(repo, hook.thread, hook.sender, hook, delivery.guid))

    return Route(queue_for, handle)


def _is_from_a_person(hook: Webhook) -> bool:
    return hook.sender is not None and hook.sender.is_person


def _has_a_command(hook: Webhook) -> bool:
    return _is_from_a_person(hook) and hook.comment is not None and commands.is_in(hook.comment.body)


def _may_be_an_answer(hook: Webhook) -> bool:
    review = hook.review
    return (
        _is_from_a_person(hook) and review is not None and reviews.read(review.state, review.body or "")[0] is not None
    )


def _may_change_a_card(hook: Webhook) -> bool:
    author = hook.comment.user if hook.comment else None
    return author is not None and not author.is_person and hook.sender is not None and author.id != hook.sender.id


def _is_a_command_label(hook: Webhook) -> bool:
    return _is_from_a_person(hook) and hook.label is not None and labels.command_of(hook.label.name) is not None


def _is_the_waiting_label(hook: Webhook) -> bool:
    return hook.label is not None and hook.label.name.lower() == labels.WAITING


async def _may_be_from_someone_else(engine: Engine, hook: Webhook) -> bool:
    """The App takes the waiting label off after every decision, and need not hear of that."""
    app = engine.app.known_identity
    return not (app and hook.sender and hook.sender.login == app.login)


def _is_unmerged(hook: Webhook) -> bool:
    return hook.pull_request is not None and not hook.pull_request.merged


def _queue_of_actions_run(hook: Webhook) -> str | None:
    return f"actions:{hook.workflow_run.id}" if hook.repository and hook.workflow_run else None


async def _is_actions_run_awaited(engine: Engine, hook: Webhook) -> bool:
    """Most Actions runs have nothing to do with the App. A gate that is approved later looks at its run by itself."""
    run, repo = hook.workflow_run, hook.repository
    if run is None or repo is None:
        return False
    return run.is_dispatched_by_a_bot or await engine.db.read(
        lambda conn: bool(dispatches.gates_in(conn, run.id)) or runs.has_unfinished_gate(conn, repo.id, run.id)
    )


async def _actions_run_ended(engine: Engine, delivery: Delivery, hook: Webhook) -> None:
    if (repo := await installations.repo_of(engine, hook)) and hook.workflow_run:
        await jobs.actions_run_ended(engine, repo, hook.workflow_run, delivery.received_at)
        await protection.actions_run_ended(engine, repo, hook.workflow_run)


def _queue_of_deployment(hook: Webhook) -> str | None:
    return (
        f"actions:{hook.deploying_run_id}" if hook.repository and hook.environment and hook.deploying_run_id else None
    )


async def _deployment_requested(engine: Engine, delivery: Delivery, hook: Webhook) -> None:
    if (repo := await installations.repo_of(engine, hook)) and hook.deploying_run_id and hook.environment:
        await protection.requested(engine, repo, hook.deploying_run_id, hook.environment, delivery.received_at)


_INSTALLATION_CHANGED = Route(
    lambda hook: f"installation:{hook.installation.id}" if hook.installation else None,
    lambda engine, _, hook: installations.sync(engine, hook),
)
_CARD_CHANGED = _on_an_issue(issue_events.comment_changed, _may_change_a_card)
_ISSUE_GONE = _on_an_issue(issue_events.gone)
_ISSUE_CLOSED = _on_an_issue(issue_events.closed, _is_from_a_person)
_PULL_CLOSED = _on_an_issue(issue_events.pull_closed, _is_unmerged)
_OF_ISSUES_AND_PULLS = {
    "labeled": _on_an_issue(issue_events.labeled, _is_a_command_label),
    "unlabeled": replace(
        _on_an_issue(issue_events.unlabeled, _is_the_waiting_label), is_awaited=_may_be_from_someone_else
    ),
    "unlocked": _on_an_issue(issue_events.unlocked),
}

ROUTES: dict[str, dict[str, Route]] = {
    "issue_comment": {
        "created": _on_an_issue(issue_events.commented, _has_a_command),
        "edited": _CARD_CHANGED,
        "deleted": _CARD_CHANGED,
    },
    "issues": _OF_ISSUES_AND_PULLS | {"closed": _ISSUE_CLOSED, "deleted": _ISSUE_GONE, "transferred": _ISSUE_GONE},
    "pull_request": _OF_ISSUES_AND_PULLS
    | {"closed": _PULL_CLOSED, "synchronize": _on_an_issue(issue_events.pull_changed)},
    "pull_request_review": {
        "submitted": _on_an_issue(issue_events.reviewed, _may_be_an_answer),
        "dismissed": _on_an_issue(issue_events.review_dismissed),
    },
    "workflow_run": {"completed": Route(_queue_of_actions_run, _actions_run_ended, _is_actions_run_awaited)},
    "deployment_protection_rule": {"requested": Route(_queue_of_deployment, _deployment_requested)},
    "installation": dict.fromkeys(
        ("created", "deleted", "suspend", "unsuspend", "new_permissions_accepted"), _INSTALLATION_CHANGED
    ),
    "installation_repositories": dict.fromkeys(("added", "removed"), _INSTALLATION_CHANGED),
    "repository": dict.fromkeys(("renamed", "transferred", "archived", "unarchived", "deleted"), _INSTALLATION_CHANGED),
}


def route_of(event: str, action: str) -> Route | None:
    return ROUTES.get(event, {}).get(action)
