import os
import pty
import socket
import subprocess
import sys

import aiohttp
import pytest

from nax_app.cli.demo.setup import demo_environment
from nax_app.web.services import Services

DEMO = [sys.executable, "-m", "nax_app", "demo"]
ENV = os.environ | {"COLUMNS": "200", "NO_COLOR": "1", "TERM": "dumb", "NAX_APP_ID": "a real App's, to be ignored"}


def test_with_no_terminal_the_demo_plays_its_story(tmp_path):
    played = subprocess.run(
        DEMO, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=ENV, cwd=tmp_path, check=True
    )

    told = [
        "Waiting for human",
        '"approvedBy": "mia"',
        "dispatch deploy.yml",
        "'Note': 'Keep it under ten lines'",
        "From issue to deploy: Release 2.0",
        ": in progress",
        "reviews #2",
        "The prompt says of README.md:3: Call it Installation",
        "The prompt says of README.md:5: Say that it needs Python",
        "push     #2",
        ": in progress",
        "approve-changes",
        "has let this job through",
        "deploy.yml: success",
        "check    nax / reviewed and deployed",
        ": success",
        "From issue to deploy is complete",
    ]
    rest = played.stdout
    for part in told:
        assert part in rest
        rest = rest.partition(part)[2]
    assert played.stderr == ""


def test_at_a_terminal_the_demo_takes_comments(tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\nhelp\napprove-changes\nnoor: /nax stop Not today\n\x04")

    played = subprocess.run(
        DEMO, stdin=terminal, capture_output=True, text=True, env=ENV, cwd=tmp_path, check=True, timeout=60
    )

    os.close(keyboard)
    os.close(terminal)
    assert "Stopped by @noor" in played.stdout
    assert "no pull request to review yet" in played.stdout
    assert played.stdout.count("does not answer an ordinary comment") == 1
    assert "/approvals" in played.stdout
    assert "dispatch" not in played.stdout


async def test_no_other_program_can_take_the_demos_port_while_its_server_starts(monkeypatch):
    open_services = Services.open

    async def after_another_program(services):
        with pytest.raises(OSError, match="in use"), socket.create_server(("127.0.0.1", services.settings.port)):
            pass
        await open_services(services)

    monkeypatch.setattr(Services, "open", after_another_program)
    async with (
        demo_environment() as demo,
        aiohttp.request("GET", f"{demo.server.services.settings.address}/healthz") as answer,
    ):
        assert answer.status == 200
