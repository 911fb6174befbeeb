"""The routes that Actions jobs call, with their OIDC token as proof of who they are."""

from aiohttp import web

from nax_app.core import limits
from nax_app.core.job_protocol import (
    Claimed,
    GateAnswer,
    GateRequest,
    JobReport,
    OutputsReport,
    Receipt,
    Reported,
    Started,
    StartRequest,
)
from nax_app.engine.requests import claims, gates, start
from nax_app.github.oidc import InvalidToken, VerifiedJob
from nax_app.store import database
from nax_app.web.api.errors import ApiError, bearer_token
from nax_app.web.api.openapi import Api
from nax_app.web.services import services_of

# A job's texts can be 100 MB, which the usual deadline would roll back at every try. The job itself waits 60 seconds.
_DATABASE_DEADLINE_SECONDS = 50


async def _job(request: web.Request) -> VerifiedJob:
    services = services_of(request)
    try:
        job = await services.job_tokens.verify(bearer_token(request))
    except InvalidToken as error:
        raise ApiError(401, "UNAUTHENTICATED", str(error)) from None
    # Any repository on GitHub can get a token for this address.
    if not await services.engine.serves_for_sure(job.repository.owner):
        raise ApiError(403, "WRONG_JOB", "This server does not serve the repository's owner. See NAX_ALLOWED_OWNERS.")
    return job


api = Api(_job, "job")


@api.on("POST", "/tickets/{ticket}/claim")
async def claim_ticket(request: web.Request, caller: VerifiedJob) -> Claimed:
    """Claim a ticket. Only one Actions run can, and it may repeat the call."""
    with database.access(_DATABASE_DEADLINE_SECONDS):
        return await claims.claim(services_of(request).engine, request.match_info["ticket"], caller.identity)


@api.on("POST", "/tickets/{ticket}/report", body_bytes=25 * limits.RESULT_BYTES)  # twenty agents at their limit
async def report_on_ticket(request: web.Request, caller: VerifiedJob, body: JobReport) -> Receipt:
    """Report what the agents of a claimed ticket did."""
    with database.access(_DATABASE_DEADLINE_SECONDS):
        return await claims.report(services_of(request).engine, request.match_info["ticket"], caller.identity, body)


@api.on("POST", "/runs", body_bytes=2 * limits.ATTACHMENTS * limits.RESULT_BYTES)
async def start_run(request: web.Request, caller: VerifiedJob, body: StartRequest) -> Started:
    """Start a flow from a job. The same request from the same job is the same run."""
    with database.access(_DATABASE_DEADLINE_SECONDS):
        return await start.from_job(services_of(request).engine, caller.identity, caller.repository, body)


@api.on("POST", "/tickets/{ticket}/outputs", body_bytes=2 * limits.ATTACHMENTS * limits.RESULT_BYTES)
async def report_outputs(request: web.Request, caller: VerifiedJob, body: OutputsReport) -> Reported:
    """Add outputs and attachments to a workflow step. Only the Actions run that claimed its ticket can."""
    engine = services_of(request).engine
    with database.access(_DATABASE_DEADLINE_SECONDS):
        return await claims.report_outputs(engine, request.match_info["ticket"], caller.identity, body)


@api.on("POST", "/gates", body_bytes=2 * limits.ATTACHMENTS * limits.RESULT_BYTES)
async def reach_gate(request: web.Request, caller: VerifiedJob, body: GateRequest) -> GateAnswer:
    """Ask whether a job may pass its gate. An approval lets one attempt through, which may repeat the call."""
    with database.access(_DATABASE_DEADLINE_SECONDS):
        return await gates.reach(services_of(request).engine, caller.identity, caller.repository, body)
