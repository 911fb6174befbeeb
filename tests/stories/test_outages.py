"""The App is down, its database fails, or one piece of work is broken. The rest goes on, and nothing is lost."""

import asyncio
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import exc, func, select
from world import Thread

from nax_app.engine.requests import commands
from nax_app.engine.webhooks.intake import Intake
from nax_app.sandbox import Fault
from nax_app.store.tables import deliveries

pytestmark = pytest.mark.both_databases


async def test_commands_sent_while_the_app_was_down_are_carried_out_once_and_in_order(world):
    approved, stopped = await world.waiting(), await world.waiting()

    await world.crash()
    approved.type("/nax approve")
    stopped.type("/nax stop")
    stopped.type("/nax approve", by="noor")
    await world.wait(2 * 24 * 3600)
    await world.restart()
    await world.wait(600, steps=3)

    assert (await approved.status(), await stopped.status(), len(world.dispatches)) == ("running", "stopped", 1)
    assert (len(approved.answers), len(stopped.answers)) == (1, 2)


async def test_a_webhook_lost_while_the_app_is_up_is_fetched_within_a_minute(world):
    issue = await world.waiting()

    world.github.webhooks.dropping = True
    world.github.fail("GET", "/app/hook/deliveries", Fault.ERROR_BEFORE, times=3)
    await issue.say("/nax approve")
    assert not world.dispatches
    await world.wait(60)

    assert len(world.dispatches) == 1


async def test_a_missed_delivery_that_cannot_be_fetched_holds_up_no_other(world):
    unlucky, other = await world.waiting(), await world.waiting()

    world.github.webhooks.dropping = True
    await unlucky.say("/nax approve")
    world.github.fail("GET", f"/deliveries/{world.github.webhooks.deliveries[-1].id}$", Fault.ERROR_BEFORE, times=None)
    await other.say("/nax approve")
    await world.wait(600, steps=3)
    assert (await unlucky.status(), await other.status()) == ("awaiting_human", "running")
    world.github.heal()
    await world.wait(60)

    assert await unlucky.status() == "running"


async def test_a_missed_delivery_that_always_raises_holds_up_no_other_and_is_kept(world, monkeypatch):
    world.expects_errors = True
    unlucky, other = await world.waiting(), await world.waiting()
    accept = Intake.accept

    async def buggy(intake, guid, event, hook):
        if hook.thread and hook.thread.number == unlucky.number:
            raise ZeroDivisionError
        return await accept(intake, guid, event, hook)

    monkeypatch.setattr(Intake, "accept", buggy)
    world.github.webhooks.dropping = True
    unlucky.type("/nax approve")
    await other.say("/nax approve")
    await world.wait(60)
    assert (await unlucky.status(), await other.status()) == ("awaiting_human", "running")
    monkeypatch.undo()
    await world.wait(60)

    assert await unlucky.status() == "running"


@pytest.mark.parametrize("seconds_apart", [0, 60])
async def test_a_sweep_that_is_cut_short_does_not_start_over_after_a_restart(world, seconds_apart):
    issue = await world.waiting()
    world.github.webhooks.dropping = True
    await world.crash()
    for _ in range(40):
        world.github.clock.advance(seconds_apart)
        issue.type("Just talking.")
    issue.type("/nax approve")
    oldest, command = world.github.webhooks.log[-41], world.github.webhooks.log[-1]
    world.github.fail("GET", f"/deliveries/{command.id}$", Fault.SECONDARY_LIMIT)

    await world.restart()
    assert not world.dispatches
    await world.restart()
    await world.wait(120, steps=2)

    assert len(world.dispatches) == 1
    assert sum(request.path.endswith(f"/deliveries/{oldest.id}") for request in world.github.requests) == 1


async def test_a_long_log_is_read_to_its_end_although_every_sweep_is_cut_short(world):
    issue = await world.waiting()
    world.github.webhooks.dropping = True
    await world.crash()
    issue.type("/nax stop")
    for _ in range(250):
        issue.type("Just talking.")
    issue.type("/nax approve")

    def limit_the_next_page():
        world.github.fail("GET", "/app/hook/deliveries$", Fault.SECONDARY_LIMIT)

    statuses = []
    for _ in range(3):
        world.github.heal()
        world.github.after("GET", "/app/hook/deliveries$", limit_the_next_page)
        world.github.clock.advance(61)
        await world.restart()
        statuses.append(await issue.status())

    assert (statuses, world.dispatches) == (["awaiting_human", "awaiting_human", "stopped"], [])


async def test_the_sweep_costs_the_same_however_many_runs_wait(world):
    async def requests_in_a_quiet_minute():
        await world.wait(600, steps=2)
        before = len(world.github.requests)
        await world.wait(60)
        return len(world.github.requests) - before

    await world.waiting()
    with_one = await requests_in_a_quiet_minute()
    for _ in range(15):
        world.issue().type("/nax run deploy")

    assert await requests_in_a_quiet_minute() == with_one == 1


async def test_one_limited_installation_holds_up_no_other(world):
    await world.restart(allowed_owners="acme,beta")
    repo = world.new_repo("beta/app")
    world.github.install(owner="beta", repos=[repo])
    limited, free = await world.waiting(), await world.waiting(on=Thread(world, repo, repo.open_issue("Ship")))

    world.github.fail("*", ".", Fault.PRIMARY_LIMIT, times=None, installation=world.installation)
    limited.type("/nax approve")
    await free.say("/nax approve")
    assert (len(world.dispatches), len(repo.workflow_runs)) == (0, 1)
    world.github.heal()
    await world.wait(61)

    assert len(world.dispatches) == 1


async def test_the_last_of_the_quota_goes_to_commits_and_dispatches(world):
    issue = await world.waiting()

    world.github.quota = len([made for made in world.github.requests if "/repos/" in made.path]) + 20
    comment = issue.type("/nax approve")
    await world.wait(5, steps=2)
    assert (len(world.dispatches), issue.reply_to(comment)) == (1, None)
    world.github.quota = 5000
    await world.wait(3600)

    assert "Approved" in issue.reply_to(comment)


async def test_a_delivery_that_always_raises_holds_up_no_other_and_is_kept(world, monkeypatch):
    world.expects_errors = True
    issue, other = await world.waiting(), await world.waiting()
    handle_command = commands.handle_command

    async def buggy(engine, message):
        if message.content.verb == "status":
            raise ZeroDivisionError
        await handle_command(engine, message)

    monkeypatch.setattr(commands, "handle_command", buggy)
    poison = issue.type("/nax status")
    await world.settle()
    issue.type("/nax approve")
    await other.say("/nax approve")
    assert len(world.dispatches) == 1
    await world.wait(6, steps=3)
    assert len(world.dispatches) == 2
    assert "The command is kept" in "".join(comment.body for comment in issue.comments)

    monkeypatch.undo()
    await world.wait(3600)
    assert "is running" in issue.reply_to(poison)


async def test_in_a_flood_one_slow_command_holds_up_no_other(world, monkeypatch):
    slow, other = await world.waiting(), await world.waiting()
    handle_command, begun, dispatched = commands.handle_command, asyncio.Event(), asyncio.Event()
    world.github.on_dispatch = lambda _: dispatched.set()

    async def slow_for_status(engine, message):
        if message.content.verb == "status":
            begun.set()
            await dispatched.wait()
        await handle_command(engine, message)

    monkeypatch.setattr(commands, "handle_command", slow_for_status)
    question = slow.type("/nax status")
    await asyncio.wait_for(begun.wait(), 20)
    with ExitStack() as flood:
        for _ in range(32):
            flood.enter_context(world.server.services.engine.intake_load)
        other.type("/nax approve")
        await asyncio.wait_for(dispatched.wait(), 20)
    await world.settle()

    assert (len(world.dispatches), bool(slow.reply_to(question))) == (1, True)


async def test_a_busy_database_does_not_set_a_command_aside(world, monkeypatch):
    world.expects_errors = True
    issue = await world.waiting()

    async def no_free_connection(engine, message):
        raise exc.TimeoutError

    monkeypatch.setattr(commands, "handle_command", no_free_connection)
    await issue.say("/nax approve")
    await world.wait(60, steps=4)
    monkeypatch.undo()
    await world.wait(60)

    assert len(world.dispatches) == 1


async def test_a_database_that_cannot_take_a_delivery_gives_503_and_the_command_is_fetched_later(world, database_url):
    world.expects_errors = True
    issue = await world.waiting()
    if database_url:
        block, allow = (
            "ALTER TABLE deliveries ADD CONSTRAINT full_disk CHECK (false) NOT VALID",
            "ALTER TABLE deliveries DROP CONSTRAINT full_disk",
        )
    else:
        block, allow = "PRAGMA max_page_count = 1", "PRAGMA max_page_count = 1000000"

    await world.db.write(lambda conn: conn.exec_driver_sql(block).close())
    await issue.say("/nax approve " + "é" * 19_000)
    assert (world.github.webhooks.deliveries[-1].status_code, world.dispatches) == (503, [])
    await world.db.write(lambda conn: conn.exec_driver_sql(allow).close())
    await world.wait(60)

    assert len(world.dispatches) == 1


async def test_old_deliveries_are_pruned_and_their_comments_still_count_once(world):
    issue = await world.waiting()
    await issue.say("/nax status")

    await world.wait(9 * 24 * 3600)
    assert await world.db.read(lambda conn: conn.scalar(select(func.count()).select_from(deliveries))) == 0
    for delivery in list(world.github.webhooks.deliveries):
        world.github.webhooks.redeliver(delivery)
    await world.settle()

    assert (len(issue.cards), len(issue.answers)) == (1, 1)


async def test_metrics(world):
    assert (await world.http.get("/metrics")).status == 404
    await world.restart(metrics_token="s3cret")
    assert (await world.http.get("/metrics", headers={"Authorization": "Bearer guess"})).status == 401
    failed, stuck = await world.waiting(), await world.waiting()
    await failed.say("/nax approve")
    await world.finish("failure")
    world.github.fail("GET", "/permission$", Fault.ERROR_BEFORE, times=None)
    await stuck.say("/nax approve")
    await world.wait(90)

    text = await (await world.http.get("/metrics", headers={"Authorization": "Bearer s3cret"})).text()

    samples = {
        (one.name, *one.labels.values()): one.value
        for family in text_string_to_metric_families(text)
        for one in family.samples
    }
    assert samples["nax_backlog", "deliveries"] == 1
    assert samples["nax_oldest_work_age_seconds", "deliveries"] == pytest.approx(90)
    assert (samples["nax_runs", "failed"], samples["nax_runs", "awaiting_human"]) == (1, 1)
    assert samples["nax_comment_to_dispatch_seconds_count",] == 1
    assert 4000 < samples["nax_github_quota_remaining", str(world.installation.id)] < 5000
