"""Rewrites what only the nax CLI's flows say into this App's own keys, so that they load unchanged.

Whatever is not recognised stays where it is, to be refused with its line.
"""

from collections.abc import Iterator
from typing import Any

from nax_app.core.flows.documents import Location

_HUMAN_REVIEW = "human-review"
_IDLE_IN_A_FLOW = ("options", "findings")
_IDLE_IN_DEFAULTS = ("transport",)
_IDLE_IN_A_STEP = ("autoArchive", "isArchivable")
_INSTEAD = {
    "timeout": "For a deadline, write `type: human` with `approval: {timeout: 7d}`.",
    "defaultAction": "To act on a deadline, write `type: human` with `approval: {timeout: 7d, onTimeout: stop}`.",
    "notify": "To tell people, name a channel under it.",
    "agents": "No agent runs at a human step.",
}


def idle_keys(flow: dict[str, Any]) -> Iterator[tuple[Location, str]]:
    """Warn of the keys that are accepted and do nothing. `flow` is as it was written, and is known to load."""
    blocks: list[tuple[Location, Any, tuple[str, ...]]] = [
        ((), flow, _IDLE_IN_A_FLOW),
        (("defaults",), flow.get("defaults") or {}, _IDLE_IN_DEFAULTS),
    ]
    for index, step in enumerate(flow["steps"]):
        is_review = _HUMAN_REVIEW in (step.get("type"), step.get("action"))
        blocks.append((("steps", index), step, (*_IDLE_IN_A_STEP, *(("agents",) if is_review else ()))))
        blocks.append((("steps", index, "review"), step.get("review") or {}, ("timeout", "defaultAction")))
    for at, block, keys in blocks:
        idle: list[Location] = [(key,) for key in keys if key in block]
        if isinstance(block.get("notify"), str):
            idle.append(("notify",))
        for index, entry in enumerate(block.get("agents") or ()):
            if isinstance(entry, dict) and "label" in entry:
                idle.append(("agents", index, "label"))
        for place in idle:
            advice = _INSTEAD.get(str(place[-1]), "Remove it, unless the nax CLI runs this flow too.")
            yield (*at, *place), f"`{place[-1]}` is for the nax CLI, and does nothing here. {advice}"


def translate(flow: dict[str, Any]) -> None:
    _drop(flow, *_IDLE_IN_A_FLOW)
    _drop_blank_prose(flow)
    if isinstance(defaults := flow.get("defaults"), dict):
        _drop(defaults, *_IDLE_IN_DEFAULTS)
        _split_agents(defaults)
    if isinstance(steps := flow.get("steps"), list):
        for number, step in enumerate(steps, start=1):
            if isinstance(step, dict):
                _translate_step(step, number)


def _translate_step(step: dict[str, Any], number: int) -> None:
    step.setdefault("id", f"step-{number}")
    _drop(step, *_IDLE_IN_A_STEP)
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
