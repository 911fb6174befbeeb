"""Handles answers from Slack. Each is stored like a webhook before Slack gets a reply, then handled in order."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from pydantic import BaseModel

from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import asks, policy
from nax_app.core.rules.events import Answer, Respond, Sender
from nax_app.core.state.run import Run, run_id_in
from nax_app.core.state.values import Person
from nax_app.core.state.visits import Action
from nax_app.engine.context import Engine
from nax_app.engine.requests import submit
from nax_app.github.errors import GitHubError, Uninstalled
from nax_app.notify import slack
from nax_app.notify.channel import ChannelError
from nax_app.store import deliveries, notifications, repos, runs
from nax_app.store.deliveries import Delivery
from nax_app.store.notifications import Outgoing
from nax_app.store.repos import Repo
from nax_app.store.runs import thread_key_of
from nax_app.text import outcomes, refusals, usage
from nax_app.text import slack as slack_text
from nax_app.text.markdown import plain_text

EVENT = "slack"
# Slack waits three seconds. Until this has passed, an outcome is left for the request that waits for it.
_LEFT_FOR_THE_REQUEST = timedelta(seconds=3)


class Click(BaseModel):
    ask_id: str
    action: Action
    value: str | None = None
    note: str | None = None
    person: Person
    slack_user: str
    channel: str
    view_id: str | None = None


class Outcome(BaseModel):
    counted: bool
    ended_the_step: bool = False
    text: str


async def why_not(engine: Engine, run: Run, repo: Repo, ask_id: str, person: Person, seconds: float) -> str | None:
    """Return a refusal before a modal opens. If GitHub is slow, the modal opens anyway: submitting checks again."""
    sender = Sender(person, "slack", engine.now())
    try:
        ask = asks.answerable_ask(run, sender, ask_id)
        with suppress(TimeoutError, GitHubError):
            givers = [given.giver for given in ask.delegations]
            found = await asyncio.wait_for(submit.facts_about_people(engine.api(repo), run, sender, *givers), seconds)
            if refusal := policy.why_cannot_answer(run, ask, person, found):
                raise refusal
    except Refusal as refusal:
        return plain_text(refusals.explain(refusal, usage.spelling_for(run)))
    return None


async def store_click(engine: Engine, run: Run, click: Click, guid: str, seconds: float) -> Outcome | None:
    """Store the click and return its outcome if that is ready in time. Otherwise it is sent to Slack later."""
    queue = thread_key_of(run)
    repo = await engine.db.read(repos.get, run.origin.repo_id)
    delivery = Delivery(guid, queue, EVENT, click.model_dump_json(), engine.now(), repo.installation_id, repo.id)
    await engine.db.write(deliveries.add, [delivery])
    engine.new_work.set()
    give_up_at = asyncio.get_running_loop().time() + seconds
    # The database is asked, as another replica may be the one that handles the queue.
    while asyncio.get_running_loop().time() < give_up_at:
        if await engine.db.read(notifications.has_click_outcome, guid):
            content = await engine.db.write(notifications.take_click_outcome, guid)
            return Outcome.model_validate_json(content) if content else None
        await asyncio.sleep(0.05)
    return None


async def handle_click(engine: Engine, delivery: Delivery) -> None:
    click = Click.model_validate_json(delivery.payload)
    run_id = run_id_in(click.ask_id)
    run, repo = (await engine.db.read(runs.with_repos, [run_id]))[run_id]
    sender = Sender(click.person, "slack", delivery.received_at)
    try:
        decision = await submit.submit(
            engine, repo, run_id, Respond(sender, Answer(click.action, click.value, click.note), click.ask_id)
        )
        run, refusal = decision.run, decision.refusal
    except Uninstalled:
        refusal = Refusal(Reason.RUN_FINISHED)
    stored = click.model_dump_json(exclude={"note"}), _outcome(run, click, refusal).model_dump_json()
    times = engine.now(), delivery.received_at + _LEFT_FOR_THE_REQUEST
    await engine.db.write(notifications.add_click_outcome, delivery.guid, run, click.ask_id, *stored, *times)


async def tell_outcome(engine: Engine, outgoing: Outgoing) -> None:
    click, outcome = Click.model_validate_json(outgoing.target), Outcome.model_validate_json(outgoing.content)
    if click.view_id:
        try:
            await slack.call(
                engine.channels.slack().views_update(view_id=click.view_id, view=slack_text.note_modal(outcome.text))
            )
        except ChannelError as error:
            if not error.lasting:  # else they have closed the modal
                raise
        else:
            return
    await post_ephemeral(engine, click.channel, click.slack_user, outcome.text)


async def post_ephemeral(engine: Engine, channel: str, slack_user: str, text: str) -> None:
    client = engine.channels.slack()
    await slack.call(client.chat_postEphemeral(channel=channel, user=slack_user, text=slack_text.escaped(text, 2900)))


def _outcome(run: Run, click: Click, refusal: Refusal | None) -> Outcome:
    if refusal:
        return Outcome(counted=False, text=plain_text(refusals.explain(refusal, usage.spelling_for(run))))
    ask = next(ask for ask in run.asks if run.id_of(ask) == click.ask_id)
    if ask.artifact:
        return Outcome(counted=True, ended_the_step=True, text=f"{outcomes.verdict(ask)}.")
    return Outcome(counted=True, text=f"Your approval is counted: {outcomes.progress(ask)}.")
