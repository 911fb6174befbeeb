"""The few GraphQL operations that the sandbox knows, told apart by name, and `createCommitOnBranch` itself."""

import base64
from typing import Any

from aiohttp import web

from nax_app.sandbox.api import projects
from nax_app.sandbox.api.call import Call, GraphQLError, Refusal, list_of, optional, reply, required
from nax_app.sandbox.api.git_data import RULE_VIOLATION, check_content, query_objects
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.git import is_legal_path
from nax_app.sandbox.model.repos import WORKFLOWS_FOLDER, Repo
from nax_app.sandbox.shapes.basics import node_id, timestamp

routes = Routes()


@routes.on("POST", "/graphql", creates_content=True)
def graphql(call: Call) -> web.Response:
    """Errors come with status 200, as on GitHub."""
    try:
        query = required(call.body, "query", str)
        name = next((name for name in _OPERATIONS if f"{name}(" in query), None)
        if name is None:
            call.github.unknown_routes.append(f"POST /graphql {query}")
            return reply({"errors": [{"message": f"The sandbox knows only {', '.join(_OPERATIONS)}."}]})
        return reply({"data": {name: _OPERATIONS[name](call, required(call.body, "variables", dict))}})
    except Refusal as refusal:
        return reply({"errors": [{"message": f"A variable was provided invalid value: {refusal}"}]})
    except GraphQLError as error:
        return reply({"data": {name: None}, "errors": [{"type": error.kind, "path": [name], "message": str(error)}]})


def _writable_repo(call: Call, name: str) -> Repo:
    repo = call.github.find_repo(name)
    if repo is None or (repo.private and not call.token.reaches(repo)):
        raise GraphQLError("NOT_FOUND", f"Could not resolve to a Repository with the name '{name}'.")
    if not (call.token.reaches(repo) and call.token.may("contents", "write")):
        raise GraphQLError("FORBIDDEN", "Resource not accessible by integration")
    if repo.archived:
        raise GraphQLError("FORBIDDEN", "Repository was archived so is read-only")
    return repo


def _decode(contents: str) -> bytes:
    try:
        return base64.b64decode(contents, validate=True)
    except ValueError:
        raise Refusal(422, "Invalid Base64") from None


def _file_changes(repo: Repo, head: str, fields: object) -> dict[str, bytes | None]:
    additions = [
        (required(item, "path", str), _decode(required(item, "contents", str)))
        for item in list_of(fields, "additions", dict)
    ]
    deletions = [required(item, "path", str) for item in list_of(fields, "deletions", dict)]
    changes: dict[str, bytes | None] = {**dict(additions), **dict.fromkeys(deletions)}
    if len(changes) < len(additions) + len(deletions):
        raise GraphQLError("UNPROCESSABLE", "Paths must be unique across additions and deletions.")
    if not all(map(is_legal_path, changes)):
        raise GraphQLError("UNPROCESSABLE", "A path contains a malformed path component.")
    for path in deletions:
        if repo.git.read(head, path) is None:
            raise GraphQLError(
                "UNPROCESSABLE",
                f"A path was requested for deletion which does not exist as of commit oid `{head}`",
            )
    return changes


def _create_commit(call: Call, variables: object) -> dict[str, Any]:
    fields = required(variables, "input", dict)
    target, message = required(fields, "branch", dict), required(fields, "message", dict)
    branch = required(target, "branchName", str).removeprefix("refs/heads/")
    expected = required(fields, "expectedHeadOid", str)
    paragraphs = (required(message, "headline", str), optional(message, "body", str))
    repo = _writable_repo(call, required(target, "repositoryNameWithOwner", str))
    head = repo.head(branch)
    if head is None:
        raise GraphQLError("NOT_FOUND", f"Could not resolve to a Ref named 'refs/heads/{branch}'.")
    if head != expected:
        raise GraphQLError(
            "STALE_DATA", f'Expected branch to point to "{expected}" but it did not.  Pull and try again.'
        )
    if branch in repo.protected_branches:
        raise GraphQLError("FORBIDDEN", RULE_VIOLATION)
    changes = _file_changes(repo, head, optional(fields, "fileChanges", dict) or {})
    if any(path.startswith(WORKFLOWS_FOLDER + "/") for path in changes) and not call.token.may("workflows", "write"):
        raise GraphQLError("FORBIDDEN", "Resource not accessible by integration")
    check_content(repo, changes)
    sha = repo.push(changes, branch, call.token.actor, "\n\n".join(filter(None, paragraphs)))
    return {"commit": {"oid": sha, "url": f"{repo.html_url}/commit/{sha}"}}


def _comment_node(call: Call, variables: object) -> dict[str, Any]:
    wanted = required(variables, "id", str)
    comments = (
        comment for repo in call.github.repos.values() if call.token.reaches(repo) for comment in repo.comments.values()
    )
    for comment in comments:
        if node_id("IC", comment.id) == wanted:
            return {"lastEditedAt": timestamp(comment.last_edited_at)}
    topics = (
        topic for repo in call.github.repos.values() if call.token.reaches(repo) for topic in repo.issues.values()
    )
    for review in (review for topic in topics if (pull := topic.as_pull()) for review in pull.reviews):
        if node_id("PRR", review.id) == wanted:
            return {"lastEditedAt": timestamp(review.last_edited_at)}
    raise GraphQLError("NOT_FOUND", f"Could not resolve to a node with the global id of '{wanted}'")


_OPERATIONS = {
    "node": _comment_node,
    "createCommitOnBranch": _create_commit,
    "organization": projects.find,
    "addProjectV2ItemById": projects.add_item,
    "updateProjectV2ItemFieldValue": projects.set_value,
    "clearProjectV2ItemFieldValue": projects.set_value,
    "repository": query_objects,
}
