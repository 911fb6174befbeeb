"""Keeps the webhook deliveries that can matter, each in the queue where it must wait its turn."""

from nax_app.core import commands, labels
from nax_app.core.spelling import fold
from nax_app.engine.context import Engine
from nax_app.github.payloads import CommentPreview, Marker, Webhook
from nax_app.store import deliveries
from nax_app.store.batching import Batcher
from nax_app.store.deliveries import Delivery
from nax_app.store.tables import thread_key

INSTALLATION_EVENTS = ("installation", "installation_repositories", "repository")
_ON_ISSUES = ("labeled", "unlabeled", "closed", "unlocked")
EVENTS = {
    "issue_comment": ("created", "edited", "deleted"),
    "issues": (*_ON_ISSUES, "deleted", "transferred"),
    "pull_request": (*_ON_ISSUES, "synchronize"),
    "workflow_run": ("completed",),
    "installation": ("created", "deleted", "suspend", "unsuspend", "new_permissions_accepted"),
    "installation_repositories": ("added", "removed"),
    "repository": ("renamed", "transferred", "archived", "unarchived", "deleted"),
}


def could_matter(event: str, action: str) -> bool:
    return action in EVENTS.get(event, ())


def read(event: str, payload: bytes) -> Webhook | None:
    """None if it plainly does not matter, like most comments. Raises `ValueError` if it is not a payload."""
    if event not in EVENTS:
        Marker.model_validate_json(payload)
        return None
    if event == "issue_comment":
        preview = CommentPreview.model_validate_json(payload)
        if preview.action == "created" and preview.comment and not commands.may_be_in(preview.comment.body):
            return None
    return Webhook.model_validate_json(payload)


class Intake:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._arrivals: Batcher[Delivery, None] = Batcher(self._store)

    async def accept(self, guid: str, event: str, hook: Webhook) -> bool:
        """Whether it matters. If so, it is on disk when this returns."""
        queue = _queue_for(event, hook)
        if queue is None or (hook.repository and self._engine.serves(hook.repository.owner) is False):
            return False
        if hook.thread and not _may_start_a_run(hook):
            hook.thread.body = None  # often most of the payload, and only a start reads it
        payload = hook.model_dump_json(exclude_none=True)
        with self._engine.intake_load:
            await self._arrivals.add(Delivery(guid, queue, event, payload, self._engine.now()))
        return True

    async def _store(self, arrived: list[Delivery]) -> list[None]:
        await self._engine.db.write(deliveries.add, arrived)
        self._engine.new_work.set()
        return [None] * len(arrived)


def _queue_for(event: str, hook: Webhook) -> str | None:
    if hook.installation is None or not could_matter(event, hook.action):
        return None
    if event in INSTALLATION_EVENTS:
        return f"installation:{hook.installation.id}"
    if hook.repository is None:
        return None
    if run := hook.workflow_run:
        ours = run.event == "workflow_dispatch" and run.actor is not None and not run.actor.is_person
        return f"actions:{run.id}" if ours else None
    if hook.thread and _matters_to_an_issue(event, hook):
        return thread_key(hook.repository.id, hook.thread.number)
    return None


def _matters_to_an_issue(event: str, hook: Webhook) -> bool:
    sender, comment, label = hook.sender, hook.comment, hook.label
    if sender is None:
        return False
    match event, hook.action:
        case "issue_comment", "created":
            return sender.is_person and comment is not None and commands.parse(comment.body) is not None
        case "issue_comment", "edited" | "deleted":
            author = comment.user if comment else None
            return author is not None and not author.is_person and author.id != sender.id
        case _, "labeled":
            return sender.is_person and label is not None and labels.command_of(label.name) is not None
        case _, "unlabeled":
            return label is not None and label.name.lower() == labels.WAITING
        case _, "closed":
            return sender.is_person and not (hook.pull_request and hook.pull_request.merged)
    return True


def _may_start_a_run(hook: Webhook) -> bool:
    """Errs toward yes."""
    return hook.comment is None or "run" in fold(hook.comment.body)
