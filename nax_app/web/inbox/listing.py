"""Reads from the address of `/approvals` which steps the page lists."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from pydantic import BaseModel, Field, ValidationError

from nax_app.text.api_models import StepFilter
from nax_app.web.api.errors import invalid

PAGE_SIZE = 20


class Listing(BaseModel):
    tab: Literal["mine", "all", "answered"] = "mine"
    overdue: bool = False
    sort: Literal["newest", "oldest", "due"] = "newest"
    page: Annotated[int, Field(ge=1, le=10**6)] = 1

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "Listing":
        try:
            return cls.model_validate(dict(query))
        except ValidationError as error:
            raise invalid(error) from None

    @property
    def wanted(self) -> StepFilter:
        return StepFilter(
            status="ALL",
            actionable=self.tab == "mine",
            answered_by_me=self.tab == "answered",
            overdue=self.overdue,
            sort=self.sort,
            limit=PAGE_SIZE,
            offset=(self.page - 1) * PAGE_SIZE,
        )

    @property
    def count_to(self) -> int:
        return (self.page + 9) * PAGE_SIZE

    def url(self, **changes: Any) -> str:
        """Return the address with these changes. Changing anything but the page leads back to the first page."""
        query = urlencode(self.model_copy(update={"page": 1} | changes).model_dump(exclude_defaults=True)).lower()
        return f"/approvals?{query}" if query else "/approvals"
