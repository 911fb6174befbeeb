"""The record's format: a run as files, on the state branch or in a working directory."""

import hmac
import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from nax_app.core.state import patches
from nax_app.core.state.results import attached_by, result_path
from nax_app.core.state.run import Entry, Run, load, why_unreadable
from nax_app.core.state.values import Text, digest_of
from nax_app.core.state.visits import Artifact, Ask

RUNS_FOLDER = ".nax/workflows"
ACTIVE_FOLDER = ".nax/active"
KEYS_FOLDER = ".nax/keys"
RUN_FILE = "run.json"
EVENTS_FILE = "events.jsonl"


class BadRecord(Exception):
    """The files are not a record that this App wrote for this repository."""


def folder_of(run_id: str) -> str:
    return f"{RUNS_FOLDER}/{run_id}"


def run_file_of(run_id: str) -> str:
    return f"{folder_of(run_id)}/{RUN_FILE}"


def marker_of(run_id: str) -> str:
    return f"{ACTIVE_FOLDER}/{run_id}"


def key_marker_of(run: Run) -> str:
    """The name holds the key's digest and the run's age, so that one listing shows the order of each key's runs."""
    key = digest_of(run.full_key.encode())[-16:]
    return f"{KEYS_FOLDER}/{key}.{run.origin.source_run_id or 0}.{run.id}"


def environment_marker_of(run: Run, environment: str, started_at: datetime) -> str:
    """It is listed with those of the keys, because a restore needs the newer runs of an environment just as much."""
    key = digest_of(f"environment {environment}".encode())[-16:]
    return f"{KEYS_FOLDER}/{key}.{int(started_at.timestamp() * 1_000_000)}.{run.id}"


def was_active(run: Run) -> bool:
    """Return whether the run's last commit left its marker on the state branch."""
    endings = ("completed", "stopped", "cancelled")
    return run.recorded > 0 and not any(entry.what in endings for entry in run.log[: run.recorded])


def artifact_path(ask: Ask) -> str:
    return f"{ask.folder}/human.json"


def long_texts(run: Run, since: int = 0) -> dict[str, Text]:
    """Return the results and attachments that came with `run.log[since:]`, by path in the run's folder."""
    ended = {entry.visit for entry in run.log[since:] if entry.what == "job-ended"}
    attached = {f"attachments/{name}": text for name, text in run.origin.attachments.items() if not since}
    reported = {entry.visit for entry in run.log[since:] if entry.what == "reported"}
    attached |= {shown.path: shown.text for job in run.jobs if job.number in reported for shown in attached_by(job)}
    attached |= {path: text for job in run.jobs if job.number in ended for path, text in job.failure_texts.items()}
    changes = (shown for job in run.jobs if job.number in ended for shown in patches.kept_by(run, job).values())
    attached |= {shown.path: shown.text for shown in changes}
    return attached | {
        result_path(job, agent): text for job in run.jobs if job.number in ended for agent, text in job.results.items()
    }


def write(run: Run, texts: Mapping[str, str], key: bytes) -> dict[str, bytes]:
    """The files that the record still lacks, by path in the run's folder. `texts` is keyed by digest.

    `run.json` comes last, so that a writer who goes in order never leaves it naming a missing file.
    """
    events = _lines(run.log)
    artifacts = {artifact_path(ask): _artifact_file(ask.artifact) for ask in run.asks if ask.artifact}
    digests = {path: digest_of(content) for path, content in {EVENTS_FILE: events, **artifacts}.items()}
    digests |= {path: text.digest for path, text in long_texts(run).items()}
    state = run.model_dump(mode="json", exclude={"log", "recorded", "recorded_at", "commits"}, exclude_none=True)
    content = {
        "schemaVersion": run.schema_version,
        "status": run.status.value,
        "entries": len(run.log),
        **state,
        "files": digests,
    }

    decided = {entry.visit for entry in run.log[run.recorded :] if entry.what == "decided"}
    return {
        **{artifact_path(ask): artifacts[artifact_path(ask)] for ask in run.asks if ask.number in decided},
        **{path: texts[text.digest].encode() for path, text in long_texts(run, run.recorded).items()},
        EVENTS_FILE: events,
        RUN_FILE: to_json(content | {"mac": _mac(content, run.origin.repo_id, key)}, indent=2) + b"\n",
    }


def is_authentic(run_json: bytes, repo_id: int, key: bytes) -> bool:
    try:
        return bool(_verified(run_json, repo_id, key))
    except BadRecord:
        return False


def is_ahead_of(run: Run, run_json: bytes, key: bytes) -> bool:
    """Whether this is the App's own record of `run`, with history that `run` lacks."""
    if not is_authentic(run_json, run.origin.repo_id, key):
        return False
    content = json.loads(run_json)
    if why_unreadable(content):  # a newer release wrote it, so this one must never write over it
        return True
    shared_history = digest_of(_lines(run.log[: content["entries"]])) == content["files"][EVENTS_FILE]
    return content["id"] == run.id and content["entries"] > run.recorded and not shared_history


def entries_in(run_json: bytes | None) -> int:
    """Return how many log entries a record claims to have, without verifying it."""
    try:
        return int(_verified(run_json or b"", 0, None)["entries"])
    except (BadRecord, KeyError, TypeError, ValueError):
        return 0


def listed_files(run_json: bytes, repo_id: int, key: bytes | None) -> dict[str, str]:
    """Return the record's other files with their digests. A local run has no key to verify them with."""
    files: dict[str, str] = _readable(run_json, repo_id, key)["files"]
    return files


def read(files: Mapping[str, bytes], repo_id: int, key: bytes | None) -> tuple[Run, dict[str, str]]:
    """Return the run in `files`, and its long texts by digest."""
    content = _readable(files[RUN_FILE], repo_id, key)
    # A local run that was killed while saving may have more events than its `run.json` knows.
    lines = files.get(EVENTS_FILE, b"").splitlines(keepends=True)[: content["entries"]]
    for path, digest in content["files"].items():
        found = b"".join(lines) if path == EVENTS_FILE and key is None else files.get(path)
        if found is None or digest_of(found) != digest:
            raise BadRecord(f"{path} is missing or was changed")
    try:
        run = load({**content, "log": [json.loads(line) for line in lines], "recorded": len(lines)})
    except ValidationError as error:
        raise BadRecord(f"{RUN_FILE} is not a run ({error.error_count()} errors)") from None
    return run, {text.digest: files[path].decode() for path, text in long_texts(run).items()}


def _readable(run_json: bytes, repo_id: int, key: bytes | None) -> dict[str, Any]:
    content = _verified(run_json, repo_id, key)
    if why := why_unreadable(content):
        raise BadRecord(why)
    return content


def _verified(run_json: bytes, repo_id: int, key: bytes | None) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(run_json)
        mac = str(content.pop("mac"))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadRecord(f"{RUN_FILE} is not a record") from None
    if key is not None and not hmac.compare_digest(ascii(mac), ascii(_mac(content, repo_id, key))):
        raise BadRecord("its MAC does not hold: it was changed, is from another repository, or has another key")
    return content


def _mac(content: dict[str, Any], repo_id: int, key: bytes) -> str:
    canonical = json.dumps(["record", repo_id, content], sort_keys=True, separators=(",", ":"))
    return hmac.new(key, canonical.encode(), "sha256").hexdigest()


def _artifact_file(artifact: Artifact) -> bytes:
    """Its digest must never change. pydantic writes the same bytes as `json` and is far faster, except for floats."""
    given = [artifact.values, *(response.value for response in artifact.responses)]
    values = (value for one in given for value in (one.values() if isinstance(one, dict) else [one]))
    if any(isinstance(value, float) for value in values):
        return (json.dumps(artifact.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n").encode()
    return (artifact.model_dump_json(indent=2) + "\n").encode()


def _lines(log: list[Entry]) -> bytes:
    return "".join(entry.model_dump_json(exclude_none=True) + "\n" for entry in log).encode()
