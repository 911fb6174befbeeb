"""Finished runs leave the database after `NAX_RETENTION_DAYS`, and nothing starts again because of that."""

import pytest
from rest import Caller
from sqlalchemy import update
from test_gating import start
from world import DEPLOY_WORKFLOW, STATE_BRANCH, gated

from nax_app.store import retention, tables

DAY = 24 * 3600
OF_RUNS = ("runs", "texts", "asks", "ask_people", "run_terms", "dispatches", "notifications", "threads", "posts")


@pytest.fixture
async def world(world):
    world.repo.push({".github/workflows/plan.yml": DEPLOY_WORKFLOW})
    world.overrides["retention_days"] = 30
    await world.restart()
    return world


async def claim(world):
    job = world.dispatches[-1]
    return await Caller(world, token=job.oidc_token(world.url))("POST", f"/tickets/{job.inputs['ticket']}/claim")


async def finish(world, issue):
    await issue.say("/nax approve", by="noor")
    if world.dispatches[-1].inputs.get("ticket"):
        assert (await claim(world)).status == 200
    await world.finish()
    return await issue.run()


async def tables_in_use(world):
    return {table.name for table, rows in (await world.backup()).items() if rows and table.name in OF_RUNS}


@pytest.mark.both_databases
async def test_a_pruned_release_leaves_no_rows_and_still_keeps_older_jobs_out(world):
    slow_job, job = (world.repo.run_workflow("plan.yml", by="mia") for _ in range(2))
    request = {"key": "shop", "attachments": {"plan.txt": "3 to add"}}
    _, _, issue = await start(world, job, **request)
    run, record = await finish(world, issue), issue.record()
    await world.wait(29 * DAY)
    assert await tables_in_use(world) >= {"runs", "texts", "asks", "ask_people", "dispatches", "threads"}

    await world.wait(2 * DAY)
    await world.db.write(lambda conn: conn.execute(tables.branch_heads.delete()).close())  # so that all is compared
    await world.restart()

    assert (await tables_in_use(world), issue.record()) == (set(), record)
    assert (await start(world, slow_job, key="shop"))[1]["code"] == "SUPERSEDED"
    assert (await start(world, job, **request))[1]["code"] == "RUN_NOT_RUNNING"
    assert len(world.repo.issues) == 1
    answer = await Caller(world, "rita")("GET", f"/human-steps/{run.id_of(run.asks[0])}")
    assert answer.error == (404, "RUN_PRUNED")
    assert answer.message.endswith(f"/acme/shop/tree/{STATE_BRANCH}/.nax/workflows/{run.id}")
    assert (await start(world, key="shop"))[0] == 200


async def test_replayed_events_of_pruned_runs_start_nothing(world):
    world.add_flow(gated(inputs='{ticket: "${ticket}"}'))
    commented, labeled = await world.waiting(), world.issue()
    await finish(world, commented)
    await labeled.label("nax:run:deploy")
    await finish(world, labeled)
    sent = list(world.github.webhooks.deliveries)
    await world.wait(31 * DAY)
    before = len(world.github.requests)

    for delivery in sent:
        if delivery.event != "installation":
            world.github.webhooks.redeliver(delivery)
    await world.wait(60, steps=2)

    assert (await claim(world)).error == (409, "TICKET_VOID")
    assert (world.writes_since(before), await tables_in_use(world)) == ([], set())
    await commented.say("/nax run deploy")
    assert await commented.status() == "awaiting_human"


async def test_someone_who_cannot_read_the_repository_is_not_told_where_the_record_is(world):
    repo = world.new_repo("acme/vault", private=True)
    world.installation.add(repo)
    issue = await world.waiting(on=world.issue(repo))
    await issue.say("/nax stop")
    run = await issue.run()
    await world.wait(31 * DAY)

    assert (await Caller(world, "mia")("GET", f"/runs/{run.id}")).error == (404, "RUN_PRUNED")
    assert (await Caller(world, "zed")("GET", f"/runs/{run.id}")).error == (404, "NOT_FOUND")


async def test_nothing_is_pruned_by_default_and_runs_that_must_stay_hold_up_no_others(world, monkeypatch):
    monkeypatch.setattr(retention, "_RUNS_AT_ONCE", 1)
    await world.restart(retention_days=None)
    waiting, failed, old, recent = [await world.waiting() for _ in range(4)]
    await failed.say("/nax approve")
    await world.finish("failure")
    await old.say("/nax stop")
    await world.wait(400 * DAY)
    await recent.say("/nax stop")
    assert await old.status() == "stopped"
    # The migration does not know when a run ended, and gives each the earliest time.
    earliest = update(tables.runs).where(tables.runs.c.id == (await recent.run()).id)
    await world.db.write(lambda conn: conn.execute(earliest.values(kept_since=tables._EPOCH)).close())

    await world.restart()
    await world.wait(3, steps=3)

    assert await old.run() is None
    assert [await issue.status() for issue in (waiting, failed, recent)] == ["awaiting_human", "failed", "stopped"]


@pytest.mark.both_databases
async def test_a_newer_run_stays_while_an_older_one_with_its_key_is_unfinished(world):
    _, _, older = await start(world, key="shop")
    await older.say("/nax approve")
    _, _, newer = await start(world, key="shop")
    await newer.say("/nax stop")

    await world.db.write(retention.prune, world.github.clock.now().replace(year=2100))

    assert (await older.status(), await newer.status()) == ("running", "stopped")
