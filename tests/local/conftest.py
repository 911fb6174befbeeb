import os

import pytest
from local_project import LocalProject

from nax_app.cli.local import commands


@pytest.fixture
def project(tmp_path, monkeypatch):
    # Stand-ins for both notifiers, so that no test reaches a real desktop.
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("notify-send", "osascript"):
        (programs / name).write_text("#!/bin/sh\nprintf '%s\\n' \"$@\" >> notified\n")
        (programs / name).chmod(0o755)
    (tmp_path / "gitconfig").write_text("[user]\nname = Mia Chen\n")
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.chdir(tmp_path)
    return LocalProject(tmp_path)


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(commands, "at_a_terminal", lambda: True)
