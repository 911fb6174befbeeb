"""The shipped plan, approve, apply example, under act, against the real server."""

import gzip

import pytest
from act import WORKFLOWS, Act
from world import Thread

pytestmark = pytest.mark.act

FILES = {
    ".github/nax-flows/plan-apply/flow.yml": (WORKFLOWS.parent / "flows" / "plan-apply" / "flow.yml").read_text(),
    ".github/workflows/plan.yml": (WORKFLOWS / "plan.yml").read_text(),
    ".github/workflows/apply.yml": (WORKFLOWS / "apply.yml").read_text(),
}


async def plan(world, act):
    run = world.repo.run_workflow("plan.yml", by="mia")
    job = await act.run(world, run)
    assert (job.status, job.summary.startswith("## Waiting for human")) == (0, True), job.log
    return run, Thread(world, world.repo, world.repo.issues[max(world.repo.issues)])


def assert_refused(job, why):
    assert (job.status, why in job.log, "Applied +" in job.log) == (1, True, False), job.log


async def test_only_the_newest_plan_is_applied_as_it_was_approved_and_once(world, tmp_path_factory):
    act = Act(tmp_path_factory.mktemp("act"))
    world.repo.push(FILES)
    _, older = await plan(world, act)
    planned_at = world.repo.push({"main.tf": "newer"})
    planning, issue = await plan(world, act)
    assert (await older.status(), f"+ release {planned_at}" in issue.card) == ("cancelled", True)
    await older.say("/nax approve", by="noor")
    assert world.dispatches == []

    world.repo.push({"main.tf": "not planned"})
    await issue.say("/nax approve", by="noor")
    [dispatched] = world.dispatches
    for ticket, why in (("", "has no ticket"), (dispatched.inputs["ticket"], "the App did not dispatch this job")):
        by_hand = world.repo.run_workflow("apply.yml", dispatched.inputs | {"ticket": ticket}, by="omar")
        assert_refused(await act.run(world, by_hand), why)

    saved = act.artifacts / str(planning.id) / "plan" / "plan.bin"
    approved = saved.read_bytes()
    saved.write_bytes(gzip.compress(b"+ something else"))
    assert_refused(await act.run(world, dispatched), "not the one that was approved")
    assert await issue.status() == "failed"

    saved.write_bytes(approved)
    await issue.say("/nax retry")
    applied = await act.run(world)
    assert f"Applied + release {planned_at}, approved by noor" in applied.log
    assert (applied.status, await issue.status(), issue.state) == (0, "completed", "closed")

    world.dispatches[-1].rerun(by="mia")
    assert_refused(await act.run(world), "a re-run gets no work")
    assert len(world.dispatches) == 2
