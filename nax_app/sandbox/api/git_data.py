"""Contents and the Git database."""

import base64
import re
from collections.abc import Mapping

from aiohttp import web

from nax_app.sandbox import shapes
from nax_app.sandbox.api.call import Call, GraphQLError, Refusal, found, list_of, not_found, optional, reply, required
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.git import Entry, Git, is_legal_branch, is_legal_path
from nax_app.sandbox.model.repos import Repo

MAX_INLINE_BYTES = 1024**2
MAX_TEXT_BYTES = 512_000  # of a blob in GraphQL; the figure is from its users
MAX_DIRECTORY_ENTRIES = 1000
MAX_TREE_ENTRIES = 100_000
MAX_COMMIT_BYTES = 40 * 1000**2  # GitHub documents neither this limit nor its error; its users report the figure
RULE_VIOLATION = "Repository rule violations found\n\nChanges must be made through a pull request.\n\n"
_SECRET = re.compile(rb"\bgh[opsu]_[0-9A-Za-z]{36}\b")
_MODES = ("100644", "100755", "120000", "040000")

routes = Routes()


def _git(call: Call) -> Git:
    if not call.repo.head(call.repo.default_branch) and not call.repo.git.branches():
        raise Refusal(409, "Git Repository is empty.")
    return call.repo.git


def _wants_raw(call: Call) -> bool:
    return re.search(r"application/vnd\.github(\.v3)?\.raw", call.http.headers.get("Accept", "")) is not None


def _raw(content: bytes) -> web.Response:
    return web.Response(body=content, content_type="application/vnd.github.raw+json", charset="utf-8")


def _base64_lines(content: bytes) -> str:
    text = base64.b64encode(content).decode()
    return "".join(text[start : start + 60] + "\n" for start in range(0, len(text), 60))


def _object_url(repo: Repo, entry: Entry) -> str:
    return f"{repo.api_url}/git/{'trees' if entry.is_tree else 'blobs'}/{entry.sha}"


def _content(repo: Repo, ref: str, entry: Entry) -> shapes.Json:
    url = f"{repo.api_url}/contents/{entry.path}?ref={ref}"
    page = f"{repo.html_url}/{'tree' if entry.is_tree else 'blob'}/{ref}/{entry.path}"
    return {
        "type": "dir" if entry.is_tree else "file",
        "name": entry.path.rpartition("/")[2],
        "path": entry.path,
        "sha": entry.sha,
        "size": 0 if entry.is_tree else len(repo.git.blob(entry.sha)),
        "url": url,
        "html_url": page,
        "git_url": _object_url(repo, entry),
        "download_url": None if entry.is_tree else f"{repo.html_url}/raw/{ref}/{entry.path}",
        "_links": {"self": url, "git": _object_url(repo, entry), "html": page},
    }


@routes.on("GET", "{repo}/contents", "contents")
@routes.on("GET", "{repo}/contents/{path*}", "contents")
def get_contents(call: Call) -> web.Response:
    repo, path = call.repo, call.args.get("path", "").strip("/")
    ref = call.query.get("ref") or repo.default_branch
    commit = repo.resolve(ref, lagging=True)
    if commit is None:
        raise Refusal(404, f"No commit found for the ref {ref}")
    entry = found(repo.git.entry(repo.git.tree_of(commit), path))
    if entry.is_tree:
        children = list(repo.git.entries(entry.sha, f"{path}/" if path else ""))
        return reply([_content(repo, ref, child) for child in children[:MAX_DIRECTORY_ENTRIES]])
    content = repo.git.blob(entry.sha)
    if _wants_raw(call):
        return _raw(content)
    if len(content) > MAX_INLINE_BYTES:
        return reply({**_content(repo, ref, entry), "encoding": "none", "content": ""})
    return reply({**_content(repo, ref, entry), "encoding": "base64", "content": _base64_lines(content)})


@routes.on("GET", "{repo}/git/blobs/{sha}", "contents")
def get_blob(call: Call) -> web.Response:
    git, sha = _git(call), call.args["sha"]
    if git.kind(sha) != "blob":
        raise not_found()
    content = git.blob(sha)
    if _wants_raw(call):
        return _raw(content)
    return reply(
        {
            "sha": sha,
            "node_id": shapes.node_id("B", sha),
            "size": len(content),
            "url": f"{call.repo.api_url}/git/blobs/{sha}",
            "encoding": "base64",
            "content": _base64_lines(content),
        }
    )


def _tree(repo: Repo, sha: str, *, recursive: bool = False) -> shapes.Json:
    entries = [
        {
            "path": entry.path,
            "mode": f"{entry.mode:06o}",
            "type": "tree" if entry.is_tree else "blob",
            "sha": entry.sha,
            "url": _object_url(repo, entry),
            **({} if entry.is_tree else {"size": len(repo.git.blob(entry.sha))}),
        }
        for entry in repo.git.entries(sha, recursive=recursive)
    ]
    url = f"{repo.api_url}/git/trees/{sha}"
    return {"sha": sha, "url": url, "tree": entries[:MAX_TREE_ENTRIES], "truncated": len(entries) > MAX_TREE_ENTRIES}


def query_objects(call: Call, variables: object) -> shapes.Json:
    """GraphQL's `repository { object }`: a tree or blobs by `expression`, or trees and blobs by `oid`."""
    name = f"{required(variables, 'owner', str)}/{required(variables, 'name', str)}"
    repo = call.github.find_repo(name)
    if repo is None or (repo.private and not (call.token.reaches(repo) and call.token.may("contents", "read"))):
        raise GraphQLError("NOT_FOUND", f"Could not resolve to a Repository with the name '{name}'.")
    most = call.github.most_objects_a_query
    if most is not None and call.body["query"].count("object(") > most:
        raise GraphQLError("RESOURCE_LIMITS_EXCEEDED", "Resource limits for this query exceeded.")
    if by_id := re.findall(r"(\w+): object\(oid: \$(\w+)\) \{ \.\.\. on (Tree|Blob)", call.body["query"]):
        return {alias: _object(repo, required(variables, variable, str), kind) for alias, variable, kind in by_id}
    if by_path := re.findall(r"(\w+): object\(expression: \$(\w+)\) \{ \.\.\. on Blob", call.body["query"]):
        return {alias: _blob_at(repo, required(variables, variable, str)) for alias, variable in by_path}
    folder = _entry_at(repo, required(variables, "expression", str))
    if folder is None or not folder.is_tree:
        return {"object": folder and {}}
    return {"object": _object(repo, folder.sha, "Tree")}


def _entry_at(repo: Repo, expression: str) -> Entry | None:
    ref, _, path = expression.partition(":")
    commit = repo.resolve(ref, lagging=True)
    return repo.git.entry(repo.git.tree_of(commit), path) if commit else None


def _blob_at(repo: Repo, expression: str) -> shapes.Json | None:
    file = _entry_at(repo, expression)
    if file is None:
        return None
    return {} if file.is_tree else {"sha": file.sha, "size": len(repo.git.blob(file.sha))}


def _object(repo: Repo, sha: str, fragment: str) -> shapes.Json | None:
    """A tree's entries have each field under REST's name for it."""
    kind = repo.git.kind(sha)
    if kind != fragment.lower():
        return None if kind is None else {}
    if kind == "blob":
        content = repo.git.blob(sha)
        return {"text": None if b"\0" in content[:8000] else content[:MAX_TEXT_BYTES].decode(errors="replace")}
    entries = [
        {
            "path": entry.path,
            "type": "tree" if entry.is_tree else "blob",
            "sha": entry.sha,
            "size": 0 if entry.is_tree else len(repo.git.blob(entry.sha)),
        }
        for entry in repo.git.entries(sha)
    ]
    return {"entries": entries}


def check_content(repo: Repo, changes: Mapping[str, bytes | None]) -> None:
    """Refuse a whole commit for its size, or for a secret in any one of its files. The error names no file."""
    added = list(filter(None, changes.values()))
    if sum(map(len, added)) > MAX_COMMIT_BYTES:
        raise GraphQLError("UNPROCESSABLE", "The commit is too large.")
    if repo.push_protection and any(map(_SECRET.search, added)):
        raise GraphQLError("FORBIDDEN", "Repository rule violations found\n\nSecret detected in content\n\n")


@routes.on("GET", "{repo}/git/trees/{name*}", "contents")
def get_tree(call: Call) -> web.Response:
    git = _git(call)
    name, _, path = call.args.get("name", "").partition(":")
    root = name if git.kind(name) == "tree" else git.tree_of(found(call.repo.resolve(name, lagging=True)))
    entry = found(git.entry(root, path))
    if not entry.is_tree:
        raise Refusal(422, "Invalid object requested. SHA must identify a commit or a tree.")
    # Any value turns it on, even `false`.
    return reply(_tree(call.repo, entry.sha, recursive="recursive" in call.query))


def _new_entry(git: Git, item: shapes.Json) -> tuple[str, Entry | None]:
    path, mode = required(item, "path", str), optional(item, "mode", str)
    content, sha = optional(item, "content", str), optional(item, "sha", str)
    if not is_legal_path(path):
        raise Refusal(422, "tree.path contains a malformed path component")
    if mode is None or mode not in _MODES:
        raise Refusal(422, "Must supply a valid tree.mode")
    if ("sha" in item) == (content is not None):
        raise Refusal(422, "Must supply either tree.sha or tree.content. Request will be ignored if both.")
    sha = sha if content is None else git.write_blob(content)
    if sha is None:
        return path, None
    kind = "tree" if mode == "040000" else "blob"
    if git.kind(sha) != kind:
        raise Refusal(422, f"tree.sha {sha} is not a valid {kind}")
    return path, Entry(path, int(mode, 8), sha)


@routes.on("POST", "{repo}/git/trees", "contents", creates_content=True)
def create_tree(call: Call) -> web.Response:
    git, base = _git(call), optional(call.body, "base_tree", str)
    changes = dict(_new_entry(git, item) for item in list_of(call.body, "tree", dict))
    if not changes:
        raise Refusal(422, "Invalid tree info")
    if base and git.kind(base) == "commit":
        base = git.tree_of(base)
    if base and git.kind(base) != "tree":
        raise Refusal(422, "base_tree is not a valid tree oid")
    return reply(_tree(call.repo, git.write_tree(base, changes)), 201)


@routes.on("GET", "{repo}/git/commits/{sha}", "contents")
def get_commit(call: Call) -> web.Response:
    if _git(call).kind(call.args["sha"]) != "commit":
        raise not_found()
    return reply(shapes.git_commit(call.repo, call.args["sha"]))


def _commit_at(call: Call, ref: str) -> web.Response:
    if not (sha := _git(call).ref(f"refs/{ref}")):
        raise Refusal(422, f"No commit found for SHA: {ref}")
    return reply({"sha": sha, "commit": shapes.git_commit(call.repo, sha)})


@routes.on("GET", "{repo}/commits/heads/{name*}", "contents")
def get_commit_of_branch(call: Call) -> web.Response:
    return _commit_at(call, f"heads/{call.args['name']}")


@routes.on("GET", "{repo}/commits/tags/{name*}", "contents")
def get_commit_of_tag(call: Call) -> web.Response:
    return _commit_at(call, f"tags/{call.args['name']}")


@routes.on("GET", "{repo}/compare/{basehead}", "contents")
def compare_commits(call: Call) -> web.Response:
    git, ends = _git(call), call.args["basehead"].partition("...")[::2]
    base, head = (set(git.ancestry(found(call.repo.resolve(end)))) for end in ends)
    if not base & head:
        raise Refusal(404, f"No common ancestor between {ends[0]} and {ends[1]}.")
    ahead, behind = len(head - base), len(base - head)
    status = "diverged" if ahead and behind else "ahead" if ahead else "behind" if behind else "identical"
    return reply({"status": status, "ahead_by": ahead, "behind_by": behind, "total_commits": ahead})


@routes.on("POST", "{repo}/git/commits", "contents", creates_content=True)
def create_commit(call: Call) -> web.Response:
    git, tree, parents = _git(call), required(call.body, "tree", str), list_of(call.body, "parents", str)
    if git.kind(tree) != "tree":
        raise Refusal(422, "Tree SHA does not exist")
    if any(git.kind(parent) != "commit" for parent in parents):
        raise Refusal(422, "Parent SHA does not exist or is not a commit object")
    message = required(call.body, "message", str)
    sha = git.write_commit(tree, parents, message, call.token.actor, call.github.clock.stamp())
    return reply(shapes.git_commit(call.repo, sha), 201)


@routes.on("GET", "{repo}/git/ref/{ref*}", "contents")
def get_ref(call: Call) -> web.Response:
    _git(call)
    kind, _, branch = call.args.get("ref", "").partition("/")
    sha = found(call.repo.lagging_head(branch) if kind == "heads" else None)
    return reply(shapes.git_ref(call.repo, branch, sha))


def _target_commit(call: Call) -> str:
    sha = required(call.body, "sha", str)
    if _git(call).kind(sha) != "commit":
        raise Refusal(422, "Object does not exist")
    return sha


def _move_branch(call: Call, branch: str, sha: str) -> shapes.Json:
    if branch in call.repo.protected_branches:
        raise Refusal(422, RULE_VIOLATION)
    call.repo.set_branch(branch, sha, call.token.actor)
    return shapes.git_ref(call.repo, branch, sha)


@routes.on("POST", "{repo}/git/refs", "contents", creates_content=True)
def create_ref(call: Call) -> web.Response:
    ref, sha = required(call.body, "ref", str), _target_commit(call)
    branch = ref.removeprefix("refs/heads/")
    if branch == ref or not is_legal_branch(branch):
        raise Refusal(422, f"{ref} is not a valid ref name.")
    if call.repo.head(branch):
        raise Refusal(422, "Reference already exists")
    if call.repo.branch_in_the_way(branch):
        raise Refusal(422, "Reference update failed")
    return reply(_move_branch(call, branch, sha), 201)


@routes.on("PATCH", "{repo}/git/refs/heads/{branch*}", "contents")
def update_ref(call: Call) -> web.Response:
    branch, sha = call.args.get("branch", ""), _target_commit(call)
    head = call.repo.head(branch)
    if head is None:
        raise Refusal(422, "Reference does not exist")
    if not optional(call.body, "force", bool) and head not in call.repo.git.ancestry(sha):
        raise Refusal(422, "Update is not a fast forward")
    return reply(_move_branch(call, branch, sha))
