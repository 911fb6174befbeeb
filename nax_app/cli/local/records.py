"""Stores local runs in the state branch's format. Each file is replaced atomically."""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from nax_app.cli.errors import NOT_FOUND, CliError
from nax_app.core.spelling import closest
from nax_app.core.state import record
from nax_app.core.state.run import Run

_NO_KEY = b""  # whoever can change these files could read any key kept beside them
_LOCK_RETRY_SECONDS = 0.1


class Records:
    def __init__(self, root: Path) -> None:
        self.root = root

    def ids(self) -> list[str]:
        found = (self.root / record.RUNS_FOLDER).glob(f"*/{record.RUN_FILE}")
        return sorted({path.parent.name for path in found} | set(self._marked()))

    def unfinished(self) -> list[str]:
        return [run_id for run_id in self._marked() if not self._has_finished(run_id)]

    def require(self, run_id: str) -> None:
        ids = self.ids()
        if run_id not in ids:
            guess = f" Did you mean {near}?" if (near := closest(run_id, ids)) else ""
            raise CliError(f"There is no run {run_id} here.{guess} `nax-app status` lists the runs.", NOT_FOUND)

    def load(self, run_id: str) -> tuple[Run, dict[str, str]]:
        """Return the run, and its long texts by digest."""
        folder = self._folder(run_id)
        try:
            run_json = (folder / record.RUN_FILE).read_bytes()
            paths = [path for path in record.listed_files(run_json, 0, None) if (folder / path).is_file()]
            files = {path: (folder / path).read_bytes() for path in paths}
            run, texts = record.read(files | {record.RUN_FILE: run_json}, 0, None)
        except record.BadRecord as error:
            raise _damaged(run_id, str(error)) from None
        except FileNotFoundError:
            raise _damaged(run_id, f"{record.RUN_FILE} is missing") from None
        except (AttributeError, KeyError, TypeError, ValueError):  # A local record has no MAC, so it can hold anything.
            raise _damaged(run_id, f"{record.RUN_FILE} is not a record") from None
        if run.id != run_id:
            raise _damaged(run_id, f"it holds the run {run.id}")
        if not run.is_local:
            raise CliError(f"The run {run_id} belongs to a server. Answer it on its issue.")
        return run, texts

    def save(self, run: Run, texts: Mapping[str, str]) -> None:
        for path, content in record.write(run, texts, _NO_KEY).items():
            _write(self._folder(run.id) / path, content)
        self.mark(run)

    def mark(self, run: Run) -> None:
        marker = self.root / record.marker_of(run.id)
        if run.finished:
            marker.unlink(missing_ok=True)
        elif not marker.exists():
            _write(marker, b"")

    @contextmanager
    def locked(self, run_id: str) -> Iterator[None]:
        """Lock the run's folder with `flock`, which the kernel releases however the process ends."""
        _make_folder(self._folder(run_id))
        with _opened(self._folder(run_id)) as folder:
            if not _lock(folder, fcntl.LOCK_EX):
                time.sleep(_LOCK_RETRY_SECONDS)  # `is_in_use` holds it for an instant
                if not _lock(folder, fcntl.LOCK_EX):
                    raise CliError(f"Another nax-app process is working on the run {run_id}. Let it finish, or end it.")
            yield

    def is_in_use(self, run_id: str) -> bool:
        with _opened(self._folder(run_id)) as folder:
            return not _lock(folder, fcntl.LOCK_SH)

    def _folder(self, run_id: str) -> Path:
        return self.root / record.folder_of(run_id)

    def _marked(self) -> list[str]:
        return sorted(path.name for path in (self.root / record.ACTIVE_FOLDER).glob("[!.]*"))

    def _has_finished(self, run_id: str) -> bool:
        """A kill can come between a run's last save and the removal of its marker."""
        try:
            return self.load(run_id)[0].finished
        except CliError:
            return False


def _damaged(run_id: str, why: str) -> CliError:
    return CliError(
        f"The record in {record.folder_of(run_id)} cannot be used: {why}. "
        f"Put the file back as it was, or delete that folder and {record.marker_of(run_id)} to give the run up."
    )


def _lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _write(path: Path, content: bytes) -> None:
    _make_folder(path.parent)
    draft = path.with_name(f".{path.name}.new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    _sync(path.parent)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    with _opened(folder) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
