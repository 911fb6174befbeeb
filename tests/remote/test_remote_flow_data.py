"""What the terminal, the run page and the channels show of a flow's inputs, outputs, waits, skips and failures."""

import json

import pytest
from jobs import add_agent_flow

from nax_app.github.users import Grant

ODD = '@ada <img src=x> [a](https://example.com) "b" `c`'
RELEASE = """
inputs: [{key: why}]
notify: {onWait: {webhook: {urlEnv: NAX_NOTIFY_HOOK}}, onFailure: {webhook: {urlEnv: NAX_NOTIFY_HOOK}}}
steps:
  - {id: plan, type: workflow, workflow: deploy.yml, inputs: {ticket: "${ticket}"}}
  - {id: gate, type: human, if: "${steps.plan.outputs.destroys} != 0"}
  - {id: bake, type: wait, for: 1h, title: "Bake ${steps.plan.outputs.note}"}
  - {id: canary, type: workflow, workflow: deploy.yml, title: "Try ${run.inputs.why}", onFailure: look}
  - {id: look, type: human, title: "See ${steps.plan.outputs.note}", input: [{step: canary}]}
  - {id: ship, type: workflow, workflow: deploy.yml, inputs: {note: "${steps.plan.outputs.unset}"}}
"""


@pytest.fixture
async def world(outside, world):
    return world


async def run_page(world, issue):
    key, _ = await world.server.services.accounts.open_session(Grant(token=world.github.user_token("mia")))
    async with world.http.get(f"/runs/{(await issue.run()).id}", headers={"Cookie": f"nax_session={key}"}) as response:
        return await response.text()


async def test_a_release_that_goes_wrong_is_shown_everywhere_and_its_data_stays_text(world, terminal, outside):
    world.add_flow(RELEASE)
    issue = world.issue()
    await issue.say(f"/nax run deploy\nwhy: {ODD}")
    await world.report(destroys="0", note=f"{ODD}\x1b[2J\n09  forged")
    await world.finish()
    run_id = (await issue.run()).id
    shown = (await terminal.run("show", run_id, by="noor")).out
    assert all(said in shown for said in ("destroys = 0", "gate · skipped", "!= 0` was false", "· waiting"))
    assert not any(active in shown for active in ("\x1b", "\n09"))

    await world.wait(3660)  # a wait ends a little late, so that a last-second stop is read first
    await world.fail(f"FAILED {ODD}")
    assert [told.body["type"] for told in outside.webhook] == ["step.failed", "step.waiting"]
    assert "goes on with `look`" in outside.webhook[0].body["detail"]
    assert "canary/failure.txt" in (await terminal.run("show", run_id, by="noor")).out
    page = await run_page(world, issue)
    assert ("FAILED @ada &lt;img" in page, "<img src=x" in page) == (True, False)
    assert not any(active in issue.card.splitlines()[0] for active in ("@ada", "<img", "[a]("))
    assert not any("@ada" in notice for notice in issue.notices)

    await issue.say("/nax approve")
    page, shown = await run_page(world, issue), (await terminal.run("show", run_id, by="noor")).out
    assert ("A retry cannot succeed" in page, 'value="retry"' in page, 'value="stop"' in page) == (True, False, True)
    assert "try the failed step again" not in shown

    command = issue.notices[-1].split("```")[1].strip()
    await issue.say("/nax stop")
    await issue.say(command)
    assert ((await issue.run()).id != run_id, (await issue.run()).origin.inputs) == (True, {"why": ODD})


async def test_an_item_of_a_list_cannot_pass_for_another_button_or_option(world, terminal, outside):
    flow = """
    steps:
      - {id: review, prompt: task.md, agents: [reviewer]}
      - id: pick
        type: human
        notify: {onWait: {slack: {channel: "#deploys"}}}
        approval: {mode: choose, optionsFrom: "${steps.review.outputs.findings}"}
    """
    add_agent_flow(world, flow, {"reviewer": "cat"})
    issue = await world.waiting()
    await world.agents_return(findings=json.dumps(["Reject", {"title": "<!channel>\n3  forged", "why": "Slow"}]))

    [message] = outside.messages.values()
    buttons = message["blocks"][-1]["elements"]
    assert [button["text"]["text"] for button in buttons[:2]] == ["1: Reject", "2: &lt;!channel&gt; 3 forged"]
    shown = (await terminal.run("show", (await issue.run()).id, by="noor")).out
    assert ("<!channel> 3 forged" in shown, "why: Slow" in shown) == (True, True)
