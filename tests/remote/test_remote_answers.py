"""`nax-app inbox`, `show` and `respond`."""

import re
import shlex

from jobs import add_agent_flow, call
from remote_terminal import ids
from world import gated


async def test_from_the_inbox_to_an_approval_that_the_card_shows(world, terminal):
    issue = await world.waiting(gated("{mode: approve-or-edit}", '{note: "${steps.gate.comment}"}'))
    run_id, step_id = await ids(issue)

    listed = await terminal.run("inbox", by="noor")
    assert f"nax-app show {step_id}" in listed.out
    assert "acme/shop#1 Release 2.0" in listed.out
    assert f"nax-app respond {step_id} approve <note>" in (await terminal.run("show", step_id, by="noor")).out
    assert (await terminal.run("respond", step_id, "approve", by="rita")).status == 6
    approved = await terminal.run("respond", step_id, "approve", "Only", "the", "README", by="noor")
    assert (approved.status, approved.out) == (0, "Approved. deploy goes on with `deploy.yml`.\n")
    assert world.dispatches[-1].inputs["note"] == "Only the README"
    assert "noor" in issue.headline

    late = await terminal.run("respond", run_id, "approve", by="omar")
    assert (late.status, "noor" in late.err) == (7, True)
    assert "noor approved: Only the README" in (await terminal.run("show", run_id, by="rita")).out


async def test_the_server_reads_options_and_forms(world, terminal):
    flow = """
    steps:
      - {id: pick, type: human, approval: {mode: choose, options: [{value: eu, label: Europe}, us]}}
      - id: form
        type: human
        approval: {mode: input, fields: [{key: env, type: select, options: [test, prod], required: true}]}
      - {id: ship, type: workflow, workflow: deploy.yml, inputs: {choice: "${steps.form.values.env}"}}
    """
    issue = await world.waiting(flow)
    run_id, _ = await ids(issue)

    assert (await terminal.run("respond", run_id, "choose", "2", "--json", by="noor")).json["data"][
        "status"
    ] == "RESOLVED"
    unseen = await terminal.run("respond", run_id, "submit", "env=prod", "--json", by="noor")
    assert (unseen.status, unseen.json["error"]["code"]) == (7, "AMBIGUOUS_STEP")
    wrong = await terminal.run("respond", f"{run_id}.2", "submit", "env=prdo", "--json", by="noor")
    assert (wrong.status, list(wrong.json["error"]["fields"])) == (8, ["env"])
    assert "submit env=<value>" in (await terminal.run("show", run_id, by="noor")).out
    assert (await terminal.run("respond", f"{run_id}.2", "submit", "env=prod", by="noor")).status == 0
    assert ((await issue.run()).asks[0].responses[0].value, world.dispatches[-1].inputs) == (["us"], {"choice": "prod"})


async def test_the_inbox_filters_and_pages(world, terminal):
    _, overdue = await ids(await world.waiting(gated("{timeout: 1h}")))
    _, quorum = await ids(await world.waiting(gated("{count: 2}")))
    await world.wait(2 * 3600)

    async def listed(*options):
        return [step["id"] for step in (await terminal.run("inbox", "--json", *options, by="noor")).json["data"]]

    assert await listed("--overdue") == [overdue]
    assert (await terminal.run("respond", quorum, "approve", "--json", by="noor")).json["data"]["status"] == "PENDING"
    assert await listed("--answered") == [quorum]
    page = (await terminal.run("inbox", "--all", "--limit", "1", by="noor")).out
    assert "Waiting on others, 1 of 2 approvals" in page
    assert "1 to 1 of 2. For more, add `--offset 1`" in page


async def test_a_freeze_is_overridden(world, terminal):
    rules = "environments: {production: {freezes: [{from: 2000-01-01, to: 2999-01-01}], override: [noor]}}"
    flow = "steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: production}]"
    issue = await world.waiting(flow, settings=rules)
    run_id, step_id = await ids(issue)
    await issue.say("/nax approve")

    assert "is frozen" in (await terminal.run("show", run_id, by="noor")).out
    assert f"nax-app respond {run_id} override" in (await terminal.run("respond", run_id, "override", by="noor")).err
    assert (await terminal.run("respond", step_id, "override", "Checkout is down", by="noor")).status == 0
    assert len(world.dispatches) == 1


async def test_a_failed_run_is_retried_and_then_stopped(world, terminal):
    issue = await world.waiting()
    run_id, step_id = await ids(issue)
    await issue.say("/nax approve")
    await world.finish("failure")

    assert f"nax-app respond {run_id}.failure-1 retry" in (await terminal.run("show", run_id, by="noor")).out
    assert (await terminal.run("respond", step_id, "retry", by="noor")).status == 0
    assert len(world.dispatches) == 2
    stopped = await terminal.run("respond", run_id, "stop", "Not", "today", "--json", by="noor")
    assert stopped.json["data"]["status"] == (await issue.status()).upper() != "RUNNING"


async def test_mistakes_change_nothing_and_say_what_to_type(world, terminal):
    issue = await world.waiting()
    _, step_id = await ids(issue)

    misspelt = await terminal.run("respond", step_id, "aprove", by="noor")
    assert (misspelt.status, f"Did you mean `nax-app respond {step_id} approve`?" in misspelt.err) == (8, True)
    no_answer = await terminal.run("respond", step_id, "delegate", "@omar", by="noor")
    assert (no_answer.status, f"nax-app show {step_id}" in no_answer.err) == (8, True)
    assert (await terminal.run("respond", step_id, by="noor")).status == 2
    assert (await terminal.run("show", "no-such-run", by="noor")).status == 4
    assert not (await issue.run()).open_ask.responses


async def test_the_api_takes_a_reply_or_an_action_but_not_both(world):
    _, step_id = await ids(await world.waiting())
    headers = {"Authorization": f"Bearer {world.github.user_token('noor')}"}
    refused = [{}, {"reply": "approve", "action": "stop"}, {"reply": "approve", "comment": "Fine"}]
    for body in [*refused, *({"reply": reply} for reply in ("", "retry", "aprove", "approve?"))]:
        async with world.http.post(f"/api/v1/human-steps/{step_id}/respond", json=body, headers=headers) as response:
            assert (response.status, (await response.json())["error"]["code"]) == (400, "INVALID_ACTION"), body


async def test_an_agents_words_stay_text_on_the_screen_and_in_a_pasted_command(world, terminal):
    add_agent_flow(world, "steps: [{id: task, prompt: task.md, agents: [agent]}]", {"agent": "cat"})
    issue = await world.waiting()
    option = "it's $(both); --json"
    ask = {"question": "Which [bold]one[/nope]?\x1b[2J <!-- unseen -->", "options": ["sqlite", option]}
    await call(world, world.dispatches[-1], "claim")
    await call(
        world, world.dispatches[-1], "report", {"turns": [{"agent": "agent", "status": "needs_human", "ask": ask}]}
    )
    _, step_id = await ids(issue)

    shown = (await terminal.run("show", step_id, by="noor")).out
    assert "Which [bold]one[/nope]?" in shown
    assert "<!-- unseen -->" in shown
    assert "\x1b" not in shown
    pasted = shlex.split(re.findall(r"nax-app (respond .*)", shown)[1])
    assert pasted == ["respond", step_id, f"answer {option}"]
    assert (await terminal.run(*pasted, by="noor")).status == 0
    assert (await issue.run()).asks[0].responses[0].comment == option


async def test_the_retry_that_show_prints_is_for_that_failure_only(world, terminal):
    issue = await world.waiting()
    run_id, _ = await ids(issue)
    await issue.say("/nax approve")
    await world.finish("failure")
    seen = re.search(r"nax-app respond (\S+) retry", (await terminal.run("show", run_id, by="noor")).out)[1]
    assert (await terminal.run("respond", seen, "retry", by="noor")).status == 0
    await world.finish("failure")

    again = await terminal.run("respond", seen, "retry", by="noor")

    assert (again.status, "failed again" in again.err, len(world.dispatches)) == (7, True, 2)
    assert (await terminal.run("respond", seen, "stop", by="noor")).status == 0


async def test_a_person_starts_a_flow_once(world, terminal):
    world.add_flow(r"""
    inputs: [{key: version, required: true, pattern: '[\d.]+'}]
    steps: [{type: workflow, workflow: deploy.yml, inputs: {note: "${run.inputs.version}"}}]
    """)
    start = ("start", "deploy", "--repo", "acme/shop", "--issue", str(world.issue().number), "--request-id", "a")
    await terminal.sign_in("mia")
    refused = await terminal.run(*start, "--input", "version=next")
    assert (refused.status, "must match the pattern" in refused.err) == (8, True)
    for _ in range(2):
        started = await terminal.run(*start, "version=1.2.0", GITHUB_ACTIONS="true")
        assert (started.status, "version: 1.2.0" in started.out) == (0, True)
    assert [job.inputs for job in world.dispatches] == [{"note": "1.2.0"}]
