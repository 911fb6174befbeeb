"""One decision, one run: through duplicates, races, crashes and unclear answers from GitHub."""

import itertools

import pytest
from world import STATE_BRANCH, gated

from nax_app.sandbox import Fault

pytestmark = pytest.mark.both_databases

DISPATCH = ("POST", r"/dispatches$")


async def test_a_redelivery_counts_once(world):
    issue = await world.waiting()
    await issue.say("/nax approve")

    for delivery in list(world.github.webhooks.deliveries):
        world.github.webhooks.redeliver(delivery)
    await world.settle()

    assert (len(world.dispatches), len(issue.cards), len(issue.answers)) == (1, 1, 1)


@pytest.mark.parametrize("reverse", [False, True])
async def test_an_approve_racing_a_stop_has_one_outcome(world, reverse):
    issue = await world.waiting()

    world.github.webhooks.hold()
    issue.type("/nax approve")
    issue.issue.comment("/nax stop", by="noor")
    world.github.webhooks.release(reverse=reverse)
    await world.settle()

    assert (await issue.status(), len(issue.artifacts()), len(issue.answers)) == ("stopped", 1, 2)
    assert [dispatch.conclusion for dispatch in world.dispatches] in ([], ["cancelled"])
    assert issue.artifacts()[0]["status"] == "approved" or not world.dispatches


async def test_a_stop_that_lands_while_the_dispatch_is_on_its_way_cancels_it(world):
    issue = await world.waiting()

    async def stop_meanwhile(*_):
        issue.type("/nax stop", by="noor")
        while await issue.status() != "stopped":
            await world.github.webhooks.idle()

    world.github.before(*DISPATCH, stop_meanwhile)
    await issue.say("/nax approve")

    assert [dispatch.conclusion for dispatch in world.dispatches] == ["cancelled"]


def die_at_write(world, number, after):
    """From that write on, the process can reach neither its database nor GitHub. Says whether it came to that."""
    services, writes, died = world.server.services, itertools.count(1), []
    write, send = services.db._write, services.transport.send

    async def mortal_write(work):
        if not died and next(writes) == number:
            died.append(True)
            if after:
                await write(work)
        if died:
            services.worker._idle.set()
            raise OSError("dead")
        return await write(work)

    async def mortal_send(*request):
        if died:
            raise OSError("dead")
        return await send(*request)

    services.db._write, services.transport.send = mortal_write, mortal_send
    return died


@pytest.mark.parametrize("after", [False, True], ids=["before-a-write", "after-a-write"])
async def test_a_restart_between_any_two_steps_gives_one_outcome(world, after):
    world.expects_errors = True
    for number in itertools.count(1):
        issue = await world.waiting()
        dispatched = len(world.dispatches)
        died = die_at_write(world, number, after)
        comment = issue.type("/nax approve")
        await world.github.webhooks.idle()
        if not died:
            await world.server.services.worker.idle()

        await world.restart()
        await world.wait(150, steps=3)
        if await issue.status() == "failed":  # it died between the intent and the send
            assert len(world.dispatches) == dispatched
            await issue.say("/nax retry")

        [dispatch] = world.dispatches[dispatched:]
        assert [artifact["status"] for artifact in issue.artifacts(dispatch.branch_heads[STATE_BRANCH])] == ["approved"]
        assert "Approved" in issue.reply_to(comment)
        assert (len(issue.cards), issue.labels, issue.assignees) == (1, set(), set())
        await world.finish()
        if not died:
            break
    assert number > 10


@pytest.mark.parametrize("fault", [Fault.ERROR_AFTER, Fault.DROP_AFTER, Fault.HANG_AFTER])
async def test_a_dispatch_that_started_despite_an_error_is_adopted(world, fault):
    await world.restart(github_timeout_seconds=1)
    issue = await world.waiting()
    by_hand = world.repo.run_workflow("deploy.yml", by="omar")

    world.github.fail(*DISPATCH, fault)
    await issue.say("/nax approve")
    await world.wait(5, steps=2)
    by_hand.finish("failure")
    await world.finish("success")

    assert (await issue.status(), len(world.dispatches)) == ("completed", 1)


async def test_a_dispatch_in_doubt_is_never_sent_again_by_itself(world):
    issue = await world.waiting()

    world.github.fail(*DISPATCH, Fault.ERROR_BEFORE)
    await issue.say("/nax approve")
    await world.wait(110, steps=5)
    assert await issue.status() == "running"
    await world.wait(3600, steps=3)

    assert "may have started" in issue.notices[-1]
    assert (issue.labels, world.dispatches) == ({"nax:failed"}, [])
    await issue.say("/nax retry")
    assert len(world.dispatches) == 1


async def test_a_retry_looks_once_more_before_it_sends(world):
    issue = await world.waiting()
    world.github.read_lag = 200

    world.github.fail(*DISPATCH, Fault.ERROR_AFTER)
    await issue.say("/nax approve")
    await world.wait(130, steps=3)
    assert await issue.status() == "failed"
    await world.wait(100)
    await issue.say("/nax retry")
    await world.wait(30)  # the retry waits that long for the comments that GitHub does not list
    await world.finish()

    assert (await issue.status(), len(world.dispatches)) == ("completed", 1)


async def test_only_one_dispatch_of_a_workflow_is_in_doubt_at_a_time(world):
    lost, other = await world.waiting(), await world.waiting()

    world.github.fail(*DISPATCH, Fault.ERROR_BEFORE)
    await lost.say("/nax approve first")
    await other.say("/nax approve second")
    assert not world.dispatches
    await world.wait(130, steps=5)
    await world.wait(2)
    await lost.say("/nax retry")

    assert [dispatch.inputs["note"] for dispatch in world.dispatches] == ["second", "first"]


async def test_a_stopped_run_still_finds_and_cancels_its_doubtful_dispatch(world):
    issue = await world.waiting()
    world.github.read_lag = 20

    world.github.fail(*DISPATCH, Fault.ERROR_AFTER)
    await issue.say("/nax approve")
    await issue.say("/nax stop")
    await world.wait(60, steps=6)

    assert [dispatch.conclusion for dispatch in world.dispatches] == ["cancelled"]


async def test_stopping_a_run_that_may_have_started_cancels_what_did(world):
    issue = await world.waiting()
    world.github.read_lag = 200
    world.github.fail(*DISPATCH, Fault.ERROR_AFTER)
    await issue.say("/nax approve")
    await world.wait(210, steps=5)
    assert await issue.status() == "failed"

    await issue.say("/nax stop")

    assert [dispatch.conclusion for dispatch in world.dispatches] == ["cancelled"]


async def test_a_server_that_does_not_name_the_run_has_it_found(world):
    world.github.returns_run_details = False
    issue = await world.waiting()

    await issue.say("/nax approve")
    await world.wait(2)
    await world.finish()

    assert (await issue.status(), len(world.dispatches)) == ("completed", 1)


@pytest.mark.parametrize(
    "fault", [Fault.PRIMARY_LIMIT, Fault.PRIMARY_LIMIT_429, Fault.SECONDARY_LIMIT, Fault.SECONDARY_LIMIT_429]
)
async def test_a_rate_limited_dispatch_waits_and_is_sent(world, fault):
    issue = await world.waiting()

    world.github.fail(*DISPATCH, fault)
    await issue.say("/nax approve")
    limited = len(world.github.requests)
    await world.wait(50, steps=5)
    assert [made.path for made in world.github.requests[limited:] if "/repos/" in made.path] == []
    await world.wait(20, steps=2)

    assert (await issue.status(), len(world.dispatches), issue.labels) == ("running", 1, set())


async def test_a_refused_dispatch_fails_the_run_and_the_approval_stands(world):
    with_region = {".github/workflows/deploy.yml": "on: {workflow_dispatch: {inputs: {region: {}}}}\njobs: {}"}
    world.repo.push(with_region)
    issue = await world.waiting(gated(inputs="{region: eu}"))
    world.repo.push({".github/workflows/deploy.yml": "on: workflow_dispatch\njobs: {}"})

    await issue.say("/nax approve")
    assert "Unexpected inputs" in issue.notices[-1]
    world.repo.push(with_region)
    await issue.say("/nax retry")

    assert ([dispatch.inputs for dispatch in world.dispatches], len(issue.cards)) == ([{"region": "eu"}], 1)


async def test_a_run_that_ends_before_its_id_is_saved_still_counts(world):
    issue = await world.waiting()

    async def finish_at_once(*_):
        world.dispatches[0].finish("success")
        await world.github.webhooks.idle()

    world.github.after(*DISPATCH, finish_at_once)
    await issue.say("/nax approve")
    await world.wait(1)

    assert await issue.status() == "completed"


async def test_a_lost_end_of_a_workflow_is_found_by_asking(world):
    issue = await world.waiting()
    await issue.say("/nax approve")

    world.github.webhooks.dropping = True
    await world.finish()
    await world.wait(30)

    assert await issue.status() == "completed"
