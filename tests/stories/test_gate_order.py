"""A gate lets no job through that a newer release or a closed pull request has made obsolete."""

import pytest
from test_gates import approve, refusal, release, run_of

from nax_app.store import retention

DAY = 24 * 3600
DEPLOYED = ["build", "deploy"]


@pytest.mark.parametrize("close", ["heard", "unheard", "with the comment", "by a merge", "after the pass"])
async def test_closing_a_pull_request_cancels_an_approved_gate_that_has_not_passed(world, close):
    pull = world.pull()
    p = await release(world, pull=pull).play()
    if close == "with the comment":
        pull.type("/nax approve", by="noor")
    else:
        await approve(p)
    if close == "after the pass":
        assert (await p.ask("deploy")).body["passed"]
    world.github.webhooks.dropping = close == "unheard"
    (pull.merge if close == "by a merge" else pull.close)(by="mia")
    world.github.webhooks.dropping = False
    await world.wait(3)
    if close in ("heard", "with the comment"):
        assert await pull.status() == "cancelled"
    if close == "after the pass":
        assert (await pull.status(), p.run.status) == ("running", "in_progress")
        return

    await p.play()
    if close == "by a merge":
        assert p.did == DEPLOYED
    else:
        p.rerun("deploy")
        assert "closed without being merged" in refusal(await p.play())
        assert (p.did, await pull.status(), len(pull.cards)) == (["build"], "cancelled", 1)


@pytest.mark.parametrize(
    ("event", "refs", "keys", "replaces"),
    [
        ("push", ("refs/tags/v1", "refs/tags/v2"), (None, None), True),
        ("push", ("refs/heads/main", "refs/tags/v2"), (None, None), False),
        ("schedule", ("refs/heads/main",) * 2, (None, None), True),
        ("workflow_dispatch", ("refs/heads/main", "refs/tags/v2"), ("shop", "shop"), True),
        ("push", ("refs/heads/main",) * 2, ("eu", "us"), False),
    ],
)
async def test_which_gates_replace_each_other(world, event, refs, keys, replaces):
    older, newer = (release(world, gate={"key": key}, event=event) for key in keys)
    older.claims, newer.claims = ({"ref": ref} for ref in refs)
    await approve(await older.play())
    await approve(await newer.play())

    assert (await newer.play()).did == DEPLOYED
    assert (await older.play()).did == (["build"] if replaces else DEPLOYED)


@pytest.mark.parametrize("loss", ["pruned", "no database", "an old backup"])
async def test_a_gate_that_passed_keeps_older_ones_out_even_if_the_newest_were_rejected(world, loss):
    await world.restart(retention_days=1)
    older, newer, *rejected = (release(world) for _ in range(4))
    await older.play()
    backup = await world.backup()
    await approve(await newer.play())
    assert (await newer.play()).did == DEPLOYED
    passed = await run_of(newer)
    for p in rejected:
        await (await p.play()).thread("deploy").say("/nax reject Not this one.")
    await world.wait(60)

    if loss == "pruned":
        await world.wait(3 * DAY, steps=3)
        assert await world.db.read(retention.find, passed.id)
    else:
        await (world.lose_database() if loss == "no database" else world.put_back(backup))
        await world.restart()

    older.rerun("deploy")
    assert "newer Actions run" in refusal(await older.play())


async def test_after_a_restore_a_newer_gate_waits_for_an_older_job_that_is_still_deploying(world):
    older = await release(world).play()
    await approve(older)
    assert (await older.ask("deploy")).body["passed"]
    await world.lose_database()
    await world.restart()

    newer = await release(world).play()
    await approve(newer)
    await world.wait(120, steps=4)
    assert (await newer.play()).did == ["build"]

    older.run.job("deploy").finish()
    await world.wait(30, steps=2)
    assert (await newer.play()).did == DEPLOYED
