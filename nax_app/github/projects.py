"""An organization's project boards, which only GraphQL reaches."""

from dataclasses import dataclass
from typing import Any, Self

from nax_app.github.errors import Rejected
from nax_app.github.repo import RepoClient

PERMISSION = "organization_projects"

_BOARD = """query($owner: String!, $number: Int!) { organization(login: $owner) { projectV2(number: $number) {
  id field(name: "Status") { ... on ProjectV2SingleSelectField { id options { id name } } } } } }"""
_ADD = """mutation($input: AddProjectV2ItemByIdInput!) { addProjectV2ItemById(input: $input) { item {
  id fieldValueByName(name: "Status") { ... on ProjectV2ItemFieldSingleSelectValue { name } } } } }"""
_SET = """mutation($input: UpdateProjectV2ItemFieldValueInput!) {
  updateProjectV2ItemFieldValue(input: $input) { projectV2Item { id } } }"""
_CLEAR = """mutation($input: ClearProjectV2ItemFieldValueInput!) {
  clearProjectV2ItemFieldValue(input: $input) { projectV2Item { id } } }"""


async def may_write(api: RepoClient) -> bool:
    return (await api.installation.token(api.id)).permissions.get(PERMISSION) in ("write", "admin")


@dataclass(frozen=True)
class Board:
    api: RepoClient
    id: str
    field_id: str
    statuses: dict[str, str]  # option ids by name

    @classmethod
    async def open(cls, api: RepoClient, number: int) -> Self:
        found = await api.graphql(_BOARD, lambda name: {"owner": name.partition("/")[0], "number": number})
        project = found["organization"]["projectV2"]
        if not (project.get("field") or {}).get("options"):
            raise Rejected(422, f"Project {number} has no single-select field named Status")
        statuses = {option["name"]: option["id"] for option in project["field"]["options"]}
        return cls(api, project["id"], project["field"]["id"], statuses)

    async def add(self, issue: int) -> tuple[str, str | None]:
        """Add the issue to the board, and return its item and status. If it is already there, return that item."""
        # A pull request's issue has the pull request's node id.
        content_id = (await self.api.get("/issues/{number}", number=issue))["node_id"]
        item = (await self._mutate(_ADD, contentId=content_id))["addProjectV2ItemById"]["item"]
        return item["id"], (item["fieldValueByName"] or {}).get("name")

    async def set_status(self, item_id: str, status: str | None) -> None:
        if status is None:
            await self._mutate(_CLEAR, itemId=item_id, fieldId=self.field_id)
        else:
            value = {"singleSelectOptionId": self.statuses[status]}
            await self._mutate(_SET, itemId=item_id, fieldId=self.field_id, value=value)

    async def _mutate(self, mutation: str, **fields: Any) -> Any:
        return await self.api.graphql(mutation, lambda _: {"input": {"projectId": self.id, **fields}})
