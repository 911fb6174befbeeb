"""Starts a run."""

from datetime import timedelta

from nax_app.core import lifecycle, policy, record
from nax_app.core.commands import Command
from nax_app.core.events import Facts
from nax_app.core.machine import Decision
from nax_app.core.origin import Origin, Pull, Source
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.run import Run
from nax_app.engine import sources
from nax_app.engine.context import Engine, Later
from nax_app.engine.messages import Message
from nax_app.github import contents, issues
from nax_app.github.payloads import Issue
from nax_app.github.repo import RepoClient


async def from_issue(
    engine: Engine, message: Message, command: Command, latest: Run | None, found: Facts
) -> Decision | Refusal | None:
    """None when this very command has started a run before."""
    api, sender = engine.api(message.repo), message.sender
    name, context = command.split()
    try:
        policy.require_write(sender, found)
        _require_free(engine, latest)
        source, commit = await sources.load(api, name)
    except Refusal as refusal:
        return refusal
    run_id = lifecycle.run_id(source.flow.id, message.repo.id, message.name)
    if await is_on_record(api, source, run_id):
        return None
    origin = Origin(starter=sender.person, at=sender.at, via=sender.via, repo_id=message.repo.id, context=context)
    origin, pull = await place_on(api, origin, message.issue)
    started = lifecycle.start(run_id, origin, source, pull.head if pull else commit, pull, engine.now())
    return started if isinstance(started, Refusal) else Decision(None, started)


def _require_free(engine: Engine, latest: Run | None) -> None:
    if latest and not latest.finished:
        raise Refusal(Reason.ALREADY_RUNNING)
    if latest and latest.holds_its_issue:  # complete, and about to be recorded
        raise Later(engine.now() + timedelta(seconds=1))


async def is_on_record(api: RepoClient, source: Source, run_id: str) -> bool:
    """The state branch remembers a start that a lost database has forgotten."""
    return await contents.read(api, record.run_file_of(run_id), source.settings.state_branch) is not None


async def place_on(api: RepoClient, origin: Origin, issue: Issue) -> tuple[Origin, Pull | None]:
    place: dict[str, object] = {"issue": issue.number, "title": issue.title, "body": issue.body or ""}
    if not issue.is_pull:
        return origin.model_copy(update=place), None
    pull = await issues.pull(api, issue.number)
    from_fork = pull.is_from_fork_of(api.id)
    place |= {"pull_author": pull.user and pull.user.person, "pull_branch": None if from_fork else pull.head.ref}
    return origin.model_copy(update=place), Pull(number=pull.number, head=pull.head.sha, from_fork=from_fork)
