"""A lost database is rebuilt from the state branch, which never authorizes anything."""

import csv
import io
import json

import pytest
from jobs import ECHO, add_agent_flow, call, host_env, nax_app, result
from world import STATE_BRANCH, gated

from nax_app.sandbox import Fault

pytestmark = pytest.mark.both_databases


async def test_a_waiting_run_comes_back_by_itself_with_its_votes_its_card_and_its_results(world):
    flow = """
        steps:
          - {id: plan, prompt: task.md, agents: [a]}
          - {id: gate, type: human, input: [{step: plan}], approval: {count: 2}}
    """
    add_agent_flow(world, flow, {"a": ECHO})
    issue = await world.waiting()
    await call(world, world.dispatches[0], "claim")
    await call(world, world.dispatches[0], "report", result("a", "The plan"))
    await issue.say("/nax approve")

    await world.lose_database()
    second = issue.type("/nax approve", by="noor")
    await world.restart()

    assert "Approved" in issue.reply_to(second)
    assert (issue.headline, len(issue.cards), issue.labels) == ("Approved by @mia and @noor: gate", 1, set())
    assert "> The plan" in issue.card


async def test_timers_come_back_without_any_webhook(world):
    issue = await world.waiting(gated("{timeout: 1h, onTimeout: stop}"))

    await world.lose_database()
    await world.restart()
    await world.wait(3700)

    assert await issue.status() == "stopped"


@pytest.mark.parametrize("how", ["lost", "backup", "backup-while-running"])
async def test_a_run_that_had_moved_on_comes_back_failed_and_nothing_replayed_runs_twice(world, how):
    issue = await world.waiting()
    backup = await world.backup()
    await issue.say("/nax approve")
    await world.finish("failure")
    await issue.say("/nax retry")
    await world.wait(5)

    if how != "backup-while-running":
        await world.crash()
    await world.put_back({} if how == "lost" else backup)
    if how != "backup-while-running":
        await world.restart()
    for delivery in list(world.github.webhooks.deliveries):
        world.github.webhooks.redeliver(delivery)
    await world.wait(300, steps=3)

    assert (await issue.status(), len(world.dispatches), issue.labels) == ("failed", 2, {"nax:failed"})
    assert "restored from the state branch" in issue.notices[-1]
    await issue.say("/nax retry")
    assert (len(world.dispatches), len(issue.artifacts())) == (3, 1)


async def test_a_backup_that_knows_only_an_issues_earlier_run_gets_its_later_one(world):
    issue = await world.waiting()
    backup = await world.backup()
    await issue.say("/nax stop")
    await issue.say("/nax run deploy")

    await world.crash()
    await world.put_back(backup)
    await world.restart()
    await issue.say("/nax approve")

    assert (len(issue.cards), len(world.dispatches)) == (2, 1)


async def test_a_replayed_start_of_a_finished_run_repeats_nothing(world):
    issue = await world.waiting("steps: [{id: ship, type: workflow, workflow: deploy.yml}]")
    await world.finish()

    await world.lose_database()
    await world.restart()
    for delivery in list(world.github.webhooks.deliveries):
        world.github.webhooks.redeliver(delivery)
    await world.settle()

    assert (await issue.run(), len(world.dispatches)) == (None, 1)


@pytest.mark.parametrize("database_lost", [False, True])
async def test_a_rewound_record_starts_nothing(world, database_lost):
    issue = await world.waiting()
    before_the_answer = world.repo.head(STATE_BRANCH)
    await issue.say("/nax approve")
    await world.finish()

    world.repo.set_branch(STATE_BRANCH, before_the_answer)
    if database_lost:
        await world.lose_database()
    await world.restart()
    for delivery in list(world.github.webhooks.deliveries):
        world.github.webhooks.redeliver(delivery)
    await world.wait(300, steps=2)

    assert (await issue.status(), len(world.dispatches)) == ("failed" if database_lost else "completed", 1)


async def test_forged_copied_and_foreign_records_are_refused_by_the_command(world):
    other = world.new_repo("acme/other")
    world.installation.add(other)
    honest, forged, foreign = await world.waiting(), await world.waiting(), await world.waiting(on=world.issue(other))
    ids = [(await issue.run()).id for issue in (honest, forged, foreign)]
    edited = json.loads(forged.record()["run.json"])
    edited["visits"][0]["approval"]["approvers"] = ["rita"]
    planted = {f".nax/workflows/copy/{path}": content for path, content in honest.record().items()}
    world.repo.push(
        {
            **other.files(STATE_BRANCH),
            **planted,
            ".nax/active/copy": "",
            f".nax/workflows/{ids[1]}/run.json": json.dumps(edited),
        },
        branch=STATE_BRANCH,
    )
    env = host_env(world)
    await world.lose_database()

    status, said = await nax_app(world, "restore", "acme/shop", env=env)

    assert status == 1
    for line in (
        f"{ids[0]}: restored (awaiting_human)",
        f"{ids[1]}: refused (its MAC",
        f"{ids[2]}: refused (its MAC",
        "copy: refused (it is a copy",
    ):
        assert line in said
    await world.restart()
    assert (await honest.status(), await forged.run(), world.dispatches) == ("awaiting_human", None, [])


async def test_a_commit_whose_answer_was_lost_is_not_mistaken_for_a_trailing_database(world):
    issue = await world.waiting()

    world.github.fail("POST", "/graphql$", Fault.ERROR_AFTER)
    await issue.say("/nax approve")
    await world.restart()
    await world.wait(2)

    assert (await issue.status(), len(world.dispatches)) == ("running", 1)


async def test_cards_and_records_outlive_a_change_of_key_while_the_earlier_one_is_listed(world):
    issue = await world.waiting()
    _, key = await nax_app(world, "record-key", env=host_env(world))

    await world.lose_database()
    await world.restart(record_key="a new key", earlier_record_keys=key)
    await issue.say("/nax approve")

    assert (len(issue.cards), len(world.dispatches)) == (1, 1)


async def test_an_audit_says_who_decided_what_and_which_records_do_not_hold(world):
    honest, tampered = await world.waiting(), await world.waiting()
    await honest.say('/nax approve =HYPERLINK("x") [red]', by="noor")
    await tampered.say("/nax stop")

    async def audit(*options):
        return await nax_app(world, "audit", "acme/shop", *options, env=host_env(world))

    status, table = await audit()
    assert (status, '=HYPERLINK("x") [red]' in table) == (0, True)
    rows = csv.DictReader(io.StringIO((await audit("--format", "csv"))[1]))
    assert [(row["by"], row["comment"]) for row in rows if row["action"] == "approve"] == [
        ("noor", '\'=HYPERLINK("x") [red]')
    ]

    run_id = (await tampered.run()).id
    path = f".nax/workflows/{run_id}/steps/01-gate/human.json"
    world.repo.push({path: world.repo.read(path, STATE_BRANCH).replace(b"stopped", b"approved")}, branch=STATE_BRANCH)
    status, said = await audit("--format", "json")
    lines, _ = json.JSONDecoder().raw_decode(said[said.index("[") :])
    assert (status, [line["run"] for line in lines if line["problem"]]) == (1, [run_id])
