"""Four guides can be tried with no account, and those to a release and to production rules run to their end."""

import re
from datetime import timedelta

import pytest
import yaml
from guides.pages import files_of
from jobs import nax_app, run_in_job
from typer.testing import CliRunner
from workflow_files import play_workflow
from world import World

from nax_app.cli.main import app

SETTINGS = ".github/nax.yml"
HOUR = 3600


@pytest.mark.parametrize(
    ("page", "flow"),
    [
        ("terraform.md", "terraform"),
        ("release.md", "release"),
        ("agent-pull-request.md", "issue-to-deploy"),
        ("production-rules.md", "deploy"),
    ],
)
async def test_a_guide_can_be_tried_with_no_account(page, flow, tmp_path):
    for name, text in files_of(page).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    status, said = await nax_app(None, "validate", folder=tmp_path)
    assert (status, said.endswith("no errors, no warnings.\n")) == (0, True), said
    status, said = await nax_app(None, "demo", "--repo", ".", "--once", folder=tmp_path)
    assert (status, re.findall(r"^result +(.*)", said, re.MULTILINE)) == (0, [f"{flow}: completed"]), said


@pytest.mark.parametrize(("line", "endings"), [("", ["failure", "success"]), ("fail: false", ["success", "success"])])
async def test_the_demo_shows_a_waiting_job_as_its_gate_leaves_it(line, endings, tmp_path):
    ((name, text),) = files_of("gate-a-deploy.md").items()
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(text.replace("approvers: mia, noor", line))

    status, said = await nax_app(None, "demo", "--repo", ".", "--once", folder=tmp_path)

    assert (status, re.findall(r"^job +release.yml: (\w+)", said, re.MULTILINE)) == (0, endings), said
    assert said.count("does not run the job's other steps") == 1


def meaning_of(name, text):
    """A guide leaves out a template's comments and labels, and names an action by its tag."""
    if name.endswith(".md"):
        return text
    text = re.sub(r"@\w{40} # (v\d+).*", r"@\1", text)
    if "/workflows/" in name:
        text = re.sub(r"^ *(name|description): .*\n", "", re.sub(r"- name: .*\n +", "- ", text), flags=re.MULTILINE)
    return yaml.safe_load(text)


@pytest.mark.parametrize(
    ("page", "template"), [("release.md", "release"), ("agent-pull-request.md", "issue-to-deploy")]
)
def test_a_guide_shows_what_init_writes(page, template, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(app, ["init", template]).exit_code == 0
    paths = [*tmp_path.glob(".github/nax-flows/*/*"), *tmp_path.glob(".github/workflows/*")]
    written = {path.relative_to(tmp_path).as_posix(): path.read_text() for path in paths}
    shown = {name: text for name, text in files_of(page).items() if name != SETTINGS}  # its agents are placeholders

    assert shown.keys() == written.keys()
    for name, text in shown.items():
        assert meaning_of(name, text) == meaning_of(name, written[name]), name


@pytest.mark.parametrize(
    ("answer", "workflow", "printed", "ending"),
    [
        ("/nax approve", "production.yml", "Version 1.2.0 serves all traffic.", "completed"),
        ("/nax reject Errors have doubled", "rollback.yml", "Version 1.2.0 serves no traffic.", "stopped"),
    ],
)
async def test_a_canary_is_released_or_rolled_back(world, answer, workflow, printed, ending):
    world.repo.push(files_of("release.md"))
    issue = world.issue()
    await issue.say("/nax run release version=1.2.0")
    await play_workflow(world, "canary.yml")
    assert await issue.status() == "running"
    await world.wait(HOUR)
    await world.wait(120, steps=2)
    assert "Version 1.2.0 serves 5% of the traffic." in issue.card

    await issue.say(answer, by="noor")

    assert printed in (await play_workflow(world, workflow)).log
    assert (await issue.status(), len(world.dispatches)) == (ending, 2)


async def test_a_failed_production_step_is_rolled_back_once_the_flow_says_so(world):
    files, flow = files_of("release.md"), ".github/nax-flows/release/flow.yml"
    world.repo.push(files | {flow: files[flow].replace("    next: end", "    onFailure: rollback\n    next: end")})
    issue = world.issue()
    await issue.say("/nax run release version=1.2.0")
    await play_workflow(world, "canary.yml")
    await world.wait(HOUR)
    await world.wait(120, steps=2)
    await issue.say("/nax approve", by="noor")
    await run_in_job(world, world.dispatches[-1], "verify", "--ticket", world.dispatches[-1].inputs["ticket"])

    await world.finish("failure")

    assert "serves no traffic" in (await play_workflow(world, "rollback.yml")).log


async def test_the_policy_holds_a_deploy_for_two_approvals_a_freeze_and_fresh_approvals(tmp_path):
    files = files_of("production-rules.md")
    async with World(tmp_path, policy_repo="acme/policy") as world:
        today = world.github.clock.now().date()
        rules = files.pop(SETTINGS).replace("2026-12-20, to: 2027-01-04", f"{today}, to: {today + timedelta(days=1)}")
        world.installation.add(world.github.create_repo("acme/policy", files={SETTINGS: rules}))
        world.repo.push(files)
        world.github.team("acme/ops", ["mia", "noor", "omar"])
        world.github.team("acme/sre", ["ada"])
        await world.settle()

        async def approve(issue):
            started = len(world.dispatches)
            for login in ("mia", "noor"):
                await issue.say("/nax approve", by=login)
            assert (await issue.status(), len(world.dispatches)) == ("awaiting_human", started)
            await issue.say("/nax approve", by="omar")
            await world.wait(3)

        urgent = await world.waiting()
        await approve(urgent)
        await urgent.say("/nax override The shop is down", by="noor")
        assert ("Holidays" in urgent.card, world.dispatches) == (True, [])
        await urgent.say("/nax override The shop is down", by="ada")
        await world.wait(3)
        assert "Deploying to production" in (await play_workflow(world, "deploy.yml")).log

        patient = await world.waiting()
        await approve(patient)
        await world.wait(((await patient.run()).open_job.hold.until - world.github.clock.now()).total_seconds() + 60)
        await approve(patient)
        assert "Deploying to production" in (await play_workflow(world, "deploy.yml")).log
        assert [await urgent.status(), await patient.status()] == ["completed"] * 2

        flow = files[".github/nax-flows/deploy/flow.yml"]
        await world.waiting(flow.replace("    environment: production\n", ""))
        unguarded = await play_workflow(world, "deploy.yml")
        assert (unguarded.conclusion, "Deploying" in unguarded.log) == ("failure", False)
