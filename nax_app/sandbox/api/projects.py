"""The GraphQL operations on project boards. Each answers with the fields that a board's client would select."""

from typing import Any

from nax_app.sandbox.api.call import Call, GraphQLError, required
from nax_app.sandbox.model.projects import Project
from nax_app.sandbox.shapes.basics import node_id


def find(call: Call, variables: object) -> dict[str, Any]:
    owner, number = required(variables, "owner", str), required(variables, "number", int)
    if call.github.owner(owner).type != "Organization":
        raise GraphQLError("NOT_FOUND", f"Could not resolve to an Organization with the login of '{owner}'.")
    readable = _boards(call, "read")
    project = next((project for project in readable if (project.owner, project.number) == (owner, number)), None)
    if project is None:
        raise GraphQLError("NOT_FOUND", f"Could not resolve to a ProjectV2 with the number {number}.")
    options = [{"id": _option_id(project, name), "name": name} for name in project.statuses]
    status_field = {"id": node_id("PVTSSF", project.id), "options": options}
    return {"projectV2": {"id": node_id("PVT", project.id), "field": status_field}}


def add_item(call: Call, variables: object) -> dict[str, Any]:
    fields = required(variables, "input", dict)
    project, content_id = _board(call, fields), required(fields, "contentId", str)
    issues = (
        issue for repo in call.github.repos.values() if call.token.reaches(repo) for issue in repo.issues.values()
    )
    issue = _node(content_id, {node_id("I", issue.id): issue for issue in issues})
    status = project.items.setdefault(issue.id, None)
    return {"item": {"id": node_id("PVTI", issue.id), "fieldValueByName": {"name": status} if status else None}}


def set_value(call: Call, variables: object) -> dict[str, Any]:
    """Also clears it, when the input has no value."""
    fields = required(variables, "input", dict)
    project, item_id = _board(call, fields), required(fields, "itemId", str)
    _node(required(fields, "fieldId", str), {node_id("PVTSSF", project.id): project})
    issue_id = _node(item_id, {node_id("PVTI", issue_id): issue_id for issue_id in project.items})
    options = {_option_id(project, name): name for name in project.statuses}
    value = fields.get("value")
    project.items[issue_id] = _node(required(value, "singleSelectOptionId", str), options) if value else None
    return {"projectV2Item": {"id": item_id}}


def _boards(call: Call, level: str) -> list[Project]:
    if not call.token.may("organization_projects", level):
        raise GraphQLError("FORBIDDEN", "Resource not accessible by integration")
    installation = call.token.installation
    return [project for project in call.github.projects if installation and project.owner == installation.account.login]


def _board(call: Call, fields: object) -> Project:
    boards = {node_id("PVT", project.id): project for project in _boards(call, "write")}
    project: Project = _node(required(fields, "projectId", str), boards)
    return project


def _node(wanted: str, known: dict[str, Any]) -> Any:
    if wanted not in known:
        raise GraphQLError("NOT_FOUND", f"Could not resolve to a node with the global id of '{wanted}'")
    return known[wanted]


def _option_id(project: Project, name: str) -> str:
    return f"{project.id:04x}{project.statuses.index(name):04x}"
