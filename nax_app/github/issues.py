"""Comments, labels and assignees. GitHub treats a pull request as an issue for all of these."""

from datetime import datetime
from typing import Any

from nax_app.github.errors import Rejected
from nax_app.github.payloads import Comment, Issue, IssueHistoryEntry, IssueWithMarks, PullRequest, Review
from nax_app.github.repo import GraphQLError, RepoClient

_LAST_EDIT = "query($id: ID!) { node(id: $id) { ... on Comment { lastEditedAt } } }"


async def find(api: RepoClient, number: int) -> IssueWithMarks | None:
    reply = await api.find("/issues/{number}", number=number)
    return IssueWithMarks.model_validate(reply.json()) if reply else None


async def open_issue(api: RepoClient, title: str, body: str) -> Issue:
    return Issue.model_validate((await api.request("POST", "/issues", {"title": title, "body": body})).json())


async def opened_by(api: RepoClient, login: str, since: datetime) -> list[Issue]:
    pages = api.pages(
        "/issues{?creator,state,since,per_page}", creator=login, state="all", since=_stamp(since), per_page=100
    )
    return [Issue.model_validate(issue) async for page in pages for issue in page]


async def close(api: RepoClient, number: int, reason: str) -> None:
    await api.request("PATCH", "/issues/{number}", {"state": "closed", "state_reason": reason}, number=number)


async def pull(api: RepoClient, number: int) -> PullRequest:
    return PullRequest.model_validate(await api.get("/pulls/{number}", number=number))


async def recent_pulls_from(api: RepoClient, branch: str) -> list[PullRequest]:
    """Return the recently changed pull requests whose branch has this name, in any fork, the latest first."""
    listed = await api.get("/pulls?state=all&sort=updated&direction=desc&per_page=100")
    return [pull for pull in map(PullRequest.model_validate, listed) if pull.head.ref == branch]


async def open_pull(api: RepoClient, branch: str, base: str, title: str, body: str) -> int:
    """Return the number of the open pull request from `branch`, and open one if there is none."""
    owner = (await api.name()).partition("/")[0]
    if existing := await api.get("/pulls{?head,state}", head=f"{owner}:{branch}", state="open"):
        return int(existing[0]["number"])
    reply = await api.request("POST", "/pulls", {"head": branch, "base": base, "title": title, "body": body})
    return int(reply.json()["number"])


async def comments(api: RepoClient, number: int, since: datetime | None = None) -> list[Comment]:
    stamp = _stamp(since) if since else None
    pages = api.pages("/issues/{number}/comments{?per_page,since}", number=number, per_page=100, since=stamp)
    return [Comment.model_validate(comment) async for page in pages for comment in page]


async def comment(api: RepoClient, comment_id: int) -> Comment | None:
    reply = await api.find("/issues/comments/{id}", id=comment_id)
    return Comment.model_validate(reply.json()) if reply else None


async def is_unedited(api: RepoClient, comment: Comment | Review) -> bool:
    """Ask GraphQL, because `updated_at` is in whole seconds and so hides an edit in the comment's first second."""
    try:
        node = (await api.graphql(_LAST_EDIT, lambda _: {"id": comment.node_id}))["node"]
    except GraphQLError as error:
        if error.type == "NOT_FOUND":
            return False
        raise
    return node is not None and node["lastEditedAt"] is None


async def history(api: RepoClient, number: int) -> list[IssueHistoryEntry]:
    pages = api.pages("/issues/{number}/events?per_page=100", number=number)
    return [IssueHistoryEntry.model_validate(entry) async for page in pages for entry in page]


async def add_comment(api: RepoClient, number: int, body: str, send_by: datetime) -> Comment:
    reply = await api.request("POST", "/issues/{number}/comments", {"body": body}, number=number, send_by=send_by)
    return Comment.model_validate(reply.json())


async def edit_comment(api: RepoClient, comment_id: int, body: str) -> bool:
    """Return False if the comment has been deleted."""
    return await _unless(api, 404, "PATCH", "/issues/comments/{id}", {"body": body}, id=comment_id)


async def add_labels(api: RepoClient, number: int, names: list[str]) -> None:
    await api.request("POST", "/issues/{number}/labels", {"labels": names}, number=number)


async def remove_label(api: RepoClient, number: int, name: str) -> None:
    await _unless(api, 404, "DELETE", "/issues/{number}/labels/{name}", None, number=number, name=name)


async def define_label(api: RepoClient, name: str, color: str, description: str) -> None:
    await _unless(api, 422, "POST", "/labels", {"name": name, "color": color, "description": description})


async def assign(api: RepoClient, number: int, logins: list[str]) -> set[str]:
    """Return who is assigned afterwards, in lower case. GitHub silently drops those whom it cannot assign."""
    try:
        reply = await api.request("POST", "/issues/{number}/assignees", {"assignees": logins}, number=number)
    except Rejected as error:
        if error.status == 422:
            return set()
        raise
    return {user["login"].lower() for user in reply.json().get("assignees") or ()}


async def unassign(api: RepoClient, number: int, logins: list[str]) -> None:
    await api.request("DELETE", "/issues/{number}/assignees", {"assignees": logins}, number=number)


async def _unless(api: RepoClient, status: int, method: str, template: str, data: object, **variables: Any) -> bool:
    """Make a request, and return False if it gets `status`, which means that there is nothing left to do."""
    try:
        await api.request(method, template, data, **variables)
    except Rejected as error:
        if error.status != status:
            raise
        return False
    return True


def _stamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
