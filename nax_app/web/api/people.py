"""The REST API for people: what waits, answering it, and the command line's sign-in."""

import json
from datetime import timedelta

from aiohttp import web

from nax_app.core.forms import TypedFloat
from nax_app.engine.requests.accounts import SESSION_PREFIX
from nax_app.engine.requests.inbox import Inbox
from nax_app.github.users import Grant
from nax_app.text import api_models as models
from nax_app.web.api.errors import ApiError, bearer_token
from nax_app.web.api.openapi import Api
from nax_app.web.services import accounts_of, services_of


async def _inbox(request: web.Request) -> Inbox:
    accounts = accounts_of(request)
    account = await accounts.account(bearer_token(request), fresh=request.method != "GET")
    return Inbox(services_of(request).engine, accounts, account, "api")


def is_from_a_person(request: web.Request) -> bool:
    """Tell by the token's prefix alone. The route that is chosen still has to accept the token."""
    return bearer_token(request).startswith((SESSION_PREFIX, "ghu_"))


api = Api(_inbox, "user")
open_api = Api(None, None)


@api.on("GET", "/human-steps")
async def list_steps(request: web.Request, caller: Inbox, query: models.StepFilter) -> models.StepList:
    """List the steps in the repositories that you can read."""
    return await caller.steps(query)


@api.on("GET", "/human-steps/{id}")
async def get_step(request: web.Request, caller: Inbox) -> models.OneStep:
    """Get one step, with much more of its texts than a list holds."""
    return models.OneStep(data=await caller.step(request.match_info["id"]))


@api.on("POST", "/human-steps/{id}/respond")
async def respond(request: web.Request, caller: Inbox, body: models.StepResponse) -> models.OneAccepted:
    """Answer a step. It stays PENDING until its quorum is met."""
    if isinstance(body.value, dict):  # pydantic has read `1.10` as a float, which forgets its digits
        body.value = json.loads(await request.read(), parse_float=TypedFloat)["value"]
    return models.OneAccepted(data=await caller.respond(request.match_info["id"], body))


@api.on("GET", "/runs")
async def list_runs(request: web.Request, caller: Inbox, query: models.RunFilter) -> models.RunList:
    """List the runs in the repositories that you can read, including those that have ended."""
    return await caller.find_runs(query)


@api.on("POST", "/runs")
async def start_own_run(request: web.Request, caller: Inbox, body: models.PersonsStart) -> models.OneRun:
    """Start a flow as yourself, under the rules of `/nax run`."""
    return models.OneRun(data=await caller.start(body))


@api.on("GET", "/runs/{id}")
async def get_run(request: web.Request, caller: Inbox) -> models.OneRun:
    """Get a run with its timeline. This also works in a public repository that the lists leave out."""
    return models.OneRun(data=await caller.run(request.match_info["id"]))


@api.on("POST", "/runs/{id}/stop")
async def stop_run(request: web.Request, caller: Inbox, body: models.StopRequest) -> models.OneRun:
    """End a run, in any state."""
    return models.OneRun(data=await caller.stop(request.match_info["id"], body.comment))


@api.on("POST", "/runs/{id}/retry")
async def retry_run(request: web.Request, caller: Inbox, body: models.RetryRequest) -> models.OneRun:
    """Try a failed run's step again."""
    return models.OneRun(data=await caller.retry(request.match_info["id"], body.failure_id))


@api.on("POST", "/runs/{id}/override")
async def override_run(request: web.Request, caller: Inbox, body: models.OverrideRequest) -> models.OneRun:
    """Let an approved run deploy outside its environment's window, or in a freeze."""
    return models.OneRun(data=await caller.override(request.match_info["id"], body.comment))


@open_api.on("GET", "/login")
async def login_info(request: web.Request) -> models.LoginInfo:
    """What a command line needs to start GitHub's device flow."""
    users = accounts_of(request).users
    return models.LoginInfo(client_id=users.client_id, github_url=users.github_url)


@api.on("POST", "/sessions")
async def open_session(request: web.Request, caller: Inbox, body: models.SessionRequest) -> models.Session:
    """Trade a GitHub user token for a session key, which works only on this server."""
    if bearer_token(request).startswith(SESSION_PREFIX):
        raise ApiError(401, "UNAUTHENTICATED", "A session cannot open another. Send a GitHub user token.")
    expires_at = caller.engine.now() + timedelta(seconds=body.expires_in) if body.expires_in else None
    # Without a refresh token, the session lasts only as long as GitHub's token, which is usually eight hours.
    grant = Grant(token=caller.account.token, refresh_token=body.refresh_token, expires_at=expires_at)
    key, person = await caller.accounts.open_session(grant)
    return models.Session(token=key, login=person.login)


@api.on("DELETE", "/sessions/current")
async def close_session(request: web.Request, caller: Inbox) -> None:
    """Sign out."""
    await caller.accounts.close_session(bearer_token(request))
