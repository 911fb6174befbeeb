"""The API's errors: a status, a code for programs, and a sentence for people."""

from typing import TypeVar, cast

import structlog
from aiohttp import web
from pydantic import BaseModel, ValidationError
from sqlalchemy.exc import SQLAlchemyError

from nax_app.core import large_json
from nax_app.core.refusals import Reason, Refusal
from nax_app.engine.requests.inbox import NotFound, NotRendered, RunPruned, UnknownRepository
from nax_app.engine.requests.submit import Inactive
from nax_app.github.errors import GitHubError
from nax_app.github.users import SignInFailed
from nax_app.store import database
from nax_app.store.set_aside import UnreadableRun
from nax_app.text import refusals, usage
from nax_app.text.api_models import ErrorBody, ErrorDetail
from nax_app.text.markdown import plain_text
from nax_app.web.connections import Connection, read_up_to
from nax_app.web.pages import page

log = structlog.get_logger()

M = TypeVar("M", bound=BaseModel)

DATABASE_DEADLINE_SECONDS = 4.0  # a request gets its 503 within five

_FORBIDDEN = (
    *(Reason.NO_ACCESS, Reason.NOT_AN_APPROVER, Reason.SELF_APPROVAL, Reason.SEAT_GIVEN_AWAY),
    Reason.DEPLOY_UNDER_WAY,
    *(Reason.NO_CHECKS_PERMISSION, Reason.CANNOT_OVERRIDE),
    *(Reason.WRONG_JOB, Reason.FORK, Reason.NOT_STARTED_BY, Reason.NOT_INSTALLED, Reason.ACTOR_HAS_NO_ACCESS),
)
_INVALID = (
    *(Reason.INVALID_ACTION, Reason.INVALID_VALUE, Reason.REASON_REQUIRED, Reason.NOTE_TOO_LONG),
    *(Reason.CHECKLIST_INCOMPLETE, Reason.UNKNOWN_FLOW, Reason.INVALID_FLOW, Reason.FLOW_DISABLED, Reason.NO_ISSUE),
    *(Reason.MISSING_INPUT, Reason.INVALID_INPUT, Reason.INVALID_GATE, Reason.GATE_MISPLACED),
    Reason.WRONG_ENVIRONMENT,
)
_FIELD_AT_FAULT = {Reason.INVALID_ACTION: "action", Reason.REASON_REQUIRED: "comment", Reason.NOTE_TOO_LONG: "comment"}
_PAGE_TITLES = {
    "NOT_FOUND": "There is nothing here",
    "METHOD_NOT_ALLOWED": "This address is not a page",
    "RUN_PRUNED": "This run is on the state branch",
    "RUN_NOT_RENDERED": "This run cannot be shown",
    "SIGN_IN_OFF": "Sign-in is off",
    "GITHUB_UNAVAILABLE": "GitHub is not answering",
    "DATABASE_UNAVAILABLE": "The database is not answering",
    "FORGED_FORM": "That form was not accepted",
}


def _status_of(reason: Reason) -> int:
    return 403 if reason in _FORBIDDEN else 400 if reason in _INVALID else 409


def _code_of(reason: Reason) -> str:
    return "RUN_NOT_RUNNING" if reason in (Reason.RUN_FAILED, Reason.RUN_FINISHED) else reason.name


def refusal_codes(status: int) -> set[str]:
    return {_code_of(reason) for reason in Reason if _status_of(reason) == status}


class ApiError(Exception):
    def __init__(
        self, status: int, code: str, message: str, fields: dict[str, str] | None = None, record_url: str = ""
    ) -> None:
        self.status, self.record_url = status, record_url
        self.detail = ErrorDetail(code=code, message=message, fields=fields or {})

    @classmethod
    def of(cls, refusal: Refusal) -> "ApiError":
        reason = refusal.reason
        message = plain_text(refusals.explain(refusal, usage.spelling_for(refusal.run)))
        fields = refusal.details["problems"] if reason in (Reason.INVALID_VALUE, Reason.INVALID_INPUT) else None
        if reason in _FIELD_AT_FAULT:
            fields = {_FIELD_AT_FAULT[reason]: message}
        return cls(_status_of(reason), _code_of(reason), message, fields)

    def response(self) -> web.Response:
        return json_response(ErrorBody(error=self.detail), self.status)

    def response_to(self, request: web.Request) -> web.Response:
        return self.as_page(request) if is_from_a_browser(request) else self.response()

    def as_page(self, request: web.Request, typed: str = "") -> web.Response:
        may_pass = self.status >= 500 or self.detail.code == "FORGED_FORM"
        # An address that starts with two slashes would lead to another host.
        link = ("Try again", "/" + str(request.rel_url).lstrip("/")) if may_pass else ("Go to your inbox", "/approvals")
        if self.record_url:
            link = ("Open the record on GitHub", self.record_url)
        title = _PAGE_TITLES.get(self.detail.code, "That did not work")
        return page("message.html", self.status, title=title, text=self.detail.message, link=link, typed=typed)


def is_from_a_browser(request: web.Request) -> bool:
    """Some HTTP libraries ask for HTML by default, so a request with a token never counts."""
    return "text/html" in request.headers.get("Accept", "") and "Authorization" not in request.headers


def json_response(body: BaseModel, status: int = 200) -> web.Response:
    return web.json_response(text=body.model_dump_json(), status=status, headers={"Cache-Control": "no-store"})


def bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip() or not token.isascii():
        raise ApiError(401, "UNAUTHENTICATED", "Send a token as `Authorization: Bearer <token>`.")
    return token.strip()


async def read_body(request: web.Request, model: type[M]) -> M:
    try:
        body = await read_up_to(request, request.client_max_size) or b"{}"
        large_json.check_count(body)
        return model.model_validate_json(body)
    except large_json.TooManyValues as error:
        raise ApiError(413, "TOO_LARGE", str(error)) from None
    except web.HTTPRequestEntityTooLarge:
        raise ApiError(413, "TOO_LARGE", f"The request is over {request.client_max_size >> 20} MB.") from None
    except ValidationError as error:
        raise invalid(error) from None


def invalid(error: ValidationError) -> ApiError:
    fields = {".".join(map(str, problem["loc"])): problem["msg"] for problem in error.errors()[:20]}
    if "" in fields:
        return ApiError(400, "INVALID_JSON", f"The body must be a JSON object. {fields['']}.")
    message = " ".join(f"`{name}`: {problem}." for name, problem in fields.items())
    return ApiError(400, "INVALID_ACTION" if "action" in fields else "INVALID_VALUE", message, fields)


EXPECTED = (ApiError, Refusal, NotFound, NotRendered, Inactive, UnreadableRun, SignInFailed, GitHubError)


def as_api_error(error: Exception) -> ApiError:
    """Convert one of the `EXPECTED` exceptions to an API error."""
    match error:
        case ApiError():
            return error
        case Refusal():
            return ApiError.of(error)
        case RunPruned():
            message = (
                f"The run has ended and is no longer in this server's database. Its record is at {error.record_url}"
            )
            return ApiError(404, "RUN_PRUNED", message, record_url=error.record_url)
        case UnknownRepository():
            return ApiError(404, "NOT_FOUND", "The App is not installed on that repository, or you cannot read it.")
        case NotFound():
            return ApiError(404, "NOT_FOUND", "There is no such run or step, or you cannot read its repository.")
        case NotRendered():
            message = (
                "A bug in the server keeps this run from being shown, and its log says more. "
                "The run's issue shows where it stands, and takes commands."
            )
            return ApiError(503, "RUN_NOT_RENDERED", message)
        case Inactive():
            message = "The repository is archived, or the App is suspended or no longer installed there."
            return ApiError(409, "REPOSITORY_INACTIVE", message)
        case UnreadableRun():
            return ApiError(503, "RUN_SET_ASIDE", f"{error} Nothing was changed: try again later.")
        case SignInFailed():
            return ApiError(401, "UNAUTHENTICATED", f"{error} Sign in again.")
    return ApiError(503, "GITHUB_UNAVAILABLE", f"{error}. Nothing was changed: try again.")


def with_errors_as_json(route: web.AbstractRouteDef) -> web.RouteDef:
    """Not a middleware, because aiohttp's chain of those slows every webhook."""
    assert isinstance(route, web.RouteDef)
    handler = route.handler

    async def handle(request: web.Request) -> web.StreamResponse:
        cast(Connection, request.protocol).request = request
        is_read = request.method in ("GET", "HEAD")
        try:
            with database.access(DATABASE_DEADLINE_SECONDS, for_display=is_read):
                return await handler(request)
        except EXPECTED as error:
            return as_api_error(error).response_to(request)
        except Exception as error:
            if _is_from_the_client(request, error):
                error.__traceback__ = None  # a reference cycle, which would keep the body until the collector runs
                return ApiError(400, "INCOMPLETE_BODY", "The body did not arrive whole. Send it again.").response()
            if not isinstance(error, (SQLAlchemyError, OSError)):
                raise
            log.error("the database is unavailable", cause=str(error))
            # A write that was given up on can still commit.
            advice = "Try again." if is_read else "The change may still be saved. Check, and if it was not, try again."
            return ApiError(503, "DATABASE_UNAVAILABLE", f"The database is unavailable. {advice}").response_to(request)

    return web.route(route.method, route.path, handle, **route.kwargs)


def _is_from_the_client(request: web.Request, error: Exception) -> bool:
    """Return whether reading the body failed. If the client left before the handler began, that is a RuntimeError."""
    left_early = isinstance(error, RuntimeError) and request.transport is None and not request.content.is_eof()
    return left_early or error is request.content.exception()
