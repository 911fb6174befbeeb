"""Every kind of decision, by comment, and where each answer leads."""

import pytest
from rest import Caller
from world import gated

FORM = gated(
    """{mode: input, fields: [
      {key: env, type: select, options: [staging, production], required: true},
      {key: version, required: true}, {key: replicas, type: number, default: 2},
      {key: dry, type: boolean}, {key: regions, type: multiselect, options: [eu, us, ap]}]}""",
    '{choice: "${steps.gate.values.env} ${steps.gate.values.replicas} ${steps.gate.values.regions}"}',
)


def routed(approval, gate=""):
    """A gate, then one workflow step for each place that it can lead, each naming itself in its inputs."""
    step = "  - {{id: {0}, type: workflow, workflow: deploy.yml, inputs: {{choice: {0}}}, next: end}}\n"
    return f"steps:\n  - {{id: gate, type: human, approval: {approval}{gate}}}\n" + "".join(map(step.format, "abc"))


async def test_a_checklist_is_ticked_then_approved(world):
    issue = await world.waiting(gated("{mode: checklist, required: [Scope is right, No secrets, Tests pass]}"))

    assert "write access" in await issue.say("/nax check all", by="rita")
    assert "from 1 to 3" in await issue.say("/nax check 4")
    assert "2 of 3 items" in await issue.say("/nax check 1, 3")
    assert "1. ✅ Scope is right\n2. ⬜ No secrets" in issue.card
    assert "Still to tick: 2" in await issue.say("/nax approve")
    await issue.say("/nax check all", by="noor")
    await issue.say("/nax approve Looked twice")

    [artifact] = issue.artifacts()
    assert artifact["values"] == {"Scope is right": True, "No secrets": True, "Tests pass": True}
    assert (artifact["comment"], len(world.dispatches)) == ("Looked twice", 1)


async def test_a_form_is_copied_from_the_card_and_all_its_errors_come_in_one_reply(world):
    issue = await world.waiting(FORM)
    block = issue.card.split("```\n")[1]

    reply = await issue.say("/nax submit env=prod replicas=many dry=maybe regions=eu,mars colour=red")
    assert [f"- `{key}`:" in reply for key in ("env", "version", "replicas", "dry", "regions", "colour")] == [True] * 6
    filled = (
        block.replace("env:", "env: Staging")
        .replace("version:", "version: 1.10")
        .replace("regions:", "regions: us, eu")
    )
    await issue.say(filled)

    assert issue.artifacts()[0]["values"] == {
        "env": "staging",
        "version": "1.10",
        "replicas": 2,
        "dry": None,
        "regions": ["eu", "us"],
    }
    assert world.dispatches[0].inputs == {"choice": "staging 2 eu,us"}


@pytest.mark.parametrize("surface", ["comment", "api"])
async def test_numbers_reach_the_workflow_with_the_digits_that_were_typed(world, surface):
    fields = "[{key: rate, type: number}, {key: price, type: number}, {key: share, type: number, default: 0.50}]"
    inputs = '{choice: "${steps.gate.values.rate} ${steps.gate.values.price} ${steps.gate.values.share}"}'
    issue = await world.waiting(gated(f"{{mode: input, fields: {fields}}}", inputs))
    mia = Caller(world, "mia")
    [step] = await mia.ids()

    if surface == "comment":
        await issue.say("/nax submit rate=0.00005 price=1.10")
    else:
        body = b'{"action": "submit", "value": {"rate": 5e-05, "price": 1.10}}'
        await mia("POST", f"/human-steps/{step}/respond", body)

    digits = {"rate": "0.00005", "price": "1.10", "share": "0.50"}
    [artifact] = issue.artifacts()
    assert world.dispatches[0].inputs == {"choice": "0.00005 1.10 0.50"}
    assert (artifact["values"], artifact["digits"]) == ({"rate": 0.00005, "price": 1.1, "share": 0.5}, digits)
    assert "price: 1.10" in issue.card
    assert (await mia.step(step))["responses"][0]["digits"] == digits


async def test_a_review_passes_its_note_on(world):
    issue = await world.waiting(gated("{mode: review}", '{note: "${steps.gate.comment}"}'))

    await issue.say("/nax submit\nLine 42 needs a check.")

    assert (issue.headline, world.dispatches[0].inputs) == (
        "Submitted by @mia: gate",
        {"note": "Line 42 needs a check."},
    )


async def test_several_options_can_be_chosen(world):
    approval = "{mode: choose, multiple: true, options: [{value: eu, label: Europe}, us, stop]}"
    issue = await world.waiting(gated(approval, '{choice: "${steps.gate.selectedOption}"}'))

    assert "`/nax choose eu`: Europe" in issue.card
    assert "cannot be chosen together" in await issue.say("/nax choose eu, stop")
    await issue.say("/nax choose us, 1")

    assert world.dispatches[0].inputs == {"choice": "eu,us"}


@pytest.mark.parametrize(
    ("approval", "gate", "command", "leads_to"),
    [
        ("{}", "", "approve", "a"),
        ("{}", ", next: b", "approve", "b"),
        ("{onApprove: c}", ", next: b", "approve", "c"),
        ("{mode: choose, onApprove: b, options: [x, {value: y, next: c}]}", "", "choose y", "c"),
        ("{mode: choose, onApprove: b, options: [x, {value: y, next: c}]}", "", "choose x", "b"),
        ("{mode: review, onSubmit: c}", "", "submit", "c"),
        ("{onReject: b}", "", "reject Too risky", "b"),
        ("{onRequestChanges: c}", "", "changes Add a test", "c"),
        ("{}", ", next: b", "reject Too risky", "stopped"),
        ("{onApprove: end}", "", "approve", "completed"),
    ],
)
async def test_routing(world, approval, gate, command, leads_to):
    issue = await world.waiting(routed(approval, gate))

    await issue.say(f"/nax {command}")

    assert (world.dispatches[0].inputs["choice"] if world.dispatches else await issue.status()) == leads_to


async def test_rejecting_takes_a_reason_and_settles_a_quorum_at_once(world):
    issue = await world.waiting(gated("{count: 3}"))
    await issue.say("/nax approve")

    assert "/nax changes" not in issue.card
    assert "cannot be answered that way" in await issue.say("/nax changes Add a test")
    assert "5 characters" in await issue.say("/nax reject no", by="noor")
    await issue.say("/nax reject It drops a column", by="noor")

    [artifact] = issue.artifacts()
    assert (artifact["status"], artifact["approvedBy"], artifact["comment"]) == ("rejected", None, "It drops a column")
    assert issue.headline == "Rejected by @noor: gate"


async def test_each_visit_keeps_its_artifact_and_a_loop_ends_at_twenty(world):
    issue = await world.waiting("steps: [{id: gate, type: human, approval: {onRequestChanges: gate}}]")

    for visit in range(20):
        await issue.say(f"/nax changes Round {visit}")

    assert [artifact["comment"] for artifact in issue.artifacts()] == [f"Round {visit}" for visit in range(20)]
    assert "20 times, which is the limit" in issue.notices[-1]
    rewritten = [
        path for commit in world.repo.commits("nax/workflows") for path in commit.changed if "human.json" in path
    ]
    assert len(rewritten) == 20
