"""What a wrong address gets: a page for a person in a browser, and the API's usual error for a program."""

from aiohttp import web
from aiohttp.typedefs import Handler

from nax_app.web.api.errors import ApiError


@web.middleware
async def explain_wrong_addresses(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed, web.HTTPForbidden) as error:
        if error.text != f"{error.status}: {error.reason}":  # the route has given its own explanation
            raise
        if not isinstance(error, web.HTTPMethodNotAllowed):
            message = "This server has nothing at that address. Check that all of it was copied."
            return ApiError(error.status, "NOT_FOUND", message).response_to(request)
        message = f"That address takes only {' and '.join(sorted(error.allowed_methods))} requests."
        response = ApiError(405, "METHOD_NOT_ALLOWED", message).response_to(request)
        response.headers["Allow"] = error.headers["Allow"]
        return response
