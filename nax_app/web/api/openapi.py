"""Declares each API route together with its models, from which the OpenAPI document is generated."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from nax_app import __version__
from nax_app.core import limits
from nax_app.text.api_models import ErrorBody
from nax_app.web.api.errors import invalid, json_response, read_body, refusal_codes

PREFIX = "/api/v1"
Endpoint = Callable[..., Awaitable[BaseModel | None]]

_ERRORS = {
    400: "The request is malformed, or the answer does not fit the step. `fields` says where.",
    401: "No token, or one that is not accepted.",
    403: "The caller may not do this.",
    404: "There is no such thing, or the caller cannot read its repository.",
    409: "The run or step is no longer in a state for this.",
    413: "The request is too large.",
    503: "GitHub or the database is unavailable, or the server cannot serve this request yet.",
}
# A refusal adds the codes of `errors.refusal_codes`.
_CODES = {
    400: ["INVALID_JSON", "INCOMPLETE_BODY"],
    401: ["UNAUTHENTICATED"],
    404: ["NOT_FOUND", "RUN_PRUNED"],
    409: ["REPOSITORY_INACTIVE"],
    413: ["TOO_LARGE"],
    503: [
        *("GITHUB_UNAVAILABLE", "DATABASE_UNAVAILABLE", "RUN_SET_ASIDE", "RUN_NOT_RENDERED"),
        *("NOT_SET_UP", "SIGN_IN_OFF"),
    ],
}


@dataclass(frozen=True)
class Operation:
    """An endpoint takes the request, and a `body` or a `query` if it annotates one with a model."""

    method: str
    path: str
    security: str | None
    endpoint: Endpoint
    body_bytes: int

    def model(self, part: str) -> type[BaseModel] | None:
        hint = get_type_hints(self.endpoint).get(part)
        return hint if isinstance(hint, type) and issubclass(hint, BaseModel) else None


class Api:
    def __init__(self, authenticate: Callable[[web.Request], Awaitable[Any]] | None, security: str | None) -> None:
        """What `authenticate` returns is passed to each endpoint as `caller`, before any body is read."""
        self._authenticate, self._security = authenticate, security
        self.operations: list[Operation] = []
        self.handlers: dict[tuple[str, str], Handler] = {}  # by method and path

    def on(self, method: str, path: str, body_bytes: int = limits.REQUEST_BYTES) -> Callable[[Endpoint], Endpoint]:
        def register(endpoint: Endpoint) -> Endpoint:
            operation = Operation(method, PREFIX + path, self._security, endpoint, body_bytes)
            body, query = operation.model("body"), operation.model("query")

            async def handle(request: web.Request) -> web.Response:
                arguments = {"caller": await self._authenticate(request)} if self._authenticate else {}
                if body:
                    request = request.clone(client_max_size=body_bytes)
                    arguments["body"] = await read_body(request, body)
                if query:
                    arguments["query"] = read_query(request, query)
                answer = await endpoint(request, **arguments)
                return web.Response(status=204) if answer is None else json_response(answer)

            self.operations.append(operation)
            self.handlers[method, operation.path] = handle
            return endpoint

        return register


def read_query(request: web.Request, model: type[BaseModel]) -> BaseModel:
    try:
        return model.model_validate(dict(request.query))
    except ValidationError as error:
        raise invalid(error) from None


def document(*apis: Api) -> dict[str, Any]:
    operations = [operation for api in apis for operation in api.operations]
    modes: dict[str, JsonSchemaMode] = {"body": "validation", "return": "serialization"}
    used = {(model, mode): None for each in operations for part, mode in modes.items() if (model := each.model(part))}
    refs, schemas = models_json_schema(
        [*used, (ErrorBody, "serialization")], ref_template="#/components/schemas/{model}"
    )

    def content(model: type[BaseModel], mode: JsonSchemaMode) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": refs[model, mode]}}}

    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        body, answer = operation.model("body"), operation.model("return")
        success = (
            {"200": {"description": "Done.", **content(answer, "serialization")}}
            if answer
            else {"204": {"description": "Done."}}
        )
        errors = {
            str(status): {"description": _about_error(status), **content(ErrorBody, "serialization")}
            for status in _ERRORS
        }
        described: dict[str, Any] = {
            "operationId": operation.endpoint.__name__,
            "summary": inspect.getdoc(operation.endpoint),
            "security": [{operation.security: []}] if operation.security else [],
            "parameters": _parameters(operation),
            **({"requestBody": content(body, "validation")} if body else {}),
            "responses": success | errors,
        }
        methods, method = paths.setdefault(operation.path, {}), operation.method.lower()
        methods[method] = _either(described, methods[method]) if method in methods else described
    bearers = {
        "user": "The key that `nax-app login` saved, or a GitHub user token issued to this App.",
        "job": "The job's Actions OIDC token, with NAX_PUBLIC_URL as its audience.",
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "nax-app", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {
                name: {"type": "http", "scheme": "bearer", "description": text} for name, text in bearers.items()
            },
        },
    }


def _about_error(status: int) -> str:
    codes = sorted({*_CODES.get(status, ()), *refusal_codes(status)})
    return f"{_ERRORS[status]} Across all routes, the codes are: {', '.join(f'`{code}`' for code in codes)}."


def _either(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Describe a route that takes two kinds of token, each with its own body and answer."""

    def any_of(*parts: dict[str, Any]) -> dict[str, Any]:
        schemas = [part["content"]["application/json"]["schema"] for part in parts]
        return parts[0] | {"content": {"application/json": {"schema": {"anyOf": schemas}}}}

    return one | {
        "summary": f"{one['summary']} {other['summary']}",
        "security": one["security"] + other["security"],
        "requestBody": any_of(one["requestBody"], other["requestBody"]),
        "responses": one["responses"] | {"200": any_of(one["responses"]["200"], other["responses"]["200"])},
    }


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    in_path = re.findall(r"\{(\w+)\}", operation.path)
    query = operation.model("query")
    in_query = query.model_json_schema()["properties"] if query else {}
    return [
        *({"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in in_path),
        *({"name": name, "in": "query", "schema": schema} for name, schema in in_query.items()),
    ]
