"""Checks a workflow that the App dispatches for agents' actions that would refuse it, and for a `claim` left open."""

import re
from collections.abc import Iterator
from typing import Any

from nax_app.core.flows.documents import Document, Location
from nax_app.core.flows.workflows import jobs_of, mapping, steps_of

_CLAUDE, _CODEX = "anthropics/claude-code-action", "openai/codex-action"
# For each action, the inputs that can let a bot start it. The first is the one to recommend.
# Codex's `allow-bots` is not among them, because it admits only GitHub's own bots.
_INPUTS = {_CLAUDE: ["allowed_bots"], _CODEX: ["allow-bot-users", "allow-users"]}
_REPORTING_COMMAND = re.compile(r"nax[-_]app\S{0,100}\s+report\b")


def refusing_the_app(workflow: Document, app_login: str | None) -> Iterator[tuple[Location, str]]:
    """Without `app_login`, any name in the list may be the App's."""
    for name, job in jobs_of(workflow).items():
        for index, step in enumerate(steps_of(job)):
            action = str(step.get("uses")).partition("@")[0].lower()
            if action in _INPUTS and not _admits(action, mapping(step.get("with")), app_login):
                message = (
                    f"The App starts this workflow, and `{action}` refuses a bot that it has not been told of. "
                    f"Add `{app_login or '<your App>[bot]'}` to `{_INPUTS[action][0]}` under `with`."
                )
                yield ("jobs", name, "steps", index), message


def claims_without_a_report(workflow: Document) -> Iterator[tuple[Location, str]]:
    for name, job in jobs_of(workflow).items():
        steps = steps_of(job)
        for index, step in enumerate(steps):
            if {"claim", "server"} <= mapping(step.get("with")).keys() and not any(map(_reports, steps[index + 1 :])):
                message = "No `report` follows this `claim`, so the agent's work would be lost. Add one to this job."
                yield ("jobs", name, "steps", index), message


def _reports(step: dict[str, Any]) -> bool:
    return "report" in mapping(step.get("with")) or bool(_REPORTING_COMMAND.search(str(step.get("run"))))


def _admits(action: str, given: dict[str, Any], app_login: str | None) -> bool:
    for key in _INPUTS[action]:
        text = str(given.get(key) or "").strip().lower()
        names = {name.strip().removesuffix("[bot]") for name in text.split(",")} - {""}
        if "*" in text:
            return text == "*" and key != "allow-bot-users"  # which fails on a wildcard
        if "${{" in text:
            return True
        if app_login is None:
            if names and (key != "allow-users" or "[bot]" in text):
                return True
        elif app_login.lower().removesuffix("[bot]") in names:
            return True
    return False
