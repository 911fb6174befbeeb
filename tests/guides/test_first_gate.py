"""A newcomer follows "Getting started" and "Gate a deploy" at a terminal, with no GitHub account."""

import os
import pty
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from guides.pages import ROOT, files_of

START = (ROOT / "docs" / "getting-started.md").read_text("utf-8")
GATE_STEP, TWO_APPROVERS = re.findall(r"```yaml\n(.*?)```", START, re.DOTALL)
ENV = os.environ | {"COLUMNS": "200", "NO_COLOR": "1", "TERM": "dumb"}


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("repo"))


def nax_app(arguments, typed=(), status=0):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, "".join(f"{line}\n" for line in typed).encode() + b"\x04")
    command = [sys.executable, "-m", "nax_app", *arguments.split()]
    ended = subprocess.run(command, stdin=terminal, capture_output=True, text=True, env=ENV, timeout=120)
    os.close(keyboard)
    os.close(terminal)
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


def save(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_getting_started_leads_to_an_approved_job():
    init, validate, demo = re.findall(r"^nax-app ([^,\n]+)$", START, re.MULTILINE)
    nax_app(init)
    workflow = Path(".github/workflows/gate.yml")
    step = textwrap.indent(GATE_STEP, " " * 6)
    assert step in workflow.read_text()
    assert "no errors, no warnings" in nax_app(validate)

    typed = re.findall(r"Type `(.*?)`", START)
    refused, approved = nax_app(demo, ["", *typed]).split("noor     /nax approve")
    assert ("Waiting for approval" in refused, "write access" in refused.partition("rita  ")[2]) == (True, True)
    assert ("gate.yml: success" in refused, "gate.yml: success" in approved) == (False, True)

    workflow.write_text(workflow.read_text().replace(step, step + textwrap.indent(TWO_APPROVERS, " " * 10)))
    one, both = nax_app(demo, ["", "", ""]).split("mia      /nax approve")
    assert ("gate.yml: success" in one, "gate.yml: success" in both) == (False, True)


def test_the_demo_plays_the_deploy_guide_and_gates_with_other_rules():
    files = files_of("gate-a-deploy.md")
    save(files)
    assert "no errors, no warnings" in nax_app("validate")
    [release] = files.values()

    def with_rules(*lines):
        return release.replace("approvers: mia, noor", "\n          ".join(lines))

    save(
        {
            ".github/nax.yml": "environments: {live: {approval: {approvers: [octocat]}}}",
            ".github/nax-flows/rules/flow.yml": "steps: [{id: ok, type: human, approval: {approvers: [sam]}}]",
            ".github/workflows/team.yml": with_rules("approvers: corp/ops", "count: 2", "fail: false"),
            ".github/workflows/flow.yml": with_rules("flow: rules"),
            ".github/workflows/live.yml": with_rules("environment: live", "attach: out/plan.txt"),
            ".github/workflows/wrong.yml": with_rules("approvers: mia", "count: 2"),
        }
    )

    said = nax_app("demo --repo . --once", status=1)

    assert dict(re.findall(r"^result +(\w+).yml/deploy: (.*)", said, re.MULTILINE)) == {
        **dict.fromkeys(("release", "team", "flow", "live"), "completed"),
        "wrong": "not started",
    }
