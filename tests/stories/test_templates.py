"""The longer templates, from the files that `nax-app init` writes to the end of a run."""

import json

import pytest
from jobs import call, python, work
from typer.testing import CliRunner
from workflow_files import play_workflow
from world import Thread

from nax_app.cli.main import app

HOUR = 3600


@pytest.fixture
def install(world, tmp_path_factory, monkeypatch):
    def install(template, agents=None):
        folder = tmp_path_factory.mktemp("repo")
        monkeypatch.chdir(folder)
        assert CliRunner().invoke(app, ["init", template]).exit_code == 0
        checked = CliRunner().invoke(app, ["validate"]).output
        assert checked.endswith("no errors, no warnings.\n"), checked
        files = {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}
        world.repo.push(files | ({".github/nax.yml": json.dumps({"agents": agents})} if agents else {}))

    return install


def started(world):
    return [run.workflow for run in world.dispatches]


def published(world, path):
    [pull] = [issue for issue in world.repo.issues.values() if hasattr(issue, "head")]
    return world.repo.read(path, pull.head).decode()


async def release_with_a_baked_canary(world):
    issue = world.issue()
    await issue.say("/nax run release version=1.2.0")
    await play_workflow(world, "canary.yml")
    await world.wait(HOUR - 60)
    assert await issue.status() == "running"
    await world.wait(180, steps=3)
    return issue


async def test_a_release_goes_through_a_canary_a_wait_and_a_gate_to_production(world, install):
    install("release")
    assert "version" in await world.issue().say("/nax run release version=latest")
    assert not world.dispatches

    issue = await release_with_a_baked_canary(world)
    assert "Release 1.2.0 to production?" in issue.headline
    assert "Version 1.2.0 serves 5% of the traffic." in issue.card
    await issue.say("/nax approve", by="noor")

    assert "Version 1.2.0 serves all traffic." in (await play_workflow(world, "production.yml")).log
    assert (await issue.status(), started(world)) == ("completed", ["canary.yml", "production.yml"])


async def test_a_release_is_rolled_back_when_its_canary_fails_or_is_rejected(world, install):
    install("release")
    failed = world.issue()
    await failed.say("/nax run release version=1.1.0")
    await call(world, world.dispatches[-1], "claim")
    await world.finish("failure")
    assert "Version 1.1.0 serves no traffic." in (await play_workflow(world, "rollback.yml")).log
    assert (await failed.status(), failed.artifacts()) == ("stopped", [])
    assert failed.notices[-1] == "**Release** was stopped. Its last step, `rollback`, succeeded."

    rejected = await release_with_a_baked_canary(world)
    await rejected.say("/nax reject Errors have doubled")
    await play_workflow(world, "rollback.yml")
    assert (await rejected.status(), started(world)) == ("stopped", ["canary.yml", "rollback.yml"] * 2)


async def test_a_plan_is_applied_at_once_unless_it_destroys_something(world, install):
    install("apply-or-ask")
    harmless = world.issue()
    await harmless.say("/nax run apply-or-ask")
    await play_workflow(world, "infra-plan.yml")
    assert "Applied + release" in (await play_workflow(world, "infra-apply.yml")).log
    assert (await harmless.status(), harmless.artifacts()) == ("completed", [])

    world.repo.push({"destroy.txt": "database.orders\nbucket.invoices\n"})
    harmful = world.issue()
    await harmful.say("/nax run apply-or-ask")
    await play_workflow(world, "infra-plan.yml")
    assert "destroys 2 of your resources" in harmful.headline
    assert "- database.orders" in harmful.card
    assert started(world)[-1] == "infra-plan.yml"
    await harmful.say("/nax approve", by="noor")
    assert "- bucket.invoices" in (await play_workflow(world, "infra-apply.yml")).log
    assert await harmful.status() == "completed"

    unmerged = world.pull()
    await unmerged.say("/nax run apply-or-ask")
    assert "is not the head of main" in (await play_workflow(world, "infra-plan.yml")).log
    assert await unmerged.status() == "failed"


async def test_an_agent_mends_what_the_log_shows_before_a_person_is_asked(world, install):
    mends = "print('line\\n' * (1 + ('FAILED: PLACEHOLDER.md needs 2 lines, and has 1.' in prompt)), end='', file=f)"
    install("test-and-fix", {"coder": python(f"with open('PLACEHOLDER.md', 'w') as f: {mends}\nprint('Done.')")})
    issue = world.issue()
    await issue.say("/nax run test-and-fix")
    for conclusion in ("failure", "success"):
        assert not (await issue.run()).asks
        await work(world)
        assert (await play_workflow(world, "run-tests.yml")).conclusion == conclusion

    assert "The tests pass" in issue.headline
    await issue.say("/nax approve")
    assert (await issue.status(), published(world, "PLACEHOLDER.md")) == ("completed", "line\nline\n")


async def test_a_person_is_asked_after_three_failed_rounds_and_gives_a_hint(world, install):
    coder = "open('PLACEHOLDER.md', 'a').write('\\n\\n' if 'Add line breaks' in prompt else 'x'); print('Tried.')"
    install("test-and-fix", {"coder": python(coder)})
    issue = world.issue()
    await issue.say("/nax run test-and-fix")
    for _ in range(3):
        assert not (await issue.run()).asks
        await work(world)
        await play_workflow(world, "run-tests.yml")

    assert "The tests failed three times" in issue.headline
    assert "needs 2 lines, and has 0." in issue.card
    await issue.say("/nax changes Add line breaks")
    await work(world)
    await play_workflow(world, "run-tests.yml")
    assert "The tests pass" in issue.headline
    await issue.say("/nax approve")
    assert (await issue.status(), published(world, "PLACEHOLDER.md")) == ("completed", "xxx\n\n")


async def test_a_person_picks_two_of_seven_findings_and_the_agent_sees_only_those(world, install):
    findings = [f"cart.py:{line} is wrong, in way {line}" for line in range(1, 8)]
    lists = "json.dump({'findings': found}, open(os.environ['NAX_OUTPUT_FILE'], 'w'))"
    agents = {
        "reviewer": python(
            f"found = [each for each in {findings} if each in prompt]\n"
            f"if found: {lists}\nprint(*found or {findings[:4]}, sep='\\n')"
        ),
        "auditor": python(f"print(*{findings[3:]}, sep='\\n')"),
        "coder": python("open('PROMPT.md', 'w').write(prompt); print('Fixed.')"),
    }
    install("pick-findings", agents)
    issue = world.issue()
    await issue.say("/nax run pick-findings")
    await work(world)
    await work(world)
    assert all(finding in issue.card for finding in findings)
    await issue.say("/nax choose 2, 5")
    await work(world)

    assert [each for each in findings if each in published(world, "PROMPT.md")] == [findings[1], findings[4]]
    assert await issue.status() == "completed"


CHECK = "nax / reviewed and deployed"
ON_TWO_LINES = [("cart.py", 1, "Start at zero"), ("cart.py", 2, "Round to cents")]
# The coder's result is its prompt, so the record shows what it was told. It mends only the lines that the prompt names.
CART_AGENTS = {
    "planner": "echo 1. P0 Add up the cart",
    "coder": python(
        "start = 0 if 'cart.py:1: Start at zero' in prompt else 1\n"
        "price = 'round(total, 2)' if 'cart.py:2: Round to cents' in prompt else 'total'\n"
        "open('cart.py', 'w').write(f'total = {start}\\nprice = {price}\\n'); print(prompt)"
    ),
}


async def issue_with_a_pull_request(world):
    issue = world.issue()
    await issue.say("/nax run issue-to-deploy")
    await work(world)
    assert "1. P0 Add up the cart" in issue.card
    await issue.say("/nax choose implement-p0-only Leave the tax out")
    await work(world)
    return issue, Thread(world, world.repo, world.repo.open_pulls[-1])


def check_on(world, sha):
    check = world.repo.check(CHECK, sha)
    return check.conclusion or check.status


async def test_an_issue_becomes_a_pull_request_that_is_reviewed_revised_and_deployed(world, install):
    install("issue-to-deploy", CART_AGENTS)
    issue, pull = await issue_with_a_pull_request(world)
    first = pull.head
    assert (published(world, "cart.py"), check_on(world, first)) == ("total = 1\nprice = total\n", "in_progress")
    assert b"Note: Leave the tax out" in issue.record()["steps/03-implement/coder.md"]

    await pull.review("changes_requested", "Nearly there.", comments=ON_TWO_LINES)
    await work(world)
    second = pull.head
    assert published(world, "cart.py") == "total = 0\nprice = round(total, 2)\n"
    assert [commit.sha for commit in world.repo.commits(pull.branch)][-2:] == [first, second]
    assert check_on(world, second) == "in_progress"

    assert await pull.review("approved", commit=first)  # from a tab that was left open
    await pull.review("approved", by="rita")
    assert (await issue.status(), started(world)) == ("awaiting_human", ["nax.yml"] * 3)

    await pull.review("approved")
    await pull.review("approved", by="omar")
    assert check_on(world, second) == "in_progress"
    assert "approved by noor" in (await play_workflow(world, "deploy.yml")).log

    assert (check_on(world, second), check_on(world, first) == "success") == ("success", False)
    assert (await issue.status(), started(world)) == ("completed", ["nax.yml"] * 3 + ["deploy.yml"])
    assert (await issue.run()).jobs[-1].sha == second
    assert [artifact["status"] for artifact in issue.artifacts()] == ["approved", "changes-requested", "approved"]


async def test_a_review_outlasts_a_lost_database_and_the_check_waits_for_a_deploy_that_succeeds(world, install):
    install("issue-to-deploy", CART_AGENTS)
    issue, pull = await issue_with_a_pull_request(world)
    await world.lose_database()
    await world.restart()

    await pull.review("approved")
    await call(world, world.dispatches[-1], "claim")
    await world.finish("failure")
    assert check_on(world, pull.head) == "failure"

    await pull.say("/nax retry")
    assert check_on(world, pull.head) == "in_progress"
    await play_workflow(world, "deploy.yml")
    assert (await issue.status(), check_on(world, pull.head)) == ("completed", "success")


async def test_closing_the_pull_request_deploys_nothing_and_passes_no_check(world, install):
    install("issue-to-deploy", CART_AGENTS)
    issue, pull = await issue_with_a_pull_request(world)

    pull.close(by="noor")
    await world.settle()
    await pull.review("approved")

    assert (await issue.status(), started(world)) == ("cancelled", ["nax.yml"] * 2)
    assert check_on(world, pull.head) == "cancelled"
