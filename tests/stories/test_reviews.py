"""A review of the pull request answers a step, or carries a command."""

import pytest
from jobs import add_agent_flow, python, work
from world import Thread, gated

ACCEPTS = gated("{acceptReviews: true}")
NEEDS_TWO = gated("{acceptReviews: true, count: 2}")
REWORKED = """
steps:
  - {id: change, agents: [claude], prompt: task.md}
  - {id: gate, type: human, approval: {acceptReviews: true, onRequestChanges: change}}
  - {id: ship, type: workflow, workflow: deploy.yml}
"""


def lost(world, act):
    """Does something a second later, whose webhook does not arrive."""
    world.github.clock.advance(1)
    world.github.webhooks.dropping = True
    act()
    world.github.webhooks.dropping = False


async def test_an_approving_review_ships_and_others_do_not_count(world):
    pull = await world.waiting(gated("{acceptReviews: true, approvers: [noor]}"), on=world.pull())
    old = pull.head
    pull.push({"search.py": "2\n"})
    await world.settle()
    assert f"You can also review #{pull.number}, and approve it." in pull.card

    assert f"That review is of `{old[:7]}`" in await pull.review(commit=old)
    assert "That review is of" in await pull.review("commented", "/nax approve", commit=old)
    assert "Only `noor` can answer" in await pull.review(by="omar")
    assert await pull.review(by="rita") is None
    assert await pull.review(by=world.app.bot) is None
    assert await pull.review("commented", "Why this name?") is None
    assert not world.dispatches

    assert "Approved by @noor" in await pull.review(body="LGTM")
    assert "had already ended" in await pull.review()
    assert [run.inputs["sha"] for run in world.dispatches] == [pull.head]
    [response] = pull.artifacts()[-1]["responses"]
    assert (response["url"], response["comment"]) == (pull.reviews[-2].html_url, "LGTM")


async def test_without_the_key_only_a_command_in_the_body_counts(world):
    pull = await world.waiting(gated(), on=world.pull())
    requests = len(world.github.requests)
    assert await pull.review(body="LGTM") is None
    assert await pull.review("changes_requested", "Not yet, please.") is None
    assert len(world.github.requests) == requests

    assert "Did you mean" in await pull.review(body="/nax aprove")
    assert "Rejected" in await pull.review("commented", "/nax reject", comments=[("search.py", 1, "Too slow.")])
    assert pull.artifacts()[0]["comment"] == "search.py:1: Too slow."


async def test_requested_changes_reach_the_agent_with_their_lines(world):
    add_agent_flow(world, REWORKED, {"claude": "claude -p"})
    pull = await world.waiting(on=world.pull())
    await world.agents_return()
    await pull.review("commented", comments=[("search.py", 1, "An aside.")], by="omar")

    world.github.read_lag = 3
    comments = [("search.py", 1, "Name this."), ("README.md", None, "Say how\r\nto use it.")]
    await pull.review("changes_requested", "Nearly.", comments=comments)
    await world.wait(8, steps=4)
    assert "had already ended" in await pull.review("changes_requested", "One more thing.", by="omar")

    given = str(await world.agents_return())
    assert r"Nearly.\n\nsearch.py:1: Name this.\n\nREADME.md: Say how\nto use it." in given
    assert "An aside" not in given


@pytest.mark.parametrize("how", ["dismissed", "dismissed unheard", "changes requested"])
async def test_an_approval_can_be_taken_back(world, how):
    pull = await world.waiting(NEEDS_TWO, on=world.pull())
    assert "1 of 2" in await pull.review()
    if how == "dismissed":
        pull.reviews[0].dismiss("ada")
        await world.settle()
        assert "noor" not in pull.card
    elif how == "dismissed unheard":
        lost(world, pull.reviews[0].dismiss)
    else:
        assert "Your approval no longer counts" in await pull.review("changes_requested", "I was wrong.")

    assert "1 of 2" in await pull.say("/nax approve", by="omar")
    assert not world.dispatches
    await pull.review()
    assert len(world.dispatches) == 1


async def test_a_review_that_is_dismissed_before_it_is_handled_gives_no_vote(world):
    pull = await world.waiting(ACCEPTS, on=world.pull())
    world.github.clock.advance(1)
    review = pull.issue.review(by="noor")
    review.dismiss()
    await world.settle()
    assert "has been dismissed" in pull.reply_to(review, "review")
    assert not world.dispatches


@pytest.mark.parametrize("first", ["review", "comment", "review in the same second"])
async def test_reviews_and_comments_count_in_the_order_that_they_were_given(world, first):
    pull = await world.waiting(ACCEPTS, on=world.pull())
    if first == "comment":
        lost(world, lambda: pull.comment("/nax reject Not today.", by="omar"))
        await pull.review()
    else:
        lost(world, lambda: pull.issue.review("commented", "/nax reject Not today.", by="omar"))
        world.github.clock.advance(first == "review")
        comment = pull.comment("/nax approve", by="noor")
        await world.settle()
        assert "had already ended" in pull.reply_to(comment)
    assert [artifact["status"] for artifact in pull.artifacts()] == ["rejected"]
    assert not world.dispatches


async def test_a_review_that_someone_edited_into_a_command_gives_no_vote(world):
    pull = await world.waiting(NEEDS_TWO, on=world.pull())
    await pull.review("commented", "Why this name?")
    pull.reviews[0].edit("/nax approve", by="omar")
    assert "1 of 2" in await pull.say("/nax approve", by="omar")


async def test_a_review_that_could_be_for_two_runs_gets_their_list(world):
    world.add_flow(ACCEPTS, name="docs")
    world.add_flow(gated(), name="other")
    pull = await world.waiting(ACCEPTS, on=world.pull())
    await pull.say("/nax run docs")
    await pull.say("/nax run other")

    reply = await pull.review()
    assert "/nax deploy approve" in reply
    assert "/nax docs approve" in reply
    assert "/nax other" not in reply
    assert not world.dispatches

    assert "Approved" in await pull.review(body="/nax docs approve")
    await world.finish()
    assert "Approved" in await pull.review()
    assert len(world.dispatches) == 2


async def test_reviews_of_the_pull_request_that_a_run_published(world):
    coder = python("open('PROMPT.md', 'w').write(prompt); print('Wrote it.')")
    add_agent_flow(world, REWORKED.replace("task.md", "task.md, publish: pull-request"), {"claude": coder})
    issue = await world.waiting()
    await work(world)
    pull = Thread(world, world.repo, world.repo.open_pulls[0])
    first = pull.head

    lines = [("PROMPT.md", 1, "Shorter."), ("PROMPT.md", 3, "Wrong issue.")]
    lost(world, lambda: pull.issue.review("changes_requested", by="noor", comments=lines))
    assert "had already ended" in await issue.say("/nax approve", by="omar")
    await work(world)
    assert "PROMPT.md:1: Shorter.\n\nPROMPT.md:3: Wrong issue." in world.repo.read("PROMPT.md", pull.head).decode()

    assert "That review is of" in await pull.review(commit=first)
    assert "@noor Approved." in await pull.review()
    assert len(world.dispatches) == 3


@pytest.mark.parametrize("publishes", [False, True])
async def test_a_lost_stop_in_a_review_goes_first_on_a_step_that_accepts_no_reviews(world, publishes):
    first = "{id: change, agents: [coder], prompt: task.md, publish: pull-request}, " if publishes else ""
    coder = python("open('log.txt', 'w').write('x'); print('Wrote it.')")
    add_agent_flow(world, f"steps: [{first}{{id: gate, type: human}}]", {"coder": coder})
    pull = await world.waiting(on=world.pull())
    if publishes:
        await work(world)
    lost(world, lambda: pull.issue.review("commented", "/nax stop", by="omar"))

    await pull.say("/nax approve", by="noor")

    assert await pull.status() == "stopped"


@pytest.mark.parametrize("edited_to", ["Too slow.", "/nax approve", "/nax status"])
async def test_an_edit_does_not_hide_a_lost_request_for_changes(world, edited_to):
    pull = await world.waiting(NEEDS_TWO, on=world.pull())
    await pull.review()
    lost(world, lambda: pull.issue.review("changes_requested", "Too slwo.", by="noor"))
    pull.reviews[-1].edit(edited_to, by="omar")

    assert "1 of 2" in await pull.say("/nax approve", by="omar")
    assert not world.dispatches
