"""Reads from the address of `/approvals` or `/runs` what the page lists."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args
from urllib.parse import urlencode

from pydantic import ConfigDict, Field, ValidationError

from nax_app.text.api_models import RunFilter, RunStatus, Search, StatusToFind, StepFilter
from nax_app.text.markdown import listed
from nax_app.web.api.errors import ApiError

PAGE_SIZE = 20
_FILTERS = {*Search.model_fields, "status"}
_EXPECTED = {
    "status": listed([status.lower() for status in get_args(RunStatus)], "or"),
    "overdue": "true or false",
    "page": "a whole number from 1 to a million",
}


class _Listing(Search):
    model_config = ConfigDict(extra="ignore")
    path: ClassVar[str]

    status: StatusToFind = None
    page: Annotated[int, Field(ge=1, le=10**6)] = 1

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        given = dict(query)
        # The form lets a person pick the days in either order, and an error page would lose the other filters.
        if given.get("until") and given.get("since", "") > given["until"]:
            given["since"], given["until"] = given["until"], given["since"]
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            names = dict.fromkeys(str(problem["loc"][0]) for problem in error.errors())
            problems = {name: cls._what_is_expected(name) for name in names}
            message = " ".join([*dict.fromkeys(problems.values()), "Correct the address, or leave that part out."])
            raise ApiError(400, "INVALID_VALUE", message, problems) from None

    @classmethod
    def _what_is_expected(cls, name: str) -> str:
        if name in ("since", "until"):  # they may have been swapped, so the message names both
            return "`since` and `until` in the address must be dates such as 2026-01-31."
        expected = _EXPECTED.get(name, "at most 200 characters long")
        if name in ("tab", "sort"):
            expected = listed(list(get_args(cls.model_fields[name].annotation)), "or")
        return f"`{name}` in the address must be {expected}."

    @property
    def filters(self) -> dict[str, str]:
        return {name: value for name, value in self._query().items() if name in _FILTERS}

    @property
    def view(self) -> dict[str, str]:
        """Return the tab and the order, which stay when the filters change."""
        return {name: value for name, value in self._query().items() if name not in {*_FILTERS, "page"}}

    @property
    def unfiltered_url(self) -> str:
        return self.url(**dict.fromkeys(_FILTERS))

    def url(self, **changes: Any) -> str:
        """Return the address with these changes. Changing anything but the page leads back to the first page."""
        query = urlencode(self.model_copy(update={"page": 1} | changes)._query())
        return f"{self.path}?{query}" if query else self.path

    def _query(self) -> dict[str, str]:
        given = self.model_dump(exclude_defaults=True)
        names = sorted(given, key=lambda name: (name == "page", name in _FILTERS))  # as the filters' form sends them
        return {name: "true" if given[name] is True else str(given[name]) for name in names}

    def _search_and_page(self) -> dict[str, Any]:
        search = self.model_dump(include=set(Search.model_fields))
        return search | {"limit": PAGE_SIZE, "offset": (self.page - 1) * PAGE_SIZE}


class Listing(_Listing):
    path = "/approvals"

    tab: Literal["mine", "all", "answered"] = "mine"
    overdue: bool = False
    sort: Literal["newest", "oldest", "due"] = "newest"

    @property
    def wanted(self) -> StepFilter:
        return StepFilter(
            status="ALL",
            run_status=self.status,
            actionable=self.tab == "mine",
            answered_by_me=self.tab == "answered",
            overdue=self.overdue,
            sort=self.sort,
            **self._search_and_page(),
        )

    @property
    def count_to(self) -> int:
        return (self.page + 9) * PAGE_SIZE


class RunListing(_Listing):
    path = "/runs"

    sort: Literal["newest", "oldest"] = "newest"

    @property
    def wanted(self) -> RunFilter:
        return RunFilter(status=self.status, sort=self.sort, **self._search_and_page())
