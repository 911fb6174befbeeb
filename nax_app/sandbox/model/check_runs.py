"""A check run that an App has put on a commit."""

from dataclasses import dataclass


@dataclass(eq=False)
class CheckRun:
    id: int
    app_id: int
    name: str
    head_sha: str
    status: str = "queued"
    conclusion: str | None = None
    external_id: str = ""
    details_url: str | None = None
    title: str | None = None
    summary: str | None = None
