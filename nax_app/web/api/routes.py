"""All of /api/v1, and the document that describes it."""

from functools import cache
from typing import Any

from aiohttp import web

from nax_app.web.api import jobs, openapi, people

_PARTS = (people.api, people.open_api, jobs.api)
_START = ("POST", f"{openapi.PREFIX}/runs")  # the one route that both people and jobs call


@cache
def document() -> dict[str, Any]:
    return openapi.document(*_PARTS)


async def _describe(request: web.Request) -> web.Response:
    return web.json_response(document())


async def _start_run(request: web.Request) -> web.StreamResponse:
    part = people.api if people.is_from_a_person(request) else jobs.api
    return await part.handlers[_START](request)


_handlers = {route: handler for part in _PARTS for route, handler in part.handlers.items()} | {_START: _start_run}
routes = [
    web.get(f"{openapi.PREFIX}/openapi.json", _describe),
    *(web.route(method, path, handler) for (method, path), handler in _handlers.items()),
]
