"""Runs and jobs that were under way at an upgrade must finish. See fixtures/format-1-in-progress/README.md."""

import json
import shutil
import subprocess
from datetime import datetime

import pytest
from jobs import call, result
from stored import KEY, Stored, assert_only_added_to, files_in
from typer.testing import CliRunner

from nax_app.cli.main import app
from nax_app.sandbox.model.actions import WorkflowRun

STORED = Stored("format-1-in-progress")
EXCHANGES = json.loads((STORED.folder / "job-api.json").read_bytes())
MAIN, PULL_HEAD = (STORED.github["branches"][name] for name in ("main", STORED.github["issues"]["pull"]["branch"]))
RUNNING = ("running", "verified", "claimed", "answered", "doubt")
WAITING = ("pull", "attachments", "question", "delegation", "quorum")


def restore_commits(repo):
    commits = (STORED.folder / "repository.fast-export").read_bytes()
    subprocess.run(["git", "--git-dir", repo.git.path, "fast-import", "--force", "--quiet"], input=commits, check=True)
    assert repo.git.branches() == STORED.github["branches"]


@pytest.fixture
async def issues(world):
    """Stops the server, and makes the sandbox the GitHub that the fixture was written against."""
    await STORED.restore_clock_and_ids(world)
    restore_commits(world.repo)
    return STORED.restore_issues(world)


@pytest.fixture
def jobs(world, issues):
    """The newest Actions run of each issue, by the issue's name."""
    repo, jobs = world.repo, {}
    for saved in STORED.github["workflowRuns"]:
        workflow, actor = repo.workflow(saved["workflow"]), world.github.user(saved["by"])
        job = jobs[saved["issue"]] = WorkflowRun(workflow, saved["ref"], saved["inputs"], actor, "workflow_dispatch")
        job.id, job.status, job.conclusion = saved["id"], saved["status"], saved["conclusion"]
        job.created_at = job.started_at = job.updated_at = datetime.fromisoformat(saved["at"])
        repo.workflow_runs.append(job)
    return jobs


def recorded_statuses(issues, names):
    return {name: json.loads(issues[name].record()["run.json"])["status"] for name in names}


def voters(issue):
    [answer] = issue.artifacts()
    return [(response["by"], response["comment"]) for response in answer["responses"]]


async def finish(world, job):
    job.finish()
    await world.wait(1)


async def finish_agent(world, job, agent):
    """Plays an agent's job to its end, and returns the turn that it was given."""
    status, claimed = await call(world, job, "claim")
    assert status == 200, claimed
    assert (await call(world, job, "report", result(agent)))[0] == 200
    await finish(world, job)
    [turn] = claimed["work"]["turns"]
    return turn


async def finish_running_runs(world, issues, jobs):
    await finish(world, jobs["running"])
    await finish(world, jobs["doubt"])

    status, claimed = await call(world, jobs["verified"], "claim")
    assert (status, claimed["inputs"], claimed["answer"]) == (200, {"env": "staging"}, *issues["verified"].artifacts())
    await finish(world, jobs["verified"])

    await finish_agent(world, jobs["claimed"], "planner")
    await issues["claimed"].say("/nax approve")

    turn = await finish_agent(world, jobs["answered"], "asker")
    assert (turn["session"], "postgres" in turn["prompt"]) == ("s-1", True)


async def finish_waiting_runs(world, issues):
    await issues["pull"].say("/nax approve", by="noor")
    assert world.dispatches[-1].inputs["sha"] == PULL_HEAD
    await world.finish()

    started = issues["attachments"]
    await started.say("/nax approve", by="mia")
    assert started.artifacts() == []  # her job started the run, and the flow prevents self-approval
    await started.say("/nax approve", by="noor")
    [source] = [exchange["job"] for exchange in EXCHANGES if exchange["issue"] == "attachments"]
    _, claimed = await call(world, world.dispatches[-1], "claim")
    assert (claimed["sha"], claimed["sourceRunId"], claimed["inputs"]) == (MAIN, source, {"env": "prod"})
    await world.finish()
    assert started.state == "closed"

    await issues["question"].say("/nax answer 1")
    turn = await finish_agent(world, world.dispatches[-1], "asker")
    assert (turn["session"], "sqlite" in turn["prompt"]) == ("s-1", True)

    for login in ("rita", "ada", "noor"):  # rita gave her seat to noor, so her own approval does not count
        await issues["delegation"].say("/nax approve", by=login)
    assert voters(issues["delegation"]) == [("ada", None), ("noor", None)]
    await world.finish()

    await issues["quorum"].say("/nax approve Third", by="omar")
    assert voters(issues["quorum"]) == [("mia", "First"), ("noor", "Second"), ("omar", "Third")]
    await world.finish()

    assert [len(issues[name].cards) for name in WAITING] == [1] * len(WAITING)


async def test_a_server_finishes_every_run_from_the_database(world, issues, jobs, tmp_path):
    sent = len(world.dispatches)
    await world.restart(database_url=STORED.database_in(tmp_path), record_key=KEY)
    await world.wait(60)

    await finish_running_runs(world, issues, jobs)
    assert len(world.dispatches) == sent  # the dispatch in doubt was found, and nothing was sent again
    await finish_waiting_runs(world, issues)

    assert recorded_statuses(issues, issues) == dict.fromkeys(issues, "completed")
    assert len(world.dispatches) == sent + len(WAITING)
    STORED.assert_state_branch_only_added_to(world)


async def test_a_server_finishes_every_run_from_the_state_branch_alone(world, issues, jobs, tmp_path):
    sent = len(world.dispatches)
    await world.restart(database_url=f"sqlite:///{tmp_path}/new.db", record_key=KEY)
    await world.wait(60)

    # The branch may not show all that was dispatched, so a person has to retry each run that was running.
    assert recorded_statuses(issues, RUNNING) == dict.fromkeys(RUNNING, "failed")
    assert len(world.dispatches) == sent
    retried = {}
    for name in RUNNING:
        await issues[name].say("/nax retry")
        retried[name] = world.dispatches[-1]
    assert retried["running"].inputs == jobs["running"].inputs
    await finish_running_runs(world, issues, retried)
    await finish_waiting_runs(world, issues)

    assert recorded_statuses(issues, issues) == dict.fromkeys(issues, "completed")
    assert len(world.dispatches) == sent + len(issues)
    STORED.assert_state_branch_only_added_to(world)


def assert_still_there(stored, today, where):
    """Today's response may have more fields. A `summary` is Markdown for people, so its wording may change.

    A job hands a `prompt` to its agent unread, so that may gain sections, but must keep the ones it had.
    """
    assert type(today) is type(stored), where
    if isinstance(stored, dict):
        assert stored.keys() <= today.keys(), where
        for name, value in stored.items():
            assert_still_there(value, today[name], f"{where} {name}")
    elif isinstance(stored, list):
        for value, found in zip(stored, today, strict=True):
            assert_still_there(value, found, where)
    elif where.endswith(" summary"):
        assert today, where
    elif where.endswith(" prompt"):
        had, has = (prompt.rstrip().split("\n\n## ") for prompt in (stored, today))
        assert [section for section in has if section in had] == had, where
    else:
        assert today == stored, where


async def test_the_stored_requests_of_jobs_get_every_stored_field_and_value(world, issues, jobs, tmp_path):
    await world.restart(database_url=STORED.database_in(tmp_path), record_key=KEY)
    by_id = {job.id: job for job in world.repo.workflow_runs}

    for exchange in EXCHANGES:
        job, path = by_id[exchange["job"]], exchange["path"]
        headers = {"Authorization": f"Bearer {job.oidc_token(world.url)}", "Content-Type": "application/json"}
        async with world.http.post(path, data=exchange["request"], headers=headers) as response:
            status, body = response.status, await response.text()
        await world.settle()

        today = json.loads(body.replace(world.github.url, STORED.github["url"]))
        if job.status == "completed" and path.endswith("/claim"):  # its report has used the ticket up
            assert (status, today["error"]["code"]) == (409, "TICKET_VOID")
        else:
            assert status == exchange["status"], (path, body)
            assert_still_there(json.loads(exchange["response"]), today, path)

    assert issues["claimed"].record()["steps/01-plan/planner.md"].decode() == "Ship the café, 日本語 too.\n"
    assert recorded_statuses(issues, ["answered"]) == {"answered": "completed"}
    assert len(world.repo.issues) == len(issues) + 1  # a repeated start is the same run; only `new` opens an issue


def test_a_local_run_is_resumed_at_an_agents_question(tmp_path, monkeypatch):
    shutil.copytree(STORED.folder / "local", tmp_path / ".nax")
    monkeypatch.chdir(tmp_path)

    ended = CliRunner().invoke(app, ["resume", "--reply", "answer 2"], catch_exceptions=False)

    assert ended.exit_code == 0, ended.output
    files = files_in(tmp_path / ".nax/workflows" / STORED.local_record.name)
    assert json.loads(files["run.json"])["status"] == "completed"
    assert "postgres" in files["steps/03-plan/asker.md"].decode()
    assert_only_added_to(files_in(STORED.local_record), files)


async def test_a_key_that_changes_in_the_upgrade_is_reported_until_it_is_listed(world, issues, jobs):
    database = STORED.database_in(world.folder)
    card = issues["quorum"].cards[0]
    card.edit(card.body, by=world.app.bot.login)  # as the App does after a vote

    async def warnings_at_start(**keys):
        world.log.clear()
        await world.restart(database_url=database, **keys)
        await world.wait(6)
        return sum(entry["event"] == "the record key has changed" for entry in world.log)

    assert [await warnings_at_start(record_key="another") for _ in range(2)] == [1, 1]
    assert "record key has changed" in await issues["quorum"].say("/nax approve", by="noor")
    assert await warnings_at_start(record_key="another", earlier_record_keys=KEY) == 0
    assert await warnings_at_start(record_key="another") == 0


async def test_an_upgrade_with_the_same_key_gives_no_warning(world, issues, jobs):
    await world.restart(database_url=STORED.database_in(world.folder), record_key=KEY)
    await world.wait(6)
    await issues["quorum"].say("/nax approve", by="noor")
    assert all(entry["event"] != "the record key has changed" for entry in world.log)
