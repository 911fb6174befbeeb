"""A job with GitHub's own `environment:` waits for the App, with no step in it."""

from datetime import timedelta

import pytest
from world import Thread

from nax_app.sandbox import Fault

LEGS = ("deploy (eu)", "deploy (us)", "deploy (asia)")
ANSWER = "/deployment_protection_rule$"
PRODUCTION = "environments: {production: {approval: {approvers: [noor, omar], count: 2}, refs: [main]}}"


async def deploying(world, jobs=("deploy",), environment="production", later=(), **how):
    """An Actions run whose jobs wait for the environment. Those in `later` need them."""
    run = world.repo.run_workflow("ci.yml", **{"by": "mia", "event": "workflow_dispatch", **how})
    for name in jobs:
        run.add_job(name)
        run.request_deployment(name, environment)
    for name in later:
        run.add_job(name, jobs)
    await world.settle()
    return run


def newest_issue(world):
    return Thread(world, world.repo, world.repo.issues[max(world.repo.issues)])


def answers(world):
    sent = (made.body for made in world.github.requests if made.path.endswith("/deployment_protection_rule"))
    return [body.get("state", "comment") for body in sent]


def states(run):
    return [deployment.state for deployment in run.deployments]


async def approve(thread):
    await thread.say("/nax approve", by="noor")
    await thread.say("/nax approve", by="omar")


async def finish(world, run, conclusion="success"):
    for job in [job for job in run.jobs if job.is_ready]:
        job.finish(conclusion)
    await world.wait(1)


@pytest.mark.both_databases
async def test_a_matrix_of_three_is_answered_once_after_the_commit(world):
    world.repo.push({".github/nax.yml": PRODUCTION})
    run = await deploying(world, LEGS, "Production")
    thread = newest_issue(world)
    assert (len(world.repo.issues), len(thread.cards)) == (1, 1)
    assert "waits to deploy to `Production`" in thread.card
    assert "re-run" not in thread.card

    await thread.say("/nax approve", by="max")
    await thread.say("/nax approve", by="noor")
    world.github.fail("POST", "/graphql", Fault.ERROR_BEFORE, times=None)
    await thread.say("/nax approve", by="omar")
    await world.wait(20, steps=2)
    assert answers(world) == []

    on_record = []
    world.github.before("POST", ANSWER, lambda: on_record.extend(thread.artifacts()))
    world.github.heal()
    await world.wait(120, steps=2)
    assert [artifact["status"] for artifact in on_record] == ["approved"]
    assert states(run) == ["approved"] * 3

    for delivery in [one for one in world.github.webhooks.deliveries if one.event == "deployment_protection_rule"]:
        world.github.webhooks.redeliver(delivery)
    run.job(LEGS[0]).finish()
    await world.wait(300)
    assert await thread.status() == "running"
    await finish(world, run)
    assert (await thread.status(), thread.state, len(world.repo.issues)) == ("completed", "closed", 1)
    assert answers(world) == ["approved"]


async def test_a_rejection_is_recorded_and_fails_the_jobs_and_a_rerun_asks_again(world):
    run = await deploying(world, LEGS, "staging")
    thread, on_record = newest_issue(world), []
    await thread.say("/nax reject", by="rita")
    assert answers(world) == []
    world.github.before("POST", ANSWER, lambda: on_record.extend(thread.artifacts()))
    world.github.fail("POST", ANSWER, Fault.ERROR_BEFORE)
    await thread.say("/nax reject Not today", by="noor")
    await world.restart()
    await world.wait(10)
    assert [artifact["status"] for artifact in on_record] == ["rejected"]
    assert (states(run), run.conclusion) == (["rejected"] * 3, "failure")
    assert f"/issues/{thread.number}" in run.deployments[0].comment

    run.rerun("mia", job=run.job(LEGS[0]))
    again = run.request_deployment(LEGS[0], "staging")
    await world.wait(60)
    assert again.state == "pending"
    await newest_issue(world).say("/nax approve", by="noor")
    assert again.state == "approved"


@pytest.mark.parametrize("fault", [Fault.ERROR_BEFORE, Fault.DROP_AFTER])
async def test_an_unclear_answer_is_repeated_only_if_it_did_not_arrive(world, fault):
    run = await deploying(world)
    world.github.fail("POST", ANSWER, fault)
    await newest_issue(world).say("/nax approve", by="noor")
    await world.restart()
    await world.wait(20, steps=2)
    assert states(run) == ["approved"]
    assert len(answers(world)) == (1 if fault.takes_effect else 2)
    await finish(world, run)
    assert await newest_issue(world).status() == "completed"


async def test_an_approval_covers_a_late_leg_and_not_a_later_job_or_attempt(world):
    run = await deploying(world, ["plan"], later=["apply"])
    first = newest_issue(world)
    await first.say("/nax approve", by="noor")
    run.add_job("plan (us)")
    run.request_deployment("plan (us)", "production")
    await world.settle()
    assert states(run) == ["approved"] * 2

    run.job("plan").finish()
    run.job("plan (us)").finish()
    apply = run.request_deployment("apply", "production")
    await world.wait(60, steps=2)
    second = newest_issue(world)
    assert (apply.state, await first.status(), await second.status()) == ("pending", "completed", "awaiting_human")
    await second.say("/nax approve", by="noor")
    await finish(world, run, "failure")
    assert "Re-run the job in Actions, which asks again" in second.notices[-1]

    run.rerun_failed("mia")
    again = run.request_deployment("apply", "production")
    await world.wait(60)
    assert (again.state, await second.status()) == ("pending", "awaiting_human")


async def test_an_ask_ends_with_its_actions_run_and_never_answers_for_the_next_attempt(world):
    run = await deploying(world)
    run.finish("cancelled")
    await world.settle()
    assert await newest_issue(world).status() == "cancelled"

    run = await deploying(world)
    thread = newest_issue(world)
    world.github.webhooks.hold()
    thread.type("/nax approve", by="noor")
    run.finish("cancelled")
    run.rerun("mia")
    run.request_deployment("deploy", "production")
    world.github.webhooks.release()
    await world.wait(60, steps=2)
    assert answers(world) == []
    assert await newest_issue(world).status() == "awaiting_human"


async def test_a_newer_push_has_the_older_deployment_rejected_and_a_pull_request_gets_the_card(world):
    older, newer = await deploying(world, event="push"), await deploying(world, event="push")
    assert (states(older), states(newer)) == (["rejected"], ["pending"])

    pull = world.pull()
    preview = await deploying(world, environment="preview", event="pull_request", pull=pull.issue)
    await pull.say("/nax approve", by="noor")
    assert states(preview) == ["approved"]


async def test_what_a_gate_would_refuse_is_rejected_with_the_reason(world):
    world.repo.push({".github/nax.yml": PRODUCTION})
    pull = world.pull()
    by_a_reader = await deploying(world, by="rita")
    unmerged = await deploying(world, event="pull_request", pull=pull.issue)
    assert states(by_a_reader) == states(unmerged) == ["rejected"]
    assert "write access" in by_a_reader.deployments[0].comment
    assert "main" in unmerged.deployments[0].comment
    assert list(world.repo.issues) == [pull.number]


async def test_a_deployment_waits_while_the_rules_cannot_be_read(world):
    world.repo.push({".github/nax.yml": "environments: {production: {window: {timeZone: Berlin}}}"})
    run = await deploying(world, LEGS)
    await world.wait(900, steps=3)
    assert (answers(world), states(run), len(world.repo.issues)) == (["comment"], ["pending"] * 3, 0)
    assert ".github/nax.yml:1" in run.deployments[0].comment
    world.repo.push({".github/nax.yml": PRODUCTION})
    await world.wait(300)
    await approve(newest_issue(world))
    assert (states(run), len(world.repo.issues)) == (["approved"] * 3, 1)


async def test_an_app_without_the_permission_says_so_and_can_be_retried(world):
    run, thread = await deploying(world), newest_issue(world)
    world.installation.permissions["deployments"] = "read"
    world.github.expire_tokens()
    await thread.say("/nax approve", by="noor")
    await world.wait(10)
    assert "write access to Deployments" in thread.notices[-1]
    world.installation.permissions["deployments"] = "write"
    world.github.expire_tokens()
    await thread.say("/nax retry")
    await world.wait(10)
    assert states(run) == ["approved"]


async def test_deployments_take_turns_and_wait_out_a_freeze(world):
    world.repo.push({".github/nax.yml": PRODUCTION})
    first, first_thread = await deploying(world), newest_issue(world)
    second, second_thread = await deploying(world), newest_issue(world)
    await approve(first_thread)
    await approve(second_thread)
    await world.wait(600, steps=2)
    assert (states(first), states(second)) == (["approved"], ["pending"])
    assert (await first_thread.run()).id in second_thread.card

    today = world.github.clock.now().date()
    world.repo.push(
        {".github/nax.yml": PRODUCTION.replace("refs:", f"freezes: [{{from: {today}, to: {today}}}], refs:")}
    )
    await finish(world, first)
    assert states(second) == ["pending"]
    await world.wait(24 * 3600)
    assert states(second) == ["approved"]


async def test_an_approval_that_lapses_in_the_queue_is_asked_for_again(world):
    world.repo.push({".github/nax.yml": PRODUCTION.replace("count: 2", "count: 2, validFor: 1h")})
    first = await deploying(world)
    await approve(newest_issue(world))
    second, thread = await deploying(world), newest_issue(world)
    await approve(thread)
    await world.wait(2 * 3600)
    await finish(world, first)
    assert (states(second), await thread.status()) == (["pending"], "awaiting_human")
    await approve(thread)
    assert states(second) == ["approved"]


async def test_a_flows_step_that_holds_the_environment_is_not_asked_twice(world):
    flow = "steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: production}]"
    thread = await world.waiting(flow, settings=PRODUCTION)
    await approve(thread)
    (run,) = world.dispatches
    for name, environment in (("deploy", "production"), ("docs", "pages")):
        run.add_job(name)
        run.request_deployment(name, environment)
    await world.settle()
    assert states(run) == ["approved", "pending"]
    assert (await thread.run()).id in run.deployments[0].comment
    assert (await newest_issue(world).run()).origin.starter.login == "mia"


async def test_a_flow_that_omits_the_environment_still_needs_its_approvers(world):
    thread = await world.waiting("steps: [{id: ship, type: workflow, workflow: deploy.yml}]", settings=PRODUCTION)
    (run,) = world.dispatches
    run.add_job("deploy")
    run.request_deployment("deploy", "production")
    await world.settle()
    await newest_issue(world).say("/nax approve", by="noor")
    assert states(run) == ["pending"]
    await newest_issue(world).say("/nax approve", by="omar")
    await finish(world, run)
    assert await thread.status() == await newest_issue(world).status() == "completed"


async def test_a_waiting_deployment_survives_a_lost_database_and_a_stop_cancels_it_under_way(world):
    run = await deploying(world)
    thread = newest_issue(world)
    await world.lose_database()
    await world.restart()
    await thread.say("/nax approve", by="noor")
    assert states(run) == ["approved"]
    await thread.say("/nax stop", by="mia")
    await world.wait(20)
    assert (run.conclusion, await thread.status(), answers(world)) == ("cancelled", "stopped", ["approved"])


async def test_a_job_that_begins_to_wait_just_before_the_answer_keeps_the_environment(world):
    world.repo.push({".github/nax.yml": PRODUCTION})
    first, first_thread = await deploying(world), newest_issue(world)
    second, second_thread = await deploying(world), newest_issue(world)

    def late_leg():
        if len(first.deployments) == 1:
            first.add_job("deploy (us)")
            first.request_deployment("deploy (us)", "production")

    world.github.before("POST", ANSWER, late_leg)
    await approve(first_thread)
    await approve(second_thread)
    first.job("deploy").finish()
    first.add_job("migrate")
    first.request_deployment("migrate", "production")
    await world.wait(600, steps=4)
    assert (states(first), states(second)) == (["approved", "approved", "pending"], ["pending"])
    first.job("deploy (us)").finish()
    await world.wait(900, steps=3)
    assert (await first_thread.status(), states(second)) == ("completed", ["approved"])
    assert states(first)[-1] != "approved"


async def test_a_deployment_is_overridden_out_of_its_window_and_stopped_only_by_those_who_may(world):
    closed = f"window: {{days: {world.github.clock.now() + timedelta(days=3):%a}}}, override: [max], refs:"
    world.repo.push({".github/nax.yml": PRODUCTION.replace("refs:", closed)})
    run, thread = await deploying(world), newest_issue(world)
    assert "never an approval" in await thread.say("/nax override Checkout is down", by="max")
    await approve(thread)
    assert "outside its deploy window" in thread.card
    assert "Only `max`" in await thread.say("/nax override Checkout is down", by="noor")
    assert states(run) == ["pending"]
    await thread.say("/nax override Checkout is down", by="max")
    assert states(run) == ["approved"]
    assert "is under way" in await thread.say("/nax stop", by="max")
    await thread.say("/nax stop", by="omar")
    await world.wait(20)
    assert run.conclusion == "cancelled"

    later = await deploying(world)
    await approve(newest_issue(world))
    await world.wait(60)
    assert states(later) == ["pending"]
    await world.wait(3 * 24 * 3600 - 60)
    assert states(later) == ["approved"]


async def test_a_waiting_deployment_comes_under_rules_that_were_written_since(world):
    unguarded = await deploying(world)
    world.repo.push({".github/nax.yml": "environments: {production: {approval: {count: 0}}}"})
    await newest_issue(world).say("/nax approve", by="noor")
    assert states(unguarded) == ["pending"]
    world.repo.push({".github/nax.yml": "environments: {production: {}}"})
    await world.wait(310, steps=2)
    assert states(unguarded) == ["rejected"]

    run, thread = await deploying(world), newest_issue(world)
    world.repo.push({".github/nax.yml": PRODUCTION})
    await thread.say("/nax approve", by="max")
    assert states(run) == ["pending"]
    await approve(thread)
    assert states(run) == ["approved"]
