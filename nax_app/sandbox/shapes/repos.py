from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from nax_app.sandbox.shapes.accounts import user
from nax_app.sandbox.shapes.basics import Json, links, node_id, timestamp

if TYPE_CHECKING:
    from nax_app.sandbox.model.repos import Repo

_PLAIN_LINKS = (
    "contributors deployments downloads events forks hooks languages merges stargazers subscribers "
    "subscription tags teams"
)
_LINKS = {name: name for name in _PLAIN_LINKS.split()} | {
    "archive": "{archive_format}{/ref}",
    "assignees": "assignees{/user}",
    "blobs": "git/blobs{/sha}",
    "branches": "branches{/branch}",
    "collaborators": "collaborators{/collaborator}",
    "comments": "comments{/number}",
    "commits": "commits{/sha}",
    "compare": "compare/{base}...{head}",
    "contents": "contents/{+path}",
    "git_commits": "git/commits{/sha}",
    "git_refs": "git/refs{/sha}",
    "git_tags": "git/tags{/sha}",
    "issue_comment": "issues/comments{/number}",
    "issue_events": "issues/events{/number}",
    "issues": "issues{/number}",
    "keys": "keys{/key_id}",
    "labels": "labels{/name}",
    "milestones": "milestones{/number}",
    "notifications": "notifications{?since,all,participating}",
    "pulls": "pulls{/number}",
    "releases": "releases{/id}",
    "statuses": "statuses/{sha}",
    "trees": "git/trees{/sha}",
}
_COUNTS = "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count"
_FEATURES = "disabled has_discussions has_downloads has_pages has_projects has_wiki is_template"
_NOT_MODELLED = {
    **dict.fromkeys(_COUNTS.split(), 0),
    **dict.fromkeys(_FEATURES.split(), False),
    **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
}


def repo_summary(repository: Repo) -> Json:
    return {
        "id": repository.id,
        "node_id": node_id("R", repository.id),
        "name": repository.name,
        "full_name": repository.full_name,
        "private": repository.private,
    }


def repo(repository: Repo) -> Json:
    return {
        **repo_summary(repository),
        "owner": user(repository.owner),
        "default_branch": repository.default_branch,
        "visibility": "private" if repository.private else "public",
        "fork": repository.parent is not None,
        "archived": repository.archived,
        "has_issues": repository.has_issues,
        "topics": [],
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), timestamp(repository.created_at)),
        **dict.fromkeys(("clone_url", "git_url", "ssh_url"), repository.clone_url),
        **dict.fromkeys(("html_url", "svn_url"), repository.html_url),
        "url": repository.api_url,
        **links(repository.api_url, _LINKS),
        **_NOT_MODELLED,
    }


def git_ref(repository: Repo, branch: str, sha: str) -> Json:
    return {
        "ref": f"refs/heads/{branch}",
        "node_id": node_id("REF", f"{repository.id}:{branch}"),
        "url": f"{repository.api_url}/git/refs/heads/{branch}",
        "object": {"type": "commit", "sha": sha, "url": f"{repository.api_url}/git/commits/{sha}"},
    }


def git_commit(repository: Repo, sha: str) -> Json:
    def located(commit_sha: str) -> Json:
        return {
            "sha": commit_sha,
            "url": f"{repository.api_url}/git/commits/{commit_sha}",
            "html_url": f"{repository.html_url}/commit/{commit_sha}",
        }

    commit, tree = repository.git.commit(sha), repository.git.tree_of(sha)
    return {
        **located(sha),
        "node_id": node_id("C", sha),
        "message": commit.message.decode(errors="replace").rstrip("\n"),
        "author": _signature(commit.author, commit.author_time),
        "committer": _signature(commit.committer, commit.commit_time),
        "tree": {"sha": tree, "url": f"{repository.api_url}/git/trees/{tree}"},
        "parents": [located(parent) for parent in repository.git.parents(sha)],
        "verification": {
            "verified": False,
            "reason": "unsigned",
            **dict.fromkeys(("signature", "payload", "verified_at")),
        },
    }


def _signature(identity: bytes, epoch: int) -> Json:
    name, _, email = identity.decode(errors="replace").removesuffix(">").partition(" <")
    return {"name": name, "email": email, "date": timestamp(datetime.fromtimestamp(epoch, UTC))}
