"""A run reads its workflows as it starts, and sends them only what they take."""

from world import gated

WORKFLOW = ".github/workflows/deploy.yml"
FORM = "{mode: input, fields: [{key: region}, {key: tag}, {key: replicas, type: number}]}"
FIELDS = "{region: '${steps.gate.values.region}', tag: '${steps.gate.values.tag}', n: '${steps.gate.values.replicas}'}"


def taking(inputs):
    return {WORKFLOW: f"on: {{workflow_dispatch: {{inputs: {inputs}}}}}\njobs: {{}}"}


def workflow_reads(world):
    return [made for made in world.github.requests if f"/contents/{WORKFLOW}" in made.path]


async def test_a_field_left_empty_does_not_override_the_workflows_default(world):
    world.repo.push(taking("{region: {default: eu}, tag: {}, n: {type: number, default: 3}}"))
    issue = await world.waiting(gated(FORM, FIELDS))
    await world.restart()

    await issue.say("/nax submit replicas: 0")

    assert world.dispatches[0].inputs == {"tag": "", "n": "0"}
    assert len(workflow_reads(world)) == 1


async def test_nobody_is_asked_to_approve_what_github_would_refuse(world):
    world.add_flow(gated(inputs="{dry: yes}"), files=taking("{dry: {type: boolean}}"))
    issue = world.issue()

    reply = await issue.say("/nax run deploy")

    assert "deploy/flow.yml:4: `deploy.yml` does not offer `yes` for `dry`" in reply
    assert (await issue.run(), issue.cards) == (None, [])

    world.repo.push({WORKFLOW: None})
    assert f"There is no `{WORKFLOW}`" in await issue.say("/nax run deploy")


async def test_a_job_is_told_that_its_input_is_not_an_option(world):
    world.add_flow(gated(inputs="{env: '${run.inputs.env}'}"), files=taking("{env: {type: choice, options: [prod]}}"))
    token = world.repo.run_workflow("deploy.yml", by="mia").oidc_token(world.url)
    body = {"flow": "deploy", "inputs": {"env": "prd"}}

    async with world.http.post("/api/v1/runs", json=body, headers={"Authorization": f"Bearer {token}"}) as response:
        status, message = response.status, (await response.json())["error"]["message"]

    assert (status, len(world.repo.issues)) == (400, 0)
    assert "Start it with other values" in message
    assert "Did you mean `prod`?" in message


async def test_a_step_is_held_to_the_workflow_on_its_ref_whatever_git_lets_it_be_called(world):
    ref = "release/AB#12-fix"
    world.repo.set_branch(ref, world.repo.head("main"))
    world.repo.push(taking("{why: {default: routine}}"), ref)
    flow = gated(inputs=f"{{why: '${{steps.gate.comment}}'}}, ref: '{ref}'")
    issue = await world.waiting(flow, settings="stateBranch: 'nax/#1%20'")

    await issue.say("/nax approve")

    assert [(run.ref, run.inputs) for run in world.dispatches] == [(ref, {})]
    assert issue.artifacts("nax/#1%20")[0]["status"] == "approved"


async def test_what_may_yet_fit_does_not_stop_a_start(world):
    flow = """
    steps:
      - {id: gate, type: human}
      - {id: not-pushed-yet, type: workflow, workflow: deploy.yml, ref: next}
      - {id: unreadable, type: workflow, workflow: odd.yml}
      - {id: after-a-job, type: workflow, workflow: deploy.yml, ref: main, inputs: {new: x}}
    """
    world.repo.push({".github/workflows/odd.yml": "on: ["})

    issue = await world.waiting(flow)

    assert await issue.status() == "awaiting_human"


async def test_a_flow_that_works_after_the_right_answer_starts(world):
    flow = """
    steps:
      - {id: gate, type: human, approval: {mode: input, fields: [{key: n}], onReject: undo}}
      - {id: ship, type: workflow, workflow: deploy.yml, inputs: {n: "${steps.gate.values.n}"}, next: end}
      - {id: undo, type: workflow, workflow: missing.yml}
      - {id: tell, type: workflow, workflow: deploy.yml, inputs: {undeclared: x}}
    """
    world.repo.push(taking("{n: {type: number, required: true}}"))
    issue = await world.waiting(flow)

    await issue.say("/nax submit n: 3")

    assert [run.inputs for run in world.dispatches] == [{"n": "3"}]
