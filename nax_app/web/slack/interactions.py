"""POST /slack/interactions: clicks and modals. Slack must have its answer within three seconds."""

import asyncio
import hashlib
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qs

import structlog
from aiohttp import web
from pydantic import BaseModel

from nax_app.core import large_json
from nax_app.core.state.run import Run, run_id_in
from nax_app.core.state.values import Person
from nax_app.core.state.visits import Ask
from nax_app.engine.context import Engine
from nax_app.engine.requests import slack_clicks
from nax_app.engine.requests.slack_clicks import Click, Outcome
from nax_app.notify import slack
from nax_app.notify.channel import ChannelError
from nax_app.store import runs, sign_ins
from nax_app.store.repos import Repo
from nax_app.store.set_aside import UnreadableRun
from nax_app.text import outcomes, views
from nax_app.text import slack as slack_text
from nax_app.web.slack import linking
from nax_app.web.slack.signing import Signer, signer_of

log = structlog.get_logger()
routes = web.RouteTableDef()

_SECONDS_FOR_GITHUB, _SECONDS_FOR_SLACK, _SECONDS_FOR_AN_OUTCOME = 1.2, 1.2, 2.0
_MODAL_LASTS = timedelta(hours=12)
_BAD_CODE = "That code is wrong, used or too old, or is for another Slack account. Open the link above for a new one."
_GONE = "This server does not know that step."


class _Named(BaseModel):
    id: str
    team_id: str = ""
    username: str = ""
    domain: str = ""


class _Button(BaseModel):
    action_id: str
    value: str = ""


class _View(BaseModel):
    id: str
    callback_id: str = ""
    private_metadata: str = ""
    state: dict[str, dict[str, dict[str, dict[str, Any]]]] = {}

    @property
    def typed(self) -> str:
        return str(self.state.get("values", {}).get(slack_text.INPUT, {}).get(slack_text.INPUT, {}).get("value") or "")


class _Payload(BaseModel):
    type: str
    user: _Named
    team: _Named | None = None
    channel: _Named | None = None
    trigger_id: str = ""
    actions: list[_Button] = []
    view: _View | None = None


@routes.post("/slack/interactions")
async def interact(request: web.Request) -> web.Response:
    signer, body = signer_of(request), await request.read()
    if not signer.is_from_slack(request, body):
        return web.Response(status=401, text="The signature is wrong, or over five minutes old.\n")
    try:
        payload = large_json.parse(_Payload, parse_qs(body.decode(), max_num_fields=10)["payload"][0].encode())
    except (ValueError, KeyError):
        return web.Response(status=400, text="The body is not a Slack interaction.\n")
    # The same request, sent again, is the same delivery.
    interaction = _Interaction(signer, signer.services.engine, payload, f"slack:{hashlib.sha256(body).hexdigest()}")
    if payload.type == "view_submission" and payload.view:
        answer = await interaction.submitted(payload.view)
        return web.json_response(answer) if answer else web.Response()
    if payload.type == "block_actions" and payload.actions and payload.channel:
        try:
            await interaction.clicked(payload.actions[0], payload.channel.id)
        except (ChannelError, TimeoutError, UnreadableRun) as error:
            log.warning("Slack was not answered", cause=str(error) or "timed out")
            return web.Response(status=502)  # Slack then shows that the click failed
    return web.Response()


@dataclass(frozen=True)
class _Interaction:
    signer: Signer
    engine: Engine
    payload: _Payload
    guid: str

    @property
    def _slack_user(self) -> str:
        user, team = self.payload.user, self.payload.team
        return f"{user.team_id or (team.id if team else '')}:{user.id}"

    @property
    def _slack_name(self) -> str:
        """People choose their own names, so the id is shown too. In a shared channel, `team` may not be theirs."""
        user, team = self.payload.user, self.payload.team
        workspace = team.domain or team.id if team and user.team_id in ("", team.id) else user.team_id
        who = f"@{user.username[:80]} ({user.id})" if user.username else user.id
        return f"{who} in the workspace {workspace}"

    async def clicked(self, button: _Button, channel: str) -> None:
        person = await self.engine.db.read(sign_ins.person_of_slack_user, self._slack_user)
        if person is None:
            link = linking.link_for(self.signer, self._slack_user, self._slack_name)
            return await self._open(slack_text.link_modal(link, self._metadata()))
        found = await self._find(button.value)
        if found is None:
            return await self._open(slack_text.note_modal(_GONE))
        run, repo, ask = found
        action, _, position = button.action_id.partition(":")
        options = {str(index): option.value for index, option in enumerate(views.choices_of(ask) or ())}
        if action in ("select", "answer") and position in options:
            click = self._click(person, button.value, action, channel, value=options[position])
            # There is no modal to show the outcome in, so it is sent as an ephemeral message when it is known.
            await slack_clicks.store_click(self.engine, run, click, self.guid, seconds=0)
        elif slack_text.has_modal(action):
            why_not = await slack_clicks.why_not(self.engine, run, repo, button.value, person, _SECONDS_FOR_GITHUB)
            click = self._click(person, button.value, action, channel)
            metadata = self._metadata(ask=click.ask_id, action=action, channel=channel)
            modal = slack_text.answer_modal(click.action, outcomes.title_of(run, ask), metadata)
            await self._open(slack_text.note_modal(why_not) if why_not else modal)
        return None

    async def submitted(self, view: _View) -> dict[str, Any] | None:
        claims = self.signer.verify("modal", view.private_metadata)
        if claims is None or claims["user"] != self._slack_user:
            return _error("This form is too old, or is not yours. Close it, and click the button again.")
        if view.callback_id == slack_text.LINK_MODAL:
            linked = await linking.redeem(self.signer, view.typed, self._slack_user, self._slack_name)
            if linked is None:
                return _error(_BAD_CODE)
            return _note(f"You answer as {linked.login} from now on. Click the button again.")
        person = await self.engine.db.read(sign_ins.person_of_slack_user, self._slack_user)
        found = await self._find(claims.get("ask", ""))
        if person is None or found is None:
            return _error(_GONE if person else "Your GitHub account is no longer linked. Click the button again.")
        click = self._click(
            person, claims["ask"], claims["action"], claims["channel"], note=view.typed, view_id=view.id
        )
        return _shown(await slack_clicks.store_click(self.engine, found[0], click, self.guid, _SECONDS_FOR_AN_OUTCOME))

    async def _find(self, ask_id: str) -> tuple[Run, Repo, Ask] | None:
        run_id = run_id_in(ask_id)
        found = (await self.engine.db.read(runs.with_repos, [run_id])).get(run_id)
        ask = found[0].visit(ask_id) if found else None
        return (*found, ask) if found and isinstance(ask, Ask) else None

    def _click(self, person: Person, ask_id: str, action: str, channel: str, **given: str) -> Click:
        known = {"person": person, "ask_id": ask_id, "action": action, "channel": channel}
        return Click.model_validate({**known, "slack_user": self.payload.user.id, **given})

    def _metadata(self, **claims: str) -> str:
        return self.signer.sign("modal", _MODAL_LASTS, user=self._slack_user, **claims)

    async def _open(self, modal: dict[str, Any]) -> None:
        opening = self.engine.channels.slack().views_open(trigger_id=self.payload.trigger_id, view=modal)
        await asyncio.wait_for(slack.call(opening), _SECONDS_FOR_SLACK)


def _shown(outcome: Outcome | None) -> dict[str, Any] | None:
    if outcome is None:
        return _note("Your answer is saved, and is being checked with GitHub. The result will show here.")
    if not outcome.counted:
        return _error(outcome.text)
    return None if outcome.ended_the_step else _note(outcome.text)


def _error(text: str) -> dict[str, Any]:
    return {"response_action": "errors", "errors": {slack_text.INPUT: text[:2000]}}


def _note(text: str) -> dict[str, Any]:
    return {"response_action": "update", "view": slack_text.note_modal(text)}
