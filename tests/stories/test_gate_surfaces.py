"""What people see of a gate, and of several runs on one issue: cards, labels, the inbox, Slack and the audit."""

import json

import aiohttp
import pytest
from jobs import host_env, nax_app
from outside import words
from pipelines import Pipeline
from rest import Caller

from nax_app.cli.remote.wording import reword_for_terminal


@pytest.fixture
async def world(outside, world):
    return world


async def pages(world, login, *paths):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        at_github = await browser.get(f"{world.url}/auth/login")
        await browser.get(at_github.url.update_query(login=login))
        return [await (await browser.get(world.url + path)).text() for path in paths]


async def test_a_gate_goes_through_a_reminder_a_quorum_and_the_audit(world, outside):
    settings = "{approval: {remindEvery: 2m}, notify: {onWait: {slack: {channel: '#deploys'}}}}"
    world.repo.push({".github/nax.yml": settings})
    name, instructions = "prod ${run.id}", "Check ${run.sha} and ${HOME} with @ada <!-- now"
    gate = {"name": name, "approvers": ["noor", "omar"], "count": 2, "instructions": instructions}
    pipeline = await Pipeline(world, {"build": [], "deploy": ["build"]}, {"deploy": gate}).play()
    gate["inputs"] = {"region": "eu"}
    pipeline.rerun()
    await pipeline.play()
    issue, noor = pipeline.thread("deploy"), Caller(world, "noor")

    [step] = await noor.steps("actionable=true")
    job = step["run"]["gate"]
    assert (job["name"], job["job"], job["actionsRunUrl"]) == (name, "deploy", (await issue.run()).origin.source_url)
    assert all(name in title for title in (issue.title, issue.headline, step["title"], step["run"]["title"]))
    for said in ("Check ${run.sha} and ${HOME}", f"[`deploy`]({job['actionsRunUrl']})", job["expiresAt"][:10]):
        assert said in issue.card
    replaced = issue.cards[0].body
    assert ("Cancelled" in replaced, "has not passed the gate" in replaced, issue.state) == (True, True, "open")
    assert job["changed"] == ["The input `region` has changed.", "The earlier job `build` has run again."]
    assert all(change in issue.card for change in job["changed"])
    for page in await pages(world, "noor", "/approvals", f"/runs/{step['runId']}"):
        assert all(said in page for said in ("job deploy of ci.yml", "This gate asks again", "Check ${run.sha}"))
    assert ("@ada" in issue.card, "<!-- now" in issue.card) == (False, False)
    _, in_slack = map(words, outside.messages.values())
    assert all(said in in_slack for said in ("job deploy", "asks again", "Check ${run.sha}"))

    assert (await noor.respond(step["id"])).data["status"] == "PENDING"
    await world.wait(121)
    assert issue.notices[-1].startswith("@omar Reminder")
    await issue.say("/nax approve", by="omar")
    await world.wait(3)
    assert "is re-run as soon as" in issue.card
    await pipeline.play()
    await world.wait(3)

    assert (pipeline.did, issue.state_reason) == (["build", "build", "deploy"], "completed")
    assert "passed the gate in attempt 3, and succeeded" in issue.card
    status, said = await nax_app(world, "audit", "acme/shop", "--format", "json", env=host_env(world))
    lines, _ = json.JSONDecoder().raw_decode(said[said.index("[") :])
    assert [(line["action"], line["by"]) for line in lines if line["run"] == step["runId"]] == [
        ("started", "mia"),
        ("approve", "noor"),
        ("approve", "omar"),
        ("passed", ""),
    ]
    assert (status, {(line["gate"], line["actions_run"]) for line in lines}) == (0, {(name, str(pipeline.run.id))})


@pytest.mark.both_databases
async def test_an_issue_keeps_what_any_of_its_runs_needs_and_closes_after_the_last(world):
    gates = {"eu": {"name": "eu", "approvers": ["noor"]}, "us": {"name": "us", "approvers": ["noor", "omar"]}}
    pipeline = await Pipeline(world, {"eu": [], "us": []}, gates).play(only=["eu"])
    issue = pipeline.thread("eu")
    assert "`/nax approve`" in issue.card
    gates["us"]["issue"] = issue.number
    await pipeline.play()

    assert ["`/nax eu approve`" in card.body for card in issue.cards] == [True, False]
    assert ("`/nax us approve`" in issue.card, set(issue.assignees)) == (True, {"noor", "omar"})
    assert {step["run"]["handle"] for step in await Caller(world, "noor").steps()} == {"eu", "us"}
    assert "will not be re-run" in await issue.say("/nax eu reject Not today", by="noor")
    await world.wait(3)
    assert (issue.state, set(issue.labels), set(issue.assignees)) == ("open", {"nax:waiting-human"}, {"noor", "omar"})

    pipeline.failing.add("us")
    await issue.say("/nax us approve", by="omar")
    await pipeline.play()
    await world.wait(3)
    assert (issue.state, set(issue.labels), set(issue.assignees)) == ("open", {"nax:failed"}, set())
    assert "`/nax us retry`" in issue.notices[-1]
    assert "Run `nax-app respond us-1 retry`" in reword_for_terminal(issue.notices[-1], "us-1.1")

    pipeline.failing.clear()
    await issue.say("/nax us retry")
    await pipeline.play()
    await world.wait(3)
    assert (issue.state, set(issue.labels), pipeline.did) == ("closed", set(), ["us"])
