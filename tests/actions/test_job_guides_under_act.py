"""The guides to Terraform and to an agent's pull request, under act, from the files that they show."""

import json

import pytest
from act import Act
from guides.pages import files_of
from world import Thread

pytestmark = pytest.mark.act

# `terraform_data` is built in, so Terraform downloads no provider.
MAIN_TF = """
terraform {
  backend "local" { path = "%s" }
}
resource "terraform_data" "size" { input = "%s" }
"""


@pytest.fixture
def act(tmp_path_factory):
    return Act(tmp_path_factory.mktemp("act"))


def check_on(world, name, pull):
    check = world.repo.check(name, pull.head)
    return check.conclusion or check.status


async def test_the_approved_plan_is_applied_and_a_plan_with_no_changes_passes_at_once(world, act):
    act.provide("terraform")
    state = world.folder / "terraform.tfstate"
    offline = {"CHECKPOINT_DISABLE": "1"}  # or Terraform asks its maker for the newest version
    world.repo.push(files_of("terraform.md"))
    world.github.team("acme/ops", ["mia", "noor"])

    async def plan(pull):
        run = world.repo.run_workflow("terraform-plan.yml", by="mia", event="pull_request", pull=pull.issue)
        job = await act.run(world, run, env=offline)
        assert job.status == 0, job.log

    pull = world.pull()
    pull.push({"main.tf": MAIN_TF % (state, "large")})
    await plan(pull)
    assert ("terraform_data.size will be created" in pull.card, check_on(world, "terraform", pull)) == (
        True,
        "in_progress",
    )
    for login in ("mia", "omar"):
        await pull.say("/nax approve", by=login)
    assert world.dispatches == []

    await pull.say("/nax approve", by="noor")
    applied = await act.run(world, env=offline)
    assert (applied.status, check_on(world, "terraform", pull)) == (0, "success"), applied.log
    [resource] = json.loads(state.read_text())["resources"]
    assert resource["instances"][0]["attributes"]["input"]["value"] == "large"

    pull.push({"README.md": "The size is large.\n"})
    await plan(pull)
    assert (check_on(world, "terraform", pull), len(world.dispatches)) == ("success", 1)


async def test_an_agents_pull_request_is_revised_and_deployed(world, act):
    async def play():
        job = await act.run(world)
        assert job.status == 0, job.log
        return job.log

    world.repo.push(files_of("agent-pull-request.md"))
    issue = world.issue()
    await issue.say("/nax run issue-to-deploy")
    await play()
    assert "Add PLACEHOLDER.md." in issue.card
    await issue.say("/nax choose implement-all")
    await play()

    pull = Thread(world, world.repo, world.repo.open_pulls[-1])
    await pull.review("changes_requested", "Add a second line.")
    await play()
    assert world.repo.read("PLACEHOLDER.md", pull.head).count(b"Written at") == 2
    assert check_on(world, "nax / reviewed and deployed", pull) == "in_progress"

    await pull.review("approved")
    assert f"Deploying {pull.head[:7]}, approved by noor" in await play()
    assert (await issue.status(), check_on(world, "nax / reviewed and deployed", pull)) == ("completed", "success")
