"""After a gate's approval, the App re-runs its job once and follows that job to its end."""

import pytest
from pipelines import Pipeline

from nax_app.sandbox import Fault

RERUN = ("POST", r"/actions/jobs/\d+/rerun$")
DAY = 24 * 3600


async def waiting(world, only=None, jobs=None):
    """A pipeline whose job `deploy` has asked, and the issue where it waits."""
    jobs = {"build": [], "deploy": ["build"], **(jobs or {})}
    pipeline = await Pipeline(world, jobs, gates={"deploy": {"name": "production"}}).play(only)
    return pipeline, pipeline.thread("deploy")


def reruns(world):
    return sum(made.path.endswith("/rerun") for made in world.github.requests)


@pytest.mark.both_databases
async def test_the_rerun_waits_for_the_run_to_end_and_only_its_own_job_counts(world):
    pipeline, issue = await waiting(world, ["build", "deploy"], {"slow": [], "smoke": ["deploy"]})
    pipeline.failing = {"smoke"}

    await issue.say("/nax approve")
    assert reruns(world) == 0
    await pipeline.play()

    assert (pipeline.did, reruns(world)) == (["build", "slow", "deploy"], 1)
    assert (pipeline.run.conclusion, await issue.status()) == ("failure", "completed")


async def test_polling_makes_up_for_lost_webhooks(world):
    pipeline, issue = await waiting(world, ["build", "deploy"], {"slow": []})
    await issue.say("/nax approve")
    world.github.webhooks.dropping = True

    for _ in range(2):
        await pipeline.play()
        await world.wait(31)

    assert (pipeline.did, await issue.status()) == (["build", "slow", "deploy"], "completed")


async def test_nothing_is_rerun_before_the_approval_is_recorded(world):
    pipeline, issue = await waiting(world)
    world.github.fail("*", "/git/|graphql", Fault.ERROR_BEFORE, times=None)

    await issue.say("/nax approve")
    await world.wait(10)
    assert (await issue.status(), reruns(world)) == ("running", 0)

    world.github.heal()
    await world.wait(60)
    assert (await pipeline.play()).did == ["build", "deploy"]


async def test_gates_of_one_run_take_turns_and_an_unclear_answer_is_not_confused_with_the_other(world):
    pipeline = Pipeline(world, {"eu": [], "us": [], "slow": []}, gates={"eu": {"name": "eu"}, "us": {"name": "us"}})
    await pipeline.play(["eu", "us"])
    for job in ("eu", "us"):
        await pipeline.thread(job).say("/nax approve")
    world.github.fail(*RERUN, Fault.ERROR_BEFORE)

    for _ in range(3):
        await pipeline.play()
        await world.wait(31)

    assert (sorted(pipeline.did), pipeline.run.attempt, reruns(world)) == (["eu", "slow", "us"], 3, 3)
    assert [await pipeline.thread(job).status() for job in ("eu", "us")] == ["completed"] * 2


@pytest.mark.parametrize(("fault", "sent"), [(Fault.ERROR_AFTER, 1), (Fault.DROP_BEFORE, 2), (Fault.PRIMARY_LIMIT, 2)])
async def test_a_fault_in_the_rerun_starts_one_attempt(world, fault, sent):
    pipeline, issue = await waiting(world)
    world.github.fail(*RERUN, fault)

    await issue.say("/nax approve")
    await world.restart()
    await world.wait(4000, steps=3)
    await pipeline.play()

    assert (pipeline.did, pipeline.run.attempt, reruns(world)) == (["build", "deploy"], 2, sent)
    assert await issue.status() == "completed"


async def test_a_rerun_by_hand_that_comes_first_takes_the_place_of_the_apps(world):
    pipeline, issue = await waiting(world)
    world.github.before(*RERUN, lambda: pipeline.rerun("deploy"))

    await issue.say("/nax approve")
    await pipeline.play()
    await world.wait(600, steps=2)

    assert (pipeline.did, pipeline.run.attempt, await issue.status()) == (["build", "deploy"], 2, "completed")


@pytest.mark.parametrize(("conclusion", "tries"), [("failure", 3), ("cancelled", 1)])
async def test_a_job_that_never_reaches_its_gate_keeps_the_approval(world, conclusion, tries):
    pipeline, issue = await waiting(world)
    await issue.say("/nax approve")

    for _ in range(4):
        pipeline.run.job("deploy").finish(conclusion)
        await world.settle()
        await world.wait(31)
    assert (reruns(world), await issue.status()) == (tries, "failed")
    assert "before it passed the gate" in issue.notices[-1]

    await issue.say("/nax retry")
    assert ((await pipeline.play()).did, len(issue.cards)) == (["build", "deploy"], 1)


async def test_a_retry_reruns_a_failed_job_with_the_approval_standing(world):
    pipeline, issue = await waiting(world)
    pipeline.failing = {"deploy"}
    await issue.say("/nax approve")
    await pipeline.play()
    await world.wait(600)
    assert (await issue.status(), reruns(world)) == ("failed", 1)

    pipeline.failing = set()
    await issue.say("/nax retry")
    await pipeline.play()

    assert (pipeline.did, await issue.status(), len(issue.cards)) == (["build", "deploy"], "completed", 1)


async def test_a_newer_gate_waits_for_the_older_job_which_then_cannot_be_retried(world):
    older, first = await waiting(world)
    await first.say("/nax approve")
    assert (await older.ask("deploy")).body["passed"]
    newer, second = await waiting(world)
    await second.say("/nax approve")
    await world.wait(20, steps=2)
    assert newer.run.attempt == 1

    older.run.job("deploy").finish("failure")
    await world.wait(20, steps=2)
    await newer.play()

    assert "already passed this gate" in await first.say("/nax retry")
    assert (newer.did, older.run.attempt) == (["build", "deploy"], 2)


@pytest.mark.parametrize("ended_by", ["a stop", "a newer gate"])
async def test_a_gate_that_ends_before_its_pass_leaves_the_actions_run_alone(world, ended_by):
    pipeline, issue = await waiting(world)
    await issue.say("/nax approve")

    await (issue.say("/nax stop") if ended_by == "a stop" else waiting(world))
    await world.wait(60)
    assert pipeline.run.status == "queued"
    await pipeline.play()
    await world.wait(600)

    assert (pipeline.did, reruns(world), pipeline.run.conclusion) == (["build"], 1, "failure")


@pytest.mark.parametrize(
    ("own_job_ended", "status", "outcome"), [(False, "completed", "cancelled"), (True, "in_progress", "succeeded")]
)
async def test_a_stop_after_the_pass_cancels_only_while_the_job_runs(world, own_job_ended, status, outcome):
    pipeline, issue = await waiting(world, jobs={"smoke": ["deploy"]})
    await issue.say("/nax approve")
    await pipeline.ask("deploy")
    if own_job_ended:
        pipeline.run.job("deploy").finish()

    await issue.say("/nax stop")
    await world.wait(20)

    job = (await issue.run()).jobs[-1]
    assert (pipeline.run.status, job.outcome, job.check_at) == (status, outcome, None)


async def test_githubs_refusals_say_what_to_do(world):
    pipeline, issue = await waiting(world)
    world.repo.disabled_workflows.add("ci.yml")
    await issue.say("/nax approve")
    assert "Enable the workflow" in issue.notices[-1]

    world.repo.disabled_workflows.clear()
    pipeline.run.attempt = 51
    await issue.say("/nax retry")
    assert "start the workflow again" in issue.notices[-1]

    world.repo.workflow_runs.remove(pipeline.run)
    await issue.say("/nax retry")
    assert await issue.status() == "cancelled"
    assert "was deleted" in issue.card + issue.notices[-1]


async def test_the_ask_ends_when_github_would_no_longer_rerun_the_job(world):
    _, issue = await waiting(world)

    await world.wait(30 * DAY - 60)
    assert await issue.status() == "awaiting_human"
    await world.wait(60)

    assert (await issue.status(), reruns(world)) == ("cancelled", 0)
    assert "only 30 days" in issue.card


async def test_a_restored_gate_does_not_pass_twice_on_one_approval(world):
    pipeline, issue = await waiting(world)
    await issue.say("/nax approve")
    assert (await pipeline.ask("deploy")).body["passed"]
    await world.lose_database()
    pipeline.run.job("deploy").finish()
    await world.restart()

    pipeline.rerun("deploy")
    await pipeline.play()
    await issue.say("/nax retry")
    await pipeline.play()
    assert (pipeline.did, reruns(world), await issue.status()) == (["build"], 1, "awaiting_human")

    await issue.say("/nax approve")
    assert (await pipeline.play()).did == ["build", "deploy"]


async def test_a_gated_job_has_no_ticket(world):
    pipeline, issue = await waiting(world)
    await issue.say("/nax approve")
    run = await issue.run()
    token = pipeline.run.job("deploy").oidc_token(world.url)

    for route in ("claim", "report"):
        url = f"/api/v1/tickets/{run.id_of(run.open_job)}/{route}"
        async with world.http.post(url, json={"turns": []}, headers={"Authorization": f"Bearer {token}"}) as response:
            assert "has no ticket" in await response.text()
            assert response.status == 403
