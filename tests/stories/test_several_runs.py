"""Several runs wait on one issue, and a command names the one that it is for."""

from itertools import count

import pytest
from pipelines import Pipeline
from sqlalchemy import update
from world import gated

from nax_app.core.commands import Command, parse, parse_reply
from nax_app.core.rules import handles
from nax_app.core.rules.events import Facts, Sender, event_for
from nax_app.core.rules.machine import decide
from nax_app.core.state.values import Access, Role
from nax_app.engine.requests import submit
from nax_app.github.errors import Unavailable
from nax_app.store import runs
from nax_app.store.tables import runs as runs_table
from nax_app.store.tables import thread_key
from nax_app.web.api.errors import ApiError


async def waiting(world, on=None, **approvals):
    """An issue on which each of these flows waits. A flow's dispatch carries its name."""
    issue = on or world.issue()
    for name, approval in approvals.items():
        world.add_flow(gated(approval, f"{{note: {name}}}"), name)
        await issue.say(f"/nax run {name}")
    return issue


async def unfinished(world, issue):
    found = await world.db.read(runs.unfinished_in, thread_key(world.repo.id, issue.number))
    return {saved.run.handle: saved.run for saved in found}


def shipped(world):
    return sorted(run.inputs["note"] for run in world.dispatches)


@pytest.mark.parametrize(
    ("name", "handle"),
    [("Plan (stacks/db)", "plan-stacks-db"), ("[eu] `x` @mia", "eu-x-mia"), ("a/" * 99 + "db", "a-" * 31 + "db")],
)
def test_a_handle_can_be_typed(name, handle):
    assert handles.from_name(name) == handle
    assert parse(f"/nax {handle.upper()}: Reject too risky") == Command("reject", "too risky", handle=handle)
    assert parse_reply(f"{handle} approve").reason == "unknown_command"


@pytest.mark.both_databases
async def test_each_command_goes_to_the_run_that_it_names(world):
    issue = await waiting(world, db="{}", stop="{}")

    assert "already a run" in await issue.say("/nax run db")
    for unnamed in ("/nax approve", "/nax approve db", "/nax dv approve", "lgtm"):
        reply = await issue.say(unnamed)
        assert all(f"`/nax {handle} approve`" in reply for handle in ("db", "stop-2", "all")), reply
    await issue.label("nax:stop")
    assert "`/nax db stop`" in issue.replies[-1]
    assert "`stop-2`" in await issue.say("/nax status")
    assert "Put a command after the run's name" in await issue.say("/nax db aprove")

    await issue.say("/nax stop-2 reject not today")
    assert "already ended" in await issue.say("/nax stop-2 approve")
    assert "`/nax db approve`" in await issue.say("/nax approve")
    assert shipped(world) == []

    await issue.say("/nax DB approve")
    await world.finish()
    await waiting(world, on=issue, net="{}")
    assert "is not a command" in await issue.say("/nax dont approve")
    await issue.say("/nax approve")
    assert shipped(world) == ["db", "net"]


async def test_all_answers_what_the_sender_may_answer_and_has_seen(world):
    issue = await waiting(world, db="{approvers: [ada]}", net="{count: 2}", web="{}")
    world.add_flow(gated("{}", "{note: late}"), "late")
    await issue.say("/nax all approve", by="rita")

    world.github.webhooks.hold()
    issue.type("/nax run late")
    comment = issue.type("/nax all approve", by="noor")
    world.github.clock.advance(1)
    world.github.webhooks.release()
    await world.settle()
    await world.wait(1)  # a command that meets a card on its way to the issue is put off for a second

    db, net, web, late = issue.reply_to(comment).split("\n- ")[1:]
    assert ("Only `ada`" in db, "1 of 2" in net, "Approved" in web, "before the card" in late) == (True,) * 4
    assert shipped(world) == ["web"]


async def test_answers_keep_their_order_for_each_run_when_webhooks_are_late(world):
    issue = await waiting(world, db="{}")
    world.github.webhooks.dropping = True
    issue.type("/nax reject sent while it was alone")
    await world.wait(20)
    world.github.webhooks.dropping = False
    await waiting(world, on=issue, net="{}", web="{count: 2}", api="{count: 2}")

    await issue.say("/nax db approve")
    world.github.webhooks.dropping = True
    issue.type("/nax net reject not this one")
    everything = issue.type("/nax all approve", by="noor")
    world.github.webhooks.dropping = False
    await issue.say("/nax web approve", by="omar")

    assert shipped(world) == ["web"]
    left = await unfinished(world, issue)
    assert (list(left), len(left["api"].open_ask.responses)) == (["web", "api"], 1)
    assert "`api`" in issue.reply_to(everything)


@pytest.mark.both_databases
async def test_timers_edits_and_a_close_reach_each_run(world):
    timed = "{timeout: 1h, onTimeout: stop}"
    issue = await waiting(world, db="{}", net=timed, web=timed, api="{}")

    issue.cards[0].edit("Harmless", by="omar")
    await world.wait(3700)
    left = await unfinished(world, issue)
    assert {handle: len(run.asks) for handle, run in left.items()} == {"db": 2, "api": 1}

    issue.close(by="mia")
    await world.settle()
    assert await unfinished(world, issue) == {}


@pytest.mark.both_databases
async def test_a_restore_keeps_the_handles_and_a_run_set_aside_holds_up_no_other(world):
    issue = await waiting(world, db="{}", net="{}", web="{}")
    await world.lose_database()
    await world.restart()
    assert "`/nax db approve`" in await issue.say("/nax approve")

    world.expects_errors = True
    newer = update(runs_table).where(runs_table.c.id == (await unfinished(world, issue))["web"].id)
    await world.db.write(lambda conn: conn.execute(newer.values(state='{"schemaVersion": 99}')))
    assert "cannot read" in await issue.say("/nax db approve") + await issue.say("/nax all approve")
    issue.type("/nax web approve")
    await world.settle()

    assert shipped(world) == ["db", "net"]
    assert any("Your command is kept" in comment.body for comment in issue.comments)


async def test_a_restore_remembers_an_overlap_with_a_run_that_has_ended(world):
    issue = await waiting(world, db="{}", net="{}")
    await world.wait(20)
    await issue.say("/nax net reject not today")
    await world.lose_database()
    await world.restart()

    assert "`/nax db approve`" in await issue.say("/nax approve")
    assert shipped(world) == []


async def test_all_counts_once_for_each_run_when_it_is_cut_off_midway(world, monkeypatch):
    issue = await waiting(world, db="{}", net="{count: 2}", web="{}")
    submit_part, parts = submit._submit_part, count(1)

    async def fail_once(*arguments):
        if next(parts) == 3:
            raise Unavailable("GitHub is down")
        return await submit_part(*arguments)

    monkeypatch.setattr(submit, "_submit_part", fail_once)
    comment = issue.type("/nax all approve", by="noor")
    await world.settle()
    await world.wait(120, steps=2)

    assert issue.reply_to(comment).count("It has counted") == 2
    assert shipped(world) == ["db", "web"]
    assert len((await unfinished(world, issue))["net"].open_ask.responses) == 1


async def test_an_api_error_writes_its_commands_with_the_handle(world):
    issue = await waiting(world, db="{}", net="{}")
    await issue.say("/nax db approve")
    await world.finish("failure")
    run = (await unfinished(world, issue))["db"]
    sender = Sender(run.origin.starter, "api", run.origin.at)
    facts = Facts(access={sender.person.id: Access(role=Role.WRITE)})

    refusal = decide(run, event_for(Command("approve"), sender), facts, run.origin.at).refusal

    assert "/nax db retry" in ApiError.of(refusal).detail.message


async def test_three_stacks_on_a_pull_request_are_answered_in_any_order_and_asked_again_after_a_push(world):
    pull, stacks = world.pull(), ("network", "db", "web")
    gates = {stack: {"name": f"Apply (stacks/{stack})", "attachments": {"plan.txt": stack}} for stack in stacks}

    def matrix():
        return Pipeline(world, {"build": [], **{stack: ["build"] for stack in stacks}}, gates, pull=pull)

    first = await matrix().play()
    assert "`/nax apply-stacks-db approve`" in await pull.say("/nax approve", by="noor")
    for command in ("apply-stacks-web approve", "apply-stacks-db reject drops a table", "apply-stacks-network approve"):
        await pull.say(f"/nax {command}", by="noor")
        await first.play()
        await world.wait(60)
    assert (first.did, await unfinished(world, pull), pull.labels) == (["build", "web", "network"], {}, set())

    pull.push({"search.py": "2\n"}, by="mia")
    second = await matrix().play()
    pull.push({"search.py": "3\n"}, by="mia")
    third = await matrix().play()
    assert list(await unfinished(world, pull)) == [f"apply-stacks-{stack}" for stack in stacks]
    await pull.say("/nax all approve", by="noor")
    for _ in stacks:
        await third.play()
        await world.wait(60)

    await second.play()
    assert (second.did, sorted(third.did)) == (["build"], ["build", "db", "network", "web"])
