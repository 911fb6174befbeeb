"""Which requests go wrong, and what happens around them."""

import inspect
import random
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto

from nax_app.sandbox.model.apps import Installation
from nax_app.sandbox.traffic import Request


class Fault(Enum):
    """BEFORE and AFTER say whether the request took effect. A limit never lets it."""

    ERROR_BEFORE = auto()
    ERROR_AFTER = auto()
    DROP_BEFORE = auto()
    DROP_AFTER = auto()
    HANG_BEFORE = auto()
    HANG_AFTER = auto()
    PRIMARY_LIMIT = auto()
    PRIMARY_LIMIT_429 = auto()
    SECONDARY_LIMIT = auto()
    SECONDARY_LIMIT_429 = auto()
    SPAMMED = auto()
    """A 422 for a valid request, whose `errors` is a sentence and not a list."""

    @property
    def takes_effect(self) -> bool:
        return self in (Fault.ERROR_AFTER, Fault.DROP_AFTER, Fault.HANG_AFTER)


QUICK_FAULTS = (Fault.ERROR_BEFORE, Fault.ERROR_AFTER, Fault.DROP_BEFORE, Fault.DROP_AFTER)


@dataclass(frozen=True)
class Match:
    """A method (`*` for any) and a pattern that is searched for in the path."""

    method: str
    pattern: str
    installation: Installation | int | None = None

    def covers(self, request: Request) -> bool:
        wanted = self.installation.id if isinstance(self.installation, Installation) else self.installation
        return (
            self.method.upper() in ("*", request.method)
            and wanted in (None, request.installation_id)
            and re.search(self.pattern, request.path) is not None
        )


@dataclass(eq=False)
class _Rule:
    match: Match
    fault: Fault
    times: int | None


class Faults:
    def __init__(self) -> None:
        self._rules: list[_Rule] = []
        self._rate = 0.0
        self._dice = random.Random(0)
        self._random_faults: tuple[Fault, ...] = ()

    def add(self, match: Match, fault: Fault, times: int | None) -> None:
        if times is None or times > 0:
            self._rules.append(_Rule(match, fault, times))

    def randomize(self, rate: float, seed: int, faults: Iterable[Fault]) -> None:
        self._rate, self._dice, self._random_faults = rate, random.Random(seed), tuple(faults)

    def clear(self) -> None:
        self._rules.clear()
        self._rate = 0.0

    def draw(self, request: Request) -> Fault | None:
        for rule in self._rules:
            if rule.match.covers(request):
                if rule.times == 1:
                    self._rules.remove(rule)
                elif rule.times is not None:
                    rule.times -= 1
                return rule.fault
        if request.is_api and self._rate and self._dice.random() < self._rate:
            return self._dice.choice(self._random_faults)
        return None


class Hooks:
    """Callbacks that each run once, at the first request that they match."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Match, Callable[[], object]]] = []

    def add(self, match: Match, callback: Callable[[], object]) -> None:
        self._waiting.append((match, callback))

    async def run(self, request: Request) -> None:
        # All are taken before any runs, so that a concurrent request cannot run one again.
        due = [hook for hook in self._waiting if hook[0].covers(request)]
        for hook in due:
            self._waiting.remove(hook)
        for _, callback in due:
            if inspect.isawaitable(result := callback()):
                await result
