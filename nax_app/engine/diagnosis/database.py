"""Whether the server could use its database."""

from nax_app.core.health import Finding
from nax_app.store.migrations.standing import Standing, standing
from nax_app.store.opening import open_database

_AREA = "Database"
_FINDINGS: dict[Standing, Finding] = {
    "current": Finding("ok", _AREA, "It opens, and has this version's tables."),
    "empty": Finding(
        "warning",
        _AREA,
        "It is empty, so no server has run with these settings.",
        "Start `nax-app serve`. If it runs already, use its NAX_DATA_DIR and NAX_DATABASE_URL here.",
    ),
    "older": Finding("warning", _AREA, "An older nax-app wrote it.", "Restart `nax-app serve`, which upgrades it."),
    "newer": Finding("problem", _AREA, "A newer nax-app wrote it.", "Upgrade nax-app."),
}


async def examine(address: str) -> Finding:
    try:
        db = open_database(address)
        try:
            return _FINDINGS[await db.read(standing)]
        finally:
            await db.close()
    except Exception as error:  # while connecting, each driver raises errors of its own
        cause = str(getattr(error, "orig", error)) or type(error).__name__
        return Finding("problem", _AREA, f"It cannot be opened: {cause}.", "Check NAX_DATABASE_URL and NAX_DATA_DIR.")
