"""/healthz says that the process answers; /readyz that it can take and do work."""

from aiohttp import web
from sqlalchemy import select

from nax_app.store.tables import repos
from nax_app.web.services import services_of

routes = web.RouteTableDef()


@routes.get("/healthz")
async def alive(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/readyz")
async def ready(request: web.Request) -> web.Response:
    services = services_of(request)
    await services.db.read(lambda conn: conn.execute(select(repos.c.id).limit(1)).all())
    if not services.worker.is_running:
        return web.Response(status=503, text="The worker is not running.\n")
    return web.Response(text="ready\n")
