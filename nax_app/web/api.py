"""All of /api/v1, and the document that describes it."""

from functools import cache
from typing import Any

from aiohttp import web

from nax_app.web import jobs_api, openapi, people_api

_PARTS = (people_api.api, people_api.open_api, jobs_api.api)


@cache
def document() -> dict[str, Any]:
    return openapi.document(*_PARTS)


async def _describe(request: web.Request) -> web.Response:
    return web.json_response(document())


routes = [web.get(f"{openapi.PREFIX}/openapi.json", _describe), *(route for part in _PARTS for route in part.routes)]
