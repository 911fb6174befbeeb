"""All of /api/v1, and the document that describes it."""

from functools import cache
from typing import Any

from aiohttp import web

from nax_app.web.api import jobs, openapi, people

_PARTS = (people.api, people.open_api, jobs.api)


@cache
def document() -> dict[str, Any]:
    return openapi.document(*_PARTS)


async def _describe(request: web.Request) -> web.Response:
    return web.json_response(document())


routes = [web.get(f"{openapi.PREFIX}/openapi.json", _describe), *(route for part in _PARTS for route in part.routes)]
