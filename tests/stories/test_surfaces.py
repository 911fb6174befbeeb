"""The inbox and the issue are two doors to one run."""

from world import gated

from nax_app.sandbox import Fault


async def request(world, method, path, by="noor", **body):
    headers = {"Authorization": f"Bearer {world.github.user_token(by)}"}
    async with world.http.request(method, f"/api/v1{path}", json=body or None, headers=headers) as response:
        return response.status, await response.json()


async def step_of(issue):
    run = await issue.run()
    return f"/human-steps/{run.id_of(run.open_ask)}"


async def test_an_approval_by_api_does_not_overtake_an_acknowledged_rejection(world):
    issue = await world.waiting()
    step = await step_of(issue)
    world.github.fail("GET", "/omar/permission$", Fault.ERROR_BEFORE, times=None)
    await issue.say("/nax reject This drops the database", by="omar")

    assert (await request(world, "POST", f"{step}/respond", action="approve"))[0] == 503
    world.github.heal()
    await world.wait(5)

    assert (issue.artifacts()[0]["status"], world.dispatches) == ("rejected", [])


async def test_the_inbox_works_while_comments_are_limited_and_a_team_cannot_be_read(world):
    world.github.team("acme/release", members=["noor"])
    await world.waiting(gated("{approvers: [acme/release]}"))
    issue = await world.waiting(gated())
    world.github.fail("POST", "/comments$", Fault.SECONDARY_LIMIT)
    await issue.say("/nax status")
    world.github.fail("GET", "/memberships/", Fault.ERROR_BEFORE, times=None)

    assert len((await request(world, "GET", "/human-steps"))[1]["data"]) == 2
    assert (await request(world, "POST", f"{await step_of(issue)}/respond", action="approve"))[0] == 200


async def test_an_earlier_decision_is_shown_wherever_the_next_gate_is(world):
    flow = """
        steps:
          - {id: form, type: human, approval: {mode: input, fields: [{key: env}]}}
          - {id: gate, type: human, input: [{step: form, results: human}]}
    """
    issue = await world.waiting(flow)
    await issue.say("/nax submit env=production")
    world.github.webhooks.hold()
    world.repo.rename("store")

    [shown] = (await request(world, "GET", await step_of(issue)))[1]["data"]["context"]

    assert ("env: production" in shown["text"], "env: production" in issue.card) == (True, True)
