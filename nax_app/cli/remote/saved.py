"""What `login` leaves on this machine: a session key for each server, and which server was last."""

import tempfile
from pathlib import Path

import platformdirs
from pydantic import ValidationError

from nax_app.cli.local.errors import FAILED
from nax_app.cli.remote.errors import RemoteError
from nax_app.core.model import Model


class Saved(Model):
    server: str | None = None
    sessions: dict[str, str] = {}


def path() -> Path:
    return platformdirs.user_config_path("nax-app", appauthor=False) / "sessions.json"


def load() -> Saved:
    try:
        return Saved.model_validate_json(path().read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):  # signing in again replaces a damaged file
        return Saved()
    except OSError as error:
        raise RemoteError(FAILED, "CONFIG_UNUSABLE", f"Cannot read {path()}: {error.strerror}.") from None


def remember(server: str, key: str) -> None:
    _write(Saved(server=server, sessions=load().sessions | {server: key}))


def forget(server: str) -> None:
    saved = load()
    saved.sessions.pop(server, None)
    _write(saved)


def _write(saved: Saved) -> None:
    try:
        path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A temporary file has mode 0600 from the start, and the rename leaves no half-written one.
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path().parent, delete=False) as file:
            file.write(saved.model_dump_json(indent=2))
        Path(file.name).replace(path())
    except OSError as error:
        raise RemoteError(FAILED, "CONFIG_UNUSABLE", f"Cannot write {path()}: {error.strerror}.") from None
