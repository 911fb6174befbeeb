"""How the action's inputs become a command line. Its script runs in bash, with a stand-in for nax-app."""

import os
import subprocess

import pytest
import yaml
from act import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
CHECK, _, RUN = ACTION["runs"]["steps"]


def bash(step, env):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, env={"PATH": os.environ["PATH"]} | env, capture_output=True)


def arguments(folder, given):
    python = folder / "nax-app" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\nshift 3\nprintf "%s\\0" "$@"\nenv | grep NAX_WITH_\n')
    python.chmod(0o755)
    given = {name: declared.get("default", "") for name, declared in ACTION["inputs"].items()} | given
    env = {variable: given[value.split()[1].removeprefix("inputs.")] for variable, value in RUN["env"].items()}
    return bash(RUN, env | {"RUNNER_TEMP": str(folder)}).stdout.decode().split("\0")


def test_text_reaches_nax_app_as_it_was_written(tmp_path):
    given = {
        "start": "--help",
        "key": "-k $HOME",
        "attach": "\r\n  -my plan.txt \r\n\r\n*\r\n",
        "inputs": "a=$(echo no) `echo no` 'x' \\n\r\n \t\n-b=c=d",
    }

    assert arguments(tmp_path, given) == [
        *("start", "--issue=", "--key=-k $HOME", "--attach=-my plan.txt", "--attach=*"),
        *("--input=a=$(echo no) `echo no` 'x' \\n", "--input=-b=c=d", "--", "--help", ""),
    ]


@pytest.mark.parametrize(("written", "passed"), [(None, False), ("False", False), ("true", True), ("TRUE", True)])
def test_require_approval_becomes_a_flag(tmp_path, written, passed):
    given = {"verify": "a.2"} | ({"require-approval": written} if written else {})
    assert arguments(tmp_path, given) == ["verify", "--ticket=a.2", *["--require-approval"] * passed, ""]


@pytest.mark.parametrize(
    ("modes", "options", "require", "says"),
    [
        ("sv", "false", "false", b"only one of"),
        ("v", "true", "false", b"go only with 'start'"),
        ("s", "false", "true", b"goes only with 'verify'"),
        ("v", "false", "yes", b"must be true or false"),
        ("v", "false", "", b"must be true or false"),  # as a misspelt variable gives
    ],
)
def test_inputs_that_do_not_go_together_fail_in_one_line(modes, options, require, says):
    env = {"HAS_SERVER": "true", "MODES": modes, "HAS_START_OPTIONS": options, "REQUIRE_APPROVAL": require}
    ended = bash(CHECK, env)
    assert (ended.returncode, ended.stdout.count(b"\n"), says in ended.stdout) == (1, 1, True)


def test_the_manual_lists_every_input_and_output():
    page = (ROOT / "docs" / "actions.md").read_text()
    assert [name for name in (*ACTION["inputs"], *ACTION["outputs"]) if f"\n| `{name}` |" not in page] == []
