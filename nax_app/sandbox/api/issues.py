"""Issues, comments, labels and assignees."""

import re
from collections.abc import Iterable
from typing import TypeVar

from aiohttp import web

from nax_app.sandbox import shapes
from nax_app.sandbox.api.auth import moved
from nax_app.sandbox.api.call import Call, Refusal, found, invalid, list_of, optional, parse_time, reply, required
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.issues import Comment, Issue

MAX_BODY_CHARACTERS = 65_536
MAX_TITLE_CHARACTERS = 256
MAX_LABEL_CHARACTERS = 50
MAX_LABEL_DESCRIPTION_CHARACTERS = 100
EITHER = ("issues", "pull_requests")

Dated = TypeVar("Dated", Issue, Comment)
Listed = TypeVar("Listed", bound=Issue)
routes = Routes()


def _require_access(call: Call, issue: Issue) -> None:
    if call.level == "write":
        call.require("pull_requests" if issue.as_pull() else "issues")


def _issue(call: Call) -> Issue:
    number = int(call.args["number"])
    if number in call.repo.departed_issues:
        new = call.repo.departed_issues[number]
        if new is None:
            raise Refusal(410, "This issue was deleted")
        rest = str(call.http.rel_url).partition(f"/issues/{number}")[2]
        raise moved(call, f"{call.github.api_url}/repositories/{new.repo.id}/issues/{new.number}{rest}")
    issue = found(call.repo.issues.get(number))
    if not issue.as_pull():
        _require_issues_enabled(call)
    _require_access(call, issue)
    return issue


def _require_issues_enabled(call: Call) -> None:
    if not call.repo.has_issues:
        raise Refusal(410, "Issues are disabled for this repo")


def text_field(call: Call, resource: str, name: str) -> str | None:
    text = optional(call.body, name, str)
    limit = MAX_TITLE_CHARACTERS if name == "title" else MAX_BODY_CHARACTERS
    if text and len(text) > limit:
        message = f"{name.capitalize()} is too long (maximum is {limit} characters)"
        raise invalid(resource, "custom", field=name, message=message)
    return text


def filled_field(call: Call, resource: str, name: str) -> str:
    text = required(call.body, name, str)
    if not text.strip():
        raise invalid(resource, "missing_field", field=name)
    text_field(call, resource, name)
    return text


def _updated_since(call: Call, items: Iterable[Dated]) -> list[Dated]:
    if "since" not in call.query:
        return list(items)
    since = parse_time(call.query["since"])
    return [item for item in items if item.updated_at >= since]


def in_state_and_order(call: Call, issues: Iterable[Listed]) -> list[Listed]:
    state, by_update = call.query.get("state", "open"), call.query.get("sort") == "updated"
    return sorted(
        (issue for issue in issues if state in ("all", issue.state)),
        key=lambda issue: (issue.updated_at if by_update else issue.created_at, issue.number),
        reverse=call.query.get("direction") != "asc",
    )


def _full(issue: Issue) -> shapes.Json:
    return {**shapes.issue(issue), "closed_by": shapes.user(issue.closed_by) if issue.closed_by else None}


@routes.on("GET", "{repo}/issues", *EITHER)
def list_issues(call: Call) -> web.Response:
    creator = call.query.get("creator", "").lower()
    labels = set(filter(None, call.query.get("labels", "").split(",")))
    issues = [
        issue
        for issue in _updated_since(call, call.repo.issues.values())
        if creator in ("", issue.user.login.lower()) and labels <= issue.labels
    ]
    return call.page(in_state_and_order(call, issues), _full)


@routes.on("POST", "{repo}/issues", "issues", creates_content=True)
def create_issue(call: Call) -> web.Response:
    _require_issues_enabled(call)
    title, body = filled_field(call, "Issue", "title"), text_field(call, "Issue", "body")
    labels, assignees = _label_names(call.body), list_of(call.body, "assignees", str)
    issue = call.repo.open_issue(title, body or "", call.token.actor, labels)
    _assign(call, issue, assignees)
    return reply(_full(issue), 201)


@routes.on("GET", "{repo}/issues/{number#}", *EITHER)
def get_issue(call: Call) -> web.Response:
    return reply(_full(_issue(call)))


def apply_edits(call: Call, issue: Issue) -> None:
    state, reason = optional(call.body, "state", str), optional(call.body, "state_reason", str)
    if state not in (None, "open", "closed"):
        raise invalid("Issue", "invalid", field="state")
    issue.edit(text_field(call, "Issue", "title"), text_field(call, "Issue", "body"), call.token.actor)
    if state == "closed":
        issue.close(call.token.actor, reason or "completed")
    elif state == "open":
        issue.reopen(call.token.actor)


@routes.on("PATCH", "{repo}/issues/{number#}", *EITHER)
def update_issue(call: Call) -> web.Response:
    issue = _issue(call)
    apply_edits(call, issue)
    return reply(_full(issue))


# Comments


@routes.on("GET", "{repo}/issues/{number#}/events", *EITHER)
def list_events(call: Call) -> web.Response:
    return call.page(_issue(call).history, lambda entry: shapes.history_entry(call.repo, entry))


def _comment_page(call: Call, comments: Iterable[Comment]) -> web.Response:
    now = call.github.clock.epoch()
    visible = [comment for comment in _updated_since(call, comments) if comment.visible_at <= now]
    return call.page(visible, shapes.comment)


def _comment(call: Call) -> Comment:
    comment = found(call.repo.comments.get(int(call.args["id"])))
    _require_access(call, comment.issue)
    return comment


@routes.on("GET", "{repo}/issues/{number#}/comments", *EITHER)
def list_comments(call: Call) -> web.Response:
    return _comment_page(call, _issue(call).comments)


@routes.on("POST", "{repo}/issues/{number#}/comments", *EITHER, creates_content=True)
def create_comment(call: Call) -> web.Response:
    issue = _issue(call)
    if issue.locked:
        raise Refusal(403, "Unable to create comment because issue is locked.")
    comment = issue.comment(filled_field(call, "IssueComment", "body"), call.token.actor)
    return reply(shapes.comment(comment), 201)


@routes.on("GET", "{repo}/issues/comments/{id#}", *EITHER)
def get_comment(call: Call) -> web.Response:
    return reply(shapes.comment(_comment(call)))


@routes.on("PATCH", "{repo}/issues/comments/{id#}", *EITHER)
def update_comment(call: Call) -> web.Response:
    comment = _comment(call)
    if comment.issue.locked:
        raise Refusal(403, "Unable to update comment because issue is locked.")
    comment.edit(filled_field(call, "IssueComment", "body"), call.token.actor)
    return reply(shapes.comment(comment))


@routes.on("DELETE", "{repo}/issues/comments/{id#}", *EITHER)
def delete_comment(call: Call) -> web.Response:
    _comment(call).delete(call.token.actor)
    return web.Response(status=204)


# Labels


def _checked_label_name(name: str) -> str:
    if not name.strip() or len(name) > MAX_LABEL_CHARACTERS:
        raise invalid("Label", "invalid", field="name")
    return name


def _label_names(body: object) -> list[str]:
    fields = {"labels": body} if isinstance(body, list) else body
    return [_checked_label_name(name) for name in list_of(fields, "labels", str)]


@routes.on("GET", "{repo}/labels", *EITHER)
def list_labels(call: Call) -> web.Response:
    return call.page(list(call.repo.labels.values()), lambda label: shapes.label(call.repo, label))


@routes.on("POST", "{repo}/labels", *EITHER, creates_content=True)
def create_label(call: Call) -> web.Response:
    name = _checked_label_name(required(call.body, "name", str))
    color, description = optional(call.body, "color", str), optional(call.body, "description", str)
    if call.repo.find_label(name):
        raise invalid("Label", "already_exists", field="name")
    if color is not None and not re.fullmatch(r"[0-9a-fA-F]{6}", color):
        raise invalid("Label", "invalid", field="color")
    if len(description or "") > MAX_LABEL_DESCRIPTION_CHARACTERS:
        raise invalid("Label", "invalid", field="description")
    label = call.repo.label(name)
    label.color, label.description = color or label.color, description
    return reply(shapes.label(call.repo, label), 201)


@routes.on("GET", "{repo}/issues/{number#}/labels", *EITHER)
def list_issue_labels(call: Call) -> web.Response:
    return call.page(shapes.issue(_issue(call))["labels"], dict)


@routes.on("POST", "{repo}/issues/{number#}/labels", *EITHER)
def add_labels(call: Call) -> web.Response:
    issue = _issue(call)
    for name in _label_names(call.body):
        issue.add_label(name, call.token.actor)
    return reply(shapes.issue(issue)["labels"])


@routes.on("DELETE", "{repo}/issues/{number#}/labels/{name}", *EITHER)
def remove_label(call: Call) -> web.Response:
    issue, label = _issue(call), call.repo.find_label(call.args["name"])
    if label is None or label.name not in issue.labels:
        raise Refusal(404, "Label does not exist")
    issue.remove_label(label.name, call.token.actor)
    return reply(shapes.issue(issue)["labels"])


# Assignees


def _assign(call: Call, issue: Issue, logins: list[str]) -> None:
    for login in logins:
        user = call.github.accounts.get(login.lower())
        if user and issue.can_be_assigned(user):
            issue.assign(user, call.token.actor)


@routes.on("POST", "{repo}/issues/{number#}/assignees", *EITHER)
def add_assignees(call: Call) -> web.Response:
    issue = _issue(call)
    _assign(call, issue, list_of(call.body, "assignees", str))
    return reply(_full(issue), 201)


@routes.on("DELETE", "{repo}/issues/{number#}/assignees", *EITHER)
def remove_assignees(call: Call) -> web.Response:
    issue = _issue(call)
    for login in list_of(call.body, "assignees", str):
        if user := call.github.accounts.get(login.lower()):
            issue.unassign(user, call.token.actor)
    return reply(_full(issue))
