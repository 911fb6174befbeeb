"""The shipped action and workflows, as actionlint and zizmor see them."""

import shutil
import subprocess

import pytest
import yaml
from act import PLACEHOLDER, ROOT, WORKFLOWS, tool

NEWER_THAN_ACTIONLINT = 'unexpected key "queue" for "concurrency" section'


def lint(folder, action, *command):
    """Runs `command` in a repository that holds every shipped workflow, each using `action`."""
    workflows = folder / ".github" / "workflows"
    workflows.mkdir(parents=True)
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    shutil.copy(ROOT / "action.yml", folder)
    for shipped in WORKFLOWS.glob("*.yml"):
        (workflows / shipped.name).write_text(shipped.read_text().replace(PLACEHOLDER, action))
    assert (workflows / "nax.yml").exists()
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


# actionlint reads an action, and holds a workflow to its inputs, only when it is used by path.
@pytest.mark.parametrize("action", [PLACEHOLDER, "./"], ids=["as-shipped", "against-the-action"])
def test_actionlint_finds_nothing(tmp_path, action):
    ended = lint(tmp_path, action, tool("actionlint"), "-ignore", NEWER_THAN_ACTIONLINT)
    assert (ended.returncode, ended.stdout) == (0, "")


def test_zizmor_finds_nothing_once_the_action_is_pinned(tmp_path):
    pinned = PLACEHOLDER.replace("@main", "@" + "a" * 40)
    ended = lint(tmp_path, pinned, tool("zizmor"), "--offline", "--strict-collection", "--no-progress", ".")
    assert ended.returncode == 0, ended.stdout
    assert ("action.yml" in ended.stdout, "nax.yml" in ended.stdout) == (True, True)


@pytest.mark.parametrize("name", ["apply.yml", "deploy.yml"])
def test_a_gated_workflow_requires_an_approval(name):
    [job] = yaml.safe_load((WORKFLOWS / name).read_text())["jobs"].values()
    assert job["steps"][0]["with"]["require-approval"] is True


def test_an_apply_that_waits_its_turn_is_not_cancelled_by_the_next():
    assert yaml.safe_load((WORKFLOWS / "apply.yml").read_text())["concurrency"] == {"group": "apply", "queue": "max"}
