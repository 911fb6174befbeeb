"""A comment becomes a committed decision and the next workflow run."""

import json

import pytest
from world import STATE_BRANCH, gated

pytestmark = pytest.mark.both_databases

CHOICE = gated("{mode: choose, options: [plan-a, plan-b, stop]}", '{choice: "${steps.gate.selectedOption}"}')


async def test_a_run_waits_on_a_card_with_a_label_an_assignee_and_a_mention(world):
    issue = await world.waiting()

    assert issue.headline == "Waiting for human: Ship it?"
    assert "`/nax approve`" in issue.card
    assert "cc @omar" in issue.card
    assert issue.labels == {"nax:waiting-human", "needs-review"}
    assert issue.assignees == {"noor"}
    assert json.loads(issue.record()["run.json"])["status"] == "awaiting_human"
    assert f".nax/active/{(await issue.run()).id}" in world.repo.files(STATE_BRANCH)
    assert not world.dispatches


async def test_an_approval_is_committed_then_dispatched_once_and_shown(world):
    issue = await world.waiting()

    reply = await issue.say("/nax approve Only the README", by="noor")

    [dispatch] = world.dispatches
    assert dispatch.inputs == {"sha": world.repo.head("main"), "note": "Only the README"}
    [artifact] = issue.artifacts(dispatch.branch_heads[STATE_BRANCH])
    assert (artifact["status"], artifact["approvedBy"], artifact["comment"]) == ("approved", "noor", "Only the README")
    assert artifact["subject"]["sha"] == world.repo.head("main")
    assert artifact["responses"][0]["userId"] == world.github.user("noor").id
    assert (reply, issue.replies) == (issue.card, [])
    assert issue.headline == "Approved by @noor: Ship it?"
    assert f"[Actions run]({dispatch.html_url})" in issue.card
    assert f"/blob/{dispatch.branch_heads[STATE_BRANCH]}/.nax/workflows/" in issue.card
    assert (issue.labels, issue.assignees) == (set(), set())


async def test_the_run_completes_when_its_workflow_succeeds(world):
    issue = await world.waiting()
    await issue.say("/nax approve")

    await world.finish("success")

    assert ("**Deploy** is complete." in issue.card, issue.notices) == (True, [])
    assert json.loads(issue.record()["run.json"])["status"] == "completed"
    assert not [path for path in world.repo.files(STATE_BRANCH) if path.startswith(".nax/active")]
    assert all("[skip ci]" in commit.message for commit in world.repo.commits(STATE_BRANCH))


@pytest.mark.parametrize("conclusion", ["failure", "cancelled", "timed_out"])
async def test_a_failed_workflow_holds_the_run_and_a_retry_needs_no_new_approval(world, conclusion):
    issue = await world.waiting()
    await issue.say("/nax approve")
    await world.finish(conclusion)

    assert issue.labels == {"nax:failed"}
    assert f"ended with `{conclusion}`" in issue.notices[-1]
    assert "had already ended" in await issue.say("/nax approve")
    assert "write access" in await issue.say("/nax retry", by="rita")

    await issue.say("/nax retry")
    assert "nothing to retry" in await issue.say("/nax retry")
    await world.finish("success")

    assert len(world.dispatches) == 2
    assert (await issue.status(), issue.labels, len(issue.cards)) == ("completed", set(), 1)


async def test_a_choice_is_passed_on(world):
    issue = await world.waiting(CHOICE)

    assert "`/nax choose plan-a`" in await issue.say("/nax approve")
    assert "`plan-z` is not an option" in await issue.say("/nax choose plan-z")
    await issue.say("/nax choose 2 cheaper")

    assert [dispatch.inputs for dispatch in world.dispatches] == [{"choice": "plan-b"}]
    assert issue.headline == "`plan-b` chosen by @mia: gate"
    assert issue.artifacts()[0]["comment"] == "cheaper"


@pytest.mark.parametrize("command", ["/nax stop Not today", "/nax choose stop Not today"])
async def test_stopping_records_the_reason_and_starts_nothing(world, command):
    issue = await world.waiting(CHOICE)

    await issue.say(command)

    [artifact] = issue.artifacts()
    assert (artifact["status"], artifact["approvedBy"], artifact["comment"]) == ("stopped", None, "Not today")
    assert (await issue.status(), issue.labels, world.dispatches) == ("stopped", set(), [])


async def test_stopping_a_running_step_cancels_its_actions_run(world):
    issue = await world.waiting()
    await issue.say("/nax approve")

    await issue.say("/nax stop")

    assert (await issue.status(), world.dispatches[0].conclusion) == ("stopped", "cancelled")


async def test_mode_approve_records_a_note_but_does_not_pass_it_on(world):
    issue = await world.waiting(
        gated("{mode: approve}", '{note: "${steps.gate.comment}", by: "${steps.gate.approvedBy}"}')
    )

    await issue.say("/nax approve also drop the database")

    assert world.dispatches[0].inputs == {"note": "", "by": "mia"}
    assert issue.artifacts()[0]["comment"] == "also drop the database"
    assert "later steps do not get it" in issue.card


async def test_a_note_stays_text_in_the_inputs_and_on_the_card(world):
    note = (
        "${run.sha} @ada <!-- nax card:x --> <img src=x> - [ ] ![x](http://x)\n[!NOTE]\n```hidden from the reader\n```"
    )
    issue = await world.waiting()

    await issue.say(f"/nax approve {note}")

    assert world.dispatches[0].inputs["note"] == note
    for active in ("@ada", "<!-- nax card", "<img", "[ ]", "](http://x", "\n```", "[!NOTE]", "```hidden"):
        assert active not in issue.card


async def test_a_reference_to_a_step_that_never_ran_fails_the_run(world):
    issue = await world.waiting("""
        steps:
          - {id: first, type: human, next: ship}
          - {id: skipped, type: human}
          - {id: ship, type: workflow, workflow: deploy.yml, inputs: {note: "${steps.skipped.comment}"}}
    """)

    await issue.say("/nax approve")

    assert "has not run" in issue.notices[-1]
    assert (await issue.status(), world.dispatches) == ("failed", [])


async def test_a_run_keeps_the_flow_it_started_with(world):
    issue = await world.waiting(gated("{permission: admin}"))

    world.add_flow(gated())

    assert "admin access" in await issue.say("/nax approve")


async def test_the_app_takes_off_only_what_it_put_on(world):
    issue = world.issue()
    issue.add_label("needs-review", by="mia")
    issue.assign("noor", by="mia")
    await world.waiting(on=issue)

    await issue.say("/nax approve")

    assert (issue.labels, issue.assignees) == ({"needs-review"}, {"noor"})


async def test_an_issue_has_one_run_of_a_flow_at_a_time(world):
    issue = await world.waiting()

    assert "already a run here" in await issue.say("/nax run deploy")
    await issue.say("/nax stop")
    await issue.say("/nax run Deploy. For the hotfix")

    assert len(issue.cards) == 2
    assert "> For the hotfix" in issue.card
    assert issue.labels == {"nax:waiting-human", "needs-review"}


async def test_a_waiting_run_asks_github_nothing_about_itself(world):
    await world.waiting()
    before = len(world.github.requests)

    await world.wait(24 * 3600, steps=4)

    assert [made.path for made in world.github.requests[before:] if "/repos/" in made.path] == []
