"""An organization's project boards, each with its Status field."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Project:
    id: int
    owner: str
    number: int
    statuses: list[str]
    items: dict[int, str | None] = field(default_factory=dict)
    """Each item's status, by the id of its issue."""
