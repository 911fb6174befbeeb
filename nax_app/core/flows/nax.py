"""Rewrites what only the nax CLI's flows say into this App's own keys, so that they load unchanged.

Whatever is not recognised stays where it is, to be refused with its line.
"""

from typing import Any

_HUMAN_REVIEW = "human-review"


def translate(flow: dict[str, Any]) -> None:
    _drop(flow, "options", "findings")
    _drop_blank_prose(flow)
    if isinstance(defaults := flow.get("defaults"), dict):
        _drop(defaults, "transport")
        _split_agents(defaults)
    if isinstance(steps := flow.get("steps"), list):
        for number, step in enumerate(steps, start=1):
            if isinstance(step, dict):
                _translate_step(step, number)


def _translate_step(step: dict[str, Any], number: int) -> None:
    step.setdefault("id", f"step-{number}")
    _drop(step, "autoArchive", "isArchivable")
    _drop_blank_prose(step)
    _split_agents(step)
    kind = step.get("type")
    if kind in ("issue", "comment", _HUMAN_REVIEW) and step.setdefault("action", kind) == kind:
        del step["type"]
    if step.get("action") == _HUMAN_REVIEW:
        _translate_review(step)


def _translate_review(step: dict[str, Any]) -> None:
    _drop(step, "agents")
    if step.get("submit") == _HUMAN_REVIEW:
        del step["submit"]
    review = step.get("review")
    # nax stores `timeout` and `defaultAction` without acting on them. Any other key may be meant as policy.
    if isinstance(review, dict) and review.keys() <= {"instructions", "timeout", "defaultAction"}:
        del step["review"]
        if review.get("instructions"):
            step.setdefault("instructions", review["instructions"])


def _drop(mapping: dict[str, Any], *keys: str) -> None:
    for key in keys:
        mapping.pop(key, None)


def _drop_blank_prose(mapping: dict[str, Any]) -> None:
    _drop(mapping, *(key for key in ("title", "description") if mapping.get(key) in (None, "")))


def _split_agents(mapping: dict[str, Any]) -> None:
    if isinstance(names := mapping.get("agents"), str):
        mapping["agents"] = [name.strip() for name in names.split(",") if name.strip()]
