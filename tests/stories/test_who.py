"""Only the right people decide: approvers, roles, quorums and delegates."""

import pytest
from world import gated


async def test_approvers_need_only_read_access_and_nobody_else_counts(world):
    world.github.team("acme/release", members=["omar"], pending=["noor"])
    world.github.user("gone")
    issue = await world.waiting(gated("{approvers: [RITA, gone, Acme/Release], count: 2}"))

    for login in ("ada", "noor", "gone"):
        assert "can answer this step" in await issue.say("/nax approve", by=login)
    assert "1 of 2" in await issue.say("/nax approve Fine", by="rita")
    assert "**Approvals: 1 of 2** (@rita)" in issue.card
    assert "already counted" in await issue.say("/nax approve", by="rita")
    assert not world.dispatches
    await issue.say("/nax approve Agreed", by="omar")

    [artifact] = issue.artifacts()
    assert (artifact["approvedBy"], artifact["comment"]) == ("omar", "rita: Fine\n\nomar: Agreed")
    assert issue.headline == "Approved by @rita and @omar: gate"
    assert not [made for made in world.github.requests if made.path.endswith("/members")]


async def test_an_approver_may_stop_the_run(world):
    issue = await world.waiting(gated("{approvers: [rita]}"))

    await issue.say("/nax stop", by="rita")

    assert await issue.status() == "stopped"


@pytest.mark.parametrize(
    ("permission", "refused", "accepted"),
    [("maintain", ["mia", "sam"], "max"), ("admin", ["max"], "ada"), ("write", ["rita"], "sam")],
)
async def test_permission_goes_by_exact_role(world, permission, refused, accepted):
    world.repo.grant("sam", "admin-lite", base="write")
    issue = await world.waiting(gated(f"{{permission: {permission}}}"))

    for login in refused:
        assert f"{permission} access" in await issue.say("/nax approve", by=login)
    await issue.say("/nax approve", by=accepted)

    assert issue.artifacts()[0]["approvedBy"] == accepted


async def test_self_approval_covers_the_starter_and_the_pull_requests_author(world):
    pull = await world.waiting(gated("{preventSelfApproval: true}"), on=world.pull(by="noor"), by="mia")

    for login in ("mia", "noor"):
        assert "forbids self-approval" in await pull.say("/nax approve", by=login)
    await pull.say("/nax approve", by="omar")

    assert len(world.dispatches) == 1


async def test_the_deciding_vote_checks_every_voter_again(world):
    issue = await world.waiting(gated("{count: 2}"))
    await issue.say("/nax approve", by="noor")

    world.repo.grant("noor", "read")
    assert "1 of 2. These approvers have lost access" in await issue.say("/nax approve", by="omar")
    await issue.say("/nax approve")

    assert [response["by"] for response in issue.artifacts()[0]["responses"]] == ["omar", "mia"]


async def test_count_all_gives_each_entry_a_different_person(world):
    world.github.team("acme/security", members=["mia", "noor", "omar"])
    issue = await world.waiting(gated("{approvers: [acme/security, mia, ada], count: all}"))

    assert "1 of 3" in await issue.say("/nax approve")
    assert "2 of 3" in await issue.say("/nax approve", by="noor")
    assert "already approved for your team" in await issue.say("/nax approve", by="omar")
    assert not world.dispatches
    await issue.say("/nax approve", by="ada")

    assert len(world.dispatches) == 1


@pytest.mark.parametrize(
    ("approval", "warning"),
    [
        ("{approvers: [noor, acme/nobody], count: 2}", "`acme/nobody` does not exist"),
        ("{approvers: [noor, ghost], count: all}", "`ghost` is not a user who can read"),
        ("{approvers: [noor, mia], count: 2, preventSelfApproval: true}", "needs 2, but has only 1"),
    ],
)
async def test_a_quorum_out_of_reach_is_reported_and_never_lowered(world, approval, warning):
    issue = await world.waiting(gated(approval))

    assert warning in issue.card
    assert "too few approvers" in issue.card
    assert "1 of 2" in await issue.say("/nax approve", by="noor")
    assert issue.assignees >= {"noor"}


async def test_a_team_that_the_app_may_not_see_admits_nobody_and_blocks_nothing_else(world):
    world.github.team("acme/release", members=["noor"])
    del world.installation.permissions["members"]
    await world.restart()
    issue = await world.waiting(gated("{approvers: [acme/release]}"))

    assert "the App cannot see it" in issue.card
    assert "can answer this step" in await issue.say("/nax approve", by="noor")
    await issue.say("/nax stop")
    assert await issue.status() == "stopped"


async def test_a_delegate_takes_the_seat(world):
    issue = await world.waiting(gated("{approvers: [rita, ada], count: all, preventSelfApproval: true}"))

    refusals = {
        "@ghost": "needs write access",
        "@mia": "self-approval",
        "@ada": "one person counts only once",
        "": "Name one person",
    }
    for target, why in refusals.items():
        assert why in await issue.say(f"/nax delegate {target}", by="rita")
    assert "can answer this step" in await issue.say("/nax delegate @noor", by="omar")
    assert "delegated this step to @noor" in await issue.say("/nax delegate @Noor.", by="rita")
    assert "You delegated this step" in await issue.say("/nax approve", by="rita")
    assert "cannot delegate it again" in await issue.say("/nax delegate @omar", by="noor")
    assert "one person counts only once" in await issue.say("/nax delegate @noor", by="ada")
    await issue.say("/nax approve", by="ada")
    assert "already approved" in await issue.say("/nax delegate @omar", by="ada")
    await issue.say("/nax approve", by="noor")

    assert issue.headline == "Approved by @ada and @noor: gate"


async def test_a_delegates_seat_lapses_with_the_access_of_whoever_gave_it(world):
    issue = await world.waiting(gated("{permission: admin}"))
    await issue.say("/nax delegate @noor", by="ada")

    world.repo.grant("ada", "write")

    assert "admin access" in await issue.say("/nax approve", by="noor")
