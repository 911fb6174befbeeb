"""A local run at a step that only lets time pass."""

from datetime import timedelta

from local_project import PLAN

from nax_app.cli.local import driver


def test_a_wait_says_until_when_and_a_later_resume_goes_on(project, monkeypatch):
    project.flow({"id": "bake", "type": "wait", "for": "1h"}, PLAN)
    assert "wait 1h" in project.nax("graph", "docs")
    assert "waiting at bake until" in project.nax("run", "docs")
    assert "waiting at bake until" in project.nax("resume")
    assert project.state["step"] == "bake"

    later = driver.now() + timedelta(hours=1)
    monkeypatch.setattr(driver, "now", lambda: later)
    assert "the wait is over" in project.nax("resume")
    assert (project.state["status"], project.turns) == ("completed", ["planner"])
