"""Servers to compare with, each run as its own process: `python -m bench.speed.baselines NAME[+uvloop]`."""

import base64
import os
import sys

import aiohttp
import uvloop
from aiohttp import web
from gidgethub import routing, sansio
from gidgethub.aiohttp import GitHubAPI

STATE_BRANCH = "plain"
COMMIT = "mutation($input: CreateCommitOnBranchInput!) { createCommitOnBranch(input: $input) { commit { oid } } }"
_SESSION = web.AppKey("session", aiohttp.ClientSession)
_ROUTER = routing.Router()


async def check_commit_dispatch(gh: GitHubAPI, repo: str, login: str, head: str | None, record: str) -> str:
    """The least that a decision takes: three round trips, or four without the branch's head in hand."""
    head = await check_and_commit(gh, repo, login, head, record)
    await dispatch(gh, repo)
    return head


async def dispatch(gh: GitHubAPI, repo: str) -> None:
    await gh.post(f"/repos/{repo}/actions/workflows/deploy.yml/dispatches", data={"ref": "main"})


async def check_and_commit(gh: GitHubAPI, repo: str, login: str, head: str | None, record: str) -> str:
    await gh.getitem(f"/repos/{repo}/collaborators/{login}/permission")
    head = head or (await gh.getitem(f"/repos/{repo}/git/ref/heads/{STATE_BRANCH}"))["object"]["sha"]
    change = {
        "branch": {"repositoryNameWithOwner": repo, "branchName": STATE_BRANCH},
        "expectedHeadOid": head,
        "message": {"headline": "Approved"},
        "fileChanges": {"additions": [{"path": f"{record}.json", "contents": base64.b64encode(b"{}").decode()}]},
    }
    made = await gh.graphql(COMMIT, endpoint=f"{gh.base_url.removesuffix('/v3')}/graphql", input=change)
    return str(made["createCommitOnBranch"]["commit"]["oid"])


async def _event(request: web.Request) -> sansio.Event:
    return sansio.Event.from_http(request.headers, await request.read(), secret=os.environ["NAX_WEBHOOK_SECRET"])


async def bare(request: web.Request) -> web.Response:
    await request.read()
    return web.Response()


async def does_nothing(request: web.Request) -> web.Response:
    await _ROUTER.dispatch(await _event(request))
    return web.Response()


async def plain_handler(request: web.Request) -> web.Response:
    """What a bot usually does: all of the work inside the request, with nothing stored."""
    event = await _event(request)
    if event.event == "issue_comment" and event.data["comment"]["body"] == "/plain approve":
        gh = GitHubAPI(
            request.app[_SESSION], "plain", oauth_token=os.environ["TOKEN"], base_url=os.environ["NAX_GITHUB_API_URL"]
        )
        await check_commit_dispatch(
            gh, event.data["repository"]["full_name"], event.data["sender"]["login"], None, event.delivery_id
        )
    return web.Response()


async def _application(name: str) -> web.Application:
    app = web.Application()
    app[_SESSION] = aiohttp.ClientSession()
    handler = {"bare": bare, "does-nothing": does_nothing, "plain": plain_handler}[name]
    app.add_routes([web.post("/webhook", handler), web.get("/readyz", bare)])
    return app


if __name__ == "__main__":
    chosen, port = sys.argv[1].removesuffix("+uvloop"), int(os.environ["NAX_PORT"])
    loop = uvloop.new_event_loop() if sys.argv[1].endswith("+uvloop") else None
    web.run_app(_application(chosen), host="127.0.0.1", port=port, access_log=None, print=None, loop=loop)
