"""The workflows with a gate that the README and the manual show, under act, against the real server."""

import re
import textwrap

import pytest
from act import ROOT, Act
from guides.pages import files_of
from world import Thread

pytestmark = pytest.mark.act

GUIDE = "docs/guides/gate-a-deploy.md"


def samples(page):
    return re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def push(world, workflow):
    world.repo.push({".github/workflows/release.yml": workflow})
    run = world.repo.run_workflow("release.yml", by="mia", event="push")
    run.add_job("build")
    run.add_job("deploy", ["build"])
    return run


async def play(world, act, run, name):
    world.github.clock.advance(5)
    return await act.run(world, run, job=run.job(name))


def newest_issue(world):
    return Thread(world, world.repo, world.repo.issues[max(world.repo.issues)])


async def test_the_guide_builds_once_and_deploys_that_build_after_the_approval(world, tmp_path_factory):
    act = Act(tmp_path_factory.mktemp("act"))
    run = push(world, files_of(GUIDE)[".github/workflows/release.yml"])
    built = await play(world, act, run, "build")
    assert built.status == 0, built.log

    waiting = await play(world, act, run, "deploy")
    assert (waiting.status, "Waiting for approval" in waiting.summary, "Deployed" in waiting.log) == (1, True, False), (
        waiting.log
    )
    issue = newest_issue(world)
    assert issue.issue.html_url in waiting.summary
    await issue.say("/nax approve", by="omar")
    assert run.attempt == 1

    await issue.say("/nax approve", by="noor")
    assert [job.name for job in run.jobs if job.is_ready] == ["deploy"]
    deployed = await play(world, act, run, "deploy")
    assert (deployed.status, "Deployed build-1" in deployed.log) == (0, True), deployed.log
    assert (await issue.status(), run.attempt, run.conclusion) == ("completed", 2, "success")


async def test_with_fail_false_the_run_stays_green_and_deploys_only_after_the_approval(world, tmp_path_factory):
    act = Act(tmp_path_factory.mktemp("act"))
    [jobs] = [sample for sample in samples(GUIDE) if "fail: false" in sample]
    run = push(world, f"on: push\njobs:\n{textwrap.indent(jobs, '  ')}")
    run.job("build").finish()

    waiting = await play(world, act, run, "deploy")
    assert (run.conclusion, run.job("deploy").outputs, "Deployed" in waiting.log) == (
        "success",
        {"approved": ""},
        False,
    ), waiting.log

    await newest_issue(world).say("/nax approve", by="noor")
    deployed = await play(world, act, run, "deploy")
    assert (run.job("deploy").outputs, "Deployed" in deployed.log) == ({"approved": "true"}, True), deployed.log


async def test_the_readmes_job_deploys_only_after_the_approval(world, tmp_path_factory):
    act = Act(tmp_path_factory.mktemp("act"))
    [job] = samples("README.md")
    run = push(world, f"on: push\njobs:\n{textwrap.indent(job, '  ')}")
    run.job("build").finish()

    waiting = await play(world, act, run, "deploy")
    assert (waiting.status, "Deploying" in waiting.log) == (1, False), waiting.log

    await newest_issue(world).say("/nax approve", by="noor")
    deployed = await play(world, act, run, "deploy")
    assert (deployed.status, "Deploying" in deployed.log) == (0, True), deployed.log
