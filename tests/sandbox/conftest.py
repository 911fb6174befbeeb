"""A sandbox with one App installed on one repository, a client for it and a receiver for its webhooks."""

import json
from dataclasses import dataclass
from typing import Any

import aiohttp
import jwt
import pytest
from aiohttp import web
from githubkit import GitHub
from githubkit_schemas.v2022_11_28 import models
from pydantic import TypeAdapter

from nax_app.sandbox import Sandbox

PERMISSIONS = {
    "actions": "write",
    "contents": "write",
    "issues": "write",
    "members": "read",
    "pull_requests": "write",
}
EVENTS = ["issue_comment", "issues", "pull_request", "repository", "workflow_run"]
DEPLOY_WORKFLOW = """\
name: Deploy
on:
  workflow_dispatch:
    inputs:
      sha: {required: true}
      target: {type: choice, options: [staging, production], default: staging}
"""


@dataclass
class Answer:
    status: int
    headers: Any
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def parse(self, model_name, status=200):
        """Validate the body with githubkit's model of that name; `[Name]` is a list of them."""
        assert self.status == status, self.body
        model = getattr(models, model_name.strip("[]"))
        return TypeAdapter(list[model] if model_name.startswith("[") else model).validate_json(self.body)

    @property
    def refusal(self):
        return self.status, self.parse("BasicError", self.status).message


class Client:
    def __init__(self, github, session, credential):
        self.github, self.session, self.credential = github, session, credential

    def using(self, credential):
        return Client(self.github, self.session, credential)

    async def __call__(self, method, path, body=None, headers=None, **options):
        url = path if path.startswith("http") else self.github.api_url + path
        headers = {**({"Authorization": f"Bearer {self.credential}"} if self.credential else {}), **(headers or {})}
        async with self.session.request(
            method, url, json=body, headers=headers, allow_redirects=False, **options
        ) as response:
            return Answer(response.status, response.headers, await response.read())


@pytest.fixture
async def github():
    """Whatever webhooks a test causes must parse with githubkit."""
    async with Sandbox(frozen=True) as sandbox:
        yield sandbox
    for delivery in sandbox.webhooks.deliveries:
        GitHub.webhooks("2022-11-28").parse(delivery.event, delivery.body)


@pytest.fixture
def app(github):
    return github.register_app("acme", PERMISSIONS, EVENTS)


@pytest.fixture
def repo(github):
    files = {"README.md": "# Shop\n", ".github/workflows/deploy.yml": DEPLOY_WORKFLOW}
    shop = github.create_repo("acme/shop", files)
    shop.grant("mia", "write")
    return shop


@pytest.fixture
def installation(github, app, repo):
    return github.install("acme", [repo])


@pytest.fixture
async def anyone(github):
    async with aiohttp.ClientSession() as session:
        yield Client(github, session, None)


@pytest.fixture
def api(anyone, installation):
    return anyone.using(installation.issue_token().value)


@pytest.fixture
def sign_jwt(github, app):
    def sign(key=app.key, **overrides):
        now = int(github.clock.epoch())
        return jwt.encode({"iss": str(app.id), "iat": now - 60, "exp": now + 540, **overrides}, key, "RS256")

    return sign


@pytest.fixture
def as_app(anyone, sign_jwt):
    return anyone.using(sign_jwt())


@pytest.fixture
async def received(app, installation, aiohttp_server):
    """The headers and body of each webhook that arrives from now on."""
    arrivals = []

    async def receive(request):
        arrivals.append((request.headers, await request.read()))
        return web.Response(status=202)

    receiver = web.Application()
    receiver.router.add_post("/", receive)
    app.webhook_url = str((await aiohttp_server(receiver)).make_url("/"))
    return arrivals


@pytest.fixture
def announced(github, installation):
    """A function that names the webhooks queued since it was last called."""
    seen = len(github.webhooks.deliveries)

    def names():
        nonlocal seen
        new, seen = github.webhooks.deliveries[seen:], len(github.webhooks.deliveries)
        return [f"{delivery.event}.{delivery.action}" for delivery in new]

    return names
