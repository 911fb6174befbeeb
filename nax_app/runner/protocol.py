"""The JSON that a job reads and sends. `core/job_protocol.py` is the server's side, and a test compares the two."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

RESULT_BYTES = 5 * 1024 * 1024
QUESTION_CHARACTERS = 20_000
OUTPUT_KEY = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"


class Turn(TypedDict):
    agent: str
    command: str
    prompt: str
    model: str | None
    effort: str | None
    session: str | None


class _AddedToWork(TypedDict, total=False):
    patch: str | None
    separateTrees: bool


class Work(_AddedToWork):
    runId: str
    stepId: str
    issue: int
    sha: str
    timeLimitSeconds: float
    turns: list[Turn]
    publishTo: str | None
    commitMessage: str


class _AddedToClaimed(TypedDict, total=False):
    approved: bool | None  # an older server does not say
    environment: str | None


class Claimed(_AddedToClaimed):
    runId: str
    sha: str
    sourceRunId: int | None
    inputs: dict[str, str]
    answer: dict[str, Any] | None  # a human.json
    work: Work | None


class AskFile(TypedDict):
    question: str
    options: list[str] | None
    session: str | None


class TurnOutcome(TypedDict, total=False):
    agent: str
    status: Literal["succeeded", "failed", "needs_human"]
    result: str
    outputs: dict[str, str]
    ask: AskFile
    error: str
    patch: str


class _AddedToJobReport(TypedDict, total=False):
    error: str


class JobReport(_AddedToJobReport):
    turns: list[TurnOutcome]
    pushed: str | None


class Reported(TypedDict):
    outputs: list[str]
    attachments: list[str]


class Receipt(TypedDict):
    stepFailed: bool
    summary: str


class GateAnswer(TypedDict):
    runId: str
    url: str
    message: str
    summary: str
    passed: Claimed | None
    askAgainIn: float | None


class Started(Receipt):
    runId: str
    issue: int
    url: str
