"""Writes to the state branch. Every commit names the head that it builds on, so nothing is ever overwritten."""

import base64
from collections.abc import Mapping
from typing import Any

from nax_app.github import contents
from nax_app.github.errors import Rejected, Unavailable
from nax_app.github.repo import GraphQLError, RepoClient

_COMMIT = "mutation($input: CreateCommitOnBranchInput!) { createCommitOnBranch(input: $input) { commit { oid } } }"
_README = """\
# Decisions

nax-app writes this branch. `.nax/workflows/` has one folder for each run, with who decided what and when.
Editing it approves nothing and starts nothing.
"""


class BranchMoved(Unavailable):
    """The branch is not where it was left, or no longer exists."""


async def commit(
    api: RepoClient, branch: str, head: str, message: str, files: Mapping[str, bytes], deletions: list[str]
) -> str:
    headline, _, body = message.partition("\n\n")
    additions = [{"path": path, "contents": base64.b64encode(content).decode()} for path, content in files.items()]

    def variables(repo_name: str) -> dict[str, Any]:
        return {
            "input": {
                "branch": {"repositoryNameWithOwner": repo_name, "branchName": branch},
                "expectedHeadOid": head,
                "message": {"headline": f"{headline} [skip ci]", "body": body},
                "fileChanges": {"additions": additions, "deletions": [{"path": path} for path in deletions]},
            }
        }

    try:
        return str((await api.graphql(_COMMIT, variables))["createCommitOnBranch"]["commit"]["oid"])
    except GraphQLError as error:
        if error.type == "NOT_FOUND":  # the branch was deleted, or the repository renamed
            await api.fresh_name()
        if error.type in ("STALE_DATA", "NOT_FOUND") or "expected branch to point to" in str(error).lower():
            raise BranchMoved(str(error)) from None
        raise


async def find_or_create(api: RepoClient, branch: str) -> str:
    """The branch's head. A new branch is an orphan: it shares no history with the code."""
    if head := await contents.head_of(api, branch):
        return head
    readme = {"path": "README.md", "mode": "100644", "type": "blob", "content": _README}
    tree = (await api.request("POST", "/git/trees", {"tree": [readme]})).json()["sha"]
    root = {"message": "Start the record of decisions [skip ci]", "tree": tree, "parents": []}
    head = str((await api.request("POST", "/git/commits", root)).json()["sha"])
    try:
        await api.request("POST", "/git/refs", {"ref": f"refs/heads/{branch}", "sha": head})
    except Rejected as error:
        parts = branch.split("/")
        for parent in ("/".join(parts[:length]) for length in range(1, len(parts))):
            if await contents.head_of(api, parent):
                advice = f"Git cannot hold both `{parent}` and `{branch}`: rename the branch `{parent}`."
                raise Rejected(error.status, advice) from None
        if "already exists" in str(error):
            raise BranchMoved(str(error)) from None
        raise
    return head
