"""Reads many trees or blobs in one request. REST would take a request for each."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from nax_app.github.repo import GraphQLError, RepoClient
from nax_app.github.transport import RAW

T = TypeVar("T")

_ENTRIES = "... on Tree { entries { path: name type sha: oid size } }"
_TEXT = "... on Blob { text }"
_ID_AND_SIZE = "... on Blob { sha: oid size: byteSize }"
_ARGUMENT_TYPES = {"oid": "GitObjectID", "expression": "String"}
_LONGEST_TEXT = 512_000  # bytes; GraphQL cuts a longer blob short
# GitHub ends any request after ten seconds.
_OBJECTS_A_REQUEST = 250
_BYTES_A_REQUEST = 4_000_000


class Blob(NamedTuple):
    sha: str
    size: int

    @classmethod
    def of(cls, content: bytes) -> "Blob":
        sha = hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
        return cls(sha, len(content))


async def tree_entries(api: RepoClient, shas: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
    entries: dict[str, list[dict[str, Any]]] = {}
    for batch in batches(dict.fromkeys(shas), lambda _: 0, _BYTES_A_REQUEST):
        entries |= {sha: tree["entries"] for sha, tree in (await _objects(api, batch, _ENTRIES)).items()}
    return entries


async def blobs_at(api: RepoClient, commit: str, paths: Iterable[str]) -> dict[str, Blob]:
    """Return the blob at each path in a commit. A path that is not a file's is left out."""
    blobs: dict[str, Blob] = {}
    for batch in batches((f"{commit}:{path}" for path in paths), lambda _: 0, _BYTES_A_REQUEST):
        found = await _objects(api, batch, _ID_AND_SIZE, by="expression")
        blobs |= {name.partition(":")[2]: Blob(**blob) for name, blob in found.items() if blob}
    return blobs


async def read_blobs(api: RepoClient, blobs: Iterable[Blob]) -> dict[str, bytes]:
    """Return the exact content of each blob by its id. An id that is not a blob's is left out."""
    wanted = dict(blobs)
    found = {}
    short = (sha for sha, size in wanted.items() if size <= _LONGEST_TEXT)
    for batch in batches(short, wanted.__getitem__, _BYTES_A_REQUEST):
        for sha, blob in (await _objects(api, batch, _TEXT)).items():
            # GraphQL has no text for a file that looks binary, and may convert the encoding of others.
            content = ((blob or {}).get("text") or "").encode()
            if Blob.of(content).sha == sha:
                found[sha] = content
    for sha in wanted.keys() - found.keys():
        if reply := await api.find("/git/blobs/{sha}", sha=sha, accept=RAW):
            found[sha] = reply.body
    return found


def batches(items: Iterable[T], size_of: Callable[[T], int], most_bytes: int) -> Iterator[list[T]]:
    """Split the items by number and by size. One that is too large by itself gets a batch of its own."""
    batch: list[T] = []
    size = 0
    for item in items:
        if batch and (len(batch) == _OBJECTS_A_REQUEST or size + size_of(item) > most_bytes):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    if batch:
        yield batch


async def _objects(api: RepoClient, names: list[str], selection: str, by: str = "oid") -> dict[str, Any]:
    aliases = {f"o{number}": name for number, name in enumerate(names)}
    declared = "".join(f", ${alias}: {_ARGUMENT_TYPES[by]}!" for alias in aliases)
    fields = " ".join(f"{alias}: object({by}: ${alias}) {{ {selection} }}" for alias in aliases)
    repository = f"repository(owner: $owner, name: $name) {{ {fields} }}"
    query = f"query($owner: String!, $name: String!{declared}) {{ {repository} }}"

    def variables(repo_name: str) -> dict[str, Any]:
        owner, _, name = repo_name.partition("/")
        return {"owner": owner, "name": name, **aliases}

    try:
        answer = (await api.graphql(query, variables))["repository"]
    except GraphQLError as error:
        if error.type != "RESOURCE_LIMITS_EXCEEDED" or len(names) == 1:
            raise
        # GitHub does not say how much one query may cost.
        middle = len(names) // 2
        return await _objects(api, names[:middle], selection, by) | await _objects(api, names[middle:], selection, by)
    return {name: answer[alias] for alias, name in aliases.items()}
