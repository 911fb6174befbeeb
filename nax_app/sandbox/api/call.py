"""One request as a route sees it, and the ways to answer it."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from aiohttp import web

from nax_app.sandbox.model.apps import App, Token
from nax_app.sandbox.model.repos import Repo

if TYPE_CHECKING:
    from nax_app.sandbox.github import Sandbox

T = TypeVar("T")
DOCUMENTATION_URL = "https://docs.github.com/rest"


def reply(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(
        text=json.dumps(body, separators=(",", ":")),
        status=status,
        headers=headers,
        content_type="application/json",
    )


class Refusal(Exception):
    """Any answer but success, in GitHub's error format."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None, **details: object) -> None:
        super().__init__(message)
        self.status, self.message, self.headers, self.details = status, message, headers, details

    def response(self) -> web.Response:
        body = {"message": self.message, **self.details, "documentation_url": DOCUMENTATION_URL}
        return reply({**body, "status": str(self.status)}, self.status, self.headers)


class GraphQLError(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def not_found() -> Refusal:
    return Refusal(404, "Not Found")


def not_accessible() -> Refusal:
    return Refusal(403, "Resource not accessible by integration")


def invalid(resource: str, code: str, **details: str) -> Refusal:
    return Refusal(422, "Validation Failed", errors=[{"resource": resource, "code": code, **details}])


def found(thing: T | None) -> T:
    if thing is None:
        raise not_found()
    return thing


def optional(fields: object, name: str, kind: type[T]) -> T | None:
    if not isinstance(fields, dict):
        raise Refusal(422, f"Invalid request.\n\n{json.dumps(fields)} is not an object.")
    value = fields.get(name)
    if value is not None and not isinstance(value, kind):
        raise Refusal(422, f"Invalid request.\n\nFor 'properties/{name}', {json.dumps(value)} is not valid.")
    return value


def required(fields: object, name: str, kind: type[T]) -> T:
    value = optional(fields, name, kind)
    if value is None:
        raise Refusal(422, f'Invalid request.\n\n"{name}" wasn\'t supplied.')
    return value


def list_of(fields: object, name: str, kind: type[T]) -> list[T]:
    return [required({name: item}, name, kind) for item in optional(fields, name, list) or ()]


def parse_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Refusal(422, f"{text!r} is not in ISO 8601 format: YYYY-MM-DDTHH:MM:SSZ.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@dataclass
class Call:
    github: Sandbox
    http: web.Request
    raw_body: bytes
    body: Any
    args: dict[str, str]
    """The path's variables, decoded."""

    # Set before the route runs, as far as its kind of caller and its path have them.
    app: App = field(init=False)
    token: Token = field(init=False)
    repo: Repo = field(init=False)

    @property
    def query(self) -> Mapping[str, str]:
        return self.http.query

    @property
    def level(self) -> str:
        return "read" if self.http.method == "GET" else "write"

    def require(self, *any_of: str) -> None:
        """Refuse unless the token holds one of these permissions. Anyone may read a public repository."""
        if self.level == "read" and not self.repo.private:
            return
        if not self.token.reaches(self.repo) or not any(self.token.may(name, self.level) for name in any_of):
            raise not_accessible()

    def number(self, name: str, default: int) -> int:
        text = self.query.get(name, "")
        return int(text) if text.isdecimal() and int(text) > 0 else default

    @property
    def page_size(self) -> int:
        return min(self.number("per_page", 30), 100)

    def link(self, relation: str, **query: int | str) -> str:
        return f'<{self.github.url}{self.http.rel_url.update_query(query)}>; rel="{relation}"'

    def page(self, items: Sequence[T], shape: Callable[[T], object], key: str | None = None) -> web.Response:
        """One page of a list: bare, or under `key` with a total."""
        size, page = self.page_size, self.number("page", 1)
        last = -(-len(items) // size)
        links = []
        if page < last:
            links += [self.link("next", page=page + 1), self.link("last", page=last)]
        if page > 1:
            links += [self.link("prev", page=page - 1), self.link("first", page=1)]
        shaped = [shape(item) for item in items[(page - 1) * size : page * size]]
        body = {"total_count": len(items), key: shaped} if key else shaped
        return reply(body, headers={"Link": ", ".join(links)} if links else None)
