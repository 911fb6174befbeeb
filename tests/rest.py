"""Calls the REST API, and holds each exchange to the document that the server itself serves."""

import json
from dataclasses import dataclass
from functools import cache

from openapi_core import OpenAPI
from openapi_core.testing import MockRequest, MockResponse
from yarl import URL


@cache
def _contract(document):
    return OpenAPI.from_dict(json.loads(document))


@dataclass
class Answer:
    status: int
    json: dict | None

    @property
    def data(self):
        assert self.status == 200, self.json
        return self.json["data"]

    @property
    def error(self):
        """The status, the code and the fields at fault."""
        assert self.status >= 400, self.json
        return self.status, self.json["error"]["code"], *self.json["error"]["fields"]

    @property
    def message(self):
        return self.json["error"]["message"]


class Caller:
    def __init__(self, world, login=None, token=None):
        self.world, self.token = world, world.github.user_token(login, world.app) if login else token

    async def __call__(self, method, path, body=None):
        world, url = self.world, URL(f"/api/v1{path}", encoded=True)
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self.token}"} if self.token else {}
        )
        async with world.http.request(method, url, data=sent, headers=headers) as response:
            status, content = response.status, await response.read()
        async with world.http.get("/api/v1/openapi.json") as described:
            document = await described.text()
        contract = _contract(document)
        request = MockRequest(world.url, method, url.raw_path, args=dict(url.query), headers=headers, data=sent)
        if status not in (400, 401):  # those requests are meant to break the contract
            contract.validate_request(request)
        contract.validate_response(request, MockResponse(content, status, content_type=response.content_type))
        if status >= 400:
            about = json.loads(document)["paths"]["/api/v1/runs"]["get"]["responses"][str(status)]["description"]
            assert f"`{json.loads(content)['error']['code']}`" in about
        if method != "GET":
            await world.settle()
        return Answer(status, json.loads(content) if content else None)

    async def steps(self, query=""):
        return (await self("GET", f"/human-steps?{query}")).data

    async def ids(self, query=""):
        return [step["id"] for step in await self.steps(query)]

    async def step(self, step_id):
        return (await self("GET", f"/human-steps/{step_id}")).data

    async def respond(self, step_id, action="approve", **fields):
        return await self("POST", f"/human-steps/{step_id}/respond", {"action": action, **fields})
