"""Routes: which function answers a path, and who may call it."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, TypeVar
from urllib.parse import unquote

from aiohttp import web

from nax_app.sandbox.api.call import Call

Handler = Callable[[Call], web.Response | Awaitable[web.Response]]
H = TypeVar("H", bound=Handler)
Caller = Literal["token", "app", "anyone"]

_REPO = r"(?P<repo_path>/repos/(?P<full_name>[^/]+/[^/]+)|/repositories/(?P<repo_id>\d+))"
_VARIABLE_KINDS = {"": "[^/]+", "#": r"\d+", "*": ".*"}


@dataclass(frozen=True)
class Route:
    method: str
    pattern: re.Pattern[str]
    handler: Handler
    caller: Caller
    needs: tuple[str, ...]
    is_write: bool
    creates_content: bool


def _compile(template: str) -> re.Pattern[str]:
    def variable(match: re.Match[str]) -> str:
        name, kind = match.groups()
        return _REPO if name == "repo" else f"(?P<{name}>{_VARIABLE_KINDS[kind]})"

    return re.compile(re.sub(r"\{(\w+)([#*]?)\}", variable, template.replace(".", r"\.")))


class Routes(list[Route]):
    def on(
        self,
        method: str,
        template: str,
        *needs: str,
        caller: Caller = "token",
        harmless: bool = False,
        creates_content: bool = False,
    ) -> Callable[[H], H]:
        """Register a route. Any one permission of `needs` will do: to read for GET, else to write.

        In the template `{x}` is one segment, `{x#}` a number, `{x*}` the rest and `{repo}` a repository,
        by name or by id. A `harmless` POST changes nothing that people see, so it is not logged as a write.
        """

        def register(handler: H) -> H:
            is_write = method != "GET" and not harmless
            self.append(Route(method, _compile(template), handler, caller, needs, is_write, creates_content))
            return handler

        return register

    def find(self, method: str, raw_path: str) -> tuple[Route | None, dict[str, str]]:
        for route in self:
            if route.method == method and (match := route.pattern.fullmatch(raw_path)):
                return route, {name: unquote(text) for name, text in match.groupdict().items() if text}
        return None, {}
