"""POST /webhook: verify, parse, store, and only then answer."""

import binascii

import structlog
from aiohttp import web
from gidgethub import ValidationFailure, sansio

from nax_app.core import limits
from nax_app.engine.webhooks import intake
from nax_app.web.connections import SMALL_BYTES, read_up_to
from nax_app.web.services import services_of

log = structlog.get_logger()
routes = web.RouteTableDef()


@routes.post("/webhook")
async def receive(request: web.Request) -> web.Response:
    services = services_of(request)
    length = request.content_length or 0
    if length > limits.WEBHOOK_BYTES:
        return web.Response(status=413, text=f"The body is over the limit of {limits.WEBHOOK_BYTES >> 20} MB.\n")
    signature = request.headers.get("X-Hub-Signature-256", "")
    if not signature.startswith("sha256=") or not signature.isascii():
        return web.Response(status=401, text="The X-Hub-Signature-256 header is missing or malformed.\n")
    if 0 < length <= SMALL_BYTES:
        body = await request.content.readexactly(length)  # `request.read` would copy it twice
    else:
        body = await read_up_to(request, limits.WEBHOOK_BYTES)
    try:
        assert services.settings.webhook_secret
        sansio.validate_event(body, signature=signature, secret=services.settings.webhook_secret.get_secret_value())
    except ValidationFailure:
        return web.Response(status=401, text="The signature does not match NAX_WEBHOOK_SECRET.\n")

    event, guid = request.headers.get("X-GitHub-Event"), request.headers.get("X-GitHub-Delivery", "")
    if not event or not (0 < len(guid) <= 100 and guid.isprintable()):
        return web.Response(status=400, text="X-GitHub-Event and X-GitHub-Delivery are required.\n")
    try:
        is_form = request.content_type == "application/x-www-form-urlencoded"
        hook = intake.read(event, _payload_in_form(body) if is_form else body)
    except ValueError:
        return web.Response(status=400, text="The body is not a GitHub webhook payload.\n")

    stored = hook is not None and await services.intake.accept(guid, event, hook)
    return web.Response(status=202 if stored else 204)


def _payload_in_form(body: bytes) -> bytes:
    """`parse_qs` takes seconds on megabytes of escapes. Quoted-printable has the same ones, with `=` for `%`."""
    field = (b"&" + body).partition(b"&payload=")[2].partition(b"&")[0]
    return binascii.a2b_qp(field.replace(b"=", b"%3D").translate(bytes.maketrans(b"+%", b" =")))
