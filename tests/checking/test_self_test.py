"""`nax-app self-test` as a process on the server's host, with an operator who does what it prints."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager, chdir

import pytest
from jobs import host_env, nax_app, run_in_job
from pipelines import Pipeline
from typer.testing import CliRunner
from world import HANG_SECONDS, STATE_BRANCH

from nax_app.cli.main import app


def push_templates(world, *options):
    clone = world.folder / "clone"
    clone.mkdir()
    with chdir(clone):
        for template in ("deploy-gate", "gate"):
            assert CliRunner().invoke(app, ["init", template, *options]).exit_code == 0
    files = (path for path in clone.rglob("*") if path.is_file())
    world.repo.push({path.relative_to(clone).as_posix(): path.read_text() for path in files})


@pytest.fixture
async def scratch(world):
    push_templates(world, "--action", "acme/nax-app@v1")
    return world


class Terminal:
    def __init__(self, process):
        self.process, self.output = process, ""

    async def shows(self, text):
        while line := (await self.process.stdout.readline()).decode():
            self.output += line
            if text in line:
                return line
        raise AssertionError(f"It ended without {text!r}:\n{self.output}")

    async def fails_at(self, stage):
        line = await self.shows("PROBLEM")
        assert line.split()[1] == stage, self.output
        await self.shows("The self-test failed")
        assert await self.process.wait() == 1
        return line


@asynccontextmanager
async def self_test(world, *options):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "nax_app", "self-test", "acme/shop", *options),
        env=os.environ | host_env(world),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        async with asyncio.timeout(HANG_SECONDS):
            terminal = Terminal(process)
            await terminal.shows("comment `/nax run deploy`")
            yield terminal
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def approve_the_flow(world, terminal):
    issue = await world.waiting()
    assert f"#issuecomment-{issue.cards[-1].id}" in await terminal.shows("`/nax approve`")
    await issue.say("/nax approve")


async def reach_the_gate(world, terminal):
    await approve_the_flow(world, terminal)
    job = world.dispatches[-1]
    verified = await run_in_job(world, job, "verify", "--ticket", job.inputs["ticket"], "--require-approval")
    assert verified.status == 0, verified.log
    await world.finish()
    await terminal.shows("actions/workflows/gate.yml")
    jobs, gates = {"Build": [], "Deploy": ["Build"]}, {"Deploy": {"name": "production"}}
    pipeline = await Pipeline(world, jobs, gates, event="workflow_dispatch", workflow="gate.yml").play()
    assert f"#issuecomment-{pipeline.thread('Deploy').cards[-1].id}" in await terminal.shows("`/nax approve`")
    return pipeline


@pytest.mark.both_databases
async def test_a_sound_installation_passes_and_a_second_test_takes_nothing_from_the_first(scratch):
    async with self_test(scratch) as terminal:
        pipeline = await reach_the_gate(scratch, terminal)
        await pipeline.thread("Deploy").say("/nax approve")
        await pipeline.play()
        await terminal.shows("Every stage passed")
        assert await terminal.process.wait() == 0
    ticked = [line.split()[1] for line in terminal.output.splitlines() if line.startswith("ok")]
    assert " ".join(ticked[-9:]) == "Webhook Card Approval Dispatch Ticket Workflow Gate Approval Re-run"
    assert "differs" not in terminal.output

    before = len(scratch.github.requests)
    async with self_test(scratch, "--wait", "0") as terminal:
        assert "GitHub lists no webhook for a new comment" in await terminal.fails_at("Webhook")
    assert scratch.writes_since(before) == []


async def test_a_webhook_that_the_server_had_to_fetch_does_not_count(scratch):
    async with self_test(scratch) as terminal:
        scratch.github.webhooks.dropping = True
        issue = scratch.issue()
        issue.type("/nax run deploy")
        await scratch.restart()
        assert issue.cards
        assert "GitHub can reach its address" in await terminal.fails_at("Webhook")


async def test_a_command_that_the_app_refuses_is_reported_at_once_and_can_be_tried_again(scratch):
    issue = await scratch.waiting()
    async with self_test(scratch) as terminal:
        await issue.say("/nax run deploy")
        assert (await terminal.shows("started no run")).startswith("warning")
        await approve_the_flow(scratch, terminal)
        await terminal.shows("the signed record is on")


async def test_a_problem_of_the_server_brings_no_advice_about_files(scratch):
    scratch.app.webhook_url = None
    status, output = await nax_app(scratch, "self-test", "acme/shop", env=host_env(scratch))
    assert (status, "has no webhook" in output, "nax-app init" in output) == (1, True, False)


async def test_a_state_branch_that_refuses_the_approval(scratch):
    async with self_test(scratch) as terminal:
        issue = await scratch.waiting()
        scratch.repo.protected_branches.add(STATE_BRANCH)
        await issue.say("/nax approve")
        assert STATE_BRANCH in await terminal.fails_at("Approval")


async def test_a_job_that_does_not_reach_the_server(scratch):
    async with self_test(scratch) as terminal:
        await approve_the_flow(scratch, terminal)
        await scratch.finish("failure")
        assert f"NAX_SERVER is {scratch.url}" in await terminal.fails_at("Ticket")


async def test_a_second_rerun_is_noticed(scratch):
    async with self_test(scratch) as terminal:
        pipeline = await reach_the_gate(scratch, terminal)
        await pipeline.thread("Deploy").say("/nax approve")
        pipeline.run.job("Deploy").start()
        scratch.github.clock.advance(1)
        pipeline.run.job("Deploy").finish("failure")
        await scratch.wait(20, steps=4)
        await pipeline.play()
        assert "more than once" in await terminal.fails_at("Re-run")


async def test_it_says_what_to_commit_before_it_starts(world):
    status, output = await nax_app(world, "self-test", "acme/shop", env=host_env(world))
    assert status == 1
    assert "has no .github/workflows/gate.yml" in output
    assert "deploy.yml differs from the template" in output
    assert "nax-app init deploy-gate" in output

    push_templates(world)
    status, output = await nax_app(world, "self-test", "acme/shop", env=host_env(world))
    assert status == 1
    assert "gate.yml still uses OWNER/nax-app@main" in output
    assert "/nax run deploy" not in output
