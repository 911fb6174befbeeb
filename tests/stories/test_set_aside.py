"""A run that cannot be read or rendered holds up no other run, is named to the operator, and is restored."""

import json

import pytest
from jobs import host_env, nax_app
from rest import Caller
from sqlalchemy import select, text, update
from test_gating import start

from nax_app.core.state.run import RECORD_VERSION
from nax_app.engine import doctor
from nax_app.github.users import Grant
from nax_app.store.tables import runs, texts
from nax_app.text import cards, notices
from nax_app.text.views import RunView
from nax_app.web.inbox import handlers


async def row_of(world, run):
    return await world.db.read(lambda conn: conn.scalar(select(runs.c.state).where(runs.c.id == run.id)))


async def overwrite(world, run, state, **columns):
    world.expects_errors = True
    await world.db.write(
        lambda conn: conn.execute(update(runs).where(runs.c.id == run.id).values(state=state, **columns))
    )


async def make_newer(world, run, **columns):
    """Returns the row's content before and after."""
    before = await row_of(world, run)
    after = json.dumps(json.loads(before) | {"schemaVersion": RECORD_VERSION + 1})
    await overwrite(world, run, after, **columns)
    return before, after


async def metrics(world):
    return await (await world.http.get("/metrics", headers={"Authorization": "Bearer s3cret"})).text()


def logged(world, event):
    return [entry["run"] for entry in world.log if entry["event"] == event]


def break_for(monkeypatch, owner, name, run, run_of=lambda first: first):
    real = getattr(owner, name)

    def broken(first, *rest):
        if run_of(first).id == run.id:
            raise IndexError
        return real(first, *rest)

    monkeypatch.setattr(owner, name, broken)


@pytest.mark.both_databases
async def test_a_newer_row_is_set_aside_and_goes_on_once_it_can_be_read(world):
    await world.restart(metrics_token="s3cret")
    bad, good = await world.waiting(), await world.waiting()
    run, other = await bad.run(), await good.run()
    before, newer = await make_newer(world, run, work_due_at=world.github.clock.now())

    assert await Caller(world, "mia").ids("actionable=true") == [f"{other.id}.1"]
    assert (await Caller(world, "mia")("GET", f"/runs/{run.id}")).json["error"]["code"] == "RUN_SET_ASIDE"
    assert (await Caller(world, "stranger")("GET", f"/runs/{run.id}")).status == 404
    await good.say("/nax approve")
    await bad.say("/nax approve")
    await world.wait(7200, steps=2)

    assert len(world.dispatches) == 1
    assert sum("Your command is kept" in comment.body for comment in bad.comments) == 1
    assert logged(world, "run set aside") == [run.id]
    assert f'nax_run_set_aside{{part="row",run="{run.id}"}} 1' in await metrics(world)
    (finding,) = await doctor.check_runs(world.settings().database)
    assert run.id in str(finding)
    assert await row_of(world, run) == newer

    await overwrite(world, run, before, work_due_at=None)
    await world.restart(metrics_token="s3cret")
    await world.wait(30)
    assert len(world.dispatches) == 2
    assert run.id not in await metrics(world)


@pytest.mark.both_databases
async def test_a_damaged_row_is_restored_and_repeats_no_step(world):
    waiting, running = await world.waiting(), await world.waiting()
    await running.say("/nax approve")
    await overwrite(world, await waiting.run(), '{"id": ')
    await overwrite(world, await running.run(), "[]")

    await world.finish()
    await waiting.say("/nax approve")
    await world.wait(60, steps=2)

    assert (await waiting.status(), await running.status()) == ("running", "failed")
    assert len(world.dispatches) == 2
    assert any("has been restored" in notice for notice in running.notices)


async def test_a_stop_that_only_the_damaged_row_held_does_not_reopen_the_gate(world):
    issue = await world.waiting()
    await overwrite(world, await issue.run(), "", status="stopped")
    await issue.say("/nax approve")
    await world.wait(30)
    assert (await issue.status(), world.dispatches) == ("failed", [])


async def test_the_restore_command_mends_a_damaged_row_and_refuses_a_newer_one(world):
    damaged, newer = await world.waiting(), await world.waiting()
    first, second = await damaged.run(), await newer.run()
    await overwrite(world, first, text("CAST(x'fffe' AS TEXT)"))
    await make_newer(world, second)
    env = host_env(world)
    await world.crash()

    ended = await nax_app(world, "restore", env=env)

    assert f"{first.id}: restored (awaiting_human)" in str(ended)
    assert f"{second.id}: refused (it has format" in str(ended)
    assert "Traceback" not in str(ended)


async def test_nothing_is_sent_while_a_run_with_the_same_key_cannot_be_read(world):
    (_, _, older), (_, _, newer) = await start(world, key="prod"), await start(world, key="prod")
    run = await older.run()
    before, _ = await make_newer(world, run)

    await newer.say("/nax approve")
    await (await world.waiting()).say("/nax approve")
    assert len(world.dispatches) == 1

    await overwrite(world, run, before)
    await world.wait(30)
    assert len(world.dispatches) == 2


async def test_texts_that_cannot_be_rendered_lose_no_decision(world, monkeypatch):
    world.expects_errors = True
    bad, good = await world.waiting(), await world.waiting()
    run, other = await bad.run(), await good.run()
    break_for(monkeypatch, cards, "card", run)
    break_for(monkeypatch, notices, "for_entry", run)
    break_for(monkeypatch, RunView, "step", run, lambda view: view.run)

    assert await Caller(world, "mia").ids("actionable=true") == [f"{other.id}.1"]
    await bad.say("/nax approve")
    await world.finish("failure")

    assert (await bad.status(), bad.headline) == ("failed", "This step has ended")
    assert set(bad.notices) == {notices.not_rendered(await bad.run())}
    assert logged(world, "run cannot be rendered") == [run.id] * 3
    assert len(await doctor.check_runs(world.settings().database)) == 3
    await world.wait(86_401)
    assert await doctor.check_runs(world.settings().database) == []


async def test_a_step_whose_card_cannot_be_rendered_fails_until_it_is_retried(world, monkeypatch):
    world.expects_errors = True
    with monkeypatch.context() as patch:
        patch.setattr(cards, "card", lambda *_: [][0])
        issue = await world.waiting()
    assert "could not write this step's card" in issue.notices[-1]
    await issue.say("/nax retry")
    assert (await issue.status(), len(issue.cards)) == ("awaiting_human", 1)


async def test_an_unreadable_run_does_not_hold_up_the_pruning_of_others(world):
    await world.restart(retention_days=30)
    bad, good = await world.waiting(), await world.waiting()
    for issue in (bad, good):
        await issue.say("/nax stop")
    run = await bad.run()
    _, newer = await make_newer(world, run)

    await world.wait(32 * 86_400)

    assert (await row_of(world, run), await good.run()) == (newer, None)


@pytest.mark.parametrize(
    "damage",
    [
        lambda row: row["visits"][0].update(stepId="gone"),
        lambda row: row["visits"][0].update(stepId=row["source"]["flow"]["steps"][1]["id"]),
        lambda row: row["visits"][0].update(number=7),
        lambda row: row["origin"].update(repoId=1),
        lambda row: row.update(recorded=99),
    ],
    ids=["unknown step", "other kind of step", "number", "repository", "recorded"],
)
async def test_a_row_that_contradicts_itself_is_restored(world, damage):
    issue = await world.waiting()
    run = await issue.run()
    row = json.loads(await row_of(world, run))
    damage(row)
    await overwrite(world, run, json.dumps(row))

    await issue.say("/nax approve")
    await world.wait(60, steps=2)

    assert logged(world, "run set aside") == [run.id]
    assert len(world.dispatches) == 1


async def test_a_record_that_cannot_be_written_fails_only_its_own_run(world):
    world.expects_errors = True
    _, _, bad = await start(world, attachments={"plan.txt": "a plan"})
    run = await bad.run()
    await world.db.write(lambda conn: conn.execute(texts.delete()).close())
    await overwrite(world, run, json.dumps(json.loads(await row_of(world, run)) | {"recorded": 0}))

    await bad.say("/nax approve")
    await (await world.waiting()).say("/nax approve")

    assert (await bad.status(), len(world.dispatches)) == ("failed", 1)
    assert "could not write this run's record" in bad.notices[-1]


@pytest.mark.parametrize(("owner", "name"), [(RunView, "step"), (handlers, "page_in_thread")])
async def test_a_page_that_cannot_be_rendered_says_so_and_is_noted(world, monkeypatch, owner, name):
    world.expects_errors = True
    run, mia = await (await world.waiting()).run(), Caller(world, "mia")
    key, _ = await world.server.services.accounts.open_session(Grant(token=mia.token))
    monkeypatch.setattr(owner, name, lambda *_, **__: [][0])

    async with world.http.get(f"/runs/{run.id}", headers={"Cookie": f"nax_session={key}"}) as response:
        assert (response.status, "This run cannot be shown" in await response.text()) == (503, True)
    if owner is RunView:
        for path in (f"/runs/{run.id}", f"/human-steps/{run.id}.1"):
            assert (await mia("GET", path)).error == (503, "RUN_NOT_RENDERED")
    assert logged(world, "run cannot be rendered") == [run.id]
    assert f"The page text of {run.id}" in str(await doctor.check_runs(world.settings().database))
