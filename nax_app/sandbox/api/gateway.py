"""What every request passes through: the log, delay, faults, limits and hooks."""

from __future__ import annotations

import asyncio
import hashlib
import inspect
import json
import math
import time
from email.utils import format_datetime
from typing import TYPE_CHECKING

from aiohttp import web

from nax_app.sandbox.api import (
    actions,
    apps,
    auth,
    check_runs,
    deployments,
    git_data,
    graphql,
    issues,
    login,
    pulls,
    repos,
    site,
    smart_http,
    users,
)
from nax_app.sandbox.api.call import Call, Refusal, not_found, reply
from nax_app.sandbox.api.routing import Route, Routes
from nax_app.sandbox.faults import Fault
from nax_app.sandbox.traffic import QuotaWindow, Request

if TYPE_CHECKING:
    from nax_app.sandbox.github import Sandbox

API_VERSION = "2022-11-28"
MAX_BODY_BYTES = 100 * 1024**2
REST_ROUTES = Routes(
    route
    for area in (check_runs, issues, git_data, actions, deployments, repos, pulls, apps, users)
    for route in area.routes
)
SITE_ROUTES = Routes([*site.routes, *login.routes, *smart_http.routes])

_UNANSWERED = (Fault.DROP_BEFORE, Fault.DROP_AFTER, Fault.HANG_BEFORE, Fault.HANG_AFTER)
_MALFORMED = object()


def _area(path: str) -> tuple[Routes, str]:
    """The routes that may hold a path, and the prefix that they leave out."""
    if path.startswith("/api/v3/"):
        return REST_ROUTES, "/api/v3"
    return (graphql.routes, "/api") if path == "/api/graphql" else (SITE_ROUTES, "")


def _parse(body: bytes) -> object:
    try:
        return json.loads(body) if body else None
    except ValueError:
        return _MALFORMED


def _resource(request: Request) -> str:
    return "graphql" if request.path == "/graphql" else "core"


class Gateway:
    def __init__(self, github: Sandbox) -> None:
        self._github = github
        self._in_flight = 0
        self._closing = asyncio.Event()

    def application(self) -> web.Application:
        application = web.Application(client_max_size=MAX_BODY_BYTES)
        application.router.add_route("*", "/{path:.*}", self._handle)
        application.on_shutdown.append(self._release_hanging)
        return application

    async def _release_hanging(self, _: web.Application) -> None:
        self._closing.set()

    async def _handle(self, http: web.Request) -> web.Response:
        try:
            raw_body = await http.read()
        except ConnectionError:
            return web.Response(status=400)
        routes, prefix = _area(http.path)
        route, args = routes.find(http.method, http.rel_url.raw_path.removeprefix(prefix))
        body = _parse(raw_body) if prefix else None
        call = Call(self._github, http, raw_body, {} if body is None else body, args)
        is_query = isinstance(body, dict) and str(body.get("query")).lstrip().startswith("query")  # GraphQL's reads
        request = Request(
            method=http.method,
            path=http.path.removeprefix(prefix),
            query=dict(http.query),
            at=time.monotonic(),
            is_api=bool(prefix),
            is_write=not is_query and (route.is_write if route else http.method != "GET"),
            creates_content=not is_query and bool(route and route.creates_content),
            body=None if body is _MALFORMED else body,
            installation_id=self._installation_id(call),
        )
        self._github.requests.append(request)
        response = await self._serve(call, route, request)
        if request.fault in (Fault.HANG_BEFORE, Fault.HANG_AFTER):
            await self._closing.wait()
        if request.fault not in _UNANSWERED:
            request.status = response.status
        elif http.transport:
            http.transport.abort()
        response.headers["Date"] = format_datetime(self._github.clock.stamp(), usegmt=True)
        return response

    def _installation_id(self, call: Call) -> int | None:
        token = self._github.tokens.get(auth.credential(call.http))
        if token and token.installation:
            return token.installation.id
        return int(call.args["installation"]) if "installation" in call.args else None

    async def _serve(self, call: Call, route: Route | None, request: Request) -> web.Response:
        github = self._github
        self._in_flight += request.is_api
        github.most_concurrent_requests = max(github.most_concurrent_requests, self._in_flight)
        crowded = request.is_api and self._in_flight > github.concurrency_limit
        fault = request.fault = Fault.SECONDARY_LIMIT if crowded else github.faults.draw(request)
        try:
            await self._travel(request)
            if fault and not fault.takes_effect:
                response = self._spoiled(fault, request)
            else:
                await github.hooks_before.run(request)
                response = await self._answer(call, route, request)
                await github.hooks_after.run(request)
                response = self._spoiled(fault, request) if fault else response
            await self._travel(request)
        except Exception as error:
            github.crashes.append(error)
            return Refusal(500, f"The sandbox raised {error!r}").response()
        finally:
            self._in_flight -= request.is_api
        return response

    async def _travel(self, request: Request) -> None:
        """Half of the delay passes on the way there and half on the way back."""
        if request.is_api and self._github.delay:
            await asyncio.sleep(self._github.delay / 2)

    async def _answer(self, call: Call, route: Route | None, request: Request) -> web.Response:
        window = None
        try:
            if route is None:
                self._github.unknown_routes.append(f"{request.method} {request.path}")
                raise not_found()
            auth.authenticate(call, route)
            if route.caller == "token":
                caller_id = request.installation_id or call.token.actor.id
                window = self._github.quotas.window(caller_id, _resource(request), self._github.clock.epoch())
                if window.used >= self._github.quota:
                    return self._primary_limit(403, window, request)
                window.used += 1
            response = await self._run(call, route)
        except Refusal as refusal:
            response = refusal.response()
        if window:
            window.used -= response.status == 304
            response.headers.update(self._quota_headers(window, request))
        return response

    async def _run(self, call: Call, route: Route) -> web.Response:
        version = call.http.headers.get("X-GitHub-Api-Version", API_VERSION)
        if version != API_VERSION:
            raise Refusal(400, f"The sandbox speaks API version {API_VERSION}, not {version}.")
        if call.body is _MALFORMED:
            raise Refusal(400, "Problems parsing JSON")
        if "repo_path" in call.args:
            auth.enter_repo(call, route)
        answer = route.handler(call)
        response = await answer if inspect.isawaitable(answer) else answer
        if route.method == "GET" and route.caller == "token" and isinstance(response.body, bytes):
            etag = response.headers["ETag"] = f'W/"{hashlib.sha256(response.body).hexdigest()}"'
            if call.http.headers.get("If-None-Match") == etag:
                return web.Response(status=304, headers={"ETag": etag})
        return response

    def _quota_headers(self, window: QuotaWindow, request: Request) -> dict[str, str]:
        return {
            "x-ratelimit-limit": str(self._github.quota),
            "x-ratelimit-remaining": str(max(self._github.quota - window.used, 0)),
            "x-ratelimit-used": str(window.used),
            "x-ratelimit-reset": str(window.resets_at),
            "x-ratelimit-resource": _resource(request),
        }

    def _primary_limit(self, status: int, window: QuotaWindow, request: Request) -> web.Response:
        message = f"API rate limit exceeded for installation ID {request.installation_id}."
        headers = self._quota_headers(window, request)
        if _resource(request) == "graphql" and status == 403:
            return reply({"errors": [{"type": "RATE_LIMITED", "message": message}]}, 200, headers)
        return Refusal(status, message, headers).response()

    def _spoiled(self, fault: Fault, request: Request) -> web.Response:
        github, now = self._github, self._github.clock.epoch()
        status = 429 if fault in (Fault.PRIMARY_LIMIT_429, Fault.SECONDARY_LIMIT_429) else 403
        if fault in (Fault.PRIMARY_LIMIT, Fault.PRIMARY_LIMIT_429):
            spent = QuotaWindow(math.ceil(now + github.limit_seconds), used=github.quota)
            return self._primary_limit(status, spent, request)
        if fault in (Fault.SECONDARY_LIMIT, Fault.SECONDARY_LIMIT_429):
            window = github.quotas.window(request.installation_id or 0, _resource(request), now)
            headers = {**self._quota_headers(window, request), "retry-after": str(github.limit_seconds)}
            message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
            return Refusal(status, message, headers).response()
        if fault is Fault.SPAMMED:
            return Refusal(422, "Validation Failed", errors="The endpoint has been spammed.").response()
        # A 502 comes from GitHub's edge, so it is not JSON.
        return web.Response(status=502, text="<html><h1>502 Bad Gateway</h1></html>", content_type="text/html")
