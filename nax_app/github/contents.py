"""Reads a repository's files. A read by branch can return old content, so files are read at a commit."""

from typing import Any

from nax_app.github import git_objects
from nax_app.github.errors import Rejected
from nax_app.github.git_objects import Blob
from nax_app.github.repo import RepoClient
from nax_app.github.transport import RAW

_MOST_CONTENTS = 1000  # GitHub cuts a longer list of contents short, and does not say so
_WHOLE_TREE = """
query($owner: String!, $name: String!, $expression: String!) {
  repository(owner: $owner, name: $name) {
    object(expression: $expression) { ... on Tree { entries { path: name type sha: oid size } } }
  }
}
"""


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


async def commit_at(api: RepoClient, full_ref: str) -> str | None:
    """Return the commit of a branch or tag. Unlike `/git/ref`, this route looks through an annotated tag."""
    try:
        reply = await api.find("/commits{/ref*}?per_page=1", ref=full_ref.split("/")[1:])
    except Rejected as error:
        if error.status == 422:  # there is no such ref
            return None
        raise
    return reply.json()["sha"] if reply else None


async def is_ancestor(api: RepoClient, commit: str, of: str) -> bool:
    """A commit counts as its own ancestor. GitHub answers 404 for two that share no history."""
    if commit == of:
        return True
    reply = await api.find("/compare/{base}...{head}?per_page=1", base=of, head=commit)
    return reply is not None and reply.json()["status"] == "behind"


async def read(api: RepoClient, path: str, commit: str | None, most_bytes: int | None = None) -> bytes | None:
    """A file over `most_bytes` is cut one byte past that, so the caller can tell without the rest being downloaded."""
    reply = await api.find(
        "/contents{/path*}{?ref}", path=_segments(path), ref=commit, accept=RAW, most_bytes=most_bytes
    )
    return reply.body if reply else None


async def read_listed(api: RepoClient, path: str, commit: str, sha: str, most_bytes: int) -> bytes | None:
    """Read a file whose hash a listing has given. A hash names one content for good, so no copy can be out of date."""
    known = api.installation.app.files_by_hash
    if (content := known.get((api.id, sha))) is None:
        content = await read(api, path, commit, most_bytes)
        if content is not None and Blob.of(content).sha == sha:  # a file that was cut has another hash
            known[api.id, sha] = content
    return content


async def all_below(api: RepoClient, folder: str, commit: str) -> dict[str, dict[str, Any]] | None:
    """Return the entries at any depth in a folder, by their path in the repository.

    Return None if the listing cannot stand in for reading each path: it is missing or truncated, or it holds a
    link or a submodule.
    """
    known, key = api.installation.app.listings, (api.id, commit, folder)
    listing = known.get(key) or await _tree_if_whole(api, folder, commit, recursive=True)
    if listing and len(listing) <= known.maxsize:
        known[key] = listing
    if not listing or any(entry["mode"] in ("120000", "160000") for entry in listing):
        return None
    return {f"{folder}/{entry['path']}": entry for entry in listing}


async def entries(api: RepoClient, folder: str, commit: str) -> list[dict[str, Any]]:
    """List a folder's entries with `name`, `type` (`file` or `dir`) and `size`."""
    reply = await api.find("/contents{/path*}{?ref}", path=_segments(folder), ref=commit)
    listing = reply.json() if reply else []
    if not isinstance(listing, list):
        return []
    if len(listing) < _MOST_CONTENTS:
        return listing
    return [
        {"name": entry["path"], "type": "dir" if entry["type"] == "tree" else "file", "size": entry.get("size", 0)}
        for entry in await _whole_tree(api, folder, commit)
    ]


async def tree(api: RepoClient, folder: str, commit: str) -> dict[str, str]:
    """Return the hash of every entry of a folder, by name."""
    return _hashes(await _whole_tree(api, folder, commit))


async def tree_if_whole(api: RepoClient, folder: str, commit: str) -> dict[str, str] | None:
    """Like `tree`, but return None if GitHub truncates the folder, and do not ask for the rest."""
    listing = await _tree_if_whole(api, folder, commit)
    return None if listing is None else _hashes(listing)


async def files_below(api: RepoClient, folder: str, commit: str) -> dict[str, Blob]:
    """Return every file at any depth in a folder, by its path there."""
    listing = await _tree_if_whole(api, folder, commit, recursive=True)
    if listing is None:  # it was truncated, so go down one level at a time
        level = await _whole_tree(api, folder, commit)
        listing = list(level)
        while trees := {entry["path"]: entry["sha"] for entry in level if entry["type"] == "tree"}:
            below = await git_objects.tree_entries(api, trees.values())
            level = [entry | {"path": f"{path}/{entry['path']}"} for path, sha in trees.items() for entry in below[sha]]
            listing += level
    return {entry["path"]: Blob(entry["sha"], entry.get("size", 0)) for entry in listing if entry["type"] != "tree"}


async def _tree_if_whole(
    api: RepoClient, folder: str, commit: str, *, recursive: bool = False
) -> list[dict[str, Any]] | None:
    try:
        reply = await api.find(
            "/git/trees/{tree}{?recursive}", tree=_expression(folder, commit), recursive=1 if recursive else None
        )
    except Rejected as error:
        if error.status != 422:  # it is a file
            raise
        return []
    found: dict[str, Any] = reply.json() if reply else {"tree": [], "truncated": False}
    return None if found["truncated"] else list(found["tree"])


async def _whole_tree(api: RepoClient, folder: str, commit: str) -> list[dict[str, Any]]:
    """REST has no next page for a truncated folder. GraphQL lists a tree's entries without a limit."""
    if (listing := await _tree_if_whole(api, folder, commit)) is not None:
        return listing

    def variables(repo_name: str) -> dict[str, Any]:
        owner, _, name = repo_name.partition("/")
        return {"owner": owner, "name": name, "expression": _expression(folder, commit)}

    return list((await api.graphql(_WHOLE_TREE, variables))["repository"]["object"]["entries"])


def _hashes(listing: list[dict[str, Any]]) -> dict[str, str]:
    return {entry["path"]: entry["sha"] for entry in listing}


def _expression(folder: str, commit: str) -> str:
    return f"{commit}:{'/'.join(_segments(folder))}"


def _segments(path: str) -> list[str]:
    return [segment for segment in path.split("/") if segment not in ("", ".")]
