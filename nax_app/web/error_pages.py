"""The page that a wrong address gets in a browser.

Programs get aiohttp's plain answer. The action and the command line take an answer that is not the API's JSON as the
sign that their server's address is wrong.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from nax_app.web.api.errors import ApiError, is_from_a_browser

_Handler = Callable[[Any], Awaitable[web.StreamResponse]]


def explaining_wrong_addresses(application: _Handler) -> _Handler:
    """This wraps the whole application, which costs a webhook less than a middleware would."""

    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await application(request)
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed, web.HTTPForbidden) as error:
            is_explained = error.text != f"{error.status}: {error.reason}"
            if is_explained or not is_from_a_browser(request):
                raise
            return _page_for(error, request)

    return handle


def _page_for(error: web.HTTPException, request: web.Request) -> web.Response:
    if not isinstance(error, web.HTTPMethodNotAllowed):
        message = "This server has nothing at that address. Check that all of it was copied."
        return ApiError(error.status, "NOT_FOUND", message).as_page(request)
    message = f"That address takes only {' and '.join(sorted(error.allowed_methods))} requests."
    response = ApiError(405, "METHOD_NOT_ALLOWED", message).as_page(request)
    response.headers["Allow"] = error.headers["Allow"]
    return response
