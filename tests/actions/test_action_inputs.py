"""How the action finds Python, and makes a command line of its inputs. A stand-in takes the place of nax-app."""

import os
import shutil
import subprocess
import sys

import pytest
import yaml
from act import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
CHECK, RUN = ACTION["runs"]["steps"]


STAND_IN = """
import os, sys
print(*sys.argv[1:], "".join(name for name in os.environ if "NAX_WITH_" in name), sep="\\0", end="")
"""


def bash(step, env, folder=None):
    command = [shutil.which("bash"), "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, env={"PATH": os.environ["PATH"]} | env, cwd=folder, capture_output=True)


def run_action(folder, given, **env):
    main = folder / "the action" / "nax_app" / "runner" / "__main__.py"
    main.parent.mkdir(parents=True)
    main.write_text(STAND_IN)
    given = {name: declared.get("default", "") for name, declared in ACTION["inputs"].items()} | given
    env |= {variable: given[value.split()[1].removeprefix("inputs.")] for variable, value in RUN["env"].items()}
    return bash(RUN, env | {"GITHUB_ACTION_PATH": str(main.parents[2])}, folder)


def arguments(folder, given, **env):
    return run_action(folder, given, **env).stdout.decode().split("\0")


@pytest.mark.parametrize("name", ["python", "python3.9"])
def test_a_python3_that_does_not_work_is_passed_over(tmp_path, name):
    programs = tmp_path / "Program Files"
    programs.mkdir()
    (programs / "python3").symlink_to(shutil.which("false"))  # as Windows has one that only points to its store
    (programs / name).symlink_to(sys.executable)
    assert arguments(tmp_path, {"ticket": "日本語"}, PATH=str(programs)) == ["work", "--ticket=日本語", ""]


def test_a_python_in_the_workspace_is_not_used_and_the_lack_of_another_is_one_line(tmp_path):
    (tmp_path / "python3").symlink_to(sys.executable)
    ended = run_action(tmp_path, {"ticket": "a.1"}, PATH=".")
    assert (ended.returncode, ended.stderr, ended.stdout.count(b"\n")) == (1, b"", 1)
    assert b"needs Python 3.9 or newer" in ended.stdout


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


@pytest.mark.parametrize("mode", ["verify", "gate"])
@pytest.mark.parametrize("written", ["production", ""])
def test_an_environment_is_passed_on_even_if_it_is_empty(tmp_path, mode, written):
    assert f"--environment={written}" in arguments(tmp_path, {mode: "a.2", "environment": written})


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
    env = {
        "HAS_SERVER": "true",
        "MODES": modes,
        "HAS_START_OPTIONS": options,
        "REQUIRE_APPROVAL": require,
        "FAIL": "true",
    }
    ended = bash(CHECK, env)
    assert (ended.returncode, ended.stdout.count(b"\n"), says in ended.stdout) == (1, 1, True)


def test_a_gate_gets_its_inputs_and_an_empty_list_of_approvers_is_not_dropped(tmp_path):
    given = {"gate": "-eu", "approvers": "", "count": "all", "instructions": "-a\n$b", "fail": "False", "inputs": "a=b"}
    assert arguments(tmp_path / "a", given) == [
        *("gate", "--count=all", "--flow=", "--instructions=-a\n$b", "--approvers=", "--no-fail"),
        *("--issue=", "--key=", "--input=a=b", "--", "-eu", ""),
    ]
    assert "--check=-a b" in arguments(tmp_path / "c", {"gate": "eu", "check": "-a b"})
    assert not {"--approvers", "--no-fail"} & {word.split("=")[0] for word in arguments(tmp_path / "b", {"gate": "eu"})}


@pytest.mark.parametrize(
    ("modes", "options", "fail", "says"),
    [
        ("s", "true", "true", b"go only with 'gate'"),  # `start` would let the job go on with nobody asked
        ("v", "false", "false", b"goes only with 'gate'"),
        ("g", "true", "", b"must be true or false"),
    ],
)
def test_the_inputs_of_a_gate_are_checked(modes, options, fail, says):
    env = {"HAS_SERVER": "true", "MODES": modes, "HAS_GATE_OPTIONS": options, "REQUIRE_APPROVAL": "false", "FAIL": fail}
    ended = bash(CHECK, env)
    assert (ended.returncode, ended.stdout.count(b"\n"), says in ended.stdout) == (1, 1, True)


def test_a_report_gets_its_outputs_and_files_which_no_other_mode_drops_in_silence(tmp_path):
    given = {"report": "a.1", "outputs": "a=$(echo no)\r\n\nb= \n", "attach": "-plan.txt", "status": "failure"}
    expected = ["--status=failure", "--output=a=$(echo no)", "--output=b=", "--attach=-plan.txt", ""]
    assert arguments(tmp_path, given) == ["report", "--ticket=a.1", *expected]
    assert arguments(tmp_path / "b", {"claim": "a.1"}) == ["claim", "--ticket=a.1", ""]
    for option in ("HAS_OUTPUTS", "HAS_ATTACH"):
        env = {"HAS_SERVER": "true", option: "true", "REQUIRE_APPROVAL": "false", "FAIL": "true"}
        assert [bash(CHECK, env | {"MODES": mode}).returncode for mode in "rvt"] == [0, 1, 1]


def test_the_manual_lists_every_input_and_output():
    page = (ROOT / "docs" / "actions.md").read_text()
    assert [name for name in (*ACTION["inputs"], *ACTION["outputs"]) if f"\n| `{name}` |" not in page] == []
