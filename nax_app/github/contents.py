"""Reads a repository's files. A read by branch can return old content, so files are read at a commit."""

from typing import Any

from nax_app.github.errors import Rejected
from nax_app.github.repo import RepoClient
from nax_app.github.transport import RAW


async def default_branch(api: RepoClient) -> str:
    return str((await api.get(""))["default_branch"])


async def head_of(api: RepoClient, branch: str) -> str | None:
    try:
        reply = await api.find("/git/ref/heads{/branch*}", branch=branch.split("/"))
    except Rejected as error:
        if error.status == 409:  # the repository is empty
            return None
        raise
    return reply.json()["object"]["sha"] if reply else None


async def parents(api: RepoClient, commit: str) -> list[str]:
    return [parent["sha"] for parent in (await api.get("/git/commits/{sha}", sha=commit))["parents"]]


async def read(api: RepoClient, path: str, commit: str | None) -> bytes | None:
    reply = await api.find("/contents{/path*}{?ref}", path=_segments(path), ref=commit, accept=RAW)
    return reply.body if reply else None


async def entries(api: RepoClient, folder: str, commit: str) -> list[dict[str, Any]]:
    """List a folder's entries with `name`, `type` (`file` or `dir`) and `size`. GitHub lists 1,000 at most."""
    reply = await api.find("/contents{/path*}{?ref}", path=_segments(folder), ref=commit)
    listing = reply.json() if reply else []
    return listing if isinstance(listing, list) else []


async def tree(api: RepoClient, folder: str, commit: str, *, files_below: bool = False) -> dict[str, str]:
    """The hash of each entry of a folder, by name, for folders too large for `entries`."""
    try:
        reply = await api.find(
            "/git/trees/{tree}{?recursive}", tree=f"{commit}:{folder}", recursive=1 if files_below else None
        )
    except Rejected as error:
        if error.status != 422:  # it is a file
            raise
        return {}
    listing = reply.json()["tree"] if reply else []
    return {entry["path"]: entry["sha"] for entry in listing if not files_below or entry["type"] != "tree"}


def _segments(path: str) -> list[str]:
    return [segment for segment in path.split("/") if segment not in ("", ".")]
