"""An environment: who guards a target, from which refs, and when, for every flow and gate that deploys to it."""

import re
from collections.abc import Collection
from datetime import date, datetime
from functools import cache
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field

from nax_app.core.flows.approval import Approval, OneLine
from nax_app.core.flows.names import REF_PATTERN, Id, LoginOrTeam, as_a_list
from nax_app.core.model import Spec, Value
from nax_app.core.spelling import closest, suggest

# GitHub ignores case in the names of environments too.
EnvironmentName = Annotated[Id, AfterValidator(str.lower)]

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")  # in the order of `date.weekday`
_FULL_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _day(typed: object) -> object:
    if isinstance(typed, str) and len(typed) >= 3:
        return next((day[:3] for day in _FULL_DAYS if day.startswith(typed.lower())), typed)
    return typed


def _time_of_day(typed: str) -> str:
    if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00", typed):
        raise ValueError(f'`{typed}` is not a time of day. Write it on the 24-hour clock, such as `"16:00"`.')
    return typed.zfill(5)


def _day_or_moment(typed: str) -> str:
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", typed) and date.fromisoformat(typed).year in range(2000, 3000):
            return typed
        if re.fullmatch(r"2\d{3}-\d\d-\d\d[T ]\d\d:\d\d(:00)?", typed):
            return datetime.fromisoformat(typed).isoformat(timespec="minutes")
    except ValueError:
        pass
    raise ValueError(f"`{typed}` is not a date. Write `2026-12-20` or `2026-12-20 18:00`, and any zone in `timeZone`.")


@cache
def _time_zones() -> dict[str, str]:
    # `localtime` is whatever each machine is set to, so replicas could disagree about it.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _time_zone(typed: str) -> str:
    zones = _time_zones()
    written = typed.lower().replace(" ", "_")
    if written in zones:
        return zones[written]
    by_city = (zones[name] for name in sorted(zones) if name.endswith(f"/{written}"))
    near = next(by_city, None) or closest(typed, zones.values())
    advice = f"Did you mean `{near}`?" if near else "Write its IANA name, such as `Europe/Berlin` or `UTC`."
    raise ValueError(f"`{typed}` is not a time zone. {advice}")


def _ref_pattern(typed: str) -> str:
    if not re.fullmatch(REF_PATTERN, typed.replace("*", "x")) or "${" in typed or typed.startswith("!"):
        raise ValueError(f"`{typed}` can match no branch or tag. The only wildcards are `*` and `**`.")
    return typed


Day = Annotated[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"], BeforeValidator(_day)]
TimeOfDay = Annotated[str, AfterValidator(_time_of_day)]  # always `HH:MM`, up to `24:00`
DayOrMoment = Annotated[str, AfterValidator(_day_or_moment)]  # always `YYYY-MM-DD` or `YYYY-MM-DDTHH:MM`
TimeZone = Annotated[str, AfterValidator(_time_zone)]
RefPattern = Annotated[str, AfterValidator(_ref_pattern)]


class Window(Spec):
    """It opens on each of `days`. If `to` is earlier than `from`, it closes on the day after."""

    days: Annotated[list[Day], Field(min_length=1), BeforeValidator(as_a_list)] = list(DAYS)  # type: ignore[arg-type]
    from_: TimeOfDay = Field("00:00", alias="from")
    to: TimeOfDay = "24:00"
    time_zone: TimeZone = "UTC"


class Freeze(Spec):
    """A date without a time means that whole day, in `to` as well."""

    from_: DayOrMoment = Field(alias="from")
    to: DayOrMoment
    reason: OneLine | None = None
    time_zone: TimeZone | None = None  # by default that of the window, or else UTC


class Environment(Spec):
    approval: Approval = Approval()  # a repository's defaults do not apply to it
    refs: Annotated[list[RefPattern], Field(min_length=1, max_length=50), BeforeValidator(as_a_list)] | None = None
    window: Window | None = None
    freezes: Annotated[list[Freeze], Field(max_length=100)] = []
    override: Annotated[list[LoginOrTeam], Field(max_length=100), BeforeValidator(as_a_list)] = []


class InForce(Value):
    """The rules of an environment that apply to a repository, and where they are written."""

    name: str
    rules: Environment
    repository: str  # the one whose settings file holds them
    commit: str
    is_shared: bool = False  # they come from the policy repository


def unknown(name: str, known: Collection[str]) -> str:
    advice = suggest(name, known) if known else "Define it under `environments` in `.github/nax.yml`."
    return f"There is no environment `{name}`. {advice}"
