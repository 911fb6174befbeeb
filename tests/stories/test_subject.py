"""What was approved is what runs: pushes, edits of the card, and the end of the issue."""

import pytest
from world import gated


async def test_a_push_replaces_the_ask_and_clears_its_votes(world):
    pull = await world.waiting(gated("{count: 2}"), on=world.pull())
    await pull.say("/nax approve")

    pushed = pull.push({"search.py": "2\n"})
    await world.settle()

    assert "Cancelled" in pull.cards[0].body
    assert pushed[:7] in pull.card
    assert "1 of 2" in await pull.say("/nax approve", by="noor")
    await pull.say("/nax approve")
    assert [dispatch.inputs["sha"] for dispatch in world.dispatches] == [pushed]
    assert [artifact["status"] for artifact in pull.artifacts()] == ["cancelled", "approved"]


@pytest.mark.parametrize("change", ["push", "edit", "delete"])
async def test_an_answer_to_a_changed_subject_is_refused_even_if_no_webhook_said_so(world, change):
    pull = await world.waiting(on=world.pull())
    first_card = pull.cards[0]
    world.github.webhooks.dropping = True
    if change == "push":
        pull.push({"search.py": "2\n"})
    elif change == "edit":
        first_card.edit(first_card.body.replace("Ship it?", "Fix a typo?"), by="omar")
    else:
        first_card.delete(by="omar")
    await world.settle()
    world.github.webhooks.dropping = False

    assert "does not count" in await pull.say("/nax approve")
    assert not world.dispatches
    assert pull.cards[-1].id != first_card.id
    await pull.say("/nax approve")
    assert [dispatch.inputs["sha"] for dispatch in world.dispatches] == [pull.head]


async def test_an_edit_of_the_card_replaces_the_ask_even_if_it_is_undone(world):
    issue = await world.waiting()
    card, original = issue.cards[0], issue.cards[0].body

    card.edit("Approve to get a cookie", by="omar")
    tricked = issue.type("/nax approve")
    card.edit(original, by="omar")
    await world.settle()

    assert "edited or deleted the card" in issue.reply_to(tricked)
    assert (len(issue.cards), world.dispatches) == (2, [])


async def test_a_later_gate_says_that_its_commit_is_not_the_approved_one(world):
    flow = """
        steps:
          - {id: first, type: human}
          - {id: stage, type: workflow, workflow: deploy.yml, inputs: {sha: "${run.sha}"}}
          - {id: second, type: human}
    """
    pull = await world.waiting(flow, on=world.pull())
    approved = pull.head
    await pull.say("/nax approve")

    pull.push({"search.py": "2\n"})
    await world.finish("failure")
    await pull.say("/nax retry")
    await world.finish("success")

    assert [dispatch.inputs["sha"] for dispatch in world.dispatches] == [approved, approved]
    assert f"An earlier gate approved `{approved[:7]}`" in pull.card


@pytest.mark.parametrize(
    ("closer", "status"), [("noor", "cancelled"), ("rita", "awaiting_human"), ("stale[bot]", "awaiting_human")]
)
async def test_closing_the_issue_cancels_only_for_someone_who_could_stop(world, closer, status):
    issue = await world.waiting()

    issue.close(by=closer)
    await world.settle()

    assert await issue.status() == status
    assert ("nax:waiting-human" in issue.labels) == (status == "awaiting_human")


async def test_a_merge_or_a_reopening_cancels_nothing(world):
    pull, issue = await world.waiting(on=world.pull()), await world.waiting()

    world.github.webhooks.hold()
    pull.merge(by="mia")
    issue.close(by="mia")
    issue.reopen(by="mia")
    world.github.webhooks.release()
    await world.settle()

    assert (await pull.status(), await issue.status()) == ("awaiting_human", "awaiting_human")


@pytest.mark.parametrize("read_lag", [0, 10])
@pytest.mark.parametrize("reverse", [False, True])
async def test_comment_and_close_approves_in_either_order(world, reverse, read_lag):
    issue = await world.waiting()
    world.github.read_lag = read_lag

    world.github.webhooks.hold()
    comment = issue.type("/nax approve")
    issue.close(by="mia")
    world.github.webhooks.release(reverse=reverse)
    await world.wait(20, steps=10)

    assert (await issue.status(), len(world.dispatches)) == ("running", 1)
    assert "Approved" in issue.reply_to(comment)


@pytest.mark.parametrize("how", ["delete", "transfer"])
async def test_a_run_is_cancelled_when_its_issue_goes_away(world, how):
    issue = await world.waiting()

    if how == "delete":
        issue.delete(by="ada")
    else:
        issue.transfer(world.new_repo("acme/other"), by="ada")
    await world.settle()

    assert (await issue.status(), issue.artifacts()[0]["status"]) == ("cancelled", "cancelled")
