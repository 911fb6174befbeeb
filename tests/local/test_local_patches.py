"""A local run keeps its agents' edits as patches, and leaves the person's own work alone."""

import subprocess

import pytest
from local_project import PLAN

PUBLISH = {"id": "publish", "patch": "plan", "publish": "pull-request"}


def git(*arguments):
    return subprocess.check_output(["git", "-c", "user.email=mia@example.com", *arguments], text=True)


def test_one_agent_edits_in_place_and_several_get_their_own_trees(project, monkeypatch, tmp_path_factory):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path_factory.mktemp("scratch")))
    edit = 'echo "$NAX_AGENT" >> notes.txt; cat deps/lib'
    project.agents(planner=edit, ann=edit, bob=edit)
    project.flow(PLAN, {"id": "both", "prompt": "prompt.md", "agents": ["ann", "bob"]}, PUBLISH)
    (project.root / "deps").mkdir()
    for name, text in {".gitignore": "deps/\n", "deps/lib": "installed", "notes.txt": ""}.items():
        (project.root / name).write_text(text)
    git("init", "--quiet")
    git("add", "--all")
    git("commit", "--quiet", "--message", "Start")
    (project.root / "notes.txt").write_text("mine\n")

    project.nax("run", "docs")

    assert project.state["status"] == "completed"
    assert project.file("steps/01-plan/changes.patch").read_text().endswith("@@\n mine\n+planner\n")
    for name in ("ann", "bob"):
        patch = project.file(f"steps/02-both/{name}.changes.patch").read_text()
        assert (patch.count("diff --git"), patch.endswith(f" planner\n+{name}\n")) == (1, True)
        assert project.file(f"steps/02-both/{name}.md").read_text() == "installed"
    assert (project.root / "notes.txt").read_text() == "mine\nplanner\n"
    assert (git("diff", "--cached"), git("worktree", "list").count("\n")) == ("", 1)
    assert (project.root / "deps/lib").exists()


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([PLAN, PUBLISH | {"patch": "plna"}], "Did you mean `plan`?"),
        ([PLAN, {"patch": "plan"}], "needs `publish: pull-request`"),
        ([PLAN, PUBLISH | {"prompt": "prompt.md"}], "`prompt` does nothing"),
        ([PLAN | {"agents": ["planner", "parrot"]}, PUBLISH], "has several agents"),
        ([PLAN | {"publish": "pull-request"}, PUBLISH], "keeps no patch"),
        ([PUBLISH, PLAN], "cannot have run yet"),
    ],
)
def test_validate_refuses_a_patch_step_that_cannot_work(project, steps, said):
    project.flow(*steps)
    assert said in " ".join(project.nax("validate", code=1).split())


def test_a_secret_in_an_uncommitted_file_is_masked_in_the_old_lines_of_a_patch(project, monkeypatch):
    monkeypatch.setenv("API_KEY", "sk-test-0123456789")
    project.agents(planner="echo DEBUG=1 >> kept.env; rm gone.env")
    project.flow(PLAN)
    git("init", "--quiet")
    git("commit", "--quiet", "--allow-empty", "--message", "Start")
    for name in ("kept", "gone"):
        (project.root / f"{name}.env").write_text(f"{name}=sk-test-0123456789\n")

    project.nax("run", "docs")

    lines = project.file("steps/01-plan/changes.patch").read_text().splitlines()
    assert {"-gone=***", " kept=***", "+DEBUG=1"} <= set(lines)
    assert (project.root / "kept.env").read_text() == "kept=sk-test-0123456789\nDEBUG=1\n"
