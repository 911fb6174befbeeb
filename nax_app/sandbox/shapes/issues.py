from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote

from nax_app.sandbox.shapes.accounts import app, user
from nax_app.sandbox.shapes.basics import Json, links, node_id, timestamp
from nax_app.sandbox.shapes.repos import repo

if TYPE_CHECKING:
    from nax_app.sandbox.model.accounts import User
    from nax_app.sandbox.model.issues import Comment, HistoryEntry, Issue, Pull
    from nax_app.sandbox.model.repos import Label, Repo
    from nax_app.sandbox.model.reviews import Review, ReviewComment

_ISSUE_LINKS = {"comments": "comments", "events": "events", "labels": "labels{/name}", "timeline": "timeline"}
_REACTIONS = ("total_count", "+1", "-1", "confused", "eyes", "heart", "hooray", "laugh", "rocket")


def label(repository: Repo, tag: Label) -> Json:
    return {
        "id": tag.id,
        "node_id": node_id("LA", tag.id),
        "name": tag.name,
        "color": tag.color,
        "description": tag.description,
        "default": False,
        "url": f"{repository.api_url}/labels/{quote(tag.name, safe=':')}",
        "archived_at": None,
        "archived_by": None,
    }


def _authorship(repository: Repo, author: User) -> Json:
    association = "COLLABORATOR" if repository.is_collaborator(author) else "NONE"
    return {"user": user(author), "author_association": "OWNER" if author is repository.owner else association}


def _written_through(author: User) -> Json | None:
    return next((app(registered) for registered in author.github.apps if registered.bot is author), None)


def _reactions(url: str) -> Json:
    return {"url": f"{url}/reactions", **dict.fromkeys(_REACTIONS, 0)}


def comment(said: Comment) -> Json:
    url = f"{said.issue.repo.api_url}/issues/comments/{said.id}"
    return {
        "id": said.id,
        "node_id": node_id("IC", said.id),
        "body": said.body,
        **_authorship(said.issue.repo, said.user),
        "created_at": timestamp(said.created_at),
        "updated_at": timestamp(said.updated_at),
        "url": url,
        "html_url": said.html_url,
        "issue_url": said.issue.api_url,
        "reactions": _reactions(url),
        "performed_via_github_app": _written_through(said.user),
    }


def history_entry(repository: Repo, entry: HistoryEntry) -> Json:
    return {
        "id": entry.id,
        "node_id": node_id("IE", entry.id),
        "url": f"{repository.api_url}/issues/events/{entry.id}",
        "actor": user(entry.actor),
        "event": entry.event,
        "commit_id": None,
        "commit_url": None,
        "created_at": timestamp(entry.created_at),
        "performed_via_github_app": _written_through(entry.actor),
        **({"label": {"name": entry.label.name, "color": entry.label.color}} if entry.label else {}),
    }


def _conversation(topic: Issue) -> Json:
    """What issues and pull requests have in common."""
    repository = topic.repo
    assignees = [user(repository.github.user(login)) for login in sorted(topic.assignees)]
    return {
        "number": topic.number,
        "title": topic.title,
        "body": topic.body or None,
        "state": topic.state,
        **_authorship(repository, topic.user),
        "labels": [label(repository, repository.label(name)) for name in sorted(topic.labels)],
        "assignee": assignees[0] if assignees else None,
        "assignees": assignees,
        "milestone": None,
        "locked": topic.locked,
        "active_lock_reason": None,
        "comments": len(topic.comments),
        "created_at": timestamp(topic.created_at),
        "updated_at": timestamp(topic.updated_at),
        "closed_at": timestamp(topic.closed_at),
        "html_url": topic.html_url,
    }


def _pull_links(proposal: Pull) -> Json:
    return {
        "url": f"{proposal.repo.api_url}/pulls/{proposal.number}",
        "html_url": proposal.html_url,
        "diff_url": proposal.html_url + ".diff",
        "patch_url": proposal.html_url + ".patch",
        "merged_at": timestamp(proposal.closed_at) if proposal.merged else None,
    }


def issue(topic: Issue) -> Json:
    proposal = topic.as_pull()
    return {
        "id": topic.id,
        "node_id": node_id("I", topic.id),
        **_conversation(topic),
        "state_reason": None if proposal else topic.state_reason,
        "url": topic.api_url,
        "repository_url": topic.repo.api_url,
        **links(topic.api_url, _ISSUE_LINKS),
        "reactions": _reactions(topic.api_url),
        **({"draft": False, "pull_request": _pull_links(proposal)} if proposal else {}),
    }


def _branch(repository: Repo, name: str, sha: str) -> Json:
    return {
        "label": f"{repository.owner.login}:{name}",
        "ref": name,
        "sha": sha,
        "user": user(repository.owner),
        "repo": repo(repository),
    }


def pull(proposal: Pull) -> Json:
    own, api, git = _pull_links(proposal), proposal.repo.api_url, proposal.repo.git
    related = {
        "issue": proposal.api_url,
        "comments": f"{proposal.api_url}/comments",
        "commits": f"{own['url']}/commits",
        "review_comments": f"{own['url']}/comments",
        "review_comment": f"{api}/pulls/comments{{/number}}",
        "statuses": f"{api}/statuses/{proposal.head}",
    }
    hrefs = {**related, "self": own["url"], "html": proposal.html_url}
    return {
        "id": proposal.pull_id,
        "node_id": node_id("PR", proposal.pull_id),
        **_conversation(proposal),
        "head": _branch(proposal.source, proposal.branch, proposal.head),
        "base": _branch(proposal.repo, proposal.base, proposal.base_sha),
        "draft": False,
        "merged": proposal.merged,
        "merged_by": user(proposal.closed_by) if proposal.merged and proposal.closed_by else None,
        "merge_commit_sha": proposal.merge_commit,
        "mergeable": None,
        "mergeable_state": "unknown",
        "auto_merge": None,
        "maintainer_can_modify": False,
        "requested_reviewers": [],
        "requested_teams": [],
        "commits": len(set(git.ancestry(proposal.head)) - set(git.ancestry(proposal.base_sha))),
        "changed_files": len(git.changes_since_fork(proposal.base_sha, proposal.head)),
        **dict.fromkeys(("additions", "deletions", "review_comments"), 0),
        **own,
        **{f"{name}_url": url for name, url in related.items()},
        "_links": {name: {"href": url} for name, url in hrefs.items()},
    }


def simple_pull(proposal: Pull) -> Json:
    """A review's webhook leaves out the counts, and what is known about merging."""
    counts = ("comments", "review_comments", "commits", "additions", "deletions", "changed_files")
    merging = ("merged", "merged_by", "mergeable", "mergeable_state", "maintainer_can_modify")
    return {key: value for key, value in pull(proposal).items() if key not in (*counts, *merging)}


def review(given: Review) -> Json:
    pull_url = _pull_links(given.pull)["url"]
    return {
        "id": given.id,
        "node_id": node_id("PRR", given.id),
        "body": given.body,
        "state": given.state.upper(),
        **_authorship(given.pull.repo, given.user),
        "commit_id": given.commit,
        "submitted_at": timestamp(given.submitted_at),
        "html_url": given.html_url,
        "pull_request_url": pull_url,
        "_links": {"html": {"href": given.html_url}, "pull_request": {"href": pull_url}},
    }


def review_comment(said: ReviewComment) -> Json:
    given, proposal = said.review, said.review.pull
    url, pull_url = f"{proposal.repo.api_url}/pulls/comments/{said.id}", _pull_links(proposal)["url"]
    html_url = f"{proposal.html_url}#discussion_r{said.id}"
    return {
        "id": said.id,
        "node_id": node_id("PRRC", said.id),
        "pull_request_review_id": given.id,
        "body": said.body,
        "path": said.path,
        "diff_hunk": "",
        **({"line": said.line, "original_line": said.line} if said.line else {}),
        "side": "RIGHT",
        "subject_type": "line" if said.line else "file",
        "commit_id": given.commit,
        "original_commit_id": given.commit,
        **_authorship(proposal.repo, given.user),
        "created_at": timestamp(given.submitted_at),
        "updated_at": timestamp(said.last_edited_at or given.submitted_at),
        "url": url,
        "html_url": html_url,
        "pull_request_url": pull_url,
        "_links": {"self": {"href": url}, "html": {"href": html_url}, "pull_request": {"href": pull_url}},
    }
