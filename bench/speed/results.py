"""One line of the benchmark's table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    measure: str
    found: str
    target: str = ""
    met: bool | None = None  # None where there is no target
    beside: str = ""


def at_most(measure: str, value: float, limit: float, unit: str = "", beside: str = "") -> Result:
    return Result(measure, _shown(value, unit), f"≤ {limit:g}{unit}", value <= limit, beside)


def at_least(measure: str, value: float, limit: float, unit: str = "", beside: str = "") -> Result:
    return Result(measure, _shown(value, unit), f"≥ {limit:g}{unit}", value >= limit, beside)


def _shown(value: float, unit: str) -> str:
    return f"{value:.3g}{unit}"
