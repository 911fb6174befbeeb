"""Requests about one repository, which is known by its id: its name comes with each token."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from nax_app.github.errors import Ambiguous, Rejected, Unavailable, unless_gone
from nax_app.github.installation import InstallationClient
from nax_app.github.transport import JSON, Reply


class GraphQLError(Rejected):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(200, error.get("message", "GraphQL error"))
        self.type = error.get("type")


@dataclass(frozen=True)
class RepoClient:
    installation: InstallationClient
    id: int
    cosmetic: bool = False

    def for_cosmetics(self) -> "RepoClient":
        return replace(self, cosmetic=True)

    async def name(self) -> str:
        return (await self.installation.token(self.id)).repo_name or ""

    async def fresh_name(self) -> str:
        self.installation.forget_token(self.id)
        return await self.name()

    async def request(
        self,
        method: str,
        template: str,
        data: Any = None,
        *,
        accept: str = JSON,
        send_by: datetime | None = None,
        most_bytes: int | None = None,
        **variables: Any,
    ) -> Reply:
        """`template` follows `/repos/owner/name`, unless it starts with `/orgs`."""
        prefix = "" if template.startswith("/orgs/") else "/repos{/repo*}"

        def build(name: str) -> tuple[str, Any]:
            return self.installation.transport.url(prefix + template, repo=name.split("/"), **variables), data

        return await self._send(method, build, accept, send_by, most_bytes)

    async def get(self, template: str, **variables: Any) -> Any:
        return (await self.request("GET", template, **variables)).json()

    async def find(self, template: str, **variables: Any) -> Reply | None:
        return await unless_gone(self.request("GET", template, **variables))

    async def pages(self, template: str, **variables: Any) -> AsyncIterator[Any]:
        reply = await self.request("GET", template, **variables)
        yield reply.json()
        while url := reply.next_page:
            reply = await self._send("GET", lambda _: (url, None))
            yield reply.json()

    async def graphql(self, query: str, variables_for: Callable[[str], dict[str, Any]]) -> Any:
        """`variables_for` is given the repository's name."""
        transport = self.installation.transport
        reply = await self._send(
            "POST",
            lambda name: (transport.graphql_url, {"query": query, "variables": variables_for(name)}),
            is_query=query.lstrip().startswith("query"),
        )
        content = reply.json()
        if not content.get("errors"):
            return content["data"]
        error = GraphQLError(content["errors"][0])
        if error.type in ("RATE_LIMITED", "RATE_LIMIT"):
            raise Unavailable(str(error), transport.wait_after_limit(reply.headers))
        if error.type in ("INTERNAL", "SERVICE_UNAVAILABLE") or "something went wrong" in str(error).lower():
            raise Ambiguous(str(error))
        raise error

    async def _send(
        self,
        method: str,
        build: Callable[[str], tuple[str, Any]],
        accept: str = JSON,
        send_by: datetime | None = None,
        most_bytes: int | None = None,
        *,
        is_query: bool = False,
    ) -> Reply:
        """Retry a failed read once. Starting a run takes many reads, and all would be repeated after a backoff."""
        try:
            return await self._send_with_token(method, build, accept, send_by, most_bytes)
        except Ambiguous:
            if method != "GET" and not is_query:
                raise
        return await self._send_with_token(method, build, accept, send_by, most_bytes)

    async def _send_with_token(
        self,
        method: str,
        build: Callable[[str], tuple[str, Any]],
        accept: str,
        send_by: datetime | None,
        most_bytes: int | None,
    ) -> Reply:
        """Try once more with a new token if this one has expired, lacks a permission or has an old name."""
        for last_try in (False, True):
            token = await self.installation.token(self.id)
            url, data = build(token.repo_name or "")
            try:
                return await self.installation.send(
                    method,
                    url,
                    token,
                    data,
                    accept=accept,
                    cosmetic=self.cosmetic,
                    send_by=send_by,
                    most_bytes=most_bytes,
                )
            except Rejected as error:
                if error.status not in (301, 307, 401) and not self.installation.may_be_outdated(token, error):
                    raise
                if not last_try:
                    self.installation.forget_token(self.id, token)
                elif error.status != 401:
                    raise
        raise Unavailable("GitHub does not accept the new token yet")
