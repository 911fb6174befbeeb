"""Clone, fetch and push, served by git itself."""

import asyncio
import os
from collections.abc import Iterator

from aiohttp import web

from nax_app.sandbox.api.auth import credential, live_token
from nax_app.sandbox.api.call import Call, Refusal, found, not_accessible, not_found
from nax_app.sandbox.api.routing import Routes

NO_COMMIT = "0" * 40

routes = Routes()


def _admit(call: Call, service: str) -> None:
    pushing = service == "receive-pack"
    repo = call.repo = found(call.github.find_repo(f"{call.args['owner']}/{call.args['name']}".removesuffix(".git")))
    if not (pushing or repo.private or credential(call.http)):
        return
    try:
        token = call.token = live_token(call.github, call.http)
    except Refusal as refusal:
        # Git sends its credentials only after this challenge.
        refusal.headers = {"WWW-Authenticate": 'Basic realm="GitHub"'}
        raise
    if repo.private and not (token.reaches(repo) and token.may("contents", "read")):
        raise not_found()
    if pushing and (repo.archived or not (token.reaches(repo) and token.may("contents", "write"))):
        raise not_accessible()


async def _git(call: Call, service: str, *options: str, closed_refs: tuple[str, ...] = ()) -> bytes:
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_PROTOCOL": call.http.headers.get("Git-Protocol", ""),
    }
    settings = [word for ref in closed_refs for word in ("-c", f"receive.hideRefs={ref}")]
    process = await asyncio.create_subprocess_exec(
        *("git", *settings, service, "--stateless-rpc", *options, str(call.repo.git.path)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env=environment,
    )
    output, _ = await process.communicate(call.raw_body)
    return output


@routes.on("GET", "/{owner}/{name}/info/refs", caller="anyone")
async def advertise(call: Call) -> web.Response:
    service = call.query.get("service", "").removeprefix("git-")
    if service not in ("upload-pack", "receive-pack"):
        raise Refusal(403, "Please upgrade your git client.")
    _admit(call, service)
    banner = f"# service=git-{service}\n"
    body = f"{len(banner) + 4:04x}{banner}0000".encode() + await _git(call, service, "--advertise-refs")
    return web.Response(body=body, content_type=f"application/x-git-{service}-advertisement")


@routes.on("POST", "/{owner}/{name}/git-upload-pack", caller="anyone", harmless=True)
async def fetch(call: Call) -> web.Response:
    _admit(call, "upload-pack")
    body = await _git(call, "upload-pack")
    return web.Response(body=body, content_type="application/x-git-upload-pack-result")


def _requested_updates(body: bytes) -> Iterator[tuple[str, str | None, str | None]]:
    """Each branch that a push asks to move, with its old and new head, from the pkt-lines before the pack."""
    start = 0
    while length := int(body[start : start + 4] or b"0", 16):
        words = body[start + 4 : start + length].partition(b"\0")[0].decode().split()
        if len(words) == 3 and words[2].startswith("refs/heads/"):
            old, new = (None if sha == NO_COMMIT else sha for sha in words[:2])
            yield words[2].removeprefix("refs/heads/"), old, new
        start += abs(length)


@routes.on("POST", "/{owner}/{name}/git-receive-pack", caller="anyone")
async def push(call: Call) -> web.Response:
    _admit(call, "receive-pack")
    repo = call.repo
    try:
        updates = list(_requested_updates(call.raw_body))
    except ValueError:
        raise Refusal(400, "Malformed push") from None
    closed_refs = ("refs/pull", *(f"refs/heads/{branch}" for branch in repo.protected_branches))
    body = await _git(call, "receive-pack", closed_refs=closed_refs)
    for branch, old, new in updates:
        if repo.head(branch) == new:
            repo.branch_moved(branch, old, call.token.actor)
    return web.Response(body=body, content_type="application/x-git-receive-pack-result")
