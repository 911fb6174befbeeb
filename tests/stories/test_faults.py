"""GitHub fails in every way it can, and nothing is lost or done twice."""

import pytest
from world import STATE_BRANCH, gated

from nax_app.core.state import record
from nax_app.sandbox import Fault
from nax_app.store import repos

COMMIT = ("POST", r"/graphql$")
NEW_COMMENT = ("POST", r"/issues/\d+/comments$")
FAULTS = [Fault.ERROR_BEFORE, Fault.ERROR_AFTER, Fault.DROP_AFTER, Fault.SECONDARY_LIMIT]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    "call",
    [("GET", r"/permission$"), ("GET", r"/issues/comments/"), COMMIT, NEW_COMMENT, ("PATCH", "."), ("DELETE", ".")],
    ids=" ".join,
)
async def test_a_fault_in_any_call_of_a_decision_only_delays_it(world, call, fault):
    issue = await world.waiting()
    commits = len(world.repo.commits(STATE_BRANCH))

    world.github.fail(*call, fault, times=2)
    comment = issue.type("/nax approve")
    await world.wait(210, steps=7)

    assert (len(world.dispatches), len(world.repo.commits(STATE_BRANCH)) - commits) == (1, 1)
    assert "Approved" in issue.reply_to(comment)
    assert (issue.headline, issue.labels, issue.assignees) == ("Approved by @mia: Ship it?", set(), set())


async def test_one_failed_read_does_not_put_a_start_off(world):
    world.github.fail("GET", r"/permission$", Fault.ERROR_BEFORE)

    issue = await world.waiting()

    assert len(issue.cards) == 1


async def test_a_card_is_posted_once_although_its_answer_was_lost_and_the_list_trails(world):
    world.github.read_lag = 20
    world.github.fail(*NEW_COMMENT, Fault.ERROR_AFTER)
    issue = await world.waiting()

    comment = issue.type("/nax approve")
    await world.wait(60, steps=12)

    assert (len(issue.cards), len(world.dispatches)) == (1, 1)
    assert "Approved" in issue.reply_to(comment)


async def test_nothing_is_dispatched_until_the_commit_is_made_but_the_card_does_not_wait(world):
    issue = await world.waiting()

    world.github.fail(*COMMIT, Fault.ERROR_BEFORE, times=None)
    await issue.say("/nax approve")
    await world.wait(300, steps=5)
    assert not world.dispatches
    assert "Not on the state branch yet" in issue.card

    world.github.heal()
    await world.wait(60)
    assert len(world.dispatches) == 1
    assert "[Record]" in issue.card


@pytest.mark.parametrize("fault", [Fault.ERROR_BEFORE, Fault.SECONDARY_LIMIT])
async def test_a_dispatch_does_not_wait_for_cosmetics(world, fault):
    issue = await world.waiting()

    for call in (NEW_COMMENT, ("PATCH", "."), ("DELETE", ".")):
        world.github.fail(*call, fault, times=None)
    await issue.say("/nax status")
    await issue.say("/nax approve")

    assert len(world.dispatches) == 1


async def test_a_lost_commit_race_keeps_the_other_commit(world):
    issue = await world.waiting()

    world.github.before(*COMMIT, lambda *_: world.repo.push({"NOTES.md": "mine"}, branch=STATE_BRANCH))
    await issue.say("/nax approve")

    assert (world.repo.read("NOTES.md", STATE_BRANCH), len(issue.artifacts()), len(world.dispatches)) == (b"mine", 1, 1)


async def test_a_deleted_state_branch_is_made_again_with_the_whole_run(world):
    issue = await world.waiting("steps: [{id: one, type: human}, {id: two, type: human}, {id: three, type: human}]")
    await issue.say("/nax approve")

    world.repo.set_branch(STATE_BRANCH, None)
    await issue.say("/nax approve")

    assert [artifact["stepId"] for artifact in issue.artifacts()] == ["one", "two"]


@pytest.mark.parametrize("flow", [gated(), "steps: [{id: gate, type: human}]"], ids=["then-a-workflow", "last-step"])
async def test_a_ruleset_that_refuses_the_commit_fails_the_run_with_the_answer_kept(world, flow):
    issue = await world.waiting(flow)

    world.repo.protected_branches.add(STATE_BRANCH)
    await issue.say("/nax approve")
    assert (await issue.status(), issue.labels, world.dispatches) == ("failed", {"nax:failed"}, [])
    assert "let the App bypass it" in issue.notices[-1]

    world.repo.protected_branches.clear()
    await issue.say("/nax retry")
    assert [artifact["status"] for artifact in issue.artifacts()] == ["approved"]
    assert (len(world.dispatches), issue.labels) == (flow.count("deploy.yml"), set())


async def test_a_branch_named_nax_is_named_as_the_cause(world):
    world.repo.set_branch("nax", world.repo.head("main"))

    issue = await world.waiting()

    assert "rename the branch `nax`" in issue.notices[-1]


async def test_tokens_are_scoped_reused_and_renewed(world):
    def minted():
        return [made.body for made in world.github.requests if "repository_ids" in (made.body or {})]

    issue = await world.waiting(gated("{count: 3}"))
    await issue.say("/nax approve")
    assert minted() == [{"repository_ids": [world.repo.id]}]

    await world.wait(3600)
    await issue.say("/nax approve", by="noor")
    assert not [made for made in world.github.requests if made.status == 401]
    world.github.expire_tokens()
    await issue.say("/nax approve", by="omar")

    assert (len(minted()), len(world.dispatches)) == (3, 1)


async def test_a_locked_issue_delays_only_the_reply(world):
    issue = await world.waiting()
    world.github.webhooks.hold()
    comment = issue.type("/nax approve")
    issue.lock()
    world.github.webhooks.release()
    await world.settle()
    assert (len(world.dispatches), issue.labels, issue.reply_to(comment)) == (1, set(), None)

    issue.unlock()
    await world.settle()

    assert "Approved" in issue.reply_to(comment)


async def test_a_run_that_ends_before_its_first_commit_is_confirmed_leaves_no_marker(world):
    await (await world.waiting()).say("/nax stop")
    world.github.fail(*COMMIT, Fault.ERROR_AFTER)
    world.github.fail(*COMMIT, Fault.ERROR_BEFORE, times=None)
    issue = await world.waiting()
    marker = record.marker_of((await issue.run()).id)
    await issue.say("/nax stop")
    assert (world.repo.read(marker, STATE_BRANCH) is not None, (await issue.run()).recorded) == (True, 0)

    # This is what the App saves when it finds another run's record in that same commit.
    await world.db.write(repos.remember_head, world.repo.id, STATE_BRANCH, world.repo.head(STATE_BRANCH))
    world.github.heal()
    await world.wait(120, steps=4)

    assert (await issue.status(), world.repo.read(marker, STATE_BRANCH)) == ("stopped", None)
