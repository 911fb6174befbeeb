"""Only the job that the App dispatched gets the work, and only once."""

import jwt
import pytest
from jobs import ECHO, add_agent_flow, call, result, work

from nax_app.sandbox import Fault

PLAN = "steps: [{id: plan, prompt: task.md, agents: [echo]}, {id: gate, type: human, input: [{step: plan}]}]"


@pytest.fixture
async def issue(world):
    add_agent_flow(world, PLAN, {"echo": ECHO})
    return await world.waiting()


async def test_each_wrong_claim_is_refused_and_leaves_the_ticket_for_the_right_job(world, issue):
    [job] = world.dispatches
    assert job.inputs.keys() == {"ticket"}
    now = world.github.clock.now().timestamp()
    claims = jwt.decode(job.oidc_token(world.url), options={"verify_signature": False})
    wrong = [
        (403, {"repository_id": "999"}),
        (403, {"repository_owner_id": "999"}),
        (403, {"workflow_ref": "acme/shop/.github/workflows/deploy.yml@refs/heads/main"}),
        (403, {"workflow_ref": "rival/shop/.github/workflows/nax.yml@refs/heads/main"}),
        (403, {"ref": "refs/heads/mine", "workflow_ref": "acme/shop/.github/workflows/nax.yml@refs/heads/mine"}),
        (403, {"event_name": "pull_request_target"}),
        (403, {"actor": "mia"}),
        (403, {"actor": "other-app[bot]"}),
        (403, {"run_attempt": "2"}),
        (403, {"ticket": "no-such-run.1"}),
        (409, {"ticket": job.inputs["ticket"] + "0"}),
        (401, {"aud": "https://other.example"}),
        (401, {"iss": "https://other.example"}),
        (401, {"exp": int(now) - 120}),
        (401, {"token": "nonsense"}),
        (
            401,
            {
                "token": jwt.encode(
                    claims, None, "none", jwt.get_unverified_header(job.oidc_token(world.url)) | {"alg": "none"}
                )
            },
        ),
        (
            401,
            {"token": jwt.encode(claims, world.app.pem, "RS256", jwt.get_unverified_header(job.oidc_token(world.url)))},
        ),
    ]

    statuses = [(await call(world, job, "claim", **change))[0] for _, change in wrong]

    assert statuses == [status for status, _ in wrong]
    assert (await call(world, job, "report", result("echo")))[0] == 403
    assert (await call(world, job, "claim"))[0] == 200


async def test_a_claim_or_a_report_whose_answer_was_lost_can_be_repeated(world, issue):
    [job] = world.dispatches

    assert await call(world, job, "claim") == await call(world, job, "claim")
    first, second = [await call(world, job, "report", result("echo", text)) for text in ("one", "two")]

    assert first == second
    assert (len(issue.cards), issue.record()["steps/01-plan/echo.md"]) == (1, b"one")


async def test_a_doubtful_dispatch_is_sent_again_and_the_duplicate_gets_no_work(world):
    add_agent_flow(world, PLAN, {"echo": ECHO})
    world.github.fail("POST", "/dispatches$", Fault.ERROR_AFTER)
    issue = await world.waiting()
    await world.wait(10)
    first, second = world.dispatches

    assert (await call(world, first, "claim"))[0] == 200
    duplicate = await work(world, second)
    assert (duplicate.status, await issue.status()) == (0, "running")
    assert "Another job has already used" in duplicate.summary
    assert (await call(world, second, "report", result("echo")))[0] == 403
    await call(world, first, "report", result("echo"))
    await world.wait(600, steps=2)

    assert (await issue.status(), len(world.dispatches)) == ("awaiting_human", 2)


async def test_a_job_that_dies_without_reporting_fails_the_step_and_voids_its_ticket(world, issue):
    [job] = world.dispatches
    await call(world, job, "claim")

    await world.finish("failure")
    assert "without reporting" in issue.notices[-1]
    await issue.say("/nax retry")

    assert (await call(world, job, "report", result("echo")))[0] == 409
    assert (await work(world)).status == 0
    assert await issue.status() == "awaiting_human"


async def test_a_workflow_that_never_claims_is_tried_three_times(world, issue):
    for _ in range(3):
        assert await issue.status() == "running"
        await world.finish("failure")
        await world.wait(60)

    assert "before it contacted the App" in issue.notices[-1]
    assert len(world.dispatches) == 3


@pytest.mark.parametrize(
    ("flow", "sends"),
    [(PLAN, 3), ('steps: [{id: ship, type: workflow, workflow: deploy.yml, inputs: {ticket: "${ticket}"}}]', 1)],
)
async def test_a_job_that_github_does_not_name_and_that_never_claims_is_not_sent_for_ever(world, flow, sends):
    add_agent_flow(world, flow, {"echo": ECHO})
    world.github.returns_run_details = False
    issue = await world.waiting()

    await world.wait(3 * 3600, steps=6)

    assert ("has not contacted the App" in issue.notices[-1], len(world.dispatches)) == (True, sends)


async def test_a_stop_during_a_job_cancels_it_and_its_report_changes_nothing(world, issue):
    [job] = world.dispatches
    await call(world, job, "claim")

    await issue.say("/nax stop")

    assert (await call(world, job, "report", result("echo")))[0] == 409
    assert (job.conclusion, await issue.status(), issue.cards) == ("cancelled", "stopped", [])


async def test_signing_keys_are_cached_and_survive_rotation_and_outage(world, issue):
    def fetches():
        return sum("jwks" in made.path for made in world.github.requests)

    [job] = world.dispatches
    statuses = [(await call(world, job, "claim"))[0] for _ in range(2)]
    assert fetches() == 1

    world.github.rotate_oidc_key(keep_old=False)
    await world.wait(10)
    statuses.append((await call(world, job, "claim"))[0])
    world.github.fail("GET", "jwks", Fault.ERROR_BEFORE, times=None)
    await world.wait(7200)
    statuses.append((await call(world, job, "claim"))[0])

    assert (statuses, fetches()) == ([200] * 4, 3)
