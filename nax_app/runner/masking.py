"""Takes the secrets of the job's environment out of what an agent wrote, before it is committed or shown.

Actions masks only its own log, and does not tell a job which of its variables are secrets. So they are known by name.
"""

from __future__ import annotations

import base64
import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote, unquote

from nax_app.runner import actions
from nax_app.runner.plain_text import one_line
from nax_app.runner.protocol import TurnOutcome

MASK = "***"
_SHORTEST = 8  # masking a value such as `true` or `test` would spoil ordinary text
_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|WEBHOOK)S?(?:_|\d|$)"
    r"|(?:^|_)(?:KEYS?|PAT|PASS|AUTH|DSN)(?:_|\d|$)|_PWD$|CONNECTION_STRING"
)
_HARMLESS_NAME = re.compile(r"^GIT_CONFIG_KEY_|^GITHUB_SECRET_SOURCE$|_(?:FILE|PATH|DIR|NAME|USER|USERNAME|TYPE)$")
_PASSWORD_IN_A_URL = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_LINE_OF_A_KEY = re.compile(r"[A-Za-z0-9+/=_-]{32,}")


def secrets_in(environment: Mapping[str, str]) -> list[str]:
    """Return each secret in each of its usual encodings, the longest first, as one may hold another."""
    forms = {form for value in _values(environment) if len(value) >= _SHORTEST for form in _forms(value)}
    return sorted(forms, key=lambda form: (-len(form), form))


def masked(turn: TurnOutcome) -> TurnOutcome:
    """Mask the texts that the agent wrote. Replacing text would break a patch, so `mask_staged` sees to that."""
    written = {key: value for key, value in turn.items() if key in ("result", "outputs", "ask", "error")}
    return cast(TurnOutcome, {**turn, **_masked(written, secrets_in(os.environ))})


def mask_staged(folder: Path, env: Mapping[str, str], base: str, commit: str) -> None:
    """Mask the files that git's index has changed since `base`. The working tree stays as it is.

    A value that `commit` holds is left alone, because it is no secret and the code may depend on it.
    """

    def git(*arguments: str, given: bytes = b"") -> bytes:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env={**os.environ, **env}, input=given, capture_output=True, check=False
        )
        if done.returncode > (1 if arguments[0] == "grep" else 0) or done.returncode < 0:  # grep's 1 is no match
            raise OSError(f"Secrets could not be masked, because `git {arguments[0]}` failed.")
        return done.stdout

    def names(*arguments: str, given: bytes = b"") -> set[str]:
        return {os.fsdecode(name) for name in git(*arguments, given=given).split(b"\0") if name}

    def candidates(where: str, values: list[bytes]) -> set[str]:
        lines = b"\n".join(max(value.splitlines(), key=len) for value in values)  # grep matches single lines
        return names("grep", "--no-color", "-l", "-z", "-F", "-f", "-", where, "--", given=lines)

    @cache
    def is_committed(secret: bytes) -> bool:
        return any(secret in git("cat-file", "blob", name) for name in candidates(commit, [secret]))

    secrets = [os.fsencode(secret) for secret in secrets_in(os.environ)]
    changed = names("diff-index", "--cached", "--name-only", "-z", base, "--") if secrets else set()
    for path in sorted(changed and changed & candidates("--cached", secrets)):
        mode, blob = os.fsdecode(git("ls-files", "--stage", "--", f":(literal){path}")).split()[:2]
        content = written = git("cat-file", "blob", blob)
        for secret in secrets:
            if secret in content and not is_committed(secret):
                content = content.replace(secret, MASK.encode())
        if content != written:
            blob = git("hash-object", "-w", "--stdin", given=content).decode().strip()
            git("update-index", "--cacheinfo", mode, blob, path)
            actions.log(f"Masked a secret in {one_line(ascii(path)[1:-1]).replace('##[', '## [')}.")


def _masked(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, MASK)
    return value


def _values(environment: Mapping[str, str]) -> Iterator[str]:
    listed = environment.get("NAX_MASK", "").upper().replace(",", " ").split()
    for name, written in environment.items():
        value = written.strip()
        for password in _PASSWORD_IN_A_URL.findall(value):
            yield from (password, unquote(password))
        if name.upper() in listed or _looks_secret(name.upper().replace("-", "_"), value):
            yield value
            if "\n" in value or value.startswith("{"):  # a key is often printed indented, or a line at a time
                yield from _LINE_OF_A_KEY.findall(value.replace("\\n", "\n"))


def _looks_secret(name: str, value: str) -> bool:
    names_a_file = os.path.isabs(value) and os.path.exists(value)
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name) and not names_a_file


def _forms(value: str) -> set[str]:
    raw = os.fsencode(value)
    # `echo` adds a line break, and git sends a token with this user name.
    encoded = (base64.b64encode(each).decode().rstrip("=") for each in (raw, raw + b"\n", b"x-access-token:" + raw))
    return {value, json.dumps(value)[1:-1], quote(raw, safe=""), *encoded}
