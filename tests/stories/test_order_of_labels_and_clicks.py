"""A label and a Slack click take their turn among the comments."""

import pytest
from test_order import lost_webhooks
from test_slack import announced
from world import gated


def label_unheard(world, issue, name, by):
    world.github.clock.advance(1)
    with lost_webhooks(world):
        issue.add_label(name, by=by)
    return world.github.webhooks.deliveries[-1]


async def test_an_approval_by_a_lost_label_goes_before_a_later_rejection(world):
    issue = await world.waiting()
    label_unheard(world, issue, "nax:approve", "omar")

    await issue.say("/nax reject Too risky", by="noor")

    assert ([one["status"] for one in issue.artifacts()], len(world.dispatches)) == (["approved"], 1)


async def test_a_label_that_was_caught_up_is_not_answered_again_when_its_webhook_comes(world):
    issue = await world.waiting(gated("{count: 3}"))
    late = label_unheard(world, issue, "nax:approve", "omar")
    assert "2 of 3" in await issue.say("/nax approve", by="noor")

    world.github.webhooks.redeliver(late)
    await world.settle()

    assert (len([reply for reply in issue.replies if "@omar" in reply.split()[0]]), issue.labels) == (
        1,
        {"nax:waiting-human"},
    )


async def test_a_lost_approval_label_in_the_second_of_a_rejection_does_not_go_first(world):
    issue = await world.waiting()
    label_unheard(world, issue, "nax:approve", "omar")

    issue.comment("/nax reject Too risky", by="noor")
    await world.settle()

    assert (await issue.status(), world.dispatches) == ("stopped", [])


async def test_an_approval_by_its_own_label_does_not_read_the_issues_history(world):
    issue = await world.waiting()

    await issue.label("nax:approve", by="noor")

    assert (len(world.dispatches), [one for one in world.github.requests if "/events" in one.path]) == (1, [])


@pytest.mark.parametrize(
    ("button", "comment"), [("Approve", "/nax stop"), ("Approve", "/nax reject Too risky"), ("Reject", "/nax approve")]
)
async def test_nothing_passes_when_only_the_clocks_could_order_a_click_and_a_comment(outside, world, button, comment):
    issue = await announced(world, outside)
    await outside.click(world, "mia", button)
    world.github.clock.advance(5)  # GitHub's clock is ahead of the server's
    with lost_webhooks(world):
        issue.comment(comment, by="omar")
    world.github.clock.advance(-4)

    await outside.submit(world, "mia", "I have read it")
    await world.wait(10, steps=2)

    assert (await issue.status(), world.dispatches) == ("stopped", [])
