"""GitHub logs late, refuses valid requests, and sends what is no longer true."""

import pytest
from world import gated

from nax_app.sandbox import Fault


def reads(world, since, part):
    return [made.path for made in world.github.requests[since:] if made.method == "GET" and part in made.path]


@pytest.mark.both_databases
@pytest.mark.parametrize(("chatter", "minutes"), [(0, 15), (110, 20)])
async def test_a_delivery_that_is_logged_late_is_fetched_once_and_cheaply(world, chatter, minutes):
    issue, hooks = await world.waiting(), world.github.webhooks
    hooks.dropping, hooks.log_lag = True, 14.5 * 60
    issue.type("/nax approve")
    hooks.log_lag, late = 0, hooks.log[-1]
    for _ in range(chatter):
        hooks.queue(world.app, "star", {"action": "created"})
    hooks.dropping = False
    await world.wait(4 * 60, steps=4)

    before = len(world.github.requests)
    await world.wait(10 * 60, steps=10)
    assert not world.dispatches
    assert len(reads(world, before, "/hook/deliveries")) <= (12 if chatter else 10)

    await world.wait((minutes - 14) * 60, steps=minutes - 14)
    assert len(world.dispatches) == 1
    await world.wait(6 * 60, steps=3)
    assert len(reads(world, before, f"/deliveries/{late.id}")) == 1


@pytest.mark.parametrize("heard", [True, False])
async def test_a_new_permission_is_used_without_waiting_for_the_token_to_expire(world, heard):
    world.installation.permissions["actions"] = "read"
    await world.restart()
    issue = await world.waiting(gated())
    if heard:
        world.installation.accept_permissions()
    else:  # as on the replicas that did not handle the webhook
        world.installation.permissions["actions"] = "write"
    await world.wait(0 if heard else 60)

    await issue.say("/nax approve")

    assert len(world.dispatches) == 1


async def test_a_422_for_a_token_loses_no_command_and_a_sentence_in_errors_is_shown_whole(world):
    issue = await world.waiting(gated())
    await world.restart()
    await world.wait(3600)
    world.github.fail("POST", "/access_tokens", Fault.SPAMMED)
    world.github.fail("POST", "/dispatches", Fault.SPAMMED)

    await issue.say("/nax approve")
    await world.wait(60, steps=2)

    assert (await issue.run()).asks[0].artifact.status == "approved"
    assert "Validation Failed The endpoint has been spammed." in issue.notices[-1]


async def test_the_head_in_a_webhook_is_not_believed(world):
    pull = await world.waiting(gated(), on=world.pull())
    old, world.github.webhooks.stale_heads = pull.head, True

    pull.push({"search.py": "2\n"})
    pushed = world.github.webhooks.deliveries[-1].payload
    await world.settle()

    assert pushed["pull_request"]["head"]["sha"] == old != pull.head
    assert pull.head[:7] in pull.card
    await pull.say("/nax approve", by="noor")
    assert [run.inputs["sha"] for run in world.dispatches] == [pull.head]
