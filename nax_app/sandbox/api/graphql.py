"""The one GraphQL operation that the sandbox knows: `createCommitOnBranch`."""

import base64

from aiohttp import web

from nax_app.sandbox.api.call import Call, Refusal, list_of, optional, reply, required
from nax_app.sandbox.api.git_data import RULE_VIOLATION
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.git import is_legal_path
from nax_app.sandbox.model.repos import WORKFLOWS_FOLDER, Repo

MUTATION = "createCommitOnBranch"

routes = Routes()


class MutationError(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@routes.on("POST", "/graphql", creates_content=True)
def graphql(call: Call) -> web.Response:
    """Errors come with status 200, as on GitHub."""
    try:
        query = required(call.body, "query", str)
        if MUTATION not in query:
            call.github.unknown_routes.append(f"POST /graphql {query}")
            return reply({"errors": [{"message": f"The sandbox knows only {MUTATION}."}]})
        commit = _create_commit(call, required(required(call.body, "variables", dict), "input", dict))
    except Refusal as refusal:
        message = f"Variable $input of type CreateCommitOnBranchInput! was provided invalid value: {refusal}"
        return reply({"errors": [{"message": message}]})
    except MutationError as error:
        problem = {"type": error.kind, "path": [MUTATION], "message": str(error)}
        return reply({"data": {MUTATION: None}, "errors": [problem]})
    return reply({"data": {MUTATION: {"commit": commit}}})


def _writable_repo(call: Call, name: str) -> Repo:
    repo = call.github.find_repo(name)
    if repo is None or (repo.private and not call.token.reaches(repo)):
        raise MutationError("NOT_FOUND", f"Could not resolve to a Repository with the name '{name}'.")
    if not (call.token.reaches(repo) and call.token.may("contents", "write")):
        raise MutationError("FORBIDDEN", "Resource not accessible by integration")
    if repo.archived:
        raise MutationError("FORBIDDEN", "Repository was archived so is read-only")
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
        raise MutationError("UNPROCESSABLE", "Paths must be unique across additions and deletions.")
    if not all(map(is_legal_path, changes)):
        raise MutationError("UNPROCESSABLE", "A path contains a malformed path component.")
    for path in deletions:
        if repo.git.read(head, path) is None:
            raise MutationError(
                "UNPROCESSABLE",
                f"A path was requested for deletion which does not exist as of commit oid `{head}`",
            )
    return changes


def _create_commit(call: Call, fields: object) -> dict[str, str]:
    target, message = required(fields, "branch", dict), required(fields, "message", dict)
    branch = required(target, "branchName", str).removeprefix("refs/heads/")
    expected = required(fields, "expectedHeadOid", str)
    paragraphs = (required(message, "headline", str), optional(message, "body", str))
    repo = _writable_repo(call, required(target, "repositoryNameWithOwner", str))
    head = repo.head(branch)
    if head is None:
        raise MutationError("NOT_FOUND", f"Could not resolve to a Ref named 'refs/heads/{branch}'.")
    if head != expected:
        raise MutationError(
            "STALE_DATA", f'Expected branch to point to "{expected}" but it did not.  Pull and try again.'
        )
    if branch in repo.protected_branches:
        raise MutationError("FORBIDDEN", RULE_VIOLATION)
    changes = _file_changes(repo, head, optional(fields, "fileChanges", dict) or {})
    if any(path.startswith(WORKFLOWS_FOLDER + "/") for path in changes) and not call.token.may("workflows", "write"):
        raise MutationError("FORBIDDEN", "Resource not accessible by integration")
    sha = repo.push(changes, branch, call.token.actor, "\n\n".join(filter(None, paragraphs)))
    return {"oid": sha, "url": f"{repo.html_url}/commit/{sha}"}
