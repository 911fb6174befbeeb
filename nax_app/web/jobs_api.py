"""The routes that Actions jobs call, with their OIDC token as proof of who they are."""

from aiohttp import web

from nax_app.core import limits
from nax_app.core.events import JobIdentity
from nax_app.core.work import JobReport
from nax_app.engine import claims
from nax_app.github.oidc import InvalidToken
from nax_app.github.payloads import Repository
from nax_app.web.problems import ApiError, bearer_token, json_response, read_body
from nax_app.web.services import services_of

routes = web.RouteTableDef()

_REPORT_BYTES = 25 * limits.RESULT_BYTES  # twenty agents at their limit, as JSON


@routes.post("/api/v1/tickets/{ticket}/claim")
async def claim(request: web.Request) -> web.Response:
    identity, _ = await _job(request)
    return json_response(await claims.claim(services_of(request).engine, request.match_info["ticket"], identity))


@routes.post("/api/v1/tickets/{ticket}/report")
async def report(request: web.Request) -> web.Response:
    identity, _ = await _job(request)
    reported = await read_body(request.clone(client_max_size=_REPORT_BYTES), JobReport)
    engine = services_of(request).engine
    return json_response(await claims.report(engine, request.match_info["ticket"], identity, reported))


async def _job(request: web.Request) -> tuple[JobIdentity, Repository]:
    services = services_of(request)
    try:
        identity, repository = await services.job_tokens.verify(bearer_token(request))
    except InvalidToken as error:
        raise ApiError(401, "UNAUTHENTICATED", str(error)) from None
    # Any repository on GitHub can get a token for this address.
    if not await services.engine.serves_for_sure(repository.owner):
        raise ApiError(403, "WRONG_JOB", "This server does not serve the repository's owner. See NAX_ALLOWED_OWNERS.")
    return identity, repository
