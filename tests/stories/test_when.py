"""Timeouts, reminders and escalation."""

import pytest
from world import STATE_BRANCH, gated

from nax_app.sandbox import Fault

HOUR = 3600
PAST_THE_DEADLINE = HOUR + 60


async def test_by_default_an_overdue_ask_can_still_be_answered(world):
    issue = await world.waiting(gated("{timeout: 1h}"))

    await world.wait(HOUR - 5)
    assert issue.notices == []
    await world.wait(3 * HOUR, steps=3)
    assert ("**Overdue**" in issue.card, len(issue.notices)) == (True, 1)
    await issue.say("/nax approve")

    assert len(world.dispatches) == 1


@pytest.mark.parametrize(
    ("on_timeout", "status", "sent"),
    [("stop", "stopped", 0), ("continue", "running", 1), ("ship", "running", 1), ("end", "completed", 0)],
)
async def test_a_timeout_moves_on_once_across_restarts_and_never_looks_like_a_person(world, on_timeout, status, sent):
    issue = await world.waiting(gated(f"{{timeout: 1h, onTimeout: {on_timeout}}}"))

    await world.crash()
    await world.wait(PAST_THE_DEADLINE)
    await world.restart()
    await world.restart()

    [artifact] = issue.artifacts()
    assert (artifact["status"], artifact["approvedBy"], artifact["approvedAt"]) == ("timed-out", None, None)
    assert (await issue.status(), len(world.dispatches), issue.headline) == (status, sent, "Timed out: gate")
    assert "had already ended, so this changes nothing. Timed out" in await issue.say("/nax approve")


async def test_a_timely_comment_whose_webhook_is_late_beats_the_timeout(world):
    issue = await world.waiting(gated("{timeout: 1h, onTimeout: stop}"))

    world.github.webhooks.hold()
    await world.wait(HOUR - 3)
    world.github.read_lag = 20
    comment = issue.type("/nax approve")
    await world.wait(60, steps=6)
    world.github.webhooks.release()
    await world.settle()

    assert ([artifact["status"] for artifact in issue.artifacts()], len(world.dispatches)) == (["approved"], 1)
    assert "Approved" in issue.reply_to(comment)


async def test_a_comment_edited_into_a_command_does_not_beat_the_timeout(world):
    issue = await world.waiting(gated("{timeout: 1h, onTimeout: stop, approvers: [ada]}"))
    comment = issue.type("Let me think", by="ada")

    await world.wait(5)
    comment.edit("/nax approve", by="mia")
    await world.wait(PAST_THE_DEADLINE)

    assert (await issue.status(), world.dispatches) == ("stopped", [])


@pytest.mark.both_databases
async def test_after_an_outage_a_late_answer_is_turned_away_but_a_stop_still_stops(world):
    flow = gated("{timeout: 1h, onTimeout: continue}")
    late, by_comment, by_label = [await world.waiting(flow) for _ in range(3)]

    await world.crash()
    by_label.add_label("nax:stop", by="mia")
    await world.wait(PAST_THE_DEADLINE)
    rejection = late.type("/nax reject Too risky")
    by_comment.type("/nax stop")
    await world.restart()

    assert "after the deadline" in late.reply_to(rejection)
    assert [await issue.status() for issue in (late, by_comment, by_label)] == ["running", "stopped", "stopped"]
    assert len(world.dispatches) == 1


@pytest.mark.both_databases
async def test_a_timeout_waits_while_the_comments_cannot_be_read(world):
    issue = await world.waiting(gated("{timeout: 1h, onTimeout: continue}"))

    world.github.fail("GET", r"/comments$", Fault.ERROR_BEFORE, times=None)
    await world.wait(2 * HOUR, steps=4)
    assert await issue.status() == "awaiting_human"
    world.github.heal()
    await world.wait(60)

    assert len(world.dispatches) == 1


async def test_a_missed_stop_label_goes_before_the_later_comments_that_a_timeout_reads(world):
    await world.restart(sweep_seconds=2 * HOUR)
    issue = await world.waiting(gated("{timeout: 1h, onTimeout: continue}"))

    world.github.webhooks.dropping = True
    await issue.label("nax:stop")
    await issue.say("/nax approve", by="noor")
    await world.wait(PAST_THE_DEADLINE)

    assert (await issue.status(), world.dispatches) == ("stopped", [])


@pytest.mark.parametrize(("minutes", "sent"), [(30, 0), (90, 1)])
async def test_a_timeout_waits_an_hour_for_a_missed_delivery_that_github_keeps_back(world, minutes, sent):
    issue = await world.waiting(gated("{timeout: 1h, onTimeout: continue}"))
    await world.wait(HOUR - 10)

    world.github.webhooks.dropping = True
    await issue.label("nax:stop")
    issue.remove_label("nax:stop")  # so that only the delivery shows it
    world.github.fail("GET", r"/deliveries/\d+$", Fault.ERROR_BEFORE, times=None)
    await world.wait(minutes * 60, steps=6)
    assert len(world.dispatches) == sent
    world.github.heal()
    await world.wait(60)

    assert await issue.status() == "stopped"


async def test_a_timeout_does_not_wave_through_a_commit_that_no_card_showed(world):
    pull = await world.waiting(gated("{timeout: 1h, onTimeout: continue}"), on=world.pull())

    world.github.webhooks.hold()
    pull.push({"search.py": "2\n"})
    await world.wait(PAST_THE_DEADLINE)

    assert (len(pull.cards), world.dispatches) == (2, [])


async def test_the_clock_runs_only_while_the_ask_can_be_answered(world):
    world.github.fail("POST", r"/comments$", Fault.ERROR_BEFORE, times=None)
    issue = await world.waiting(gated("{timeout: 1h, onTimeout: continue, count: 2}"))
    await world.wait(2 * HOUR, steps=2)
    world.github.heal()
    await world.wait(120, steps=2)

    world.repo.protected_branches.add(STATE_BRANCH)
    await issue.say("/nax approve")
    await world.wait(2 * HOUR)
    world.repo.protected_branches.clear()
    await issue.say("/nax retry")
    await world.wait(HOUR / 2)

    assert (await issue.status(), world.dispatches) == ("awaiting_human", [])


async def test_reminders_call_those_who_have_not_voted_and_an_outage_gives_only_one(world):
    issue = await world.waiting(gated("{approvers: [noor, omar], count: all, remindEvery: 1h}"))
    await issue.say("/nax approve", by="noor")

    await world.wait(HOUR)
    await world.crash()
    await world.wait(10 * HOUR)
    await world.restart()
    await issue.say("/nax approve", by="omar")
    await world.wait(2 * HOUR)

    assert [notice.partition(":")[0] for notice in issue.notices] == ["@omar Reminder"] * 2


async def test_escalation_tells_someone_once_and_gives_them_no_vote(world):
    issue = await world.waiting(gated("{approvers: [noor], escalate: {after: 2 hours, to: [ada, acme/leads]}}"))

    await world.wait(3 * HOUR, steps=3)
    await world.restart()
    await world.wait(3 * HOUR)

    [notice] = issue.notices
    assert notice.startswith("@ada @acme/leads ")
    assert "can answer this step" in await issue.say("/nax approve", by="ada")
