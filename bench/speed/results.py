"""One line of the benchmark's table."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median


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


def paired_ratio(measured: Iterable[float], baselines: Iterable[float]) -> float:
    """Compare each sample with the baseline that was taken next to it, when the machine was about as fast."""
    return median(one / baseline for one, baseline in zip(measured, baselines, strict=True))


def _shown(value: float, unit: str) -> str:
    return f"{value:.3g}{unit}"
