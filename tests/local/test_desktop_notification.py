import pytest

from nax_app.notify import desktop

TEXT = '-u "quoted" <b> $(date)'


@pytest.mark.parametrize(
    ("absent", "body"), [("notify-send", TEXT), ("osascript", '-u "quoted" &lt;b&gt; $(date)')], ids=["macOS", "Linux"]
)
def test_the_text_is_passed_as_arguments(project, monkeypatch, absent, body):
    monkeypatch.setenv("PATH", str(project.root / "bin"))
    (project.root / "bin" / absent).unlink()
    desktop.notify("nax-app", TEXT)
    assert (project.root / "notified").read_text().splitlines()[-3:] == ["--", "nax-app", body]


def test_a_run_parks_the_same_with_no_notifier_and_no_git(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.root / "nothing"))
    project.gated()
    project.nax("run", "docs")
    assert project.state["status"] == "awaiting_human"
    assert not (project.root / "notified").exists()
