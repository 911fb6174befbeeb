"""When a window opens and a freeze ends, on the clock of the people who wrote them."""

from datetime import datetime

import pytest

from nax_app.core.flows.environments import Environment
from nax_app.core.rules import windows

BERLIN = {"timeZone": "Europe/Berlin"}
OFFICE = {"days": ["mon", "tue", "wed", "thu"], "from": "09:00", "to": "16:00", **BERLIN}
NIGHT = {"days": ["sat"], "from": "22:00", "to": "04:00", **BERLIN}


def opens(now, window=None, *freezes):
    rules = Environment.model_validate({"window": window, "freezes": freezes})
    hold = windows.why_closed(rules, datetime.fromisoformat(f"{now}Z"))
    return hold and (hold.kind, f"{hold.until:%Y-%m-%d %H:%M}")


# Berlin's clocks go forward on 28 March 2027, and back on 31 October. The times in the table are in UTC.
@pytest.mark.parametrize(
    ("window", "now", "until"),
    [
        (OFFICE, "2027-01-04 07:59:59", "2027-01-04 08:00"),
        (OFFICE, "2027-01-04 08:00", None),
        (OFFICE, "2027-01-04 15:00", "2027-01-05 08:00"),
        (OFFICE, "2027-03-26 18:00", "2027-03-29 07:00"),
        (OFFICE, "2027-10-29 18:00", "2027-11-01 08:00"),
        (NIGHT, "2027-01-09 01:00", "2027-01-09 21:00"),
        (NIGHT, "2027-01-10 02:59", None),
        (NIGHT, "2027-01-10 03:00", "2027-01-16 21:00"),
        (NIGHT, "2027-03-28 02:00", "2027-04-03 20:00"),
        (NIGHT, "2027-10-31 02:59", None),
        ({"from": "02:30", "to": "05:00", **BERLIN}, "2027-03-28 00:00", "2027-03-28 01:00"),
        ({"from": "02:00", "to": "02:30", **BERLIN}, "2027-03-28 00:00", "2027-03-29 00:00"),
        ({"from": "02:30", "to": "05:00", **BERLIN}, "2027-10-31 01:10", None),
        ({"days": ["mon"], "timeZone": "Pacific/Auckland"}, "2027-01-03 10:00", "2027-01-03 11:00"),
        ({"days": ["mon"], "timeZone": "Pacific/Auckland"}, "2027-01-04 10:59", None),
    ],
)
def test_a_window_follows_the_local_clock(window, now, until):
    assert opens(now, window) == (until and ("window", until))


def test_a_freeze_includes_its_last_day_and_ends_in_the_next_window():
    holidays = {"from": "2026-12-20", "to": "2027-01-04"}
    assert opens("2026-12-19 23:59", None, holidays) is None
    assert opens("2026-12-20 00:00", None, holidays) == ("freeze", "2027-01-05 00:00")
    assert opens("2026-12-20 00:00", None, holidays | BERLIN) == ("freeze", "2027-01-04 23:00")
    assert opens("2026-12-18 12:00", OFFICE, holidays) == ("freeze", "2027-01-05 08:00")

    audit = {"from": "2027-01-05 08:00", "to": "2027-01-05 12:30"}
    assert opens("2026-12-21 12:00", OFFICE, audit, holidays) == ("freeze", "2027-01-05 11:30")
