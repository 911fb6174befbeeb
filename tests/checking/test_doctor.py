"""`nax-app doctor` on a server's host, with one thing wrong at a time."""

import asyncio
import re

import pytest
from jobs import NAX_WORKFLOW, add_agent_flow, host_env
from typer.testing import CliRunner
from world import DEPLOY, STATE_BRANCH, free_port

from nax_app.cli.main import app

SECRET = "hunter2-hunter2"


async def run_doctor(env, *arguments):
    result = await asyncio.to_thread(CliRunner().invoke, app, ["doctor", *arguments], env=env, catch_exceptions=False)
    assert SECRET not in result.output
    assert result.exit_code == int("PROBLEM" in result.output)
    return result.output


@pytest.fixture
def doctor(world):
    env = host_env(world) | {"NAX_CLIENT_ID": world.app.client_id, "NAX_CLIENT_SECRET": world.app.client_secret}

    async def run(repo="acme/shop", **changes):
        output = await run_doctor(env | changes, *filter(None, [repo]))
        for secret in (world.app.webhook_secret, world.app.client_secret, "PRIVATE KEY", "ghs_"):
            assert secret not in output
        return output

    return run


def problem(output):
    """The only one, with its fix."""
    [found] = re.findall(r"^PROBLEM +(.*(?:\n +Fix: .*)?)", output, re.MULTILINE)
    return " ".join(found.split())


async def test_a_sound_server_passes_and_nothing_is_written(world, doctor):
    assert "is not there yet" in await doctor()
    await (await world.waiting()).say("/nax approve", by="noor")
    before = len(world.github.requests)
    output = await doctor()
    assert "1 of 1 checked" in output
    assert output.endswith("Found no problems and no warnings.\n")
    assert "nax-app doctor owner/name" in await doctor(None)
    assert world.writes_since(before) == []


async def test_a_server_that_is_not_ready_or_has_stopped_is_noticed(world, doctor):
    with_a_password = {"NAX_PUBLIC_URL": world.url.replace("//", f"//ops:{SECRET}@")}
    assert f"It is ready at {world.url}." in await doctor(**with_a_password)
    await world.server.services.worker.stop(0)
    assert re.search("warning +Server .* answers with HTTP 503", await doctor(**with_a_password))
    await world.crash()
    assert f"{world.url}/readyz cannot be reached" in await doctor(**with_a_password)


async def test_files_that_were_not_pushed(world, doctor):
    world.installation.add(world.github.create_repo("acme/new"))
    await world.settle()
    assert re.search("There is no flow.*`main` stands on GitHub", problem(await doctor("acme/new")))


async def test_gates_in_workflows_are_checked(world, doctor):
    world.repo.push({".github/workflows/ship.yml": "on: push\njobs:\n  ship: {steps: [{run: nax-app gate live}]}"})
    assert "ship.yml:3: The gate `live` needs the permission" in problem(await doctor())


async def test_an_agents_action_must_let_this_app_start_it(world, doctor):
    add_agent_flow(world, "steps: [{id: plan, prompt: task.md, agents: [claude]}]", {"claude": "claude -p"})
    step = "{uses: anthropics/claude-code-action@v1, with: {allowed_bots: renovate}}"
    world.repo.push({".github/workflows/nax.yml": NAX_WORKFLOW.replace("{}", f"{{work: {{steps: [{step}]}}}}")})
    assert f"Add `{world.app.slug}[bot]` to `allowed_bots`" in problem(await doctor())


async def test_settings_without_a_server(tmp_path):
    env = {"NAX_DATA_DIR": str(tmp_path), "NAX_PUBLIC_URL": "https://nax.example.com"}
    output = await run_doctor(env)
    assert "/setup link" in problem(output)
    assert "no server has run" in output
    assert "GitHub cannot reach http://127.0.0.1:3000" in await run_doctor(env | {"NAX_PUBLIC_URL": None})
    broken = {"NAX_APP_ID": "1", "NAX_WEBHOOK_SECRET": SECRET, "NAX_PRIVATE_KEY": SECRET}
    assert "The private key cannot be read" in problem(await run_doctor(env | broken))


async def test_credentials_and_sign_in(world, doctor):
    assert "of the same App" in problem(await doctor(NAX_APP_ID="999999"))
    assert "NAX_GITHUB_API_URL" in problem(await doctor(NAX_GITHUB_API_URL=f"http://127.0.0.1:{free_port()}"))
    assert "NAX_CLIENT_ID is not this App's" in problem(await doctor(NAX_CLIENT_ID=SECRET))
    assert "NAX_CLIENT_SECRET is not set" in problem(await doctor(NAX_CLIENT_SECRET=None))
    assert "no problems and 1 warning" in await doctor(NAX_CLIENT_ID=None, NAX_CLIENT_SECRET=None)


async def test_the_database(world, doctor, tmp_path):
    (tmp_path / "notes.db").write_text("This is no database. " * 20)
    for address in (f"sqlite:///{tmp_path}/notes.db", f"postgresql://nax:{SECRET}@127.0.0.1:{free_port()}/nax"):
        assert "Database It cannot be opened" in problem(await doctor(NAX_DATABASE_URL=address))
    await world.db.write(lambda conn: conn.exec_driver_sql("UPDATE alembic_version SET version_num = 'later'").close())
    assert problem(await doctor()).endswith("Fix: Upgrade nax-app.")


async def test_grants_that_are_missing_and_then_not_accepted(world, doctor):
    world.app.permissions["actions"] = world.installation.permissions["actions"] = "read"
    world.app.events.remove("workflow_run")
    found = problem(await doctor())
    assert "lacks the permission `actions: write`, the event `workflow_run`" in found
    assert f"/organizations/acme/settings/apps/{world.app.slug}/permissions" in found
    world.app.permissions["actions"] = "write"
    world.app.events.append("workflow_run")
    assert "acme has not accepted the permission `actions: write`. Fix: Review" in problem(await doctor())


async def test_an_app_from_an_earlier_release_is_only_warned_of_what_it_cannot_do(world, doctor):
    for name in ("checks", "deployments"):
        del world.app.permissions[name], world.installation.permissions[name]
    world.app.events.remove("pull_request_review")
    said = str(await doctor())
    assert "Everything works except `check`, deployment protection rules, answers in reviews." in said
    assert f"/settings/apps/{world.app.slug}/permissions" in said


async def test_the_webhooks_address(world, doctor):
    world.app.webhook_url = f"https://nax:{SECRET}@old.example.com/webhook?token={SECRET}"
    assert f"https://old.example.com/webhook, and this server is at {world.url}/webhook" in problem(await doctor())
    world.app.webhook_url = None
    assert "has no webhook" in problem(await doctor())


async def test_failed_deliveries_are_a_problem_until_one_arrives(world, doctor):
    await world.restart(webhook_secret="another", record_key=world.settings().signing_key)
    await world.issue().say("Hello")
    assert re.search("HTTP 401.*NAX_WEBHOOK_SECRET", problem(await doctor()))
    await world.crash()
    await world.issue().say("Hello")
    assert re.search("no answer.*`nax-app serve` runs", problem(await doctor()))
    await world.restart()
    await world.issue().say("Hello")
    assert "no problems and 1 warning" in await doctor()


async def test_the_installation(world, doctor):
    assert "not installed on acme/other" in problem(await doctor("acme/other"))
    assert "belongs to acme, so if it is private, transfer it to initech" in problem(await doctor("initech/site"))
    assert "add acme to NAX_ALLOWED_OWNERS" in problem(await doctor(NAX_ALLOWED_OWNERS="globex"))
    world.github.install(owner="globex", repos=[world.new_repo("globex/site")])
    await world.settle()
    assert re.search("warning.*ignores the owner globex", await doctor(None))
    world.installation.suspend()
    await world.settle()
    assert "suspended on acme. Fix: Unsuspend" in problem(await doctor())


async def test_repositories_where_nothing_can_run(world, doctor):
    world.installation.add(world.github.create_repo("acme/new", empty=True))
    world.repo.archive()
    await world.settle()
    assert "acme/new is empty" in problem(await doctor("acme/new"))
    assert "archived" in problem(await doctor())


async def test_a_branch_in_the_way(world, doctor):
    world.repo.push({"a": "1"}, branch="nax")
    assert "Fix: Rename the branch `nax`" in problem(await doctor())


async def test_a_record_that_was_edited(world, doctor):
    await (await world.waiting()).say("/nax approve", by="noor")
    [path] = [path for path in world.repo.files(STATE_BRANCH) if path.endswith("/human.json")]
    world.repo.push({path: "{}"}, branch=STATE_BRANCH)
    assert re.search("failed verification.*revert it", problem(await doctor()))


async def test_flows_and_their_channels(world, doctor):
    world.add_flow(DEPLOY.replace("note:", "nope:"))
    assert "deploy/flow.yml:11: `deploy.yml` has no input `nope`" in problem(await doctor())
    world.add_flow(DEPLOY, settings="notify: {onWait: {discord: {urlEnv: NAX_NOTIFY_TEAM}}}")
    assert "`NAX_NOTIFY_TEAM` is not set" in problem(await doctor())
    assert "They are set up" in await doctor(NAX_NOTIFY_TEAM=f"https://example.com/{SECRET}")
    world.add_flow(DEPLOY, settings="hitl: maybe")
    assert ".github/nax.yml:1: " in problem(await doctor())


def test_an_address_is_no_repository():
    result = CliRunner().invoke(app, ["doctor", "https://github.com/acme/shop"])
    assert (result.exit_code, result.stderr) == (2, "nax-app: Name the repository as owner/name.\n")


async def test_a_changed_webhook_secret_is_noticed_before_the_server_starts_with_it(world, doctor):
    assert "NAX_EARLIER_RECORD_KEYS" in problem(await doctor(None, NAX_WEBHOOK_SECRET=SECRET))
    assert "PROBLEM" not in await doctor(None, NAX_WEBHOOK_SECRET=SECRET, NAX_RECORD_KEY=world.settings().signing_key)
