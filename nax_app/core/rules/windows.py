"""When an environment is open: inside its window, and outside its freezes.

Times are written on a local clock. They are compared in UTC, because a local day can have 23 or 25 hours.
"""

from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

from nax_app.core.flows.environments import DAYS, Environment, Freeze, Window
from nax_app.core.state.visits import Hold, Period

_DAY = timedelta(days=1)


def why_closed(rules: Environment, now: datetime) -> Hold | None:
    """Return what keeps the environment closed, with the first moment at which nothing does."""
    return _closed(rules.window, _freezes(rules), now)


def freezes_in_the_way(rules: Environment, now: datetime) -> list[Period]:
    """Return the freezes that a job would have to wait for, which are those that an override skips."""
    hold = why_closed(rules, now)
    until = hold.until if hold and hold.until else now
    return [period for period, _ in _freezes(rules) if period.start < until and now < period.end]


def why_still_closed(rules: Environment, skipped: Collection[Period], now: datetime) -> Hold | None:
    """After an override, only a freeze that it did not skip holds the job. Its giver may not have known of that one."""
    return _closed(None, [(period, freeze) for period, freeze in _freezes(rules) if period not in skipped], now)


def _closed(window: Window | None, freezes: list[tuple[Period, Freeze]], now: datetime) -> Hold | None:
    until, first = now, None
    while True:
        if found := next(((period, freeze) for period, freeze in freezes if period.start <= until < period.end), None):
            until, first = found[0].end, first or found[1]
        elif window and (opens := _next_open(window, until)) > until:
            until = opens
        elif until == now:
            return None
        else:
            return Hold(kind="freeze" if first else "window", until=until, reason=first.reason if first else None)


def _next_open(window: Window, moment: datetime) -> datetime:
    return next(max(period.start, moment) for period in _openings(window, moment) if moment < period.end)


def _openings(window: Window, since: datetime) -> Iterator[Period]:
    zone = ZoneInfo(window.time_zone)
    for days in count(-1):  # yesterday's may last past midnight
        day = since.astimezone(zone).date() + days * _DAY
        if DAYS[day.weekday()] in window.days:
            start = _in_utc(_on(day, window.from_), zone)
            end = _in_utc(_on(day + _DAY if window.to <= window.from_ else day, window.to), zone)
            if start < end:  # the clocks may skip all of it
                yield Period(start=start, end=end)


def _freezes(rules: Environment) -> list[tuple[Period, Freeze]]:
    found = []
    for freeze in rules.freezes:
        zone = ZoneInfo(freeze.time_zone or (rules.window.time_zone if rules.window else "UTC"))
        start, end = datetime.fromisoformat(freeze.from_), datetime.fromisoformat(freeze.to)
        # If the clocks show its last minute twice, a freeze lasts until the second time.
        end = end.replace(fold=1) if "T" in freeze.to else end + _DAY
        found.append((Period(start=_in_utc(start, zone), end=_in_utc(end, zone)), freeze))
    return found


def _on(day: date, time_of_day: str) -> datetime:
    hours, minutes = map(int, time_of_day.split(":"))
    return datetime.combine(day, time()) + timedelta(hours=hours, minutes=minutes)


def _in_utc(local: datetime, zone: ZoneInfo) -> datetime:
    """A time that the clocks skip in spring means the moment at which they jump."""
    while (moment := local.replace(tzinfo=zone).astimezone(UTC)).astimezone(zone).replace(tzinfo=None) != local:
        local += timedelta(minutes=1)
    return moment
